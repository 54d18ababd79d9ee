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
from .._program.trace import as_list, call_traced
from .._program.traced import Traced, emit, lift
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
    result, substitutions = call_traced(builder, function, arguments)
    found = []
    for spelling in (one for one in spellings if one not in _open.get()):
        token = _open.set((*_open.get(), spelling))
        try:
            found.append((_name(spelling), *call_traced(builder, spelling, _copied(before))))
        except InvalidCase:  # That algorithm is not for this case.
            pass
        finally:
            _open.reset(token)
    outputs = as_list(result)
    # An output may be an argument too, so a spelling replaces only a copy of it.
    traced = [(k, y) for k, y in enumerate(outputs) if found and isinstance(y, Traced)]
    copies = {k: emit("reshape", [y], y.shape) for k, y in traced}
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


def _copied(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments, safe from writes in place."""
    arrays = (Traced, np.ndarray)
    return {k: copy.copy(v) if isinstance(v, arrays) else v for k, v in arguments.items()}


def _name(spelling: Function) -> str:
    while isinstance(spelling, functools.partial):
        spelling = spelling.func
    return str(getattr(spelling, "__name__", type(spelling).__name__)).strip("_<>")
