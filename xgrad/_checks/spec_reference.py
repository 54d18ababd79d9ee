"""A spec as the reference of a check, which then follows the spec's declarations."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._dtypes import Array, is_real
from .._errors import UsageError, describe
from .._modes import NUMPY
from .._program.trace import as_list, trace
from .._specs.inputs import InvalidCase
from .._specs.spec import Spec
from .._workers.composition import Composition
from . import frameworks
from .function_under_test import FunctionUnderTest


def with_invariants(spec: Spec, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that gives the spec's invariants of another's results, by their names."""
    invariants = spec.invariants
    assert invariants

    def in_framework(framework: str, results: Sequence[Any]) -> Sequence[Any]:
        adapter = frameworks.adapter_named(framework)
        blanks = {f"y{k}": np.zeros(tuple(y.shape)) for k, y in enumerate(results)}
        try:
            program = trace(lambda **ys: invariants(*ys.values()), blanks)
        except (TypeError, ValueError) as error:
            raise UsageError(f"the results do not fit {spec.name}'s: {describe(error)}") from None
        dtype = adapter.dtype_of(results[0])
        return Composition(adapter, dtype).function(program, dtype)(*results)

    @functools.wraps(function, updated=())
    def judged(*args: Any, **kwargs: Any) -> dict[str, Any]:
        results = as_list(function(*args, **kwargs))
        framework = frameworks.framework_of(results[0]) or NUMPY
        found = as_list(
            invariants(*results) if framework == NUMPY else in_framework(framework, results)
        )
        names = [*spec.outputs, *map(str, range(len(spec.outputs), len(found)))]
        return dict(zip(names, found, strict=False))

    return judged


def arguments_of(
    spec: Spec, tested: FunctionUnderTest, inputs: Sequence[Array]
) -> Mapping[str, Any]:
    """Return a call's arguments by the spec's names, as NumPy arrays. If they do not fit, none."""
    leaves = tested.with_inputs(inputs, lambda tensor: np.array(tested.adapter.numpy(tensor)))
    try:
        bound = tested.arguments.call(spec.signature.bind, leaves)
    except TypeError:  # The reference's own call says so.
        return {}
    return {**spec.defaults, **bound.arguments}


def validate(spec: Spec, tested: FunctionUnderTest, inputs: Sequence[Array]) -> None:
    """Raise UsageError for inputs that lack the structure which the spec needs."""
    tests = {k: one.validate for k, one in spec.forms[0].items() if one.validate}
    arguments = arguments_of(spec, tested, inputs) if tests else {}
    for name, test in tests.items():
        try:
            with contextlib.suppress(KeyError):  # Only a generated case names its axes' sizes.
                if is_real(arguments[name]):
                    test(arguments[name], arguments)
        except InvalidCase as error:
            raise UsageError(f"the reference {spec.name} rules these inputs out: {error}") from None
