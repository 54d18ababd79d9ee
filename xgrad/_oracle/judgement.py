"""One tensor's verdict, with its reason and figures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._dtypes import FLOAT64, Array, Dtype
from .._reasons import Reason
from .evaluation import finite, norm
from .verdicts import Verdict

# The root mean square of one rounding's relative error, in roundoffs.
_ROUNDING_ERROR = 0.43
# A rounding error below this share of the usual one means that the values fit the dtype.
_EXACT = 1e-3


@dataclass(frozen=True)
class Element:
    """One element of a tensor, beside its true value."""

    index: Sequence[int]
    actual: float
    expected: float
    budget: float

    def __str__(self) -> str:
        actual, expected, digits = self.actual, self.expected, 4
        # One digit beyond the first that differs. Rounding to it may make them equal again.
        while digits < 17 and any(
            f"{actual:.{n}g}" == f"{expected:.{n}g}" for n in (digits - 1, digits)
        ):
            digits += 1
        place = f"element [{','.join(map(str, self.index))}]: " if self.index else ""
        return f"{place}got {actual:.{digits}g}, expected {expected:.{digits}g} ± {self.budget:.2g}"


@dataclass(frozen=True, eq=False)
class Comparison:
    """The arrays behind a verdict. ``errors`` leaves out what does not bear on it.

    If the verdict rests on some of those errors only, ``decisive`` marks them.
    """

    actual: Array
    expected: Array
    budget: Array
    errors: Array
    decisive: Array | None = None

    @cached_property
    def worst(self) -> tuple[int, ...]:
        """The index of the largest error, among the elements beyond budget if there are any."""
        errors = self.errors if self.decisive is None else np.where(self.decisive, self.errors, 0)
        with np.errstate(all="ignore"):
            beyond = errors > self.budget
            score = np.where(beyond, errors, 0) if beyond.any() else errors / self.budget
        return tuple(int(i) for i in np.unravel_index(np.nanargmax(score), np.shape(score)))

    def error_ratio(self, dtype: Dtype) -> float:
        """Return the errors' norm over the least possible: that of the true values, rounded once.

        Where that is zero, as in float64, the usual error of one rounding stands in for it.
        """
        with np.errstate(all="ignore"):
            true = finite(self.expected)
            best, error = norm(finite(dtype.round(true) - true)), norm(self.errors)
            usual = _ROUNDING_ERROR * dtype.roundoff * norm(true)
        if error == best:
            return 1.0
        # True values that fit the dtype still differ from it by their own rounding in float64.
        best = best if best > _EXACT * usual and dtype is not FLOAT64 else usual
        return error / best if best else math.inf

    @property
    def element(self) -> Element:
        at = self.worst
        return Element(at, *(float(x[at]) for x in (self.actual, self.expected, self.budget)))


@dataclass(frozen=True)
class Statistics:
    """An approximate tensor's relative errors, share of true signs, and best-fit scale."""

    median: float
    p95: float
    largest: float
    signs: float
    scale: float
    histogram: Sequence[int]


@dataclass(frozen=True)
class Judgement:
    """A verdict on one tensor. Its figures are the columns of the same names.

    ``details`` fill in the reason's wording, ``notes`` follow it, and ``text`` replaces both.
    A ``wording`` replaces the reason's own.
    ``call`` is the first call that diverges, in a spec that is made of other specs.
    """

    verdict: Verdict
    reason: Reason = Reason.NONE
    details: tuple[object, ...] = ()
    error: float = math.nan
    relative: float = math.nan
    excess: float = math.nan
    resolution: float = math.nan
    comparison: Comparison | None = field(default=None, repr=False)
    statistics: Statistics | None = None
    error_ratio: float = math.nan
    call: str = ""
    notes: tuple[str, ...] = ()
    text: str = ""
    wording: str = ""

    @staticmethod
    def measured(
        verdict: Verdict,
        reason: Reason,
        details: tuple[object, ...],
        comparison: Comparison,
        resolution: float,
    ) -> Judgement:
        """Return a judgement with the figures of a comparison."""
        error, top = float(comparison.errors.max()), abs(finite(comparison.expected)).max()
        relative = float(error / top) if top else math.inf if error else 0.0
        excess = float((comparison.errors / comparison.budget).max())
        return Judgement(verdict, reason, details, error, relative, excess, resolution, comparison)

    @property
    def message(self) -> str:
        element = self.comparison.element if self.comparison and self.reason else None
        parts = [self.wording or self.reason.worded(self.details, element), *self.notes]
        return self.text or "; ".join(filter(None, parts))
