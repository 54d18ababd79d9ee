"""Running single cases on a run's workers, without storing their rows."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._engine.prepared_task import PreparedTask, prepare_with_redraws
from .._engine.replies import TargetJudgements, judged
from .._engine.row_builder import RowBuilder
from .._engine.task import Target, Task
from .._engine.worker_pool import WorkerPool
from .._engine.worker_queue import WorkerQueue
from .._oracle.verdicts import FAILURES, PASSES, SEVERITY, WARNINGS, Verdict
from .._results.findings import kind_of_row
from .._results.rows import Result, TaskRows
from .._specs.case import Case
from .._tensors import TensorId


@dataclass(frozen=True)
class Rerun:
    """One task, run one way."""

    task: Task
    target: Target

    @property
    def case(self) -> Case:
        return self.task.case

    @property
    def key(self) -> tuple[object, ...]:
        task = self.task
        return task.case.id, task.dtype.name, task.seed, task.derivative, self.target

    def with_task(self, **changes: Any) -> Rerun:
        return replace(self, task=replace(self.task, **changes))

    def with_case(self, **changes: Any) -> Rerun:
        return self.with_task(case=replace(self.case, **changes))

    def with_target(self, **changes: Any) -> Rerun:
        target = replace(self.target, **changes)
        return Rerun(replace(self.task, modes=(target.mode,)), target)


@dataclass(frozen=True)
class Symptom:
    """How a row fails. Its ``kind`` is what findings are grouped by."""

    kind: str
    tensor: TensorId
    verdict: str

    @staticmethod
    def of(row: Result) -> Symptom:
        return Symptom(kind_of_row(vars(row)), TensorId(row.tensor), row.verdict)


@dataclass(frozen=True, eq=False)
class RerunResult:
    """A rerun's own ``answers``, and its rows, among which may be those of its framework's op."""

    rerun: Rerun
    prepared: PreparedTask
    answers: Sequence[TargetJudgements]
    outcome: TaskRows

    @property
    def rows(self) -> list[Result]:
        target = self.rerun.target
        place = target.backend, target.device, target.mode
        return [row for row in self.outcome.results if (row.backend, row.device, row.mode) == place]

    def faults(self) -> Iterator[Result]:
        return (row for row in self.rows if row.verdict in FAILURES | WARNINGS)

    def showing(self, symptom: Symptom) -> Result | None:
        """Return the row that fails in the same way, and as severely."""
        for row in self.faults():
            seen = Symptom.of(row)
            severe = SEVERITY[row.verdict] >= SEVERITY[symptom.verdict]
            if (seen.kind, seen.tensor) == (symptom.kind, symptom.tensor) and severe:
                return row
        return None

    @property
    def passes(self) -> bool:
        verdicts = {row.verdict for row in self.rows} - {Verdict.UNSUPPORTED}
        return bool(verdicts) and verdicts <= PASSES

    def answer_of(self, row: Result) -> TargetJudgements:
        return next(answer for answer in self.answers if answer.binding == row.binding)


class RerunLimitReached(Exception):
    """There is no time, or no call, left for this work."""


class Rerunner:
    """Runs reruns: no more than ``calls`` further ones, and none after ``deadline``."""

    def __init__(self, pool: WorkerPool, row_builder: RowBuilder) -> None:
        self.pool, self.row_builder = pool, row_builder
        self.calls, self.deadline = math.inf, math.inf

    def now(self) -> float:
        return time.monotonic()

    def allow(self, calls: float = math.inf, seconds: float = math.inf) -> None:
        self.calls, self.deadline = calls, self.now() + seconds

    def queue(self, backend: str) -> WorkerQueue | None:
        return next((queue for queue in self.pool.queues if queue.config.label == backend), None)

    def _answers(self, prepared: PreparedTask, target: Target) -> list[TargetJudgements]:
        if not (queue := self.queue(target.backend)):
            return []
        return [judged(prepared, reply) for reply in queue.replies(prepared, target)]

    def run(self, rerun: Rerun) -> RerunResult:
        if self.calls <= 0 or self.now() > self.deadline:
            raise RerunLimitReached
        self.calls -= 1
        prepared, target = prepare_with_redraws(rerun.task), rerun.target
        answers, beside = self._answers(prepared, target), []
        if any(self.row_builder.needs_framework(prepared.task.op, one) for one in answers):
            beside = self._answers(prepared, replace(target, backend=target.framework, stock=True))
        outcome = self.row_builder.rows(prepared, [*answers, *beside])
        return RerunResult(rerun, prepared, answers, outcome)
