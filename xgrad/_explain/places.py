"""Where in a tensor the error lies, for when no hypothesis gives its cause."""

from __future__ import annotations

import numpy as np

from .._dtypes import Array
from .._oracle.budget import ELEMENT_LIMIT, SIGMAS
from .._oracle.evaluation import finite, norm
from .._oracle.judgement import Comparison

# In sigmas. A row or a column is wrong beyond this root mean square, or this largest error.
_WRONG_ON_AVERAGE, _WRONG_ELEMENT = 3.0, 2 * ELEMENT_LIMIT * SIGMAS
# All the others must be below this root mean square, or the error has no sharp edge.
_RIGHT_ON_AVERAGE = 1.6
# The part's root mean square must also be this many times theirs.
_CONTRAST = 3.0
# At most this share of the others may be right only by some way of breaking ties.
_MOST_AT_TIES = 0.1
# A factor or an offset is the part's fault if it accounts for this share of its errors' norm.
_MAIN_SHARE, _STANDARD_ERRORS = 0.7, 3
_MOST_LISTED, _MOST_SAMPLED = 4, 2**16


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


def _sample(comparison: Comparison, true: Array, where: Array) -> list[Array]:
    """Return the errors, the true values and ones, in sigmas, at some of the marked elements."""
    at = np.flatnonzero(where)
    if at.size > _MOST_SAMPLED:
        at = np.random.RandomState(0).choice(at, _MOST_SAMPLED)
    actual, values, budget = (
        x.flat[at].astype(np.float64) for x in (comparison.actual, true, comparison.budget)
    )
    return [finite(SIGMAS * x / budget) for x in (actual - values, values, values != 0)]


def _others_lack_fault(comparison: Comparison, true: Array, part: Array) -> bool:
    """Say whether the elements outside a part show that they do not have its fault.

    A factor or an offset in all the elements exceeds the budget first where that is tightest.
    """
    (ours, *our_shapes), (theirs, *their_shapes) = (
        _sample(comparison, true, where) for where in (part, ~part)
    )
    if np.mean(abs(theirs) > SIGMAS) > _MOST_AT_TIES:
        return False
    theirs = np.where(abs(theirs) > _WRONG_ELEMENT, 0, theirs)  # Those are at ties.
    for inside, outside in zip(our_shapes, their_shapes, strict=True):
        if not (norm(inside) and norm(outside)):
            continue
        along, unit = np.vdot(ours, inside / norm(inside)), outside / norm(outside)
        found = np.vdot(theirs, unit)
        doubt = _STANDARD_ERRORS * norm((theirs - found * unit) * unit)
        would_be = abs(along) / norm(inside) * norm(outside)
        if abs(along) > _MAIN_SHARE * norm(ours) and np.sign(along) * found + doubt > would_be / 2:
            return False
    return True


def place_of(comparison: Comparison, true: Array | None = None) -> str:
    """Name the part that holds the whole error, unless that is most of the tensor.

    ``true`` gives the true values before ties were broken in the function's favour.
    """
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
    part = np.zeros(z.shape, bool)
    part[np.ix_(*inside)] = True
    ours, theirs = (squares.mean(where=where) for where in (part, ~part))
    is_sharp = theirs < min(_RIGHT_ON_AVERAGE**2, ours / _CONTRAST**2)
    if not is_sharp or squares.max(where=~part, initial=0) > _WRONG_ELEMENT**2:
        return ""
    with np.errstate(all="ignore"):
        clean = _others_lack_fault(comparison, comparison.expected if true is None else true, part)
    return ", ".join(words) if clean else ""
