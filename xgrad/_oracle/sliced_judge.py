"""Judging large tensors slice by slice, with no more probes than each slice needs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from .._dtypes import FLOAT64, Array
from .._reasons import Reason
from .budget import SIGMAS, Budget, difference, signed
from .evaluation import FIRST_PROBES, finite, norm
from .judgement import Comparison, Judgement
from .reference import Reference
from .sliced_reference import SlicedReference
from .verdicts import FAILURES, SEVERITY, Verdict

# Judges a reference's tensors in one piece.
Judge = Callable[[Reference, Mapping[int, Array]], dict[int, Judgement]]

# A slice passes as soon as the budget from one of these numbers of probes covers its errors.
_STAGES = (0, 2, FIRST_PROBES, 6, 8)
_ON_VALUES = (Reason.BEYOND_BUDGET, Reason.ERROR_NORM, Reason.LINE, Reason.SCALED)
# In roundoffs of a sum's norm.
_FAR_OFF = 32
_AGREE = Judgement(Verdict.AGREE)


def _errors(actual: Array, expected: Array) -> Array:
    errors = np.asarray(actual - expected)
    is_finite = np.isfinite(errors.sum())
    return errors if is_finite else signed(difference(actual, expected), actual, expected)


class _SplitTensors:
    """The tensors of which each slice holds a part, with the errors and sigmas of all the parts."""

    def __init__(
        self, reference: SlicedReference, actual: Mapping[int, Array], judge: Judge
    ) -> None:
        self._reference, self._actual, self._judge = reference, actual, judge
        # float32 has the range and the digits for these, in half the memory.
        kinds = {
            k: float if reference.problem.stored_in(k) is FLOAT64 else np.float32 for k in actual
        }
        self._sigmas = {k: np.empty(x.shape, kinds[k]) for k, x in actual.items()}
        self._errors = {k: np.empty(x.shape, kinds[k]) for k, x in actual.items()}
        self._sampled = {k: replace(reference.sample.rough_budget(k), probes=()) for k in actual}
        # Each tensor's most severe judgement, and the slice that got it.
        self._worst = dict.fromkeys(actual, (_AGREE, 0))

    def _slice(
        self, number: int, tensors: Collection[int], least: int
    ) -> tuple[dict[int, Judgement], dict[int, Array] | None]:
        """Return the judgements that are not plain passes, and the variances of the sums."""
        reference, keys, part = self._reference, self._reference.slices[number].results, None
        actual, pending = {k: x[keys[k]] for k, x in self._actual.items()}, list(tensors)
        for probes in (n for n in _STAGES if n >= least and pending):
            part = part or (reference.part(number) if probes else None)
            for k in pending.copy():
                if part:
                    budget = part.budget(k, probes)
                else:  # The rounding of the result alone, which is all that a fused kernel does.
                    values = reference.values[k][keys[k]]
                    sigma = reference.floored(k, 0.0, values)
                    budget = replace(self._sampled[k], values=values, sigma=sigma)
                errors = _errors(actual[k], budget.values)
                has_failed = self._worst[k][0].verdict in FAILURES
                if (has_failed and probes >= FIRST_PROBES) or budget.covers(errors):
                    self._sigmas[k][keys[k]], self._errors[k][keys[k]] = budget.sigma, errors
                    pending.remove(k)
        found = self._judge(part, actual) if part and pending else {}
        for k in pending:
            arrays = found[k].comparison
            assert arrays
            self._sigmas[k][keys[k]] = arrays.budget / SIGMAS
            self._errors[k][keys[k]] = signed(arrays.errors, arrays.actual, arrays.expected)
        amiss = {k: found[k] for k in pending if found[k].reason is not Reason.ZEROS_WOULD_PASS}
        return amiss, reference.variances(part) if part else None

    def _run(self, tensors: Collection[int], least: int) -> None:
        reference = self._reference
        for number, (found, variances) in reference.each(
            "judging", lambda number: self._slice(number, tensors, least)
        ):
            if variances is not None:
                reference.add_variances(number, variances)
            for k, one in found.items():
                if SEVERITY[one.verdict] > SEVERITY[self._worst[k][0].verdict]:
                    self._worst[k] = one, number

    def _budget(self, k: int) -> Budget:
        """Return the budget of a whole tensor. The sample shows how its lines err together."""
        sampled = self._reference.sample.rough_budget(k)
        together = {axis: sampled.together(axis) for axis in range(sampled.sigma.ndim)}
        values = self._reference.values[k]
        return replace(sampled, values=values, sigma=self._sigmas[k], probes=(), scatter=together)

    def _fails_across_slices(self, k: int) -> bool:
        shape, key = self._actual[k].shape, self._reference.slices[0].results[k]
        axes = [axis for axis, length in enumerate(shape) if key[axis] != slice(0, length)]
        if self._worst[k][0].verdict in FAILURES:
            return False
        return any(one.ratio > 1 for one in self._budget(k).lines(self._errors[k], axes))

    def judgements(self) -> dict[int, Judgement]:
        self._run(self._actual, 0)
        if doubtful := [k for k in self._actual if self._fails_across_slices(k)]:
            self._run(doubtful, _STAGES[-1])
            for k in filter(self._fails_across_slices, doubtful):
                self._worst[k] = Judgement(Verdict.MISMATCH, Reason.LINE), 0
        return {k: self._joined(k) for k in self._actual}

    def _joined(self, k: int) -> Judgement:
        """Return the most severe judgement, with the figures of the whole tensor."""
        reference, (worst, number) = self._reference, self._worst[k]
        verdict, reason, details, decisive = worst.verdict, worst.reason, worst.details, None
        errors, budget = self._errors[k], self._sigmas[k]
        if verdict in FAILURES and reason in _ON_VALUES:
            fault = self._budget(k).fault(errors)
            reason, details = (fault.reason, fault.details) if fault else (Reason.ERROR_NORM, ())
        elif worst.comparison and worst.comparison.decisive is not None:
            decisive = np.zeros(errors.shape, bool)
            decisive[reference.slices[number].results[k]] = worst.comparison.decisive
        np.abs(errors, out=errors)
        budget *= SIGMAS
        if reason in (Reason.BEYOND_BUDGET, Reason.AT_ANY_TIE):
            details = int((errors > budget).sum()), errors.size
        if verdict is Verdict.AGREE and reference.zeros_would_pass(k):
            verdict, reason = Verdict.INCONCLUSIVE, Reason.ZEROS_WOULD_PASS
        comparison = Comparison(self._actual[k], reference.values[k], budget, errors, decisive)
        resolution = math.nan if reference.sample.has_wide_ties else reference.resolution(k)
        found = Judgement.measured(verdict, reason, details, comparison, resolution)
        ratio = comparison.error_ratio(reference.problem.stored_in(k))
        return replace(found, error_ratio=ratio, notes=worst.notes)


def judge_in_slices(
    reference: SlicedReference, actual: Mapping[int, Array], judge: Judge
) -> dict[int, Judgement]:
    split = {k: x for k, x in actual.items() if k in reference.split}
    found = _SplitTensors(reference, split, judge).judgements() if split else {}
    sums = judge(reference, {k: x for k, x in actual.items() if k not in split})
    doubtful = [k for k, one in sums.items() if one.verdict is not Verdict.AGREE]
    exempt = (Verdict.OVERFLOW, Verdict.NONFINITE)
    if any(map(reference.needs_whole, doubtful)) or (
        doubtful and any(one.verdict in exempt for one in found.values())
    ):
        return judge(reference.whole, actual)
    return {k: found.get(k) or sums[k] for k in actual}


def spot_check(
    reference: SlicedReference, actual: Mapping[int, Array], judge: Judge
) -> dict[int, Judgement]:
    """Judge one slice, and the sums that are far off. That is enough to show another formula."""
    parts = {k: reference.sample_of(k, x)[1] for k, x in actual.items() if k in reference.split}
    share, true = _FAR_OFF * reference.dtype.roundoff, reference.values
    sums = {k: x for k, x in actual.items() if k not in parts}
    far = {
        k: x for k, x in sums.items() if norm(finite(x - true[k])) > share * norm(finite(true[k]))
    }
    return judge(reference.sample, parts) | (judge_in_slices(reference, far, judge) if far else {})
