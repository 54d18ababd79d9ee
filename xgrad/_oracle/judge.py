"""The judge: from what a backend returned or raised to a verdict on each tensor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import Array, as_judged, shape_text
from .._observation import Failure, Observation, Observed
from .._reasons import AT_A_KINK, CRASHES, NOT_RUN, Reason
from .budget import SIGMAS, Budget, Fault, difference, signed
from .coarser import coarser_precisions, is_widespread
from .extra_calls import ExtraCallJudge, Refer
from .judgement import Comparison, Judgement
from .problem import Problem
from .reference import Exemption, Reference, TieResolution
from .sliced_judge import judge_in_slices, spot_check
from .sliced_reference import SlicedReference
from .verdicts import FAILURES, PASSES, SEVERITY, Verdict

# With fewer elements in its inputs and outputs, a function has no reason to run out of memory.
_MANY_ELEMENTS = 2**20
_VERDICTS = {
    **dict.fromkeys(CRASHES, Verdict.CRASH),
    **dict.fromkeys((*NOT_RUN, Reason.OUT_OF_MEMORY), Verdict.INCONCLUSIVE),
    **dict.fromkeys((Reason.DTYPE, Reason.SHAPE, Reason.OUTPUT_COUNT), Verdict.MISMATCH),
    Reason.TIMEOUT: Verdict.TIMEOUT,
    Reason.REFUSED: Verdict.UNSUPPORTED,
    Reason.OUTPUTS_ONLY: Verdict.UNSUPPORTED,
}


def judge(
    reference: Reference,
    observation: Observation,
    *,
    stock: bool = False,
    device: str = "",
    refer: Refer | None = None,
) -> list[Judgement]:
    """Return a judgement on each of the problem's tensors.

    ``stock`` marks a framework's own op. With a ``device``, every result must be there.
    ``refer`` makes the references of extra calls that had other inputs or cotangents.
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
        if one.verdict is Verdict.MISMATCH and k < len(reference.values) and not stock:
            found[k] = with_precision_noted(reference, k, values[k], found[k])
    if names := observation.changed:
        found[0] = overruled(found[0], Reason.OVERWRITES, ", ".join(names))
        found[0] = found[0] if stock else with_in_place_noted(found[0], names)
    if names := observation.reused:
        reused = overruled(
            found[problem.primal], Reason.BACKWARD_OVERWRITES, " and the ".join(names)
        )
        found[problem.primal] = with_in_place_noted(reused, names)
    judgements = [found[k] for k in range(len(problem.tensors))]
    return ExtraCallJudge(reference, observation, judge_tensors, refer).revised(judgements)


def judge_tensors(
    reference: Reference, tensors: Mapping[int, Observed | None]
) -> dict[int, Judgement]:
    """Judge the form and the values of some tensors."""
    problem = reference.problem
    found = {k: fault for k, x in tensors.items() if x and (fault := _of_form(problem, k, x, ""))}
    values = {
        k: as_judged(x.values) if x else np.zeros(problem.shapes[k])
        for k, x in tensors.items()
        if k not in found
    }
    for k, one in judge_values(reference, values).items():
        missing = tensors[k] is None and one.verdict in FAILURES
        found[k] = replace(one, reason=Reason.MISSING) if missing else one
    return found


def held_to(judgement: Judgement, other: Judgement, name: str) -> Judgement:
    """Make an overflow a mismatch if another function, of that name, passes on the same tensor."""
    if judgement.verdict is not Verdict.OVERFLOW or other.verdict not in PASSES:
        return judgement
    notes = (*judgement.notes, f"{name} keeps this result")
    return replace(judgement, verdict=Verdict.MISMATCH, notes=notes)


def with_in_place_noted(wrong: Judgement, names: Sequence[str]) -> Judgement:
    note = f"if that is meant, pass in_place={list(names)!r} or --in-place {','.join(names)}"
    return replace(wrong, notes=(*wrong.notes, note))


def values_in(problem: Problem, observation: Observation) -> dict[int, Array]:
    """Return the tensors that have the right shape. A derivative that is None counts as zeros."""
    pairs = enumerate(zip(observation.tensors, problem.shapes, strict=False))
    return {
        k: as_judged(x.values) if x else np.zeros(shape)
        for k, (x, shape) in pairs
        if not x or x.values.shape == shape
    }


def overruled(judgement: Judgement, reason: Reason, *details: object) -> Judgement:
    """Return a mismatch for another reason. What else was wrong becomes a note."""
    notes = () if judgement.verdict in PASSES else (judgement.message,)
    return Judgement(Verdict.MISMATCH, reason, details, notes=notes)


def with_precision_noted(
    reference: Reference, k: int, actual: Array, wrong: Judgement, caller: str = "check"
) -> Judgement:
    if wrong.comparison and not is_widespread(wrong.comparison):
        return wrong
    with np.errstate(all="ignore"):
        reference, actual = reference.sample_of(k, actual)
        names = coarser_precisions(reference, k, actual)
    if not names:
        return wrong
    note = f"its errors have the size of rounding in {' or '.join(names)}"
    if not reference.problem.generated:
        note += f"; if that is meant, pass precision={names[0]!r} to xgrad.{caller}"
    return replace(wrong, notes=(*wrong.notes, note))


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
    if isinstance(reference, SlicedReference):
        with np.errstate(all="ignore"):
            return judge_in_slices(reference, actual, _in_one_piece)
    return _in_one_piece(reference, actual)


