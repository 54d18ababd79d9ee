"""The verdict on each tensor that a backend computed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._dtypes import Array
from .._modes import Derivative
from .budget import (
    ENOUGH_ELEMENTS,
    MISMATCH_FACTOR,
    SIGMAS,
    classify_errors,
    difference,
    resolution,
)
from .dependence import AMBIGUOUS
from .evaluation import FIRST_PROBES, finite, slope
from .first_order import FirstOrder
from .reference import Reference
from .subgradients import Subgradients, TieResolution
from .verdicts import PASSES, SEVERITY, Verdict


@dataclass(frozen=True, eq=False)
class Comparison:
    """The arrays behind a verdict. ``errors`` leaves out what the verdict excuses."""

    actual: Array
    expected: Array
    budget: Array
    errors: Array

    @cached_property
    def worst(self) -> tuple[int, ...]:
        """The largest error among the elements beyond their budget, if there are any."""
        beyond = self.errors > self.budget
        score = self.errors * beyond if beyond.any() else self.errors / self.budget
        return tuple(int(i) for i in np.unravel_index(np.nanargmax(score), np.shape(score)))

    def describe(self) -> str:
        at = self.worst
        actual, expected, budget = (float(x[at]) for x in (self.actual, self.expected, self.budget))
        digits = 4
        while digits < 17 and f"{actual:.{digits - 1}g}" == f"{expected:.{digits - 1}g}":
            digits += 1
        place = f"element [{','.join(map(str, at))}]: " if at else ""
        return f"{place}got {actual:.{digits}g}, expected {expected:.{digits}g} ± {budget:.2g}"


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
    """``relative`` is the largest error over the tensor's largest true magnitude."""

    verdict: Verdict
    message: str = ""
    error: float = math.nan
    relative: float = math.nan
    excess: float = math.nan
    resolution: float = math.nan
    comparison: Comparison | None = field(default=None, repr=False)
    statistics: Statistics | None = None


def measured(verdict: Verdict, message: str, comparison: Comparison, least: float) -> Judgement:
    error, top = comparison.errors.max(), abs(finite(comparison.expected)).max()
    return Judgement(
        verdict,
        "" if verdict is Verdict.AGREE else message,
        float(error),
        float(error / top) if top else math.inf if error else 0.0,
        float((comparison.errors / comparison.budget).max()),
        least,
        comparison,
    )


