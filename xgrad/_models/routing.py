"""Letting the original choose as its port does, where rounding decides a top-k selection."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._dtypes import Array
from .._program.capture import Recording
from .._program.graph import Builder


class PortRouting(Recording):
    """A recording in which a router's near ties go as in the port.

    Two scores nearly tie if they differ by at most the share ``close`` of their row's range.
    """

    has_changed = False

    def __init__(self, builder: Builder, choices: Sequence[Array], close: float) -> None:
        super().__init__(builder, with_dtypes=False)
        self._choices, self._close = choices, close

    def chosen(self, scores: Array, indices: Array, axis: int) -> Array:
        length = scores.shape[axis]
        fitting = [x.reshape(indices.shape) for x in self._choices if x.size == indices.size]
        fitting = [x for x in fitting if x.min() >= 0 and x.max() < length]
        if not fitting:
            return indices
        theirs = max(fitting, key=lambda x: int(np.sum(x == indices))).astype(indices.dtype)
        ours, others = (np.take_along_axis(scores, x, axis) for x in (indices, theirs))
        span = np.ptp(np.where(np.isfinite(scores), scores, ours.min()), axis, keepdims=True)
        is_tied = (abs(ours - others) <= self._close * span).all(axis, keepdims=True)
        self.has_changed |= bool((is_tied & (theirs != indices)).any())
        return np.where(is_tied, theirs, indices)
