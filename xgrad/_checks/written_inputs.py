"""Inputs that the reference updates in place, such as a cache. They are judged as outputs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._modes import NUMPY
from ..adapter import Adapter
from . import frameworks
from .calls import Arguments, WithState
from .framework_reference import in_framework
from .function_under_test import FunctionUnderTest
from .numpy_reference import numpy_exact_outputs


def written_by(
    reference: Callable[..., Any], tested: FunctionUnderTest, candidates: Sequence[str]
) -> list[str]:
    """Name the float inputs that the function may overwrite, and that the reference changes."""
    found: list[str] = []

    def watched(adapter: Adapter, /, *args: Any, **kwargs: Any) -> Any:
        given = dict(Arguments(args, kwargs, tested.arguments.names).leaves())
        before = {name: np.array(adapter.numpy(given[name])) for name in tested.writable_floats}
        reference(*args, **kwargs)
        after = {name: adapter.numpy(given[name]) for name in before}
        found[:] = [k for k in before if not np.array_equal(before[k], after[k], equal_nan=True)]
        return [given[name] for name in before]

    for name in candidates if tested.writable_floats else ():
        adapter = frameworks.adapter_named(name)
        function = functools.partial(watched, adapter)
        with contextlib.suppress(Exception):  # It is written in another framework.
            if name == NUMPY:
                numpy_exact_outputs(tested, function, tested.inputs)
            else:
                in_framework(tested, adapter, function, False).exact_outputs(tested.inputs)
            break
    return found


def with_written_inputs(
    function: Callable[..., Any], arguments: Arguments, written: Sequence[str]
) -> Callable[..., WithState]:
    """Return a function that also gives some of its inputs, as it leaves them."""

    def whole(*args: Any, **kwargs: Any) -> WithState:
        result, state = WithState.parts(function(*args, **kwargs))
        given = dict(Arguments(args, kwargs, arguments.names).leaves())
        return WithState(result, {**state, **{name: given[name] for name in written}})

    return whole
