"""The reference of a function that cannot be traced: budgets from runs on nudged inputs.

Each run rounds afresh, so the spread holds the function's own rounding as well as its
conditioning. It sees one algorithm only, so it is widened to allow for others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from .._dtypes import Array, Dtype, is_exact
from .._reasons import Reason
from .budget import HALF_LIMITS, MISMATCH_FACTOR, SIGMAS, Budget, difference
from .evaluation import finite, norm, root_mean_square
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
    """Move each element by a few roundoffs. Only ``across`` parts ties and moves zeros.

    A mask or an array of labels stays as it is.
    """
    if is_exact(x) and x.any():
        return x
    noise = random.uniform(-3, 3, x.shape) * dtype.roundoff
    if not across:
        return dtype.round(x * (1 + together(noise, x)))
    beside = np.sign(noise) * max(dtype.tiny * 4, dtype.roundoff**2 * norm(finite(x)) / x.size)
    return dtype.round(np.where(x == 0, beside, x * (1 + noise)))


def together(values: Array, x: Array) -> Array:
    """Give the same value to all the places at which x is equal."""
    _, first, group = np.unique(x, return_index=True, return_inverse=True)
    return np.asarray(np.ravel(values)[first][group]).reshape(x.shape)


def deviations(
    function: Function,
    problem: Problem,
    centres: Sequence[Array],
    random: np.random.RandomState,
    *,
    across: bool = False,
) -> list[Sequence[Array]]:
    """Return, for each result, how far each run on nudged inputs is from its centre."""
    inputs, runs = problem.inputs, []
    dtypes = problem.input_dtypes or [problem.dtype] * len(inputs)
    with np.errstate(all="ignore"):
        for _ in range(_PROBES):
            moved = [nudged(x, one, random, across) for x, one in zip(inputs, dtypes, strict=True)]
            try:
                results = function(moved)
            except Exception:  # A probability of 1, say, left its domain. Move only toward zero.
                steps = zip(inputs, moved, dtypes, strict=True)
                results = function(
                    [d.round(x - np.sign(x) * finite(abs(y - x))) for x, y, d in steps]
                )
            pairs = zip(results, centres, strict=True)
            runs.append([finite(np.reshape(y, np.shape(centre)) - centre) for y, centre in pairs])
    return [*zip(*runs, strict=True)]


def sampled_sigma(spread: Array, values: Array, dtype: Dtype) -> Array:
    """Return a sigma for each element. One that jumps may be off by a few such jumps."""
    size = abs(finite(values))
    # Quantiles, so that a few huge elements, such as a mask's, do not loosen the others.
    usual = float(np.quantile(size[size > 0], 0.25)) if size.any() else 0.0
    typical = max(float(np.quantile(spread, 0.5, method="lower")), 2 * dtype.roundoff * usual)
    jumps = spread > _JUMP * np.maximum(typical, dtype.roundoff * size)
    sigma = _OTHER_ALGORITHMS * np.maximum(typical, dtype.roundoff * size) + dtype.tiny
    return np.asarray(np.maximum(sigma, spread * np.where(jumps, 0.5, _OTHER_ALGORITHMS)))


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
    def _deviations(self) -> list[Sequence[Array]]:
        return deviations(self._function, self.problem, self.values, self._random)

    @cached_property
    def _budgets(self) -> list[Budget]:
        # The spread is widened already, so the limits for the roughest kernels are enough.
        return [
            Budget(
                y,
                sampled_sigma(root_mean_square(runs), y, self.dtype),
                self.dtype.roundoff,
                HALF_LIMITS,
                [runs],
            )
            for runs, y in zip(self._deviations, self.values, strict=True)
        ]

    @cached_property
    def _across_kinks(self) -> list[Array]:
        runs = deviations(self._function, self.problem, self.values, self._random, across=True)
        return [*map(root_mean_square, runs)]

    def budget(self, k: int) -> Budget:
        return self._budgets[k]

    def vanishes(self, k: int) -> bool:
        return norm(finite(self.values[k])) <= norm(root_mean_square(self._deviations[k]))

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
        errors, beside = difference(actual, expected), self._across_kinks[k]
        across = (beside > SIGMAS * self.sigma(k)) & (errors <= MISMATCH_FACTOR * beside)
        yield Exemption(across, Verdict.SUBGRADIENT, Reason.NEAR_JUMP)

    def failure_reason(self, actual: Array, beyond: Array) -> Reason:
        lost = np.asarray(actual)[beyond]
        overflow = np.all(~np.isfinite(lost)) and not self.problem.has_nan
        return Reason.UNTRACED_OVERFLOW if overflow else Reason.BEYOND_BUDGET
