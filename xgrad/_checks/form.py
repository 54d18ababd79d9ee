"""What a check makes of its tensors' shapes and dtypes, and of their absence."""

from __future__ import annotations

from typing import Any

from .._dtypes import DTYPE_ALIASES, DTYPES, Dtype
from .._engine.request import name_of
from .._errors import choose, describe
from .._oracle import forms
from .._oracle.judge import Judgement
from .._oracle.verdicts import Verdict
from .._workers.execution import refusal
from .function_under_test import FunctionUnderTest, Pass
from .situation import Situation


def precision_in_play(
    specimen: FunctionUnderTest, observed: Pass, stated: Any
) -> tuple[Dtype, str]:
    """Return the coarsest dtype in play, and a complaint if only an output has it."""
    names = [slot.dtype for slot in specimen.slots.values()]
    if stated is not None:
        names.append(choose("precision", name_of(stated), DTYPES, DTYPE_ALIASES))
    given, result = (
        max(some or observed.dtypes, key=lambda k: DTYPES[k].roundoff)
        for some in (names, observed.dtypes)
    )
    if DTYPES[result].roundoff <= DTYPES[given].roundoff:
        return DTYPES[given], ""
    complaint = forms.wrong_dtype(result, given).message
    return DTYPES[result], f"{complaint}; if that is meant, pass precision={result!r}"


def _failed(situation: Situation, error: Exception) -> Judgement:
    specimen = situation.specimen
    dtypes = {situation.dtype.name, *(slot.dtype for slot in specimen.slots.values())}
    if specimen.adapter.is_out_of_memory(error):
        elements = sum(x.size for x in (*specimen.inputs, *situation.observed.outputs))
        return forms.out_of_memory(describe(error), elements, stock=False)
    if reason := refusal(specimen.adapter, error, dtypes):
        return Judgement(Verdict.UNSUPPORTED, " ".join(reason.split()))
    return Judgement(Verdict.ERROR, describe(error))


def with_form(situation: Situation, found: list[Judgement], complaint: str) -> list[Judgement]:
    """Overrule judgements on values where a tensor's shape, dtype or presence is wrong."""
    observed, specimen, count = (
        situation.observed,
        situation.specimen,
        len(situation.observed.outputs),
    )
    outputs, gradients = found[:count], found[count:]
    if observed.changed:
        outputs[0] = forms.overwritten(observed.changed)
    for k, dtype in enumerate(observed.dtypes):
        if complaint and dtype == situation.dtype.name:
            outputs[k] = Judgement(Verdict.MISMATCH, complaint)
    if not specimen.differentiable:
        return outputs
    if error := observed.refusal:
        return outputs + [_failed(situation, error)] * len(specimen.slots)
    for k, slot in enumerate(specimen.slots.values()):
        gradient, kind = observed.gradients[k], observed.gradient_dtypes[k]
        if gradient is None:
            gradients[k] = forms.absent(gradients[k])
        elif gradient.shape != slot.values.shape:
            gradients[k] = forms.wrong_shape(gradient.shape, slot.values.shape)
        elif kind and kind != slot.dtype:
            gradients[k] = forms.wrong_dtype(kind, slot.dtype)
    return outputs + gradients
