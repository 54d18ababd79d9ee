"""What the judge needs to know of a problem's true values, however they were found."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import Array, Dtype
from .._reasons import Reason
from .budget import Budget
from .evaluation import finite
from .judgement import Judgement
from .problem import Problem
from .verdicts import Verdict


@dataclass(frozen=True, eq=False)
class Exemption:
    """Elements whose error is no fault, and the verdict that they give their tensor."""

    mask: Array
    verdict: Verdict
    reason: Reason
    details: tuple[object, ...] = ()


@dataclass(frozen=True)
class TieResolution:
    """The true values and sigmas of some tensors, under one way of breaking the ties.

    ``undecided`` marks elements for which a better way may exist. ``near`` says that some
    values are only within rounding of a tie, and ``kinks`` that every tie is with a constant.
    """

    reason: Reason
    near: bool
    kinks: bool
    values: Mapping[int, Array]
    sigmas: Mapping[int, Array]
    undecided: Mapping[int, Array]


class Reference(ABC):
    """A problem's true values and their rounding spread. Tensors go by their number, ``k``.

    All backends share one reference, so nothing that it says may depend on the order of
    their asking.

    Attributes:
        values: The true values of the first tensors. Any others go to ``judge_otherwise``.
        algorithms: The names of the other algorithms whose rounding its sigmas cover.
    """

    def __init__(
        self, problem: Problem, values: Sequence[Array], algorithms: Sequence[str] = ()
    ) -> None:
        self.problem, self.dtype = problem, problem.dtype
        self.values, self.algorithms = values, algorithms
        self._resolutions: dict[int, float] = {}

    @abstractmethod
    def budget(self, k: int) -> Budget:
        """Return what rounding may do to a tensor."""

    def sigma(self, k: int) -> Array:
        """Return the standard deviation of each element's rounding error."""
        return self.budget(k).sigma

    def floored(self, k: int, spread: Array | float, values: Array) -> Array:
        """Return a spread as a sigma: at least the rounding of the result itself."""
        stored, sizes = self.problem.stored_in(k), abs(finite(values))
        tiny = stored.tiny + (stored.scaled_tiny and stored.scaled_tiny * sizes.max(initial=0))
        sigma = np.asarray(np.maximum(spread, stored.noise * sizes) + tiny)
        if self.problem.is_complex(k) and sigma.shape[-1:] == (2,):
            # Complex arithmetic is accurate in magnitude, so a small part has the other's error.
            return np.repeat(sigma.max(-1, keepdims=True), 2, -1)
        return sigma

    def rough_budget(self, k: int) -> Budget:
        """Return a cheaper estimate of the budget."""
        return self.budget(k)

    def finer_budget(self, k: int) -> Budget | None:
        """Return an estimate between the rough one and the whole, if that would serve."""
        return None

    def lower_bounds(self, k: int) -> Iterator[tuple[Budget, Callable[[], Budget]]]:
        """Yield bounds that the budget cannot fall below, the cheapest first, and estimates."""
        yield self.budget(k), lambda: self.rough_budget(k)

    def with_cancellation(self, k: int, budget: Budget, *, rough: bool = False) -> Budget:
        """Widen a budget by what standard formulas that cancel may lose."""
        return budget

    def sample_of(self, k: int, actual: Array) -> tuple[Reference, Array]:
        """Return a part of a large problem that stands for the whole, and that of a tensor."""
        return self, actual

    def rounded_in(self, dtype: Dtype) -> Reference | None:
        """Return the reference for a function that computes in another precision, if any."""
        return None

    @abstractmethod
    def vanishes(self, k: int) -> bool:
        """Say whether a tensor is truly zero, although its values may hold rounding."""

    @abstractmethod
    def overflowed(self, k: int) -> Array:
        """Mark the elements that an overflow in the reference itself may have spoilt."""

    @abstractmethod
    def exemptions(
        self, k: int, actual: Array, expected: Array, budget: Array
    ) -> Iterator[Exemption]:
        """Yield the exemptions. The judge takes only as many as it needs."""

    def failure_reason(self, actual: Array, beyond: Array) -> Reason:
        """Return the reason for a tensor in which some elements are ``beyond`` their budget."""
        return Reason.BEYOND_BUDGET

    def tie_resolutions(self, actual: Mapping[int, Array]) -> Iterator[TieResolution]:
        """Yield the valid ways to break ties that come nearest to a backend's tensors."""
        yield from ()

    def judge_otherwise(self, k: int, actual: Array) -> Judgement:
        """Judge a tensor that has no true values, as by finite differences."""
        raise NotImplementedError

    def judge_beside(self, k: int, actual: Array, first: Array) -> Judgement:
        """Judge a tensor that has no true values by what an earlier call gave."""
        raise NotImplementedError

    def out_of_range(self, k: int) -> Array:
        """Mark what has no true value in the dtype. An output may be truly infinite."""
        values = self.values[k]
        infinite = np.isinf(values) & ~self.overflowed(k) & (k < self.problem.primal)
        return np.asarray(~(abs(values) <= self.problem.stored_in(k).largest) & ~infinite)

    def _in_range(self, k: int, budget: Budget) -> Budget:
        fits = abs(budget.values) <= self.problem.stored_in(k).largest
        return budget if fits.all() else replace(budget, values=np.where(fits, budget.values, 0))

    @property
    def has_wide_ties(self) -> bool:
        """Whether it quantizes 16-bit values. Most are then ties, so no resolution is sure."""
        return False

    def resolution(self, k: int) -> float:
        """Return the least relative error that, made in every element, is a mismatch."""
        if k not in self._resolutions:
            with np.errstate(all="ignore"):
                budget = self._in_range(k, self.rough_budget(k))
                rough = not budget.may_scale_together()
                if not rough:
                    rough = (finer := self.finer_budget(k)) is not None
                    budget = self._in_range(k, finer or self.budget(k))
                wide = self.with_cancellation(k, budget, rough=rough)
                self._resolutions[k] = wide.resolution(rough=rough)
        return self._resolutions[k]

    def zeros_would_pass(self, k: int) -> bool:
        """Say whether even zeros would pass for a tensor that is not zero."""
        if self.problem.has_nonfinite_inputs or not self.values[k].size or self.resolution(k) < 1:
            return False
        with np.errstate(all="ignore"):
            unfit = not self.problem.has_nan and self.out_of_range(k).all().item()
            return unfit or not self.vanishes(k)

    def count_undecidable(self) -> int:
        """Count the tensors for which zeros would pass, or that somewhere have no true value."""
        tensors = () if self.problem.has_nonfinite_inputs else range(len(self.values))
        return sum(self.zeros_would_pass(k) or bool(self.out_of_range(k).any()) for k in tensors)
