"""A backend at work: its worker, and the thread that feeds it."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .._interrupts import result_of
from .._modes import COMPOSED, NATIVE, Mode
from .._oracle.verdicts import GIVEN_UP
from .._program.graph import Program
from .._specs.registry import binds_natively
from .._workers import environments
from .._workers.discovery import Installation
from .._workers.messages import Failure, Observation, Ready, Start, UserCode
from .._workers.worker import Death, Worker
from ..adapter import Options
from .answers import Answer, Reply, Skipped, judged
from .task import Column, Task
from .trial import Trial

# Each death costs a restart or a timeout. If an op has given nothing else, stop here.
_MOST_DEATHS = 5
CUT_OFF, TOO_LATE = "cut off when the time was up; it may hang", "not run, since the time was up"


@dataclass(frozen=True)
class Subject:
    """A framework's own ops, or a user's functions in that framework."""

    label: str
    installation: Installation
    implementation: UserCode | None = None
    tf32: bool = False


def _refusals(content: Observation | Death | Skipped) -> int:
    """Count what was refused: nothing, the derivatives, or the outputs too."""
    if not isinstance(content, Observation):
        return 0
    return sum(isinstance(x, Failure) and x.refused for x in (content.outputs, content.derivatives))


class Lane:
    """Starts its worker at once, in the background. One that runs ``alone`` is being timed."""

    def __init__(self, subject: Subject, threads: int, timeout: float, alone: bool = False) -> None:
        installation = subject.installation
        self.subject, self.threads, self.timeout = subject, threads, timeout
        self.deadline = math.inf  # A call that would go on beyond it is cut off.
        cache = environments.compiled(installation.label)
        options = Options(threads=threads, tf32=subject.tf32, cache=str(cache))
        start = Start(installation.backend.adapter, options, subject.implementation, alone)
        self.worker = Worker(installation, start)
        self._thread = ThreadPoolExecutor(1, f"xgrad-{subject.label}")
        self._ready = self._thread.submit(self.worker.start)
        # Both by op, device and mode.
        self._deaths: Counter[tuple[str, str, str]] = Counter()
        self._alive: set[tuple[str, str, str]] = set()
        self._op = ""

    @property
    def ready(self) -> Ready:
        """Wait for the worker, or raise UsageError with the reason why it cannot run."""
        return result_of(self._ready)

    @property
    def starting(self) -> bool:
        return not self._ready.done()

    def has(self, device: str) -> bool:
        return device in {name.removesuffix(":0") for name in self.ready.devices}

    def column(self, device: str, mode: Mode) -> Column:
        subject, stock = self.subject, not self.subject.implementation
        framework, tf32 = subject.installation.label, subject.tf32 and device.startswith("gpu")
        return Column(
            subject.label, framework, self.ready.version, device, mode, stock, tf32, self.threads
        )

    def device(self, column: Column) -> str:
        """Return a column's device as the adapter names it."""
        return column.device if column.device in self.ready.devices else f"{column.device}:0"

    def columns(self, task: Task, devices: Sequence[str]) -> list[Column]:
        """Return the ways in which this backend runs a task, if it is for that task at all."""
        label, code = self.subject.label, self.subject.implementation
        ways = [(device, mode) for device in filter(self.has, devices) for mode in task.modes]
        if code and task.op not in code.names:
            return []
        if code and task.functions is not None:
            ways = [way for way in ways if (label, *way) in task.functions]
        return [self.column(*way) for way in ways]

    def note(self, op: str, device: str, mode: str, *, died: bool) -> None:
        """Count a call, which may also be one from before the run was resumed."""
        if died:
            self._deaths[op, device, mode] += 1
        else:
            self._alive.add((op, device, mode))

    def forget_deaths(self, op: str, column: Column) -> None:
        """Let an op run again, even if it was given up on."""
        del self._deaths[op, column.device, column.mode]

    def submit(self, trial: Trial, devices: Sequence[str]) -> Future[list[Reply]]:
        columns = self.columns(trial.task, devices)
        return self._thread.submit(lambda: [r for c in columns for r in self._replies(trial, c)])

    def replies(self, trial: Trial, column: Column) -> list[Reply]:
        """Run one more trial, and wait for it."""
        return result_of(self._thread.submit(lambda: list(self._replies(trial, column))))

    def answer(self, trial: Trial, column: Column) -> Answer:
        """Run one more trial, and return the fullest answer."""
        return judged(trial, self.replies(trial, column)[-1])

    def ask(self, request: object) -> Any:
        """Send the worker any other message, and wait for its answer."""
        return result_of(self._thread.submit(self._in_time, request))

    def _in_time(self, request: object) -> Any:
        left = self.deadline - time.monotonic()
        if left <= 0:
            return Skipped(TOO_LATE)
        answer = self.worker.call(request, min(self.timeout, left))
        if isinstance(answer, Death) and answer.timed_out and left < self.timeout:
            return Skipped(CUT_OFF)
        return answer

    def _replies(self, trial: Trial, column: Column) -> Iterator[Reply]:
        """Yield the native reply, and a composed one where it can do more."""
        spec, refused = trial.task.case.spec, 3
        if not column.stock or (spec.name in self.ready.bound and binds_natively(spec)):
            native = self._call(trial, column, None)
            yield Reply(column, NATIVE, native)
            if not column.stock or not (refused := _refusals(native)):
                return
        replies = []
        for program in filter(None, (trial.with_calls, trial.program)):
            replies.append(self._call(trial, column, program))
            if not _refusals(replies[-1]):
                break
        if _refusals(best := min(replies, key=_refusals)) < refused:
            yield Reply(column, COMPOSED, best)

    def _call(
        self, trial: Trial, column: Column, program: Program | None
    ) -> Observation | Death | Skipped:
        if trial.task.op != self._op:
            self._op = trial.task.op
            self.worker.relieve()
        key = trial.task.op, column.device, column.mode
        if self._deaths[key] >= _MOST_DEATHS and key not in self._alive:
            return Skipped(f"{GIVEN_UP} {_MOST_DEATHS} calls all crashed or hung")
        call = trial.call(self.device(column), column.mode, program, self.timeout)
        content: Observation | Death | Skipped = self._in_time(call)
        self.note(*key, died=isinstance(content, Death))
        return content

    def close(self) -> None:
        self.worker.interrupt()
        self._thread.shutdown(cancel_futures=True)
        self.worker.close()
