"""Turning a NumPy function into a program."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import is_real
from . import (  # noqa: F401 (they register)
    numpy_elementwise,
    numpy_linalg,
    numpy_positions,
    numpy_reductions,
    quantization,
)
from .graph import Algorithm, Builder, Program, Substitution
from .numpy_complex import Complex, as_pairs
from .redirection import building, redirected
from .rewrite import substituted
from .traced import Traced, Untraceable, emit, lift, placeholder

_NOT_THE_USERS = (Path(__file__).parents[1], Path(np.__file__).parent)


def as_list(result: Any) -> list[Any]:
    """Return a function's one or several outputs."""
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _is_input(value: Any) -> bool:
    return is_real(value) or isinstance(value, Traced)


def trace(
    function: Callable[..., Any], arguments: Mapping[str, Any], *, keep_calls: bool = False
) -> Program:
    """Record a call. Float arrays become the program's inputs; the rest is built in.

    If the function is a spec or calls any, their spellings give the program's ``algorithms``.
    """
    builder = Builder(keep_calls=keep_calls)
    traced = {k: placeholder(builder, v.shape) if _is_input(v) else v for k, v in arguments.items()}
    with np.errstate(all="ignore"), building(builder):
        result, substitutions = call_traced(builder, function, traced)
    if any(y is None for y in as_list(result)):
        raise TypeError("the function returned None")
    reals = (as_pairs(y) if isinstance(y, Complex) else y for y in as_list(result))
    outputs = [lift(builder, y).index for y in reals]
    if not substitutions:
        return builder.finish(outputs)
    whole = builder.finish(outputs, prune=False)
    written = {copy: whole.nodes[copy].args[0] for _, nodes in substitutions for copy in nodes}
    others = [Algorithm(names, substituted(whole, nodes)) for names, nodes in substitutions]
    return replace(substituted(whole, written), algorithms=tuple(others))


def call_traced(
    builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]
) -> tuple[Any, list[Substitution]]:
    """Return a function's result on traced arrays, and the algorithms of the specs it calls.

    Substitution i has the i-th algorithm of every call, so more calls make no more of them.
    """

    def attempt(one: Callable[..., Any]) -> tuple[Any, list[Substitution]]:
        outer, builder.calls = builder.calls, []
        try:
            result = one(**arguments)
            columns = itertools.zip_longest(*builder.calls, fillvalue=Substitution((), {}))
            return result, [*map(Substitution.of, columns)]
        except ValueError as error:
            # NumPy wraps the refusal that a write to one element of a plain array meets.
            if isinstance(error.__cause__, Untraceable):
                raise error.__cause__.with_traceback(error.__traceback__) from None
            raise
        finally:
            builder.calls = outer

    before = [(x, x.copy()) for x in arguments.values() if isinstance(x, Traced)]
    try:
        return attempt(function)
    except Untraceable:
        for x, original in before:
            if x.index != original.index:  # Undo a write in place.
                x.assign(original)
        # Only as a second try, since then even np.ones has no values to ask about.
        return attempt(redirected(function))


def record_call(
    name: str, function: Callable[..., Any], arguments: Mapping[str, Any], positional: Sequence[str]
) -> Any:
    """Record the call of a spec as one node, with its body for adapters that lack it."""
    body = trace(function, arguments, keep_calls=True)
    operands = {k: v for k, v in arguments.items() if _is_input(v)}
    call = emit(
        "call",
        list(operands.values()),
        (),
        name=name,
        operands=tuple(operands),
        others={k: v for k, v in arguments.items() if k not in operands},
        positional=tuple(positional),
        body=body,
    )
    outputs = [emit("item", [call], shape, at=k) for k, shape in enumerate(body.output_shapes)]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def culprit(error: BaseException) -> str:
    """Return the last line of the user's code that an exception passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if not any(path.is_relative_to(folder) for folder in _NOT_THE_USERS):
            return f"{path.name}, line {frame.lineno}: {frame.line}"
    return "an unknown line"
