"""Calling a user's function, which may cover only part of an op."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def _is_default(name: str, value: Any, defaults: Mapping[str, Any]) -> bool:
    return name in defaults and type(value) is type(defaults[name]) and value == defaults[name]


def in_sequences(
    values: Mapping[str, Any], sequences: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    """Return the arguments with each sequence in the place of its inputs. One gives its rows."""
    owners = {member: name for name, members in sequences.items() for member in members}

    def sequence(members: Sequence[str]) -> Sequence[Any]:
        first, *others = (values.get(name) for name in members)
        if others or first is None:
            return [x for x in (first, *others) if x is not None]
        return tuple(first[row] for row in range(first.shape[0]))

    names = dict.fromkeys(owners.get(name, name) for name in values)
    return {k: sequence(sequences[k]) if k in sequences else values[k] for k in names}


def arguments_for(
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    positional: Sequence[str],
    defaults: Mapping[str, Any],
) -> tuple[list[str], list[str]]:
    """Return which arguments to pass by position, and which by keyword.

    What is at its default is left out, unless the function cannot do without it. A
    case that needs anything that the function lacks raises NotImplementedError.
    """
    idle = {name for name, value in arguments.items() if _is_default(name, value, defaults)}
    by_position, keywords = list(positional), [k for k in arguments if k not in positional]
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError):  # Compiled functions may have no signature.
        return by_position, [k for k in keywords if k not in idle]
    kinds = {p.kind for p in parameters.values()}
    slots = [
        k for k, p in parameters.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        room = next((i for i, k in enumerate(slots) if k in keywords), len(slots))
        by_position, keywords = by_position[:room], by_position[room:] + keywords
    required = {k for k, p in parameters.items() if p.default is p.empty}
    keywords = [k for k in keywords if k not in idle or k in required]
    lacking = [k for k in keywords if k not in parameters]
    if lacking and inspect.Parameter.VAR_KEYWORD not in kinds:
        raise NotImplementedError(f"the function has no parameter {', '.join(lacking)}")
    return by_position, keywords
