"""Judging a model's integer and boolean outputs."""

from __future__ import annotations

import numpy as np

from .._dtypes import Array, shape_text
from .._oracle.judgement import Judgement
from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .search import Search

# In 16 bits, rounding may decide this share of some integers whose origin is unknown.
_UNDECIDED = 0.1


def _are_maxima(scores: Array, axis: int, labels: Array, slack: float) -> bool:
    """Say whether some labels pick the largest scores, give or take a share of their range."""
    rows = np.moveaxis(scores, axis, -1).reshape(labels.size, -1)
    if labels.min() < 0 or labels.max() >= rows.shape[1]:
        return False
    picked = np.take_along_axis(rows, labels[:, None], 1)[:, 0]
    return bool(np.all(rows.max(1) - picked <= slack * np.ptp(rows, 1)))


def _follow_the_ports_scores(ours: Array, theirs: Array, search: Search) -> bool | None:
    """If the original's labels are an argmax of some value, say whether the port's are too."""
    for scores in reversed([*search.known.values()]):
        for axis, length in enumerate(scores.shape):
            fits = length > 1 and scores.size == length * ours.size
            if fits and _are_maxima(scores, axis, ours, search.close):
                return _are_maxima(scores, axis, theirs, 2 * search.steps.dtype.roundoff)
    return None


def judged_integers(ours: Array, theirs: Array, search: Search) -> Judgement:
    if ours.size != theirs.size:
        shapes = shape_text(theirs.shape), shape_text(ours.shape)
        return Judgement(Verdict.MISMATCH, Reason.SHAPE, shapes)
    got, expected = (x.ravel().astype(np.int64) for x in (theirs, ours))
    if not (wrong := np.flatnonzero(theirs.ravel() != ours.ravel())).size:
        return Judgement(Verdict.AGREE, error=0.0, excess=0.0)
    counts, follow = (wrong.size, got.size), _follow_the_ports_scores(expected, got, search)
    if follow:
        return Judgement(Verdict.AGREE, Reason.ROUNDING_DECIDES, counts, error=0.0, excess=0.0)
    are_few = search.steps.dtype.half and wrong.size <= _UNDECIDED * got.size
    if search.faults or (follow is None and are_few):  # A mistake that was found may decide too.
        return Judgement(Verdict.INCONCLUSIVE, Reason.ROUNDING_DECIDES, counts)
    example = f"got {got[wrong[0]]}, expected {expected[wrong[0]]}"
    return Judgement(Verdict.MISMATCH, Reason.UNEQUAL, (*counts, example))
