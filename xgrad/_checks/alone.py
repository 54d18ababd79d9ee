"""Judging a function that has no reference, by differencing the function itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import DTYPES, FLOAT32, FLOAT64, Array, Dtype
from .._oracle.directions import ComputedGradient, DirectionalCheck
from .._oracle.judge import Judgement
from .._oracle.sampling import judge_sampled, sampled_sigma, spreads
from .._oracle.verdicts import Verdict
from .function_under_test import Pass
from .situation import Situation

_NO_REFERENCE = "there is no reference, so a wrong formula with a matching backward would pass"


def _widest(situation: Situation) -> tuple[str | None, Pass]:
    """Return the widest dtype that the function accepts, if not its own, and that run."""
    specimen, observed = situation.specimen, situation.observed
    for dtype in (FLOAT64, FLOAT32):
        if dtype.roundoff < situation.dtype.roundoff:
            try:
                wide = specimen.run(specimen.inputs, lambda _: observed.cotangents, dtype.name)
            except Exception:
                continue
            if [y.shape for y in wide.outputs] == [y.shape for y in observed.outputs]:
                return dtype.name, wide
    return None, observed


def _function(
    situation: Situation, dtype: str | None
) -> Callable[[Sequence[Array]], Sequence[Array]]:
    return lambda inputs: situation.specimen.run(inputs, None, dtype).outputs


def _outputs(situation: Situation, dtype: str | None, wide: Pass) -> list[Judgement]:
    """A wider run is no reference, but it shows overflow and lost accuracy."""
    observed, inputs = situation.observed, situation.specimen.inputs
    unknown = Judgement(Verdict.INCONCLUSIVE, _NO_REFERENCE)
    if not dtype:
        return [unknown] * len(observed.outputs)
    found = spreads(
        _function(situation, dtype), inputs, wide.outputs, situation.dtype, situation.random
    )
    judgements = []
    for actual, expected, spread in zip(observed.outputs, wide.outputs, found, strict=True):
        judgement = judge_sampled(actual, expected, spread, situation.dtype)
        if judgement.verdict is not Verdict.MISMATCH:
            judgement = unknown
        elif not np.isfinite(actual[np.isfinite(expected)]).all():
            message = f"is lost, unlike in {dtype}: {judgement.message}"
            judgement = replace(judgement, verdict=Verdict.OVERFLOW, message=message)
        else:
            message = (
                f"differs from its own run in {dtype}, by lost digits or by other random "
                f"numbers: {judgement.message}"
            )
            judgement = replace(judgement, verdict=Verdict.INCONCLUSIVE, message=message)
        judgements.append(judgement)
    return judgements


def _differences(
    situation: Situation, dtype: str | None, precision: Dtype
) -> list[DirectionalCheck]:
    function = _function(situation, dtype)
    return [
        DirectionalCheck(situation.loss(function, k, precision.roundoff), situation.random)
        for k in range(len(situation.gradients))
    ]


def judge_alone(situation: Situation) -> tuple[list[Judgement], str]:
    dtype, wide = _widest(situation)
    stated = max((DTYPES[name] for name in wide.dtypes), key=lambda one: one.roundoff)
    precision = situation.precision_of(
        _function(situation, dtype), stated if dtype else situation.dtype
    )
    note = "with no reference, only the gradients were judged, by differences of the function"
    if precision.roundoff > situation.dtype.roundoff:
        note += f", which is only as precise as {precision.name} inside"
    elif dtype:
        note += f" run in {precision.name}"
    situation = situation.no_finer_than(precision)
    judgements = _outputs(situation, dtype, wide)
    # Most frameworks draw other random numbers in another dtype. That is another function.
    apart = any(j.verdict is Verdict.INCONCLUSIVE and j.comparison for j in judgements)
    widely = _differences(situation, dtype, precision)
    own = _differences(situation, None, situation.dtype) if apart else widely
    wider = dict(enumerate(replace(situation, observed=wide).gradients if dtype else ()))
    for k, claim in enumerate(situation.claims() if situation.gradients else ()):
        judgement = own[k].judge(claim)
        sharper = k in wider and not precision.half and (apart or claim.dtype.half)
        if sharper and judgement.verdict is not Verdict.MISMATCH:
            # The wider run is another program, but it shows a wrong formula far better.
            other = widely[k].judge(_scaled(claim, wider[k]))
            wrong = other.verdict is Verdict.MISMATCH and not _rounds_inside(wider[k], claim)
            unsure = apart and judgement.verdict is Verdict.INCONCLUSIVE
            if wrong or (unsure and other.verdict is Verdict.AGREE):
                judgement = replace(other, message=f"when run in {dtype} {other.message}".strip())
        judgements.append(judgement)
    finer = "; inputs in float64 would see more" * (situation.dtype is not FLOAT64)
    return judgements, note + finer


def _scaled(claim: ComputedGradient, gradient: Array) -> ComputedGradient:
    """Allow a wider run float32's rounding: its float64 code may hold float32 constants."""
    spread = claim.sigma * (FLOAT32.roundoff / claim.dtype.roundoff)
    return ComputedGradient(gradient, sampled_sigma(spread, gradient, FLOAT32)[0], FLOAT32)


def _rounds_inside(gradient: Array, claim: ComputedGradient) -> bool:
    """Say whether a wide gradient still has only the digits of the narrow dtype."""
    return claim.dtype.half and bool(np.array_equal(claim.dtype.round(gradient), gradient))
