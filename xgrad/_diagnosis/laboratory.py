"""Running single cases on a panel's workers, beside a run."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._oracle.verdicts import FAILURES, GRAVITY, PASSES, WARNINGS, Verdict
from .._runs.answers import Answer, judged
from .._runs.lanes import Lane
from .._runs.panel import Panel
from .._runs.recording import Recorder
from .._runs.task import Column, Task
from .._runs.trial import Trial, telling_trial
from .._specs.case import Case
from .._tables.findings import kind_of
from .._tables.records import Outcome, Result


@dataclass(frozen=True)
class Probe:
    """One task, run one way."""

    task: Task
    column: Column

    @property
    def case(self) -> Case:
        return self.task.case

    @property
    def key(self) -> tuple[object, ...]:
        task = self.task
        return task.case.id, task.dtype.name, task.seed, task.derivative, self.column

    def with_task(self, **changes: Any) -> Probe:
        return replace(self, task=replace(self.task, **changes))

    def with_case(self, **changes: Any) -> Probe:
        return self.with_task(case=replace(self.case, **changes))

    def with_column(self, **changes: Any) -> Probe:
        column = replace(self.column, **changes)
        return Probe(replace(self.task, modes=(column.mode,)), column)


@dataclass(frozen=True)
class Symptom:
    """How a row fails. Its ``kind`` is what findings are grouped by."""

    kind: str
    tensor: str
    verdict: str

    @staticmethod
    def of(row: Result) -> Symptom:
        return Symptom(
            kind_of(row.verdict, row.message, row.error, row.cause), row.tensor, row.verdict
        )


@dataclass(frozen=True, eq=False)
class Witness:
    """A probe that has run. ``answers`` are its own; ``outcome`` may also have its framework's."""

    probe: Probe
    trial: Trial
    answers: Sequence[Answer]
    outcome: Outcome

    @property
    def rows(self) -> list[Result]:
        column = self.probe.column
        place = column.backend, column.device, column.mode
        return [row for row in self.outcome.results if (row.backend, row.device, row.mode) == place]

    def faults(self) -> Iterator[Result]:
        return (row for row in self.rows if row.verdict in FAILURES | WARNINGS)

    def showing(self, symptom: Symptom) -> Result | None:
        """Return the row that fails in the same way, and as gravely."""
        for row in self.faults():
            seen = Symptom.of(row)
            grave = GRAVITY[row.verdict] >= GRAVITY[symptom.verdict]
            if (seen.kind, seen.tensor) == (symptom.kind, symptom.tensor) and grave:
                return row
        return None

    @property
    def passes(self) -> bool:
        verdicts = {row.verdict for row in self.rows} - {Verdict.UNSUPPORTED}
        return bool(verdicts) and verdicts <= PASSES

    def answer_of(self, row: Result) -> Answer:
        return next(answer for answer in self.answers if answer.binding == row.binding)


class Exhausted(Exception):
    """There is no time, or no call, left for this work."""


class Laboratory:
    """It makes no more than ``calls`` further runs, and none after ``deadline``."""

    def __init__(self, panel: Panel, recorder: Recorder) -> None:
        self.panel, self.recorder = panel, recorder
        self.calls, self.deadline = math.inf, math.inf

    def now(self) -> float:
        return time.monotonic()

    def allow(self, calls: float = math.inf, seconds: float = math.inf) -> None:
        self.calls, self.deadline = calls, self.now() + seconds

    def lane(self, backend: str) -> Lane | None:
        return next((lane for lane in self.panel.lanes if lane.subject.label == backend), None)

    def _answers(self, trial: Trial, column: Column) -> list[Answer]:
        lane = self.lane(column.backend)
        return [judged(trial, reply) for reply in lane.replies(trial, column)] if lane else []

    def run(self, probe: Probe) -> Witness:
        if self.calls <= 0 or self.now() > self.deadline:
            raise Exhausted
        self.calls -= 1
        trial, column = telling_trial(probe.task), probe.column
        answers, beside = self._answers(trial, column), []
        verdicts = {j.verdict for answer in answers for j in answer.judgements.values()}
        inheritable = self.recorder.known.concerns(column.framework, trial.task.op)
        if not column.stock and inheritable and verdicts - PASSES:
            beside = self._answers(trial, replace(column, backend=column.framework, stock=True))
        return Witness(probe, trial, answers, self.recorder.outcome(trial, [*answers, *beside]))
