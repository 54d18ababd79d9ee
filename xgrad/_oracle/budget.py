"""The tests that hold a tensor's errors to its rounding spread.

Rounding errors are scattered and faults are coherent, so averages over a line or the whole
tensor see far below one element's budget. All tests work on errors in sigmas, so that no
element is excused by a large one elsewhere.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._dtypes import Array
from .._reasons import Reason
from .evaluation import finite, norm

# An element's budget, in sigmas. The fitted scale has as many of its own.
SIGMAS = 8
# An element is wrong beyond this many budgets.
ELEMENT_LIMIT = 2
# The errors' norm may be this many times that of sigma, however they are spread.
MISMATCH_FACTOR = 4
# That rule needs this many elements to average over, and the test of a line this many.
ENOUGH_ELEMENTS, _SHORTEST_LINE = 16, 4
# How much wider a line's limit gets, for each unit of scatter in its mean square. That scatter
# is about 1 where all its elements err together, which makes the limit one element's.
_PER_SCATTER = 3
# A tensor may be scaled by this many of its roundoffs, as by two truncations.
_SCALE_ROUNDOFFS = 1.5
# A function's own rounding may cancel a part of a fault.
_RESOLUTION_MARGIN = 1.5
# Few probes give some elements too small a sigma, and those count most.
_ROUGH_MARGIN = 1.5
# In a smaller 16-bit tensor, the limit on the scale rests on the probes, so it needs them all.
_ENOUGH_FOR_FEW_PROBES = 4096
# Values below this many sigmas are themselves rounding, and have no scale to test.
_LEAST_SIGNAL = 0.1
# A sigma below this many times the smallest normal number comes from underflow.
_UNDERFLOW_SIGMAS = 32
# Larger errors, in sigmas, are capped so that their squares do not overflow.
_CAP = 1e100


class Limits(NamedTuple):
    """In sigmas: the root mean square of a long line's errors, and their systematic part."""

    mean: float
    systematic: float


# In 16 bits, the probes round every step, which is the worst that a right kernel does. In wider
# dtypes, kernels also differ by their math libraries, whose errors are smooth and not scattered.
HALF_LIMITS, WIDE_LIMITS = Limits(2.0, 0.5), Limits(3.0, 2.5)


class Fault(NamedTuple):
    """The outcome of one test: its ``ratio`` to the limit, and what to say if that exceeds 1."""

    ratio: float
    reason: Reason
    details: tuple[object, ...] = ()


