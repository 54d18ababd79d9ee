"""The judge: from what a backend returned or raised to a verdict on each tensor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import Array, shape_text
from .._observation import Failure, Observation, Observed
from .._reasons import CRASHES, NOT_RUN, Reason
from .budget import ENOUGH_ELEMENTS, MISMATCH_FACTOR, SIGMAS, classify_errors, difference
from .evaluation import finite, slope
from .judgement import Comparison, Judgement
from .problem import Problem
from .reference import Exemption, Reference, TieResolution
from .verdicts import FAILURES, PASSES, SEVERITY, Verdict

# With fewer elements in its inputs and outputs, a function has no reason to run out of memory.
_MANY_ELEMENTS = 2**20
_VERDICTS = {
    **dict.fromkeys(CRASHES, Verdict.CRASH),
    **dict.fromkeys((*NOT_RUN, Reason.OUT_OF_MEMORY), Verdict.INCONCLUSIVE),
    Reason.TIMEOUT: Verdict.TIMEOUT,
    Reason.REFUSED: Verdict.UNSUPPORTED,
}


def judge(
    reference: Reference, observation: Observation, *, stock: bool = False, device: str = ""
) -> list[Judgement]:
    """Return a judgement on each of the problem's tensors.

    ``stock`` marks a framework's own op. With a ``device``, every result must be there.
    """
    problem, outputs, tensors = reference.problem, observation.outputs, observation.tensors
    if isinstance(outputs, Failure):
        return [_of_failure(problem, outputs, stock)] * len(problem.tensors)
    found: dict[int, Judgement] = {}
    if len(outputs) != problem.primal:
        wrong = Judgement(Verdict.MISMATCH, Reason.OUTPUT_COUNT, (len(outputs), problem.primal))
        found = dict.fromkeys(range(problem.primal), wrong)
    else:
        faults = (x and _of_form(problem, k, x, device) for k, x in enumerate(tensors))
        found = {k: fault for k, fault in enumerate(faults) if fault}
    derivatives = range(problem.primal, len(problem.tensors))
    failure = observation.derivatives if isinstance(observation.derivatives, Failure) else None
    if [y.values.shape for y in outputs] != list(problem.output_shapes) or (failure and found):
        found |= dict.fromkeys(
            derivatives, Judgement(Verdict.INCONCLUSIVE, Reason.MALFORMED_OUTPUT)
        )
    elif failure:
        found |= dict.fromkeys(derivatives, _of_failure(problem, failure, stock))
    values = {k: x for k, x in values_in(problem, observation).items() if k not in found}
    for k, one in judge_values(reference, values).items():
        missing = tensors[k] is None and one.verdict in FAILURES
        found[k] = replace(one, reason=Reason.MISSING) if missing else one
    if observation.changed:
        found[0] = overruled(found[0], Reason.OVERWRITES, ", ".join(observation.changed))
    return [found[k] for k in range(len(problem.tensors))]


def values_in(problem: Problem, observation: Observation) -> dict[int, Array]:
    """Return the tensors that have the right shape. A derivative that is None counts as zeros."""
    pairs = enumerate(zip(observation.tensors, problem.shapes, strict=False))
    return {
        k: np.asarray(x.values, np.float64) if x else np.zeros(shape)
        for k, (x, shape) in pairs
        if not x or x.values.shape == shape
    }


def overruled(judgement: Judgement, reason: Reason, *details: object) -> Judgement:
    """Return a mismatch for another reason. What else was wrong becomes a note."""
    notes = () if judgement.verdict in PASSES else (judgement.message,)
    return Judgement(Verdict.MISMATCH, reason, details, notes=notes)


def _of_failure(problem: Problem, failure: Failure, stock: bool) -> Judgement:
    reason = failure.reason
    found = Judgement(
        _VERDICTS.get(reason, Verdict.ERROR), reason, failure.details, text=failure.text
    )
    elements = sum(x.size for x in problem.inputs) + sum(map(math.prod, problem.output_shapes))
    if reason is Reason.OUT_OF_MEMORY and not stock and elements < _MANY_ELEMENTS:
        return replace(found, verdict=Verdict.ERROR, notes=("this case is small",))
    if reason is Reason.EXCEPTION and problem.has_nonfinite_inputs:
        return replace(found, verdict=Verdict.NONFINITE, reason=Reason.EXCEPTION_ON_NONFINITE)
    return found


def _of_form(problem: Problem, k: int, observed: Observed, device: str) -> Judgement | None:
    """Return what is wrong with a tensor's shape, dtype or device, if anything."""
    if observed.values.shape != problem.shapes[k]:
        shapes = shape_text(observed.values.shape), shape_text(problem.shapes[k])
        return Judgement(Verdict.MISMATCH, Reason.SHAPE, shapes)
    if observed.dtype not in problem.dtypes_of(k):
        return Judgement(Verdict.MISMATCH, Reason.DTYPE, (observed.dtype, problem.dtypes_of(k)[0]))
    if device and observed.device.removesuffix(":0") != device:
        return Judgement(Verdict.ERROR, Reason.DEVICE, (observed.device, device))
    return None


