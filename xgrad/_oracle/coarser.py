"""Telling when a wrong tensor is only as inaccurate as a coarser dtype makes it."""

from __future__ import annotations

import math

import numpy as np

from .._dtypes import PRECISIONS, Array
from .evaluation import norm, slope
from .judgement import Comparison
from .reference import Reference

# The errors' norm lies between these shares of a precision's sigma.
_LEAST_SHARE, _MOST_SHARE = 0.02, 1.25
# Where a factor explains all but this share of the errors, they are not rounding.
_SCATTERED = 0.3
# Rounding shows in at least this share of the rows, the columns and so on. Short ones are taken
# together, until they have this many elements.
_WIDESPREAD, _ENOUGH_ELEMENTS = 0.9, 16


def is_widespread(comparison: Comparison) -> bool:
    """Say whether errors lie all over a tensor, as those of a coarser precision do."""
    wrong = comparison.errors > comparison.budget / 2
    active = wrong | (comparison.expected != 0)
    for axis, length in enumerate(np.shape(wrong)):
        others = tuple(a for a in range(wrong.ndim) if a != axis)
        starts = np.arange(0, length, math.ceil(_ENOUGH_ELEMENTS * length / wrong.size))
        errs, counts = (np.add.reduceat(x.sum(others), starts) for x in (wrong, active))
        telling = counts >= _ENOUGH_ELEMENTS / 2
        if np.count_nonzero(errs[telling]) < _WIDESPREAD * telling.sum():
            return False
    return True


def coarser_precisions(reference: Reference, k: int, actual: Array) -> list[str]:
    """Name the finest precisions whose rounding explains a tensor that its own does not."""
    stored, expected = reference.problem.stored_in(k), reference.values[k]
    errors = actual - expected
    size = norm(errors)
    if stored.half or not np.isfinite(size) or np.count_nonzero(errors) < errors.size / 4:
        return []
    if errors.size > 1 and norm(errors - slope(errors, expected) * expected) < _SCATTERED * size:
        return []
    names: list[str] = []
    for name, dtype in PRECISIONS.items():
        unit = max(dtype.roundoff, dtype.operands)
        is_coarser = unit > max(stored.roundoff, stored.operands)
        # Rounding in float8 is as large as many a fault, and 16-bit data suggest their own dtype.
        if dtype.is_float8 or (reference.dtype.half and dtype is not reference.dtype):
            continue
        # Rounding a result is the least that a precision does, and seldom a thousandth of it all.
        plausible = _LEAST_SHARE < size / (unit * norm(expected) or np.inf) < 1e3
        if is_coarser and plausible and not (names and name == "bfloat16"):
            other = reference.rounded_in(dtype)
            if other and not (budget := other.budget(k)).fault(errors):
                names += [name] if _LEAST_SHARE < size / norm(budget.sigma) < _MOST_SHARE else []
    return names
