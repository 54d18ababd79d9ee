"""Which of a file's tensors a model takes by position, and which by keyword."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

from .._dtypes import Array
from .._errors import UsageError

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_MOST_LISTED = 8


def arguments_of(
    tensors: Mapping[str, Array], original: Any, port: Any
) -> tuple[list[Any], dict[str, Array]]:
    """Return the positional and the keyword arguments that a file's tensors stand for."""
    unnamed = [tensors[key] for key in sorted(filter(str.isdecimal, tensors), key=int)]
    named = {key: array for key, array in tensors.items() if not key.isdecimal()}
    if len(ends := _keras_inputs(original)) > 1:
        if len(tensors) != len(ends) or (named and set(named) != set(ends)):
            raise _unclear([*tensors], ends)
        arrays = unnamed or [named[name] for name in ends]
        as_dictionary = isinstance(original.input, Mapping)
        return [dict(zip(ends, arrays, strict=True)) if as_dictionary else arrays], {}

    parameters = _parameters(original)
    kinds = {p.kind for p in parameters}
    slots = [p for p in parameters if p.kind in _POSITIONAL]
    if len(unnamed) > len(slots) and Parameter.VAR_POSITIONAL not in kinds:
        raise _unclear([*tensors], [p.name for p in slots])
    for slot in slots[: len(unnamed)]:
        if slot.name in named:
            raise UsageError(f"it gives {slot.name} twice: by name, and as an unnamed tensor")
    slots = slots[len(unnamed) :]
    names = [p.name for p in parameters if p.kind not in _VARIADIC]
    others = [key for key in named if key not in names]
    free = [p.name for p in slots if p.default is p.empty and p.name not in named]
    by_position = [p.name for p in slots if p.kind == p.POSITIONAL_ONLY and p.name in named]
    if others and (free or Parameter.VAR_KEYWORD not in kinds):
        if len(tensors) == 1 and not free:
            return [*tensors.values()], {}
        if len(others) != 1 or len(free) != 1:
            raise _unclear(others, names)
        named[free[0]] = named.pop(others[0])
        by_position.append(free[0])
    elif free:
        raise UsageError(f"it has no tensor for the original's {', '.join(free)}")
    # A port may have other names for the same arguments.
    by_position += [p.name for p in slots if p.name in named and not _takes(port, p.name)]
    count = max((k for k, p in enumerate(slots, start=1) if p.name in by_position), default=0)
    for slot in slots[:count]:
        if slot.name not in named:
            break
        unnamed.append(named.pop(slot.name))
    return unnamed, named


def _keras_inputs(model: Any) -> list[str]:
    """Name the inputs of a functional Keras model, which takes them all as one argument."""
    if not all(hasattr(model, name) for name in ("call", "input", "inputs")):
        return []
    return [*model.input] if isinstance(model.input, Mapping) else [x.name for x in model.inputs]


def _parameters(model: Any) -> list[Parameter]:
    function = getattr(model, "forward", None) or getattr(model, "call", None) or model
    try:
        return [*inspect.signature(function).parameters.values()]
    except (TypeError, ValueError):  # A file, or a built-in function. It may take anything.
        return [
            Parameter("args", Parameter.VAR_POSITIONAL),
            Parameter("kwargs", Parameter.VAR_KEYWORD),
        ]


def _takes(model: Any, keyword: str) -> bool:
    parameters = _parameters(model)
    if any(p.name == keyword and p.kind in _KEYWORD for p in parameters):
        return True
    needs_others = any(p.kind in _POSITIONAL and p.default is p.empty for p in parameters)
    return any(p.kind == p.VAR_KEYWORD for p in parameters) and not needs_others


def _unclear(keys: Sequence[str], parameters: Sequence[str]) -> UsageError:
    held, taken = (
        ", ".join([*names[:_MOST_LISTED], *(["..."] if names[_MOST_LISTED:] else [])])
        for names in (keys, parameters)
    )
    return UsageError(
        f"it is unclear which arguments the tensors {held} are for, since the original takes "
        f"({taken}). Save only its inputs: under those names, or unnamed and in order"
    )