def judge_roughly(reference: Reference, actual: Mapping[int, Array]) -> dict[int, Judgement]:
    """Judge enough of some values to tell whether they come from another formula."""
    if isinstance(reference, SlicedReference):
        with np.errstate(all="ignore"):
            return spot_check(reference, actual, _in_one_piece)
    return _in_one_piece(reference, actual)


def _in_one_piece(reference: Reference, actual: Mapping[int, Array]) -> dict[int, Judgement]:
    known = {k: x for k, x in actual.items() if k < len(reference.values) and x.size}
    with np.errstate(all="ignore"):
        # An empty tensor has only its shape and dtype to get wrong.
        found = {k: Judgement(Verdict.AGREE) for k, x in actual.items() if not x.size}
        found |= {k: _against_true_values(reference, k, x) for k, x in known.items()}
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
    for least, estimate in reference.lower_bounds(k):
        # If the errors fit a lower bound on the budget, an estimate of that is enough to report.
        if least.covers(signed(errors, actual, expected)):
            comparison = Comparison(actual, expected, SIGMAS * estimate().sigma, errors)
            return _measured(reference, k, Verdict.AGREE, Reason.NONE, (), comparison)
    return _compared(reference, k, actual, None)


def _compared(reference: Reference, k: int, actual: Array, ties: TieResolution | None) -> Judgement:
    """Judge a tensor by its whole budget, under one way of breaking the ties if that is given."""
    budget, stored = reference.budget(k), reference.problem.stored_in(k)
    if ties:
        budget = replace(budget, values=ties.values[k], sigma=ties.sigmas[k])
    expected, bounds = budget.values, SIGMAS * budget.sigma
    rightly_infinite = (abs(expected) + bounds > stored.largest) & (actual == expected * np.inf)
    errors = np.where(rightly_infinite, 0, difference(actual, expected))
    whole = Comparison(actual, expected, bounds, errors)
    # What has no true value in the dtype must not count among the tensor's sigmas.
    fits = abs(expected) <= stored.largest
    budget = replace(
        budget, values=np.where(fits, expected, 0), sigma=np.where(fits, budget.sigma, stored.tiny)
    )
    remaining, exemption = _exempted(reference, k, whole, budget, ties)
    verdict, fault = _verdict(reference, k, budget, signed(remaining, actual, expected))
    comparison = replace(whole, decisive=exemption.mask if exemption else None)
    reason, details = Reason.NONE, tuple[object, ...]()
    if exemption and SEVERITY[exemption.verdict] > SEVERITY[verdict]:
        verdict, reason, details = exemption.verdict, exemption.reason, exemption.details
    elif verdict is not Verdict.AGREE:
        comparison, beyond = replace(whole, errors=remaining), remaining > bounds
        reason, details = fault.reason, fault.details
        counts = int(beyond.sum()), errors.size
        if ties and (expected != reference.values[k])[beyond].any():
            reason, details = Reason.AT_ANY_TIE, counts
        elif reason is Reason.BEYOND_BUDGET:
            reason, details = reference.failure_reason(actual, beyond), counts
    elif ties:
        verdict, reason = Verdict.SUBGRADIENT, ties.reason
    found = _measured(reference, k, verdict, reason, details, comparison)
    if not ties or found.verdict is not Verdict.SUBGRADIENT:
        return found
    notes = ("a computed value is within rounding of a kink",) if ties.near else ()
    return replace(found, notes=notes, wording=AT_A_KINK[ties.reason] if ties.kinks else "")


def _verdict(reference: Reference, k: int, budget: Budget, errors: Array) -> tuple[Verdict, Fault]:
    """Judge signed errors. Those that a standard formula's cancellation explains are imprecise."""
    if budget.covers(errors):
        return Verdict.AGREE, Fault(0.0, Reason.NONE)
    if not (fault := budget.fault(errors)):
        return Verdict.IMPRECISE, Fault(0.0, Reason.BEYOND_BUDGET)
    if wrong := reference.with_cancellation(k, budget).fault(errors):
        return Verdict.MISMATCH, fault if fault.reason is Reason.BEYOND_BUDGET else wrong
    return (Verdict.MISMATCH if budget.too_far_in_norm(errors) else Verdict.IMPRECISE), fault


def _exempted(
    reference: Reference, k: int, whole: Comparison, budget: Budget, ties: TieResolution | None
) -> tuple[Array, Exemption | None]:
    """Return the errors that no exemption covers, and the most severe exemption that was used."""
    remaining, used = whole.errors, list[Exemption]()
    exemptions = itertools.chain(
        reference.exemptions(k, whole.actual, whole.expected, whole.budget),
        [Exemption(ties.undecided[k], Verdict.INCONCLUSIVE, Reason.TIES_UNDECIDED)] if ties else [],
    )
    covered = budget.covers(signed(remaining, whole.actual, whole.expected))
    while not covered and (one := next(exemptions, None)):
        if (mask := one.mask & (remaining > budget.sigma)).any():
            used.append(replace(one, mask=mask))
            remaining = np.where(one.mask, 0, remaining)
            covered = budget.covers(signed(remaining, whole.actual, whole.expected))
    return remaining, max(used, key=lambda one: SEVERITY[one.verdict], default=None)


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
    resolution = math.nan if reference.has_wide_ties else reference.resolution(k)
    found = Judgement.measured(verdict, reason, details, comparison, resolution)
    return replace(found, error_ratio=comparison.error_ratio(reference.problem.stored_in(k)))
