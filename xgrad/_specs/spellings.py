"""Tracing a call of a spec together with its other algorithms."""

from __future__ import annotations

import contextvars
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import UsageError
from .._program.graph import Builder, Substitution
from .._program.redirection import redirected
from .._program.trace import as_list
from .._program.traced import Traced, Untraceable, emit, lift
from .inputs import InvalidCase

Function = Callable[..., Any]

# The spellings that are being traced. One that calls its own spec is not entered again.
_open: contextvars.ContextVar[tuple[Function, ...]] = contextvars.ContextVar("open", default=())


def record_spellings(
    builder: Builder,
    function: Function,
    spellings: Sequence[Function],
    arguments: Mapping[str, Any],
) -> Any:
    """Call a function while tracing, and note on the builder how else to compute its outputs."""
    before = _copied(arguments)
    result, substitutions = _call(builder, function, arguments)
    found = []
    for spelling in (one for one in spellings if one not in _open.get()):
        token = _open.set((*_open.get(), spelling))
        try:
            found.append((_name(spelling), *_call(builder, spelling, _copied(before))))
        except InvalidCase:  # That algorithm is not for this case.
            pass
        finally:
            _open.reset(token)
    outputs = as_list(result)
    # An output may be an argument too, so only the uses of a new node can be given another value.
    copies = {k: _new_node(y) for k, y in enumerate(outputs) if found and isinstance(y, Traced)}
    for name, other, nested in found:
        others = [lift(builder, y) for y in as_list(other)]
        if [y.shape for y in others] != [np.shape(y) for y in outputs]:
            raise UsageError(f"the spelling {name} gives outputs of other shapes than its spec")
        own = Substitution((name,), {y.index: others[k].index for k, y in copies.items()})
        substitutions += [own, *(Substitution.of([own, one]) for one in nested)]
    builder.calls.append(substitutions)
    if not copies:
        return result
    outputs = [copies.get(k, y) for k, y in enumerate(outputs)]
    if isinstance(result, (tuple, list)):
        return getattr(result, "_make", type(result))(outputs)
    return outputs[0]


def _call(
    builder: Builder, function: Function, arguments: Mapping[str, Any]
) -> tuple[Any, list[Substitution]]:
    """Return a function's result, and the other algorithms of the specs that it calls."""
    outer, before = builder.calls, _copied(arguments)
    try:
        builder.calls = []
        try:
            result = function(**arguments)
        except Untraceable:  # As in a trace of its own, which np.zeros may need.
            builder.calls = []
            for name, value in arguments.items():
                if isinstance(value, Traced) and value.index != before[name].index:
                    value.assign(before[name])  # Undo the writes of the first try.
            result = redirected(function)(**arguments)
        return result, builder.substitutions()
    finally:
        builder.calls = outer


def _copied(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments, safe from writes in place."""
    arrays = (Traced, np.ndarray)
    return {k: copy.copy(v) if isinstance(v, arrays) else v for k, v in arguments.items()}


def _new_node(x: Traced) -> Traced:
    return emit("reshape", [x], x.shape)


def _name(spelling: Function) -> str:
    while isinstance(spelling, functools.partial):
        spelling = spelling.func
    return str(getattr(spelling, "__name__", type(spelling).__name__)).strip("_<>")
