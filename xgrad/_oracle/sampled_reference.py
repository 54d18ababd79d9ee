"""The reference of a function that cannot be traced: budgets from runs on nudged inputs.

Each run rounds afresh, so the spread holds the function's own rounding as well as its
conditioning. It sees one algorithm only, so it is widened to allow for others.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._dtypes import Array, Dtype
from .._reasons import Reason
from .budget import MISMATCH_FACTOR, SIGMAS, difference
from .evaluation import finite, norm, slope
from .problem import Problem
from .reference import Exemption, Reference
from .verdicts import Verdict

# A function of the float inputs, in float64 arrays on both sides.
Function = Callable[[Sequence[Array]], Sequence[Array]]

_PROBES = 8
# Against input noise alone, right kernels differ by a few times the spread.
_OTHER_ALGORITHMS = 3
# A spread of this many times the usual one is the jump at a kink, not rounding.
_JUMP = 30


def nudged(x: Array, dtype: Dtype, random: np.random.RandomState, across: bool) -> Array:
    """Move each element by a few roundoffs. Only ``across`` parts ties and moves zeros."""
    noise = random.uniform(-3, 3, x.shape) * dtype.roundoff
    if not across:
        return dtype.round(x * (1 + together(noise, x)))
    beside = np.sign(noise) * max(dtype.tiny * 4, dtype.roundoff**2 * norm(finite(x)) / x.size)
    return dtype.round(np.where(x == 0, beside, x * (1 + noise)))


def together(values: Array, x: Array) -> Array:
    """Give the same value to all the places at which x is equal."""
    _, first, group = np.unique(x, return_index=True, return_inverse=True)
    return np.asarray(np.ravel(values)[first][group]).reshape(x.shape)


@dataclass(frozen=True, eq=False)
class Spread:
    """How far a tensor moves on nudged inputs: each element, and its scale as a whole."""

    elements: Array
    scale: float


def spreads(
    function: Function,
    problem: Problem,
    centres: Sequence[Array],
    random: np.random.RandomState,
    *,
    across: bool = False,
) -> list[Spread]:
    """Return the root-mean-square distance of each result from its centre."""
    inputs, dtype = problem.inputs, problem.dtype
    totals, scales = [np.zeros(np.shape(centre)) for centre in centres], [0.0] * len(centres)
    with np.errstate(all="ignore"):
        for _ in range(_PROBES):
            moved = [nudged(x, dtype, random, across) for x in inputs]
            try:
                results = function(moved)
            except Exception:  # A label of 1, say, left its domain. Move only toward zero.
                pairs = zip(inputs, moved, strict=True)
                results = function(
                    [dtype.round(x - np.sign(x) * finite(abs(y - x))) for x, y in pairs]
                )
            for k, (y, centre) in enumerate(zip(results, centres, strict=True)):
                deviation = finite(np.reshape(y, totals[k].shape) - centre)
                totals[k] = np.hypot(totals[k], deviation)
                scales[k] = math.hypot(scales[k], slope(deviation, centre)) if dtype.half else 0.0
    root = math.sqrt(_PROBES)
    return [Spread(np.asarray(x / root), s / root) for x, s in zip(totals, scales, strict=True)]


def sampled_sigma(spread: Array, values: Array, dtype: Dtype) -> tuple[Array, Array]:
    """Return a sigma for each element, and which elements jump."""
    size = abs(finite(values))
    # Quantiles, so that a few huge elements, such as a mask's, do not loosen the others.
    usual = float(np.quantile(size[size > 0], 0.25)) if size.any() else 0.0
    typical = max(float(np.quantile(spread, 0.5, method="lower")), 2 * dtype.roundoff * usual)
    jumps = spread > _JUMP * np.maximum(typical, dtype.roundoff * size)
    sigma = np.maximum(np.where(jumps, 0, spread), np.maximum(typical, dtype.roundoff * size))
    return np.asarray(_OTHER_ALGORITHMS * sigma + dtype.tiny), np.asarray(jumps)


class SampledReference(Reference):
    """True ``values`` from elsewhere. ``function`` gives them again, with its own rounding."""

    def __init__(
        self,
        problem: Problem,
        values: Sequence[Array],
        function: Function,
        random: np.random.RandomState,
    ) -> None:
        super().__init__(problem, values)
        self._function, self._random = function, random

    @cached_property
    def _spreads(self) -> list[Spread]:
        return spreads(self._function, self.problem, self.values, self._random)

    @cached_property
    def _sigmas(self) -> list[tuple[Array, Array]]:
        pairs = zip(self._spreads, self.values, strict=True)
        return [sampled_sigma(one.elements, y, self.dtype) for one, y in pairs]

    @cached_property
    def _across_kinks(self) -> list[Spread]:
        return spreads(self._function, self.problem, self.values, self._random, across=True)

    def sigma(self, k: int) -> Array:
        return self._sigmas[k][0]

    def scale_spread(self, k: int) -> float:
        return _OTHER_ALGORITHMS * self._spreads[k].scale

    def vanishes(self, k: int) -> bool:
        return norm(finite(self.values[k])) <= norm(self._spreads[k].elements)

    def overflowed(self, k: int) -> Array:
        """Without a trace, an overflow looks like any other infinity."""
        return np.asarray(np.isinf(self.values[k]))

    def exemptions(
        self, k: int, actual: Array, expected: Array, budget: Array
    ) -> Iterator[Exemption]:
        if self.problem.has_nan:
            yield Exemption(np.isnan(expected), Verdict.NONFINITE, Reason.NONFINITE_INPUT)
        name = (self.dtype.name,)
        yield Exemption(self.out_of_range(k), Verdict.INCONCLUSIVE, Reason.NO_TRUE_VALUE, name)
        errors, beside = difference(actual, expected), self._across_kinks[k].elements
        jumps = self._sigmas[k][1] | (beside > SIGMAS * self.sigma(k))
        reach = MISMATCH_FACTOR * np.maximum(self._spreads[k].elements, beside)
        across = jumps & (errors > budget) & (errors <= reach)
        yield Exemption(across, Verdict.SUBGRADIENT, Reason.NEAR_JUMP)

    def failure_reason(self, actual: Array, beyond: Array) -> Reason:
        lost = np.asarray(actual)[beyond]
        overflow = np.all(~np.isfinite(lost)) and not self.problem.has_nan
        return Reason.UNTRACED_OVERFLOW if overflow else Reason.BEYOND_BUDGET
