"""Judging a gradient by finite differences along a few directions.

The cost does not grow with the number of elements. Only a mismatch is then traced to one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import Array, Dtype
from .._reasons import Reason
from .budget import SIGMAS
from .differences import CLOSE, LONGEST_STEP, DirectionalCheck, Line, Slope
from .evaluation import finite, norm
from .judgement import Element, Judgement
from .sampled_reference import together
from .ties import step_scale
from .verdicts import Verdict

_RANDOM_DIRECTIONS = 3
# Differences that could not show a relative error of this size decide nothing.
_COARSEST = 0.5


@dataclass(frozen=True)
class LossFunction:
    """The terms of a loss as a function of one tensor, computed with some roundoff."""

    terms: Callable[[Array], Array]
    at: Array
    roundoff: float

    def line(self, direction: Array) -> Line:
        def along(t: float) -> Array:
            try:
                return self.terms(self.at + t * direction if t else self.at)
            except Exception:  # The step has left the function's domain.
                return np.full_like(self.terms(self.at), np.nan)

        return Line(along, self.roundoff)


@dataclass(frozen=True)
class ComputedGradient:
    """A gradient, with the sigma of each element and the dtype that it was computed in."""

    gradient: Array
    sigma: Array
    dtype: Dtype

    def along(self, direction: Array) -> Slope:
        """Return the slope that the gradient claims in a direction."""
        value = float((self.gradient * direction).sum())
        # Errors that all lean one way, such as a rounded constant's, do not average out.
        return Slope(value, norm(self.sigma * direction) + self.dtype.roundoff * abs(value))


class GradientCheck:
    """Judges gradients of one loss. Each slope is measured once, for all of them."""

    def __init__(self, loss: LossFunction, random: np.random.RandomState) -> None:
        self._loss, x = loss, loss.at
        # The least step is capped, or the zeros of a mask with -1e9 would move too far.
        self._scale = np.where(np.isfinite(x), np.maximum(abs(x), min(step_scale(x).min(), 1)), 0)
        self._slopes: dict[bytes, Slope] = {}
        self._signs = [random_signs(random, x.shape) for _ in range(_RANDOM_DIRECTIONS)]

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

    def _check(self, claim: ComputedGradient, direction: Array) -> DirectionalCheck:
        line, claimed = self._loss.line(direction), claim.along(direction)
        size = max(norm(finite(claim.gradient) * direction), abs(claimed.value))
        key = direction.tobytes()[:4096] + np.float64(norm(direction)).tobytes()
        if key not in self._slopes:
            self._slopes[key] = line.quick_slope(claimed.value, size) or line.slope()
        slope = self._slopes[key]
        size = float(np.nanmax([0, size, abs(slope.value)]))
        return DirectionalCheck(claimed, slope, size, _COARSEST)

    def _has_kink(self, direction: Array) -> bool:
        right, left = (self._loss.line(d).slope(one_sided=True) for d in (direction, -direction))
        return not abs(right.value + left.value) <= SIGMAS * (right.error + left.error)

    def judge(self, claim: ComputedGradient) -> Judgement:
        with np.errstate(all="ignore"):
            kinked, passed = False, None
            for careful in (False, True):
                checks = [(self._check(claim, d), d) for d in self._directions(claim, careful)]
                wrong = [(check, direction) for check, direction in checks if check.wrong]
                if wrong and self._has_kink(wrong[0][1]):
                    kinked = True
                elif len(wrong) > 1 or any(one.verdict is Verdict.MISMATCH for one, _ in wrong):
                    worst = max(wrong, key=lambda pair: np.nan_to_num(pair[0].excess, nan=np.inf))
                    return self._mismatch(claim, *worst)
                else:
                    passed = passed or self._passed(checks, kinked)
                if passed and not _lopsided(claim.gradient):
                    break
        return passed or Judgement(
            Verdict.INCONCLUSIVE, Reason.KINK if kinked else Reason.UNRESOLVED
        )

    def _passed(
        self, pairs: list[tuple[DirectionalCheck, Array]], kinked: bool
    ) -> Judgement | None:
        """Return the judgement of checks with no mismatch, or None if they resolve nothing."""
        if not (pairs := [pair for pair in pairs if math.isfinite(pair[0].budget)]):
            return None
        checks, line = [check for check, _ in pairs], self._loss.line(pairs[0][1])
        if (resolution := min(check.resolution for check in checks)) > _COARSEST:
            # A slope of zero is measured against the size of the loss's own terms nearby.
            resolution, size = math.inf, max(map(line.size, (0, LONGEST_STEP)))
            if not all(SIGMAS * check.measured.error <= CLOSE * size for check in checks):
                return None
        worst = max(checks, key=lambda check: check.excess)
        found = worst.judgement(Verdict.IMPRECISE if worst.wrong else Verdict.AGREE, resolution)
        if kinked and not worst.wrong:
            return replace(found, verdict=Verdict.SUBGRADIENT, reason=Reason.BESIDE_KINKS)
        return found

    def _mismatch(
        self, claim: ComputedGradient, check: DirectionalCheck, direction: Array
    ) -> Judgement:
        """Return a mismatch, which names a wrong element if differences can confirm one."""
        found = check.judgement(Verdict.MISMATCH, check.resolution)
        at = np.unravel_index(self._culprit(claim, direction), claim.gradient.shape)
        unit = np.zeros(claim.gradient.shape)
        unit[at] = step = float(self._scale[at]) or 1.0
        slope, actual = self._loss.line(unit).slope(), float(claim.gradient[at])
        expected, budget = slope.value / step, SIGMAS * (claim.sigma[at] + slope.error / step)
        if abs(actual - expected) <= budget or not math.isfinite(budget):
            return found
        element = Element(tuple(map(int, at)), actual, expected, float(budget))
        return replace(found, reason=Reason.ELEMENT_SLOPE, details=(element,))

    def _culprit(self, claim: ComputedGradient, direction: Array) -> int:
        """Return a wrong element's flat index, by bisecting toward the larger error."""
        if (broken := ~np.isfinite(claim.gradient)).any():
            return int(broken.argmax())
        step, (low, high) = self._loss.roundoff ** (1 / 3), (0, claim.gradient.size)

        def error(start: int, stop: int) -> float:
            part = np.zeros(claim.gradient.size)
            part[start:stop] = direction.ravel()[start:stop]
            half = part.reshape(claim.gradient.shape)
            return abs(self._loss.line(half).central(step) - claim.along(half).value)

        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if error(low, middle) >= error(middle, high) else (middle, high)
            )
        return low


def random_signs(random: np.random.RandomState, shape: tuple[int, ...]) -> Array:
    """Return a random direction, whose elements have either sign and a size from 0.5 to 1."""
    sizes = random.uniform(0.5, 1, shape)
    return np.where(random.random_sample(shape) < 0.5, -sizes, sizes)


def _lopsided(gradient: Array) -> bool:
    """Say whether a few elements drown the rest, as a logarithm's do near zero."""
    size = abs(finite(gradient))
    return bool(size.any() and size.max() > 1e3 * np.median(size[size > 0]))