@dataclass(frozen=True, eq=False)
class Budget:
    """What rounding may do to one tensor, which is stored with the given ``roundoff``.

    ``probes`` holds, for each algorithm, the deviations of its noisy runs. They show which
    elements err together; without them, all are taken to be independent, which is stricter.
    ``scatter`` may say the same for the lines along each axis. Terms below ``tiny`` may be
    flushed to zero.
    """

    values: Array
    sigma: Array
    roundoff: float
    limits: Limits = WIDE_LIMITS
    probes: Sequence[Sequence[Array]] = ()
    scatter: Mapping[int, float] = field(default_factory=dict)
    tiny: float = 0.0

    def with_sigma(self, sigma: Array) -> Budget:
        return replace(self, sigma=sigma)

    def fault(self, errors: Array) -> Fault | None:
        """Return the first test that some signed errors fail."""
        return next((one for one in self.tests(errors) if one.ratio > 1), None)

    def covers(self, errors: Array) -> bool:
        """Say whether every element is within its budget, and every test passes."""
        worst = abs(self._in_sigmas(errors)).max(initial=0)
        return worst <= self.limits.systematic or (worst <= SIGMAS and not self.fault(errors))

    def tests(self, errors: Array) -> Iterator[Fault]:
        """Yield the tests of the elements, the norm, the scale, the tensor and its lines."""
        z = self._in_sigmas(errors)
        yield Fault(abs(z).max(initial=0) / (ELEMENT_LIMIT * SIGMAS), Reason.BEYOND_BUDGET)
        # What is rightly zero says nothing, and would only dilute the averages.
        active = (finite(self.values) != 0) | (z != 0)
        yield self._scale(z, int(active.sum()))
        yield Fault(self._norm_ratio(errors), Reason.ERROR_NORM)
        squares = z * z
        yield self._mean_square(squares, active, None)
        axes = [axis for axis, size in enumerate(z.shape) if _SHORTEST_LINE <= size < z.size]
        yield from (self._mean_square(squares, active, axis) for axis in axes)

    def lines(self, errors: Array, axes: Iterable[int]) -> Iterator[Fault]:
        """Yield the tests of the lines along some axes."""
        squares = np.square(errors / self.sigma, dtype=errors.dtype)
        active = (self.values != 0) | (errors != 0)
        long = (axis for axis in axes if _SHORTEST_LINE <= errors.shape[axis] < errors.size)
        yield from (self._mean_square(squares, active, axis) for axis in long)

    def together(self, axis: int) -> float:
        """Return the scatter that the lines along an axis would keep, however long they were."""
        length = self.sigma.shape[axis]
        if length < _SHORTEST_LINE:  # They are too short to tell.
            return 1.0
        found = [np.mean(np.square(self._line_scatter(runs, axis))) for runs in self.probes]
        return math.sqrt(max(max(found, default=0) - 1 / length, 0))

    def _line_scatter(self, runs: Sequence[Array], axis: int | None) -> Array:
        powers = np.stack([np.square(self._in_sigmas(d)).sum(axis) for d in runs])
        return finite(powers.std(0) / powers.mean(0))

    def resolution(self, *, rough: bool = False) -> float:
        """Return the least relative error that, made in every element, is sure to fail."""
        if not (count := int(np.count_nonzero(self._signal))):
            return math.inf
        mean = norm(self._signal) / math.sqrt(count) / (_ROUGH_MARGIN if rough else 1)
        least = max(self._scatter_limit(count) / mean, _SCALE_ROUNDOFFS * self.roundoff)
        return float(_RESOLUTION_MARGIN * least)

    def may_scale_together(self) -> bool:
        """Say whether more probes could raise the limit on the scale by much."""
        if not (count := int(np.count_nonzero(self._signal))):
            return False
        if self.limits is HALF_LIMITS and count < _ENOUGH_FOR_FEW_PROBES:
            return True
        return 2 * SIGMAS * self._scale_spread(count) > replace(self, probes=())._scale_limit(count)

    def too_far_in_norm(self, errors: Array) -> bool:
        return self._norm_ratio(errors) > 1

    def _norm_ratio(self, errors: Array) -> float:
        if errors.size < ENOUGH_ELEMENTS:
            return 0.0
        whole = norm(self.sigma)
        ratio = norm(errors) / (MISMATCH_FACTOR * whole)
        if ratio <= 1:
            return ratio
        # Where a few elements make up the norm, the limit nears one element's budget.
        counted = 1 / float(np.sum((self.sigma / whole) ** 4))
        return float(ratio / max(1, SIGMAS / MISMATCH_FACTOR / counted**0.25))

    def _in_sigmas(self, x: Array) -> Array:
        return np.asarray(np.clip(x / self.sigma, -_CAP, _CAP), np.float64)

    @cached_property
    def _signal(self) -> Array:
        signal = self._in_sigmas(finite(self.values))
        if self.tiny and (underflows := self.sigma < _UNDERFLOW_SIGMAS * self.tiny).any():
            # Flushing shrinks every such sum, so those that it may erase show no scale.
            return np.where(underflows & (abs(signal) < SIGMAS), 0.0, signal)
        return signal

    def _along_values(self, z: Array, count: int) -> float:
        """Return the root mean square of the part of some errors that only scales the tensor."""
        length = norm(self._signal)
        return float(np.vdot(z, self._signal / length)) / math.sqrt(count) if length else 0.0

    def _scale_spread(self, count: int) -> float:
        parts = (
            [self._along_values(self._in_sigmas(d), count) for d in runs] for runs in self.probes
        )
        return max((norm(np.array(part)) / math.sqrt(len(part)) for part in parts), default=0.0)

    def _scatter_limit(self, count: int) -> float:
        return max(SIGMAS * max(count**-0.5, self._scale_spread(count)), self.limits.systematic)

    def _scale_limit(self, count: int) -> float:
        rounding = _SCALE_ROUNDOFFS * self.roundoff * norm(self._signal) / math.sqrt(count)
        return max(self._scatter_limit(count), rounding)

    def _scale(self, z: Array, count: int) -> Fault:
        part = self._along_values(z, count)
        part = part if norm(self._signal) > _LEAST_SIGNAL * math.sqrt(count) else 0.0
        if abs(part) <= self.limits.systematic:
            return Fault(abs(part) / self._scale_limit(count) if part else 0.0, Reason.SCALED)
        factor = part * math.sqrt(count) / norm(self._signal)
        digits = max(2, 2 - math.floor(math.log10(abs(factor) or 1)))
        return Fault(
            abs(part) / self._scale_limit(count), Reason.SCALED, (f"{1 + factor:.{digits}g}",)
        )

    def _mean_square(self, squares: Array, active: Array, axis: int | None) -> Fault:
        """Test each line along an axis, or the whole tensor."""
        counts = np.maximum(active.sum(axis), 1)
        size, scatter = np.sqrt(squares.sum(axis) / counts), np.sqrt(2 / counts)
        if axis is not None and self.scatter:
            scatter = np.maximum(scatter, self.scatter[axis])
        if np.any(size > self.limits.mean * (1 + _PER_SCATTER * scatter)):
            for runs in self.probes:
                own = self._line_scatter(runs, axis)
                # One line's estimate is rough, so it is at least that of all the lines.
                scatter = np.maximum(scatter, np.maximum(own, np.sqrt(np.mean(own * own))))
        ratios = size / (self.limits.mean * (1 + _PER_SCATTER * scatter))
        if axis is None:
            return Fault(float(ratios), Reason.ERROR_NORM)
        place = [*map(str, np.unravel_index(ratios.argmax(), ratios.shape))]
        place.insert(axis, ":")
        details = ",".join(place), int((ratios > 1).sum()), ratios.size
        return Fault(float(ratios.max()), Reason.LINE, details)


def difference(actual: Array, expected: Array) -> Array:
    """Return absolute errors: zero between like infinities or NaNs, else infinite there."""
    error = np.asarray(abs(actual - expected))
    if np.isfinite(error).all():
        return error
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(error), np.inf, error))


def signed(errors: Array, actual: Array, expected: Array) -> Array:
    """Give absolute errors their signs."""
    return np.where(actual < expected, -errors, errors)
