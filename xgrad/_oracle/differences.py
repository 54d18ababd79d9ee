"""Slopes by finite differences, with an estimate of their error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._dtypes import Array
from .evaluation import norm

# Each step is this many times shorter than the one before.
_RATIO = 4.0


@dataclass(frozen=True)
class Slope:
    value: float
    error: float


def sweep(terms: Callable[[float], Array], roundoff: float, *, one_sided: bool = False) -> Slope:
    """Return the slope at 0 of ``terms(t).sum()``, computed with a given roundoff.

    Steps shrink from 2^-4 to near the roundoff. Each is extrapolated with the next
    (Richardson), and its error is its distance from its neighbours plus the noise that
    the shortest steps show. Terms are differenced apart, so that their errors cannot
    cancel by chance.
    """
    steps = 2.0**-4 / _RATIO ** np.arange(max(4, int(np.log(2.0**-8 / roundoff) / np.log(_RATIO))))
    middle = terms(0.0)
    order = _RATIO if one_sided else _RATIO**2
    values, changes = [], []
    quotient: Array | None = None
    extrapolated: Array | None = None
    for h in steps:
        before, earlier = quotient, extrapolated
        quotient = (terms(h) - middle) / h if one_sided else (terms(h) - terms(-h)) / (2 * h)
        if before is not None:
            extrapolated = (order * quotient - before) / (order - 1)
            if earlier is not None:
                change = extrapolated - earlier
                values.append(float(extrapolated.sum()))
                changes.append(max(norm(change), abs(float(change.sum()))))
    steps = steps[2:]
    noise = np.fmax.reduce([roundoff * norm(middle), *(np.array(changes) * steps)[-3:]])
    errors = np.nan_to_num(np.array(changes) + noise / steps, nan=np.inf)
    for k in range(len(values) - 1):  # A long step counts only if all shorter ones agree.
        gaps = abs(np.array(values[k + 1 :]) - values[k]) - 3 * errors[k + 1 :]
        errors[k] = max(errors[k], np.nan_to_num(gaps, nan=0).max())
    best = int(errors.argmin())
    return Slope(values[best], float(errors[best]))
