"""A worker's reply to a task, and the judgements on it."""

from __future__ import annotations

import errno
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .._dtypes import FLOAT32
from .._modes import COMPOSED, NATIVE
from .._observation import Failure, Observation
from .._oracle.approximation import Approximate, statistically
from .._oracle.judge import judge, overruled, values_in
from .._oracle.judgement import Judgement
from .._oracle.verdicts import PASSES, SEVERITY, Verdict
from .._reasons import Reason
from .batch_judgements import worst_of
from .indices import fault_in_indices
from .prepared_task import PreparedTask
from .random_masks import with_own_mask
from .spelling import with_spelling_blamed
from .task import Target


@dataclass(frozen=True)
class WorkerReply:
    target: Target
    binding: str
    observation: Observation


@dataclass(frozen=True)
class TargetJudgements:
    """One target's judgements on one task, by the number of the tensor.

    One that ``drew`` its own random mask cannot be compared with another target. One that was
    timed alone has the warm calls of its ``rounds``.
    """

    target: Target
    binding: str
    judgements: Mapping[int, Judgement]
    seconds: Sequence[tuple[float, float]] = ()
    drew: bool = False
    rounds: Sequence[Sequence[tuple[float, float]]] = ()

    @property
    def most_severe(self) -> Verdict:
        """The most severe verdict. Where nothing is amiss but a part is refused, that counts."""
        judgements = self.judgements.values()
        verdicts = {one.verdict for one in judgements if one.reason is not Reason.OUTPUTS_ONLY}
        return max(verdicts - PASSES or verdicts, key=SEVERITY.__getitem__)


def judged(prepared: PreparedTask, reply: WorkerReply) -> TargetJudgements:
    target, observation = reply.target, reply.observation
    if observation.batches:
        return _judged_in_batches(prepared, reply)
    for failure in observation.failures:
        _stop_if_disk_is_full(failure)
    prepared = prepared.in_tf32 if target.tf32 and prepared.task.dtype is FLOAT32 else prepared
    drew, wrong_rate = bool(prepared.drawn) and reply.binding == NATIVE, None
    if drew and (values := values_in(prepared.problem, observation)):
        prepared, wrong_rate = with_own_mask(prepared, values)
    found = judge(
        prepared.reference,
        observation,
        stock=target.stock,
        device=target.device,
        refer=prepared.reference_for,
    )
    if any(failure.reason is Reason.OUTPUTS_ONLY for failure in observation.failures):
        primal = prepared.problem.primal  # Whatever became of the outputs.
        found[primal:] = [Judgement(Verdict.UNSUPPORTED, Reason.OUTPUTS_ONLY)] * len(found[primal:])
    if target.stock and (reply.binding == COMPOSED or not prepared.in_numpy):
        found = with_spelling_blamed(prepared.reference, found)
    if not target.stock and (form := prepared.task.case.unusual_form):
        found = [_on_unusual_form(one, form) for one in found]
    if wrong_rate and not observation.changed:
        found[0] = overruled(found[0], Reason.KEEP_RATE, *wrong_rate)
    found = _with_indices_judged(prepared, reply, found)
    return TargetJudgements(
        target, reply.binding, dict(enumerate(found)), observation.seconds, drew
    )


def _with_indices_judged(
    prepared: PreparedTask, reply: WorkerReply, found: list[Judgement]
) -> list[Judgement]:
    """Fail indices that select other values than the true ones.

    Those of ``return_indices`` are the last output. Its budget grows with the index, as for any
    number, so passing it is not enough. Other indices have no row, and fail the first output.
    """
    case, outputs = prepared.task.case, reply.observation.outputs
    indices, k = reply.observation.indices, 0
    # An op that is composed from primitives gives its indices as floats, which may be rounded.
    if case.returns_indices and reply.binding != COMPOSED and not isinstance(outputs, Failure):
        k = prepared.problem.primal - 1
        indices = outputs[k] if {found[0].verdict, found[k].verdict} <= PASSES else None
    if not (indices and case.spec.selected):
        return found
    select = functools.partial(case.spec.selected, **prepared.arguments)
    if fault := fault_in_indices(prepared.reference, indices, select):
        return [*found[:k], overruled(found[k], Reason.INDICES, fault), *found[k + 1 :]]
    return found


def _on_unusual_form(judgement: Judgement, form: str) -> Judgement:
    """Only warn of an exception: few kernels are meant for such calls, and it misleads nobody."""
    if judgement.reason is not Reason.EXCEPTION:
        return judgement
    return Judgement(Verdict.INCONCLUSIVE, Reason.EXCEPTION_ON_FORM, (*judgement.details, form))


def _judged_in_batches(prepared: PreparedTask, reply: WorkerReply) -> TargetJudgements:
    batches = reply.observation.batches.items()
    answers = {name: judged(prepared, replace(reply, observation=one)) for name, one in batches}
    first = next(iter(answers.values()))
    found = {
        k: worst_of({name: one.judgements[k] for name, one in answers.items()})
        for k in first.judgements
    }
    return replace(first, judgements=found)


def _stop_if_disk_is_full(failure: Failure) -> None:
    """A compiler that cannot write says nothing about the op."""
    for code in (errno.ENOSPC, errno.EDQUOT):
        if any(os.strerror(code) in detail for detail in failure.details):
            raise OSError(code, os.strerror(code))


def approximated(
    prepared: PreparedTask, answer: TargetJudgements, limits: Approximate
) -> TargetJudgements:
    """Judge a user's function statistically. Frameworks' own ops stay exact."""
    if answer.target.stock:
        return answer
    primal = prepared.problem.primal
    found = {k: statistically(limits, j, k >= primal) for k, j in answer.judgements.items()}
    return replace(answer, judgements=found)