class Oracle:
    """Judges tensors, given by their position among a reference's values.

    Other derivatives than gradients have a ``first_order``.
    """

    def __init__(self, reference: Reference, *, first_order: FirstOrder | None = None) -> None:
        self.reference, self._first_order = reference, first_order
        self._resolutions: dict[int, float] = {}

    def resolution(self, k: int) -> float:
        if k not in self._resolutions:
            values, dtype = self.reference.values[k], self.reference.dtype
            with np.errstate(all="ignore"):
                fits = abs(values) <= dtype.largest
                sigma = np.where(fits, self.reference.sigma(k, FIRST_PROBES), dtype.tiny)
                self._resolutions[k] = resolution(np.where(fits, values, 0), sigma)
        return self._resolutions[k]

    def zeros_would_pass(self, k: int) -> bool:
        """Say whether even zeros would pass for a tensor that is not zero."""
        reference = self.reference
        if reference.has_nonfinite_inputs or self.resolution(k) < 1:
            return False
        with np.errstate(all="ignore"):
            unfit = not reference.has_nan and self._out_of_range(k).all().item()
            return unfit or not reference.vanishes(k, MISMATCH_FACTOR * SIGMAS)

    def count_undecidable(self) -> int:
        """Count the tensors that are blind, or lack a true value in the dtype somewhere."""
        if self.reference.has_nonfinite_inputs:
            return 0
        return sum(
            self.zeros_would_pass(k) or bool(self._out_of_range(k).any())
            for k in range(len(self.reference.values))
        )

    def _out_of_range(self, k: int) -> Array:
        """Mark what has no true value in the dtype. An output may be truly infinite."""
        values = self.reference.values[k]
        infinite = np.isinf(values) & ~self.reference.overflowed[k] & (k < self.reference.primal)
        return np.asarray(~(abs(values) <= self.reference.dtype.largest) & ~infinite)

    def judge(self, actual: Mapping[int, Array]) -> dict[int, Judgement]:
        """Judge one backend's tensors. They come together since they share their ties."""
        with np.errstate(all="ignore"):
            judgements = {k: self._against_reference(k, x) for k, x in actual.items()}
            for subgradients in self._subgradients(judgements):
                if resolved := subgradients.explain(actual):
                    revised = {k: self._at_ties(k, actual[k], resolved) for k in resolved.values}
                    before = max(SEVERITY[judgements[k].verdict] for k in revised)
                    if max(SEVERITY[j.verdict] for j in revised.values()) <= before:
                        judgements |= {
                            k: j for k, j in revised.items() if judgements[k].verdict not in PASSES
                        }
        return judgements

    def _subgradients(self, judgements: Mapping[int, Judgement]) -> Iterator[Subgradients]:
        """Yield exact ties and then near ones, for as long as a tensor is unexplained."""
        for name in ("_at_exact_ties", "_at_near_ties"):
            beyond = any(j.excess > 1 or j.verdict is Verdict.MISMATCH for j in judgements.values())
            if beyond and (subgradients := getattr(self, name)):
                yield subgradients

    @cached_property
    def _at_exact_ties(self) -> Subgradients | None:
        return Subgradients(self.reference, self.reference.ties) if self.reference.ties else None

    @cached_property
    def _at_near_ties(self) -> Subgradients | None:
        ties = self.reference.near_ties
        return Subgradients(self.reference, ties) if ties else None

    def _against_reference(self, k: int, actual: Array) -> Judgement:
        reference = self.reference
        expected = reference.values[k]
        errors = difference(actual, expected)
        if classify_errors(errors, reference.least_sigma(k)) is Verdict.AGREE and not self._scaled(
            k, actual, 0
        ):
            # Passing the lower bound, it passes; the first look estimates by how much.
            budget = SIGMAS * reference.sigma(k, FIRST_PROBES)
            return self._judgement(
                k, Verdict.AGREE, "", Comparison(actual, expected, budget, errors)
            )
        return self._in_full(k, actual, expected, reference.sigma(k))

    def _at_ties(self, k: int, actual: Array, resolved: TieResolution) -> Judgement:
        values, sigma = resolved.values[k], resolved.sigmas[k]
        return self._in_full(k, actual, values, sigma, resolved)

    def _in_full(
        self,
        k: int,
        actual: Array,
        expected: Array,
        sigma: Array,
        ties: TieResolution | None = None,
    ) -> Judgement:
        largest, budget = self.reference.dtype.largest, SIGMAS * sigma
        rightly_infinite = (abs(expected) + budget > largest) & (actual == expected * np.inf)
        errors = np.where(rightly_infinite, 0, difference(actual, expected))
        verdict, reason = (Verdict.SUBGRADIENT, ties.convention) if ties else (Verdict.AGREE, "")
        shown, cited, remaining = errors, errors, errors
        if classify_errors(errors, sigma) is not Verdict.AGREE:
            for excused, name, why in self._exemptions(k, actual, expected, budget, ties):
                if (excused & (remaining > sigma)).any():
                    if SEVERITY[name] > SEVERITY[verdict]:
                        verdict, reason, cited = name, why, np.where(excused, remaining, 0)
                    remaining = np.where(excused, 0, remaining)
                if classify_errors(remaining, sigma) is Verdict.AGREE:
                    break
        graded = classify_errors(
            remaining, np.where(abs(expected) <= largest, sigma, self.reference.dtype.tiny)
        )
        if graded is not Verdict.AGREE:
            verdict, shown, cited = graded, remaining, remaining
            beyond = int((remaining > budget).sum())
            reason = (
                f"{beyond} of {errors.size} beyond budget" if beyond else "too far off as a whole"
            )
            if ties and (ties.values[k] != self.reference.values[k])[remaining > budget].any():
                reason += ", however the ties are broken"
        elif verdict is Verdict.AGREE and (factor := self._scaled(k, actual, None)):
            verdict, reason = Verdict.IMPRECISE, f"scaled by {1 + factor:.4g} as a whole"
        comparison = Comparison(actual, expected, budget, shown)
        example = Comparison(actual, expected, budget, cited)
        message = reason if verdict in PASSES else f"{reason} ({example.describe()})"
        return self._judgement(k, verdict, message, comparison)

    def _exemptions(
        self, k: int, actual: Array, expected: Array, budget: Array, ties: TieResolution | None
    ) -> Iterator[tuple[Array, Verdict, str]]:
        """Yield the elements whose error is no fault, with the verdict that they earn."""
        reference, name = self.reference, self.reference.dtype.name
        special, broken = reference.special[k], ~np.isfinite(actual)
        if reference.has_nonfinite_inputs and not all(
            np.isfinite(x).all() for x in reference.inputs
        ):
            # Frameworks multiply by zeros where the spec has no term, as in padding or a mask.
            yield (
                (special == 0) & broken & ~self._out_of_range(k),
                Verdict.NONFINITE,
                "a NaN or infinite input spreads to elements that do not depend on it",
            )
        yield (
            (special == AMBIGUOUS) | (special > 0) & (broken | ~np.isfinite(expected)),
            Verdict.NONFINITE,
            "differs only in elements that depend on a NaN or infinite input",
        )
        yield self._out_of_range(k), Verdict.INCONCLUSIVE, f"there is no true value in {name}"
        yield reference.overflowed[k], Verdict.INCONCLUSIVE, "the reference itself overflows"
        if ties:
            yield (
                ties.undecided[k],
                Verdict.INCONCLUSIVE,
                "no valid way to break the ties was found, nor ruled out",
            )
        lost = self._beyond_range(k, budget)
        tainted = reference.evaluation.after_overflow[k]
        # Where the spec's order of work hides an overflow, another order may show it.
        lost |= tainted & broken
        if k >= reference.primal:  # A kernel builds derivatives on an output that it has lost.
            outputs = [
                self._beyond_range(j, SIGMAS * reference.sigma(j))
                | reference.overflowed[j] & self._out_of_range(j)
                for j in range(reference.primal)
            ]
            lost |= tainted & any(y.any() for y in outputs) | broken & all(y.all() for y in outputs)
        yield (
            lost & np.isfinite(expected),
            Verdict.OVERFLOW,
            f"an intermediate leaves the range of {name}",
        )
        if (first := self._first_order) and k >= reference.primal:
            yield first.undefined[k], Verdict.INCONCLUSIVE, "there is no derivative at this input"
            if first.derivative is not Derivative.FORWARD:
                yield (
                    difference(actual, expected) <= first.rounding[k],
                    Verdict.IMPRECISE,
                    "beyond budget, but within the rounding of the first derivative",
                )

    def _beyond_range(self, k: int, budget: Array) -> Array:
        """Mark what the spec itself would lose if it had only the dtype's range."""
        evaluation = self.reference.evaluation
        gaps = [difference(values[k], evaluation.values[k]) for values in evaluation.within_range]
        return np.asarray(np.maximum(*gaps) > budget / MISMATCH_FACTOR)

    def _scaled(self, k: int, actual: Array, spread: float | None) -> float:
        """Return by how much a half-precision tensor is scaled, if beyond rounding.

        Half-precision budgets are wide enough to hide a factor of a few percent.
        """
        reference = self.reference
        expected, dtype = reference.values[k], reference.dtype
        if not dtype.half or expected.size < ENOUGH_ELEMENTS or self.resolution(k) >= 1:
            return 0.0
        factor = slope(finite(actual - expected), expected)
        if spread is None:
            spread = reference.evaluation.slope_spread(k)
        floor = dtype.roundoff + dtype.tiny / float(abs(finite(expected)).max())
        return factor if abs(factor) > MISMATCH_FACTOR * max(floor, spread) else 0.0

    def _judgement(
        self, k: int, verdict: Verdict, message: str, comparison: Comparison
    ) -> Judgement:
        if verdict in PASSES and self.zeros_would_pass(k):
            verdict, message = Verdict.INCONCLUSIVE, "even zeros would pass in this case and dtype"
        return measured(verdict, message, comparison, self.resolution(k))
