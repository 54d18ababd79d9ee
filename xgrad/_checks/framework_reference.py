"""A reference that is written in a framework."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._dtypes import FLOAT64, Array
from .._errors import describe
from .._nests import rebuilt
from .._oracle.judge import values_in
from .._oracle.problem import Problem
from .._oracle.reference import Reference
from .._oracle.sampled_reference import SampledReference
from ..adapter import Adapter
from .function_under_test import Arguments, FunctionUnderTest
from .outputs import ReferenceFailed, matched


def in_framework(
    tested: FunctionUnderTest, adapter: Adapter, reference: Callable[..., Any], differentiable: bool
) -> FunctionUnderTest:
    """Return the reference with the same arguments, as tensors of its own framework."""
    source, arguments = tested.adapter, tested.arguments

    def moved(x: Any) -> Any:
        same = type(source) is type(adapter)  # A random key has no NumPy form.
        return x if same else adapter.tensor(np.array(source.numpy(x)), source.dtype_of(x))

    with adapter.allowing(FLOAT64.name):
        floats = [adapter.tensor(np.array(x), FLOAT64.name) for x in tested.inputs]
        values = tested.with_inputs(floats, moved)
    positional, keywords = rebuilt((arguments.positional, dict(arguments.keywords)), values)
    arguments = Arguments(positional, keywords, arguments.names)
    return FunctionUnderTest(
        adapter, reference, arguments, tested.rewind, tested.constant, differentiable
    )


def framework_reference(
    tested: FunctionUnderTest,
    problem: Problem,
    adapter: Adapter,
    function: Callable[..., Any],
    has_gradients: bool,
    random: np.random.RandomState,
) -> tuple[Reference, str]:
    """Return the reference and a note. Its gradients are taken only if there are some to judge.

    It gives the true values in float64, and the rounding in the dtype under test.
    """
    failures = []
    for widest in dict.fromkeys((FLOAT64.name, problem.dtype.name)):
        try:
            original = in_framework(tested, adapter, function, tested.differentiable)
            own, first = original.run(problem.inputs, None, widest)
            break
        except Exception as error:
            failures.append(error)
    else:
        raise ReferenceFailed(describe(failures[0])) from failures[0]
    scalars = adapter.has_scalars and tested.adapter.has_scalars
    problem, order = matched(problem, own.outputs, own.output_shapes, scalars)
    seeds = dict(zip(order, problem.cotangents, strict=False))
    cotangents = [seeds[k].reshape(shape) for k, shape in enumerate(own.output_shapes) if seeds]

    def tensors(inputs: Sequence[Array], dtype: str) -> list[Array]:
        run = original.run(inputs, (lambda *_: cotangents) if has_gradients else None, dtype)
        if run[1].failures:
            raise ReferenceFailed(run[1].failures[0].message)
        found = values_in(*run)
        places = [*order, *range(own.primal, len(run[0].tensors))]
        return [found[k].reshape(shape) for k, shape in zip(places, problem.shapes, strict=False)]

    dtypes = [problem.dtype.name]

    def rounded(inputs: Sequence[Array]) -> list[Array]:
        try:
            return tensors(inputs, dtypes[0])
        except Exception:
            try:
                tensors(problem.inputs, dtypes[0])
            except Exception:  # It lacks the dtype under test, so only its conditioning shows.
                dtypes[0] = widest
            return tensors(inputs, dtypes[0])

    narrow = failures or any(y and y.dtype != FLOAT64.name for y in first.tensors)
    note = "the reference does not run in float64, so its own rounding widens the budget"
    values = tensors(problem.inputs, widest)
    return SampledReference(problem, values, rounded, random), note if narrow else ""
