"""All the backends of a run, working side by side on a stream of tasks."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from .. import _interrupts as interrupts
from .._errors import UsageError
from .._modes import COMPOSED, NUMPY, Mode
from .answers import Answer, Reply, judged
from .lanes import Lane, Subject
from .localization import localized
from .plain import plain_answer
from .task import Task
from .trial import Trial, telling_trial

# How far fast backends may run ahead of the slowest: in tasks, and in their elements.
_MOST_TASKS_AHEAD, _MOST_ELEMENTS_AHEAD = 24, 20_000_000
# In the inputs and true values of the trials that wait for the workers to start.
_MOST_ELEMENTS_PREPARED = 4_000_000


@dataclass(frozen=True)
class Roster:
    """Who takes part. ``named`` backends were asked for, so their absence is an error.

    ``missing`` says, for each of the others that is absent, how to get it.
    """

    subjects: Sequence[Subject]
    numpy: bool = True
    named: Sequence[str] = ()
    devices: Sequence[str] = ("cpu",)
    missing: dict[str, str] = field(default_factory=dict)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Panel:
    """The workers start when it is entered, and are gone when it is left.

    They share the cores, unless each is to be timed ``alone``, on that many.
    """

    def __init__(self, roster: Roster, timeout: float, *, alone: int = 0) -> None:
        self.roster, self._timeout, self._alone = roster, timeout, alone
        self.lanes: list[Lane] = []
        self.missing = dict(roster.missing)
        self._prepared: dict[Task, tuple[Trial, list[Answer]]] = {}

    def __enter__(self) -> Self:
        subjects = self.roster.subjects
        threads = self._alone or max(1, cores() // max(1, len(subjects)))
        self.lanes = [Lane(one, threads, self._timeout, bool(self._alone)) for one in subjects]
        return self

    def __exit__(self, *exception: object) -> None:
        for lane in self.lanes:
            lane.close()

    @property
    def numpy(self) -> bool:
        return self.roster.numpy and "cpu" in self.roster.devices

    @property
    def labels(self) -> list[str]:
        return [NUMPY] * self.numpy + [lane.subject.label for lane in self.lanes]

    def logs(self) -> dict[str, str]:
        return {lane.subject.label: lane.worker.log() for lane in self.lanes}

    def prepare(self, tasks: Iterable[Task]) -> None:
        """Work out the first references for as long as a framework is still loading."""
        held = 0
        for task in tasks:
            if held > _MOST_ELEMENTS_PREPARED or not any(lane.starting for lane in self.lanes):
                return
            trial, _ = self._prepared[task] = self._begun(task)
            held += sum(x.size for x in (*trial.reference.inputs, *trial.reference.values))

    def _begun(self, task: Task) -> tuple[Trial, list[Answer]]:
        """Return a task's trial, with the answer that needs no worker."""
        interrupts.check()
        trial = telling_trial(task)
        plain = self.numpy and Mode.EAGER in task.modes and "cpu" in (task.devices or ["cpu"])
        return trial, [plain_answer(trial)] if plain else []

    def wait(self) -> None:
        """Wait for the workers. One that cannot start is missing, or an error if named."""
        for lane in sorted(self.lanes, key=lambda lane: not lane.subject.implementation):
            label = lane.subject.label
            try:
                _ = lane.ready
            except UsageError as error:
                if label in self.roster.named:
                    raise UsageError(f"{label} cannot start: {error}") from None
                self.missing[label] = f"it cannot start: {str(error).splitlines()[0]}"
                self.lanes.remove(lane)
                lane.close()
        for device in self.roster.devices:
            if device != "cpu" and not any(lane.has(device) for lane in self.lanes):
                found = dict.fromkeys(name for lane in self.lanes for name in lane.ready.devices)
                raise UsageError(
                    f"no backend has the device {device}. Found: {', '.join(found) or 'cpu'}. "
                    "`xgrad backends` lists them by backend."
                )

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Trial, list[Answer]]]:
        """Yield each task's answers, in the order of the tasks."""
        pending: deque[tuple[Trial, list[Answer], list[Future[list[Reply]]]]] = deque()

        def must_wait() -> bool:
            elements = sum(trial.reference.program.elements for trial, _, _ in pending)
            return len(pending) > _MOST_TASKS_AHEAD or elements > _MOST_ELEMENTS_AHEAD

        for task in tasks:
            trial, answers = (
                self._prepared.pop(task) if task in self._prepared else self._begun(task)
            )
            devices = task.devices or self.roster.devices
            pending.append((trial, answers, [lane.submit(trial, devices) for lane in self.lanes]))
            while pending and (must_wait() or all(future.done() for future in pending[0][2])):
                yield self._answers(*pending.popleft())
        while pending:
            yield self._answers(*pending.popleft())

    def _answers(
        self, trial: Trial, answers: list[Answer], futures: Sequence[Future[list[Reply]]]
    ) -> tuple[Trial, list[Answer]]:
        for lane, future in zip(self.lanes, futures, strict=True):
            for reply in interrupts.result_of(future):
                answer = judged(trial, reply)
                if answer.binding == COMPOSED:
                    answer = localized(trial, answer, partial(lane.answer, column=answer.column))
                answers.append(answer)
        return trial, answers