def judge_values(reference: Reference, actual: Mapping[int, Array]) -> dict[int, Judgement]:
    """Judge one backend's values. They come together, since they share their ties."""
    known = {k: x for k, x in actual.items() if k < len(reference.values)}
    with np.errstate(all="ignore"):
        found = {k: _against_true_values(reference, k, x) for k, x in known.items()}
        resolutions = reference.tie_resolutions(known)
        while _unexplained(found) and (ties := next(resolutions, None)):
            revised = {k: _compared(reference, k, known[k], ties) for k in ties.values}
            if _severity([*revised.values()]) <= _severity([found[k] for k in revised]):
                found |= {k: one for k, one in revised.items() if found[k].verdict not in PASSES}
        return {k: found.get(k) or reference.judge_otherwise(k, x) for k, x in actual.items()}


def _unexplained(found: Mapping[int, Judgement]) -> bool:
    return any(one.excess > 1 or one.verdict is Verdict.MISMATCH for one in found.values())


def _severity(judgements: Sequence[Judgement]) -> int:
    return max(SEVERITY[one.verdict] for one in judgements)


def _against_true_values(reference: Reference, k: int, actual: Array) -> Judgement:
    expected = reference.values[k]
    errors = difference(actual, expected)
    fits = classify_errors(errors, reference.least_sigma(k)) is Verdict.AGREE
    if not fits or _scale_error(reference, k, actual):
        return _compared(reference, k, actual, None)
    # The errors fit a lower bound on the budget, so its rough estimate is enough to report.
    comparison = Comparison(actual, expected, SIGMAS * reference.rough_sigma(k), errors)
    return _measured(reference, k, Verdict.AGREE, Reason.NONE, (), comparison)


def _compared(reference: Reference, k: int, actual: Array, ties: TieResolution | None) -> Judgement:
    """Judge a tensor by its whole budget, under one way of breaking the ties if that is given."""
    expected, sigma = (
        (ties.values[k], ties.sigmas[k]) if ties else (reference.values[k], reference.sigma(k))
    )
    dtype, budget = reference.dtype, SIGMAS * sigma
    rightly_infinite = (abs(expected) + budget > dtype.largest) & (actual == expected * np.inf)
    errors = np.where(rightly_infinite, 0, difference(actual, expected))
    remaining, exemption = _exempted(
        reference, k, Comparison(actual, expected, budget, errors), ties
    )
    verdict = classify_errors(
        remaining, np.where(abs(expected) <= dtype.largest, sigma, dtype.tiny)
    )
    comparison = Comparison(actual, expected, budget, errors, exemption.mask if exemption else None)
    reason, details = Reason.NONE, tuple[object, ...]()
    if verdict is not Verdict.AGREE:
        comparison, beyond = Comparison(actual, expected, budget, remaining), remaining > budget
        reason, details = Reason.ERROR_NORM, (int(beyond.sum()), errors.size)
        if ties and (expected != reference.values[k])[beyond].any():
            reason = Reason.AT_ANY_TIE
        elif beyond.any():
            reason = reference.failure_reason(actual, beyond)
    elif exemption:
        verdict, reason, details = exemption.verdict, exemption.reason, exemption.details
    elif ties:
        verdict, reason = Verdict.SUBGRADIENT, ties.reason
    elif abs(factor := _scale_error(reference, k, actual)) and (
        abs(factor) > MISMATCH_FACTOR * reference.scale_spread(k)
    ):
        verdict, reason, details = Verdict.IMPRECISE, Reason.SCALED, (f"{1 + factor:.4g}",)
    found = _measured(reference, k, verdict, reason, details, comparison)
    near = ties and ties.near and found.verdict is Verdict.SUBGRADIENT
    return (
        replace(found, notes=("a computed value is within rounding of a kink",)) if near else found
    )


def _exempted(
    reference: Reference, k: int, whole: Comparison, ties: TieResolution | None
) -> tuple[Array, Exemption | None]:
    """Return the errors that no exemption covers, and the most severe exemption that was used."""
    remaining, sigma, used = whole.errors, whole.budget / SIGMAS, list[Exemption]()
    exemptions = itertools.chain(
        reference.exemptions(k, whole.actual, whole.expected, whole.budget),
        [Exemption(ties.undecided[k], Verdict.INCONCLUSIVE, Reason.TIES_UNDECIDED)] if ties else [],
    )
    while classify_errors(remaining, sigma) is not Verdict.AGREE and (
        one := next(exemptions, None)
    ):
        if (mask := one.mask & (remaining > sigma)).any():
            used.append(replace(one, mask=mask))
            remaining = np.where(one.mask, 0, remaining)
    return remaining, max(used, key=lambda one: SEVERITY[one.verdict], default=None)


def _scale_error(reference: Reference, k: int, actual: Array) -> float:
    """Return by how much a 16-bit tensor is scaled, if by more than its last rounding.

    Their budgets are wide enough to hide a factor of a few percent.
    """
    expected, dtype = reference.values[k], reference.dtype
    if not dtype.half or expected.size < ENOUGH_ELEMENTS or reference.resolution(k) >= 1:
        return 0.0
    factor = slope(finite(actual - expected), expected)
    floor = dtype.roundoff + dtype.tiny / float(abs(finite(expected)).max())
    return factor if abs(factor) > MISMATCH_FACTOR * floor else 0.0


def _measured(
    reference: Reference,
    k: int,
    verdict: Verdict,
    reason: Reason,
    details: tuple[object, ...],
    comparison: Comparison,
) -> Judgement:
    if verdict in PASSES and reference.zeros_would_pass(k):
        verdict, reason, details = Verdict.INCONCLUSIVE, Reason.ZEROS_WOULD_PASS, ()
    return Judgement.measured(verdict, reason, details, comparison, reference.resolution(k))
