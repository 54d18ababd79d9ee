"""Covering arrays: few combinations that hold every value, or every pair of values."""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Callable, Sequence

Row = tuple[int, ...]
Cell = tuple[int, int]  # A factor and one of its levels.

# Random completions to try before a pair is taken to be impossible.
_ATTEMPTS = 48
# Of the valid completions, how many compete to cover the most new pairs.
_CANDIDATES = 3


def _pairs(row: Row) -> set[tuple[Cell, Cell]]:
    return set(itertools.combinations_with_replacement(enumerate(row), 2))


def pairwise(levels: Sequence[int], valid: Callable[[Row], bool]) -> list[Row]:
    """Return valid rows in which every possible pair of levels meets.

    The first is all zeros if that is valid. The result depends on the arguments alone.
    """
    valid = functools.cache(valid)
    generator = random.Random(0)  # Only random() is promised never to change.
    cells = [(factor, level) for factor, n in enumerate(levels) for level in range(n)]
    missing = {(a, b) for a in cells for b in cells if a[0] < b[0] or a == b}
    first = (0,) * len(levels)
    rows = [first] if valid(first) else []
    missing -= _pairs(first) if rows else set()
    while missing:
        pair = min(missing)
        tries = (
            _complete(dict(pair), levels, missing if attempt < _ATTEMPTS // 4 else set(), generator)
            for attempt in range(min(_ATTEMPTS, 4 * math.prod(levels)))
        )
        candidates = list(itertools.islice(filter(valid, tries), _CANDIDATES))
        missing.discard(pair)
        if candidates:
            rows.append(max(candidates, key=lambda row: len(_pairs(row) & missing)))
            missing -= _pairs(rows[-1])
    return rows


def _complete(
    row: dict[int, int],
    levels: Sequence[int],
    missing: set[tuple[Cell, Cell]],
    generator: random.Random,
) -> Row:
    """Fill the other factors, in random order, each with its most useful level."""

    def gain(cell: Cell) -> float:
        new = sum((min(cell, other), max(cell, other)) in missing for other in row.items())
        return new + generator.random()

    for factor in sorted(
        set(range(len(levels))) - row.keys(), key=lambda f: (generator.random(), f)
    ):
        row[factor] = max(((factor, level) for level in range(levels[factor])), key=gain)[1]
    return tuple(row[factor] for factor in range(len(levels)))


def each_value(rows: Sequence[Row], factors: Sequence[int]) -> list[Row]:
    """Return the first row, and few others that show all levels of some factors."""

    def cells(row: Row) -> set[Cell]:
        return {(factor, row[factor]) for factor in factors}

    chosen = [rows[0]]
    missing = set().union(*map(cells, rows)) - cells(rows[0])
    while missing:
        chosen.append(max(rows, key=lambda row: len(cells(row) & missing)))
        missing -= cells(chosen[-1])
    return chosen
