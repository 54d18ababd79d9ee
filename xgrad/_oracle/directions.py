"""Judging a gradient by finite differences along a few directions.

The cost does not grow with the number of elements. Only a mismatch is then traced to one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._dtypes import Array, Dtype
from .._reasons import Reason
from .budget import MISMATCH_FACTOR, SIGMAS
from .differences import Slope, sweep
from .evaluation import finite, norm
from .judgement import Element, Judgement
from .sampled_reference import together
from .ties import step_scale
from .verdicts import Verdict

_RANDOM_DIRECTIONS = 3
# Differences that could not show a relative error of this size decide nothing.
_COARSEST = 0.5
# A central difference settles a direction at once if it is this close, in float64.
_QUICK_STEP, _CLOSE = 2.0**-20, 1e-7


@dataclass(frozen=True)
class LossFunction:
    """The terms of a loss as a function of one tensor, computed with some roundoff."""

    terms: Callable[[Array], Array]
    at: Array
    roundoff: float

    def line(self, direction: Array) -> Callable[[float], Array]:
        def along(t: float) -> Array:
            try:
                return self.terms(self.at + t * direction if t else self.at)
            except Exception:  # The step has left the function's domain.
                return np.full_like(self.terms(self.at), np.nan)

        return along

    def central(self, direction: Array, step: float) -> float:
        line = self.line(direction)
        return float((line(step) - line(-step)).sum() / (2 * step))


@dataclass(frozen=True)
class ComputedGradient:
    """A gradient, with the sigma of each element and the dtype that it was computed in."""

    gradient: Array
    sigma: Array
    dtype: Dtype

    def along(self, direction: Array) -> Slope:
        """Errors that all lean one way, such as a rounded constant's, do not average out."""
        value = float((self.gradient * direction).sum())
        return Slope(value, norm(self.sigma * direction) + self.dtype.roundoff * abs(value))


@dataclass(frozen=True)
class SlopeComparison:
    direction: Array
    slope: Slope
    claimed: Slope
    size: float

    @property
    def budget(self) -> float:
        return SIGMAS * (self.slope.error + self.claimed.error) + 5e-324

    @property
    def error(self) -> float:
        return abs(self.claimed.value - self.slope.value)

    @property
    def wrong(self) -> bool:
        return math.isfinite(self.slope.value) and not self.error <= self.budget

    @property
    def resolution(self) -> float:
        return self.budget / self.size if self.size else math.inf


