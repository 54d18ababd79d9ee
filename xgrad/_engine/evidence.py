"""What a report needs to show a discrepancy, in about a kilobyte."""

from __future__ import annotations

import numpy as np

from .._dtypes import Array
from .._oracle.judgement import Comparison
from .._results.rows import DECADES, Evidence

_ROWS, _COLUMNS = 24, 48


def _pooled(levels: Array, axis: int, most: int) -> Array:
    starts = np.unique(np.arange(most) * levels.shape[axis] // most)
    return np.asarray(np.maximum.reduceat(levels, starts, axis))


def evidence(comparison: Comparison | None, rerun: str) -> Evidence:
    if not comparison:
        return Evidence(rerun)
    with np.errstate(all="ignore"):
        excess = np.nan_to_num(np.asarray(comparison.errors / comparison.budget, float), nan=np.inf)
    levels = np.asarray(np.searchsorted(DECADES, excess))
    # The last two axes are the picture; each cell shows the worst over all the others.
    plane = np.atleast_2d(levels)
    plane = plane.reshape(-1, *plane.shape[-2:]).max(0)
    plane = _pooled(_pooled(plane, 0, _ROWS), 1, _COLUMNS)
    at = comparison.worst
    return Evidence(
        rerun,
        shape=list(excess.shape),
        index=list(at),
        actual=float(comparison.actual[at]),
        expected=float(comparison.expected[at]),
        budget=float(comparison.budget[at]),
        heat=["".join(map(str, row)) for row in plane],
        histogram=np.bincount(levels.ravel(), minlength=len(DECADES) + 1).tolist(),
    )
