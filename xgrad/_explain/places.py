"""Where in a tensor the error lies, for when no hypothesis gives its cause."""

from __future__ import annotations

import numpy as np

from .._dtypes import Array
from .._oracle.budget import ELEMENT_LIMIT, SIGMAS
from .._oracle.judgement import Comparison

# In sigmas. A row or a column is wrong beyond this root mean square, or this largest error.
_WRONG_ON_AVERAGE, _WRONG_ELEMENT = 3.0, 2 * ELEMENT_LIMIT * SIGMAS
# All the others must be below this root mean square, or the error has no sharp edge.
_RIGHT_ON_AVERAGE = 1.6
_MOST_LISTED = 4


def _noun(rank: int, axis: int, count: int) -> tuple[str, str]:
    """Return what the places along an axis are called, and what follows their numbers."""
    if rank > 2:
        return "place" + "s" * (count > 1), f" along axis {axis}"
    return (("element",), ("row", "column"))[rank - 1][axis] + "s" * (count > 1), ""


def _along(rank: int, axis: int, wrong: Array) -> tuple[str, Array]:
    """Describe the wrong places along one axis. Also mark the places that this names."""
    places, named = np.flatnonzero(wrong), wrong.copy()
    first, last, steps = int(places[0]), int(places[-1]), np.unique(np.diff(places))
    noun, suffix = _noun(rank, axis, places.size)
    if places.size > _MOST_LISTED and steps.size == 1 and steps[0] > 1:
        return f"{noun} {first}, {places[1]} and so on to {last}{suffix}", named
    if places.size <= _MOST_LISTED and last - first >= places.size:
        return f"{noun} {', '.join(map(str, places[:-1]))} and {last}{suffix}", named
    named[first : last + 1], count = True, last - first + 1
    if last == wrong.size - 1:
        return f"the last {f'{count:,} ' * (count > 1)}{noun}{suffix}", named
    return f"{noun} {first}{f' to {last}' * (count > 1)}{suffix}", named


def place_of(comparison: Comparison) -> str:
    """Name the part that holds the whole error, unless that is most of the tensor."""
    rank = comparison.errors.ndim
    with np.errstate(all="ignore"):
        z = np.fmin(SIGMAS * (comparison.errors / comparison.budget), 10 * _WRONG_ELEMENT)
    squares, words, inside = z * z, [], []
    for axis, length in enumerate(z.shape):
        others = tuple(a for a in range(rank) if a != axis)
        averages = (z.size >= 16 * length) & (squares.mean(others) > _WRONG_ON_AVERAGE**2)
        wrong = averages | (z.max(others) > _WRONG_ELEMENT)
        text, named = _along(rank, axis, wrong) if wrong.any() else ("", ~wrong)
        is_part = named.mean() <= 0.5
        words += [text] if is_part else []
        inside.append(named if is_part else np.ones(length, bool))
    if not words:
        return ""
    squares[np.ix_(*inside)] = 0
    outside = z.size - np.prod([int(named.sum()) for named in inside])
    clean = squares.sum() / outside < _RIGHT_ON_AVERAGE**2 and squares.max() <= _WRONG_ELEMENT**2
    return ", ".join(words) if clean else ""
