"""Ops that draw a mask themselves, such as dropout.

Frameworks' random streams differ. So the mask is recovered from what a backend gave,
its rate is tested, and the backend is judged against a reference with that mask.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.special import bdtr

from .. import _expressions as expressions
from .._dtypes import Array
from .prepared_task import PreparedTask

# A right kernel fails the test of its rate about this often.
_FALSE_ALARMS = 1e-9


def with_own_mask(
    prepared: PreparedTask, values: Mapping[int, Array]
) -> tuple[PreparedTask, list[str] | None]:
    """Return the task with a backend's own mask, and that mask's counts if its rate is wrong.

    An element was kept if any tensor shows it. A backward pass with another mask than
    the forward one therefore fails.
    """
    ((name, rate),) = prepared.drawn.items()
    shape, dtype = prepared.arguments[name].shape, prepared.task.dtype
    if_kept = prepared.with_mask(name, np.ones(shape, bool)).reference.values
    telling, kept = np.zeros(shape, bool), np.zeros(shape, bool)
    for k, actual in values.items():
        if actual.shape == shape:
            shows = np.isfinite(if_kept[k]) & (abs(if_kept[k]) > 2 * dtype.tiny)
            telling, kept = telling | shows, kept | (shows & (actual != 0))
    count, total = int(kept.sum()), int(telling.sum())
    chance = float(expressions.evaluate(rate, prepared.task.case.facts))
    tail = min(bdtr(count, total, chance), bdtr(total - count, total, 1 - chance))
    counts = [f"{count:,}", f"{total:,}", f"{chance * total:,.0f}"]
    return prepared.with_mask(name, np.asarray(kept)), counts if 2 * tail < _FALSE_ALARMS else None
