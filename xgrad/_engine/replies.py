"""From what a backend did to a judgement on each tensor."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import FLOAT32, Array
from .._modes import NATIVE
from .._oracle import forms
from .._oracle.approximation import Approximate, statistically
from .._oracle.judge import Judgement
from .._oracle.verdicts import AFTER_MALFORMED, PASSES, SEVERITY, Verdict
from .._workers.messages import Failure, Observation, Observed
from .._workers.worker import WorkerExit
from .prepared_task import PreparedTask
from .random_masks import recovered
from .task import Target


@dataclass(frozen=True)
class Skipped:
    """The call was not made."""

    message: str


@dataclass(frozen=True)
class WorkerReply:
    target: Target
    binding: str
    content: Observation | WorkerExit | Skipped


@dataclass(frozen=True)
class TargetJudgements:
    """One backend's judgements on one trial, in the order of its tensors.

    One that ``drew`` its own mask cannot be held against another backend's. One that was
    timed alone has the warm calls of its ``rounds``.
    """

    target: Target
    binding: str
    judgements: Mapping[int, Judgement]
    seconds: tuple[tuple[float, float], ...] = ()
    drew: bool = False
    rounds: Sequence[Sequence[tuple[float, float]]] = ()

    @property
    def most_severe(self) -> Verdict:
        """The gravest verdict. Where nothing is amiss but a part is refused, that counts."""
        verdicts = {judgement.verdict for judgement in self.judgements.values()}
        return max(verdicts - PASSES or verdicts, key=SEVERITY.__getitem__)


def judged(prepared: PreparedTask, reply: WorkerReply) -> TargetJudgements:
    content, everything = reply.content, range(len(prepared.tensors))
    if isinstance(content, Observation):
        prepared = (
            prepared.in_tf32 if reply.target.tf32 and prepared.task.dtype is FLOAT32 else prepared
        )
        drew = bool(prepared.drawn) and reply.binding == NATIVE
        judgements = _judgements(prepared, reply.target, content, drew)
        ordered = {k: judgements[k] for k in everything}
        return TargetJudgements(reply.target, reply.binding, ordered, tuple(content.seconds), drew)
    verdict = Verdict.INCONCLUSIVE
    if isinstance(content, WorkerExit):
        verdict = Verdict.TIMEOUT if content.timed_out else Verdict.CRASH
    same = dict.fromkeys(everything, Judgement(verdict, content.message))
    return TargetJudgements(reply.target, reply.binding, same)


def _failed(prepared: PreparedTask, target: Target, failure: Failure) -> Judgement:
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in failure.message:  # A compiler's, which is no verdict on the op.
            raise OSError(code, os.strerror(code))
    if failure.out_of_memory:
        elements = sum(
            x.size
            for x in (*prepared.reals.values(), *prepared.reference.values[: prepared.primal])
        )
        return forms.out_of_memory(failure.message, elements, stock=target.stock)
    if failure.refused:
        return Judgement(Verdict.UNSUPPORTED, failure.message)
    if prepared.has_nonfinite_inputs:
        return Judgement(Verdict.NONFINITE, f"raises on a NaN or infinity: {failure.message}")
    return Judgement(Verdict.ERROR, failure.message)


def _malformed(
    prepared: PreparedTask, target: Target, k: int, observed: Observed
) -> Judgement | None:
    shape, dtype = prepared.reference.values[k].shape, prepared.task.dtype.name
    if observed.values.shape != shape:
        return forms.wrong_shape(observed.values.shape, shape)
    if observed.dtype != dtype:
        return forms.wrong_dtype(observed.dtype, dtype)
    if observed.device.removesuffix(":0") != target.device:
        return Judgement(Verdict.ERROR, f"is on {observed.device}, not on {target.device}")
    return None


def _judgements(
    prepared: PreparedTask, target: Target, observation: Observation, drew: bool
) -> dict[int, Judgement]:
    outputs, derivatives, primal = observation.outputs, observation.derivatives, prepared.primal
    everything = range(len(prepared.tensors))
    if isinstance(outputs, Failure):
        return dict.fromkeys(everything, _failed(prepared, target, outputs))
    if len(outputs) != primal:
        message = f"returns {len(outputs)} tensors, not {primal}"
        return dict.fromkeys(everything, Judgement(Verdict.MISMATCH, message))
    tensors = [*outputs, *([] if isinstance(derivatives, Failure) else derivatives)]
    found: dict[int, Judgement] = {}
    values: dict[int, Array] = {}
    for k, observed in enumerate(tensors):
        if observed is None:  # That is right, if the derivative is zero.
            values[k] = np.zeros(prepared.reference.values[k].shape)
        elif fault := _malformed(prepared, target, k, observed):
            found[k] = fault
        else:
            values[k] = observed.values.astype(np.float64)
    if isinstance(derivatives, Failure):
        excused = Judgement(Verdict.INCONCLUSIVE, AFTER_MALFORMED)
        found |= dict.fromkeys(
            everything[primal:], excused if found else _failed(prepared, target, derivatives)
        )
    prepared, complaint = recovered(prepared, values) if drew else (prepared, "")
    for k, judgement in prepared.oracle.judge(values).items():
        found[k] = forms.absent(judgement) if tensors[k] is None else judgement
    if observation.changed:
        complaint = forms.overwritten(observation.changed).message
    if complaint:
        rest = "" if found[0].verdict in PASSES else f"; {found[0].message}"
        found[0] = Judgement(Verdict.MISMATCH, complaint + rest)
    return found


def approximated(
    prepared: PreparedTask, answer: TargetJudgements, limits: Approximate
) -> TargetJudgements:
    """Judge a user's function statistically. Frameworks' own ops stay exact."""
    if answer.target.stock:
        return answer
    found = {
        k: statistically(limits, j, k >= prepared.primal) for k, j in answer.judgements.items()
    }
    return replace(answer, judgements=found)
