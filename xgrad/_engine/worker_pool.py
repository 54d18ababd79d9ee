"""All the backends of a run, working side by side on a stream of tasks."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from .. import _interrupts as interrupts
from .._errors import UsageError
from .._limits import cores
from .._modes import COMPOSED, NUMPY, Mode
from .localization import localized
from .numpy_backend import judge_numpy_backend
from .prepared_task import PreparedTask, prepare_with_redraws
from .replies import TargetJudgements, WorkerReply, judged
from .task import Task
from .worker_queue import WorkerConfig, WorkerQueue

# How far fast backends may run ahead of the slowest: in tasks, and in their elements. Each op has
# another slowest backend, so a lead of a few ops keeps the cores busy.
_MOST_TASKS_AHEAD, _MOST_ELEMENTS_AHEAD = 1500, 50_000_000
# In the inputs and true values of the tasks that wait for the workers to start.
_MOST_ELEMENTS_PREPARED = 4_000_000


@dataclass(frozen=True)
class BackendSelection:
    """The backends of a run. The ``named`` backends were asked for, so their absence is an error.

    ``missing`` says, for each of the others that is absent, how to get it.
    """

    configs: Sequence[WorkerConfig]
    numpy: bool = True
    named: Sequence[str] = ()
    devices: Sequence[str] = ("cpu",)
    missing: dict[str, str] = field(default_factory=dict)


class WorkerPool:
    """A run's workers. They start when it is entered, and end when it is left.

    They share the cores, unless each is to be timed ``alone``, on that many.
    """

    def __init__(self, backends: BackendSelection, timeout: float, *, alone: int = 0) -> None:
        self.backends, self._timeout, self._alone = backends, timeout, alone
        self.queues: list[WorkerQueue] = []
        self.missing = dict(backends.missing)
        self._prepared: dict[Task, tuple[PreparedTask, list[TargetJudgements]]] = {}

    def __enter__(self) -> Self:
        configs = self.backends.configs
        threads = self._alone or max(1, cores() // max(1, len(configs)))
        # A GPU's memory would not hold more workers, and a timing would suffer from them.
        alone, may_grow = bool(self._alone), {*self.backends.devices} == {"cpu"} and not self._alone
        self.queues = [
            WorkerQueue(one, threads, self._timeout, alone=alone, may_grow=may_grow)
            for one in configs
        ]
        return self

    def __exit__(self, *exception: object) -> None:
        for queue in self.queues:
            queue.close()

    @property
    def numpy(self) -> bool:
        return self.backends.numpy and "cpu" in self.backends.devices

    @property
    def labels(self) -> list[str]:
        return ([NUMPY] if self.numpy else []) + [queue.config.label for queue in self.queues]

    def logs(self) -> dict[str, str]:
        return {queue.config.label: queue.workers.log() for queue in self.queues}

    def prepare(self, tasks: Iterable[Task]) -> None:
        """Work out the first references for as long as a framework is still loading."""
        held = 0
        for task in tasks:
            if held > _MOST_ELEMENTS_PREPARED or not any(queue.starting for queue in self.queues):
                return
            prepared, _ = self._prepared[task] = self._prepare(task)
            held += sum(x.size for x in (*prepared.reference.inputs, *prepared.reference.values))

    def _prepare(self, task: Task) -> tuple[PreparedTask, list[TargetJudgements]]:
        """Prepare a task, and judge it on the numpy backend, which needs no worker."""
        interrupts.check()
        prepared = prepare_with_redraws(task)
        plain = self.numpy and Mode.EAGER in task.modes and "cpu" in (task.devices or ["cpu"])
        return prepared, [judge_numpy_backend(prepared)] if plain and prepared.in_numpy else []

    def wait(self) -> None:
        """Wait for the workers. One that cannot start is missing, or an error if named."""
        for queue in sorted(self.queues, key=lambda queue: not queue.config.implementation):
            label = queue.config.label
            try:
                _ = queue.ready
            except UsageError as error:
                if label in self.backends.named:
                    raise UsageError(f"{label} cannot start: {error}") from None
                self.missing[label] = f"it cannot start: {str(error).splitlines()[0]}"
                self.queues.remove(queue)
                queue.close()
        for device in self.backends.devices:
            if device != "cpu" and not any(queue.has(device) for queue in self.queues):
                found = dict.fromkeys(name for queue in self.queues for name in queue.ready.devices)
                raise UsageError(
                    f"no backend has the device {device}. Found: {', '.join(found) or 'cpu'}. "
                    "`xgrad backends` lists them by backend."
                )

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[PreparedTask, list[TargetJudgements]]]:
        """Yield each task's answers, in the order of the tasks."""
        pending: deque[
            tuple[PreparedTask, list[TargetJudgements], list[Future[list[WorkerReply]]]]
        ] = deque()
        elements = 0

        for task in tasks:
            prepared, answers = (
                self._prepared.pop(task) if task in self._prepared else self._prepare(task)
            )
            devices = task.devices or self.backends.devices
            pending.append(
                (prepared, answers, [queue.submit(prepared, devices) for queue in self.queues])
            )
            elements += prepared.reference.program.elements
            while pending and (
                len(pending) > _MOST_TASKS_AHEAD
                or elements > _MOST_ELEMENTS_AHEAD
                or all(future.done() for future in pending[0][2])
            ):
                elements -= pending[0][0].reference.program.elements
                yield self._answers(*pending.popleft())
        while pending:
            yield self._answers(*pending.popleft())

    def _answers(
        self,
        prepared: PreparedTask,
        answers: list[TargetJudgements],
        futures: Sequence[Future[list[WorkerReply]]],
    ) -> tuple[PreparedTask, list[TargetJudgements]]:
        for queue, future in zip(self.queues, futures, strict=True):
            for reply in interrupts.result_of(future):
                answer = judged(prepared, reply)
                if answer.binding == COMPOSED:
                    answer = localized(
                        prepared, answer, partial(queue.answer, target=answer.target)
                    )
                answers.append(answer)
        return prepared, answers
