"""The errors that xgrad raises on purpose."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping

_MOST_CHOICES_LISTED = 20


class UsageError(ValueError):
    """Bad usage or input. The command prints its message and exits with status 2."""


def choose(
    kind: str, name: str, choices: Iterable[str], aliases: Mapping[str, str] | None = None
) -> str:
    """Return the choice that ``name`` spells, or raise an error with the nearest one."""
    names = list(choices)
    if name in names:
        return name
    spellings = {_plain(choice): choice for choice in names}
    spellings |= {_plain(k): v for k, v in (aliases or {}).items() if v in names}
    if _plain(name) in spellings:
        return spellings[_plain(name)]
    listed = len(names) <= _MOST_CHOICES_LISTED
    near = difflib.get_close_matches(_plain(name), spellings, 1, 0.5 if listed else 0)
    message = f"unknown {kind} {name!r}."
    if near:
        message += f" Did you mean {spellings[near[0]]!r}?"
    if listed:
        message += f" Choices: {', '.join(names) or 'none'}."
    raise UsageError(message)


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")


def describe(error: BaseException) -> str:
    """Return an exception as one line."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def out_of_memory(error: MemoryError) -> str:
    """Say that xgrad's own process lacks memory, and what helps."""
    detail = f" ({' '.join(str(error).split())})" if str(error) else ""
    return f"ran out of memory{detail}; use smaller shapes, or allow xgrad more memory"
