"""Shape patterns: matching them against given shapes, and filling them in.

A pattern has one word per axis: a name, a number, or an expression without spaces.
``...`` stands for any number of axes, the same in every input. The pattern ``*``
matches any shape, and is filled in as ``n d``.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping
from typing import Any

from .. import _expressions as expressions
from .._dtypes import Shape, shape_text
from .inputs import InvalidCase, require

BATCH = "..."
_ANY, _ANY_FILLED = "*", "n d"
_LARGEST_SOLUTION = 2**31


class WrongShape(InvalidCase):
    """A shape does not fit its pattern."""


class WrongRank(WrongShape):
    """A shape has too many or too few axes for its pattern."""


def words_of(pattern: str) -> list[str]:
    return (_ANY_FILLED if pattern == _ANY else pattern).split()


def names_in(patterns: Iterable[str]) -> list[str]:
    """Return the names in some patterns, in order of appearance."""
    words = (word for pattern in patterns for word in words_of(pattern))
    found = (name for w in words for name in ([w] if w == BATCH else expressions.variables(w)))
    return list(dict.fromkeys(found))


def fill(pattern: str, names: Mapping[str, Any], least: int = 1) -> Shape:
    shape: list[int] = []
    for word in words_of(pattern):
        if word == BATCH:
            batch = names[BATCH]
            shape += batch if isinstance(batch, tuple) else [batch]
        else:
            size = expressions.evaluate(word, names)
            require(isinstance(size, int) and size >= least, f"the size {word} would be {size!r}")
            shape.append(size)
    return tuple(shape)


def match(
    given: Mapping[str, tuple[str, Shape]], known: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the sizes under which each pattern gives its shape.

    Sizes that the shapes leave open take their ``defaults``.
    """
    names, equations = dict(known), []
    for argument, (pattern, shape) in given.items():
        if pattern != _ANY:
            complaint = f"{argument}={shape_text(shape)} does not fit the pattern '{pattern}'"
            equations += [(*pair, complaint) for pair in _axes(pattern, shape, names, complaint)]
    while equations:
        equations.sort(key=lambda equation: len(_unknowns(equation[0], names)))
        word, size, complaint = equations.pop(0)
        *surplus, last = _unknowns(word, names) or [""]
        names |= {name: defaults.get(name, 1) for name in surplus}
        if last:
            names[last] = _solve(word, last, size, names)
        if (actual := expressions.evaluate(word, names)) != size:
            used = {k: names[k] for k in expressions.variables(word) if k != last}
            values = ", ".join(f"{k} = {v}" for k, v in used.items())
            needed = f"cannot be {size}" if last else f"must be {actual}, not {size}"
            where = f" ({values})" if values and word not in used else ""
            raise WrongShape(f"{complaint}: {word} {needed}{where}")
    return {**defaults, **names}


def _axes(
    pattern: str, shape: Shape, names: dict[str, Any], complaint: str
) -> list[tuple[str, int]]:
    """Pair words with sizes, and bind the batch axes."""
    words = pattern.split()
    if BATCH in words:
        start, count = words.index(BATCH), len(shape) - len(words) + 1
        if count < 0:
            raise WrongRank(f"{complaint}: it needs rank {len(words) - 1} or more")
        batch = shape[start : start + count]
        if names.setdefault(BATCH, batch) != batch:
            raise WrongShape(f"{complaint}: its batch axes differ")
        words, shape = words[:start] + words[start + 1 :], shape[:start] + shape[start + count :]
    if len(words) != len(shape):
        raise WrongRank(f"{complaint}: it needs rank {len(words)}")
    return list(zip(words, shape, strict=True))


def _unknowns(word: str, names: Mapping[str, Any]) -> list[str]:
    return [name for name in expressions.variables(word) if name not in names]


def _solve(word: str, unknown: str, size: int, names: Mapping[str, Any]) -> int:
    """Return the least value at which a rising expression reaches a size."""
    return 1 + bisect.bisect_left(
        range(1, _LARGEST_SOLUTION),
        size,
        key=lambda value: expressions.evaluate(word, {**names, unknown: value}),
    )
