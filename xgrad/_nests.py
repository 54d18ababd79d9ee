"""Nested lists, tuples and dictionaries, as flat lists of named leaves."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ._errors import UsageError
from ._limits import NESTING

_Branch = tuple[list[tuple[Any, Any]], Callable[[list[Any]], Any]]


def _with_items(value: Mapping[Any, Any], children: list[Any]) -> Any:
    items = dict(zip(value, children, strict=True))
    if not isinstance(value, dict):
        return type(value)(items)  # type: ignore[call-arg]
    twin = copy.copy(value)  # Subclasses have constructors of their own.
    for key, child in items.items():
        twin[key] = child
    return twin


def _with_fields(value: Any, names: list[str], children: list[Any]) -> Any:
    twin = copy.copy(value)
    for name, child in zip(names, children, strict=True):
        object.__setattr__(twin, name, child)  # It may be frozen.
    return twin


def branch_of(value: Any) -> _Branch | None:
    """Return a container's keyed children, and how to make one like it."""
    if isinstance(value, Mapping):
        return list(value.items()), lambda children: _with_items(value, children)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=True)), lambda xs: type(value)(*xs)
    if isinstance(value, (list, tuple)):
        return list(enumerate(value)), type(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return [(k, getattr(value, k)) for k in names], lambda xs: _with_fields(value, names, xs)
    if trees := value is not None and sys.modules.get("jax.tree_util"):  # Registered classes.
        pairs, layout = trees.tree_flatten_with_path(value, is_leaf=lambda x: x is not value)
        if len(pairs) != 1 or pairs[0][0]:
            keys = (trees.keystr(path).strip(".[]'") for path, _ in pairs)
            return [(k, x) for k, (_, x) in zip(keys, pairs, strict=True)], layout.unflatten
    return None


def leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each leaf with its path, such as ``params.layers[0].bias``."""
    if depth > NESTING:
        raise UsageError(f"a value holds itself, or is nested more than {NESTING} deep")
    if not (branch := branch_of(value)):
        yield name, value
        return
    for key, child in branch[0]:
        step = f"[{key}]" if isinstance(key, int) and name else f".{key}" if name else str(key)
        yield from leaves(child, name + step, depth + 1)


def rebuilt(value: Any, replacements: Iterable[Any]) -> Any:
    """Return a value like this one, with other leaves."""
    remaining = iter(replacements)

    def build(part: Any) -> Any:
        branch = branch_of(part)
        return branch[1]([build(child) for _, child in branch[0]]) if branch else next(remaining)

    return build(value)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    return rebuilt(value, [function(leaf) for _, leaf in leaves(value)])


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    """Name the first arguments of a call, as the roots of their leaves' paths."""
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
    except (TypeError, ValueError):
        names = []
    return [*names, *(f"input{k}" if count > 1 else "input" for k in range(len(names), count))][
        :count
    ]