class DirectionalCheck:
    """The slopes of one landscape, measured once for all the claims made about it."""

    def __init__(self, loss: LossFunction, random: np.random.RandomState) -> None:
        self._loss, self._random = loss, random
        x = loss.at
        # A mask of -1e9 says nothing of how far its zeros may move.
        self._scale = np.where(np.isfinite(x), np.maximum(abs(x), min(step_scale(x).min(), 1)), 0)
        self._slopes: dict[bytes, Slope] = {}
        self._signs = [self._draw(x.shape) for _ in range(_RANDOM_DIRECTIONS)]

    def _draw(self, shape: tuple[int, ...]) -> Array:
        sizes = self._random.uniform(0.5, 1, shape)
        return np.where(self._random.random_sample(shape) < 0.5, -sizes, sizes)

    def _directions(self, claim: ComputedGradient, careful: bool) -> Iterator[Array]:
        """Yield the gradient's own direction, which shows a wrong scale best, then others.

        A careful direction crosses no kink of the input: it leaves zeros alone, moves equal
        values together, and stays in proportion to each element.
        """
        x = self._loss.at
        scale = finite(abs(x)) if careful else self._scale
        own = np.sign(finite(claim.gradient))
        for signs in (own if own.any() else np.ones(x.shape), *self._signs):
            signs = together(signs, x) if careful else signs
            if (direction := np.asarray(signs * scale)).any():
                yield direction

    def _read(self, claim: ComputedGradient, direction: Array) -> SlopeComparison:
        loss, claimed = self._loss, claim.along(direction)
        size = max(norm(finite(claim.gradient) * direction), abs(claimed.value))
        key = direction.tobytes()[:4096] + np.float64(norm(direction)).tobytes()
        if key not in self._slopes and loss.roundoff < _CLOSE * _QUICK_STEP:
            value = loss.central(direction, _QUICK_STEP)
            if abs(value - claimed.value) <= _CLOSE * size:
                self._slopes[key] = Slope(value, _CLOSE * size / SIGMAS)
        if key not in self._slopes:
            self._slopes[key] = sweep(loss.line(direction), loss.roundoff)
        slope = self._slopes[key]
        return SlopeComparison(
            direction, slope, claimed, float(np.nanmax([0, size, abs(slope.value)]))
        )

    def _has_kink(self, direction: Array) -> bool:
        line, roundoff = self._loss.line, self._loss.roundoff
        right, left = (sweep(line(d), roundoff, one_sided=True) for d in (direction, -direction))
        return not abs(right.value + left.value) <= SIGMAS * (right.error + left.error)

    def judge(self, claim: ComputedGradient) -> Judgement:
        with np.errstate(all="ignore"):
            kinked, passed = False, None
            for careful in (False, True):
                readings = [self._read(claim, d) for d in self._directions(claim, careful)]
                wrong = [reading for reading in readings if reading.wrong]
                if wrong and self._has_kink(wrong[0].direction):
                    kinked = True
                elif len(wrong) > 1 or (
                    wrong and not wrong[0].error <= MISMATCH_FACTOR * wrong[0].budget
                ):
                    return self._mismatch(claim, wrong)
                else:
                    passed = passed or self._passed(claim, readings, kinked)
                if passed and not _lopsided(claim.gradient):
                    break
        if passed:
            return passed
        return Judgement(Verdict.INCONCLUSIVE, Reason.KINK if kinked else Reason.UNRESOLVED)

    def _passed(
        self, claim: ComputedGradient, readings: list[SlopeComparison], kinked: bool
    ) -> Judgement | None:
        readings = [reading for reading in readings if math.isfinite(reading.budget)]
        if not readings:
            return None
        worst = max(readings, key=lambda reading: reading.error / reading.budget)
        least = min(reading.resolution for reading in readings)
        # A slope of zero is measured against the size of the loss's own terms nearby.
        line = self._loss.line(readings[0].direction)
        whole = max(norm(finite(line(t))) for t in (0, 2.0**-4)) if least > _COARSEST else 0
        flat = all(SIGMAS * reading.slope.error <= _CLOSE * whole for reading in readings)
        if least > _COARSEST and not flat:
            return None
        verdict, reason, details = Verdict.AGREE, Reason.NONE, tuple[str, ...]()
        if worst.wrong:
            verdict, reason, details = Verdict.IMPRECISE, Reason.SLOPE, _along(worst)
        elif kinked:
            verdict, reason = Verdict.SUBGRADIENT, Reason.BESIDE_KINKS
        figures = worst.error, worst.error / (worst.size or 1), worst.error / worst.budget
        return Judgement(
            verdict, reason, details, *figures, least if least <= _COARSEST else math.inf
        )

    def _mismatch(self, claim: ComputedGradient, wrong: list[SlopeComparison]) -> Judgement:
        worst = max(wrong, key=lambda r: np.nan_to_num(r.error / r.budget, nan=np.inf))
        error = float(np.nan_to_num(worst.error, nan=np.inf, posinf=np.inf))
        figures = error, error / (worst.size or 1), error / worst.budget, worst.resolution
        at = np.unravel_index(self._culprit(claim, worst), claim.gradient.shape)
        unit = np.zeros(claim.gradient.shape)
        unit[at] = step = float(self._scale[at]) or 1.0
        slope = sweep(self._loss.line(unit), self._loss.roundoff)
        expected, budget = claim.gradient.copy(), np.array(SIGMAS * claim.sigma)
        expected[at], budget[at] = slope.value / step, budget[at] + SIGMAS * slope.error / step
        if abs(claim.gradient[at] - expected[at]) <= budget[at] or not math.isfinite(budget[at]):
            return Judgement(Verdict.MISMATCH, Reason.SLOPE, _along(worst), *figures)
        one = Element(
            tuple(map(int, at)), *(float(x[at]) for x in (claim.gradient, expected, budget))
        )
        return Judgement(Verdict.MISMATCH, Reason.ELEMENT_SLOPE, (one,), *figures)

    def _culprit(self, claim: ComputedGradient, reading: SlopeComparison) -> int:
        """Bisect toward the half that holds more of the error."""
        if (broken := ~np.isfinite(claim.gradient)).any():
            return int(broken.argmax())
        step, (low, high) = self._loss.roundoff ** (1 / 3), (0, claim.gradient.size)

        def error(start: int, stop: int) -> float:
            part = np.zeros(claim.gradient.size)
            part[start:stop] = reading.direction.ravel()[start:stop]
            half = part.reshape(claim.gradient.shape)
            return abs(self._loss.central(half, step) - claim.along(half).value)

        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if error(low, middle) >= error(middle, high) else (middle, high)
            )
        return low


def _lopsided(gradient: Array) -> bool:
    """Say whether a few elements drown the rest, as a logarithm's do near zero."""
    size = abs(finite(gradient))
    return bool(size.any() and size.max() > 1e3 * np.median(size[size > 0]))


def _along(reading: SlopeComparison) -> tuple[str, ...]:
    return f"{reading.claimed.value:.6g}", f"{reading.slope.value:.6g}", f"{reading.budget:.2g}"
