"""Slopes by finite differences, and the verdict on a claimed slope. No derivative rule is used."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._dtypes import Array
from .._reasons import Reason
from .budget import MISMATCH_FACTOR, SIGMAS
from .evaluation import finite, norm
from .judgement import Judgement
from .verdicts import Verdict

# A sweep starts with this step, and each is _RATIO times shorter than the one before.
LONGEST_STEP, _RATIO = 2.0**-4, 4.0
# In float64, one central difference with this step settles a slope that is this close.
QUICK_STEP, CLOSE = 2.0**-20, 1e-7


def sweep(
    terms: Callable[[float], Array],
    roundoff: float,
    *,
    summed: bool = False,
    one_sided: bool = False,
    scale: float = 1.0,
    most_steps: int | None = None,
) -> tuple[Array, Array]:
    """Return the slope at 0 of each of ``terms(t)``, or of their sum, and its error.

    Steps shrink from ``LONGEST_STEP`` to near the roundoff, times ``scale``. Each is
    extrapolated with the next (Richardson), and its error is its distance from its neighbours
    plus the noise that the shortest steps show. Each slope takes the step with the least error.
    Terms are differenced before they are summed, so that their errors cannot cancel by chance.
    """
    count = max(4, int(np.log(2.0**-8 / roundoff) / np.log(_RATIO)))
    steps = scale * LONGEST_STEP / _RATIO ** np.arange(count)[:most_steps]
    middle = terms(0.0) if summed or one_sided else None
    order = _RATIO if one_sided else _RATIO**2
    estimates, distances = [], []
    quotient: Array | None = None
    extrapolated: Array | None = None
    for h in steps:
        before, earlier, above = quotient, extrapolated, terms(h)
        quotient = (above - middle) / h if one_sided else (above - terms(-h)) / (2 * h)
        if before is not None:
            extrapolated = quotient + (quotient - before) / (order - 1)
            if earlier is not None:
                change = extrapolated - earlier
                estimates.append([float(extrapolated.sum())] if summed else extrapolated)
                distances.append([max(norm(change), abs(change.sum()))] if summed else abs(change))
    values, changes, steps = np.array(estimates), np.array(distances), steps[2:, None]
    near = above if middle is None else middle
    size = norm(near) if summed else abs(near)
    errors = changes + np.fmax(roundoff * size, np.fmax.reduce((changes * steps)[-3:])) / steps
    errors[np.isnan(errors)] = np.inf
    for k in range(len(values) - 1):  # A long step counts only if all shorter ones agree.
        gaps = abs(values[k + 1 :] - values[k]) - 3 * errors[k + 1 :]
        errors[k] = np.fmax(errors[k], np.fmax.reduce(gaps))
    best = errors.argmin(0), np.arange(errors.shape[1])
    return values[best], errors[best]


@dataclass(frozen=True)
class Slope:
    value: float
    error: float


@dataclass(frozen=True)
class Line:
    """The terms of a sum as a function of one step ``t``, computed with some roundoff."""

    terms: Callable[[float], Array]
    roundoff: float

    def size(self, t: float) -> float:
        return norm(finite(self.terms(t)))

    def central(self, step: float) -> float:
        return float((self.terms(step) - self.terms(-step)).sum() / (2 * step))

    def slope(self, *, one_sided: bool = False) -> Slope:
        (value,), (error,) = sweep(self.terms, self.roundoff, summed=True, one_sided=one_sided)
        return Slope(float(value), float(error))

    def quick_slope(self, claimed: float, size: float) -> Slope | None:
        """Return one central difference, if it confirms a claim to ``CLOSE`` times a size."""
        if self.roundoff >= CLOSE * QUICK_STEP:
            return None
        value = self.central(QUICK_STEP)
        return Slope(value, CLOSE * size / SIGMAS) if abs(value - claimed) <= CLOSE * size else None


@dataclass(frozen=True)
class DirectionalCheck:
    """A claimed slope against the measured one. Errors are relative to ``size``.

    Differences that could not show a relative error of ``coarsest`` confirm nothing.
    """

    claimed: Slope
    measured: Slope
    size: float
    coarsest: float
    least_budget: float = 5e-324

    @property
    def budget(self) -> float:
        return max(SIGMAS * (self.measured.error + self.claimed.error), self.least_budget)

    @property
    def error(self) -> float:
        error = abs(self.claimed.value - self.measured.value)
        return math.inf if math.isnan(error) else error

    @property
    def excess(self) -> float:
        return self.error / self.budget

    @property
    def resolution(self) -> float:
        return self.budget / self.size if self.size else math.inf

    @property
    def wrong(self) -> bool:
        claimed, measured = self.claimed.value, self.measured.value
        return math.isfinite(measured) and not abs(claimed - measured) <= self.budget

    @property
    def verdict(self) -> Verdict:
        if self.wrong:
            return Verdict.IMPRECISE if self.excess <= MISMATCH_FACTOR else Verdict.MISMATCH
        resolved = self.excess <= 1 and self.resolution <= self.coarsest
        return Verdict.AGREE if resolved else Verdict.INCONCLUSIVE

    def judgement(self, verdict: Verdict, resolution: float) -> Judgement:
        """Return a verdict with this check's figures. If it is wrong, both slopes are quoted."""
        figures = self.error, self.error / (self.size or 1), self.excess, resolution
        if not self.wrong:
            return Judgement(verdict, Reason.NONE, (), *figures)
        digits = 6 if self.error > 1e-4 * abs(self.measured.value) else 9  # So that they differ.
        slopes = (f"{slope.value:.{digits}g}" for slope in (self.claimed, self.measured))
        return Judgement(verdict, Reason.SLOPE, (*slopes, f"{self.budget:.2g}"), *figures)
