"""A backend at work: the calls that its workers get for each task."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from .._interrupts import result_of
from .._modes import COMPOSED, NATIVE, NUMPY, Derivative, Mode
from .._observation import Failure, Observation
from .._program.graph import Program
from .._reasons import Reason
from .._specs.cases import backend_of
from .._specs.registry import binds_natively
from .._workers import cache_limit, environments
from .._workers.discovery import Installation
from .._workers.messages import Ready, Start, UserCode
from .._workers.pickling import pickled
from .._workers.worker import Worker
from ..adapter import Options
from .prepared_task import PreparedTask
from .replies import TargetJudgements, WorkerReply, judged
from .task import Target, Task
from .worker_threads import WorkerThreads

# An op whose calls have all crashed or hung is given up after this many, since each is slow.
_MOST_CRASHES = 5


@dataclass(frozen=True)
class WorkerConfig:
    """A framework's own ops, or a user's functions in that framework."""

    label: str
    installation: Installation
    implementation: UserCode | None = None
    tf32: bool = False
    in_place: tuple[str, ...] = ()
    refuses: tuple[str, ...] = ()


def _refusals(observation: Observation) -> int:
    """Count what was refused: nothing, the derivatives, or the outputs too."""
    return sum(failure.reason is Reason.REFUSED for failure in observation.failures)


class WorkerQueue:
    """Feeds a backend, which starts at once in the background.

    One that is ``alone`` is being timed. One that ``may_grow`` may have several workers.
    """

    def __init__(
        self,
        config: WorkerConfig,
        threads: int,
        timeout: float,
        *,
        alone: bool = False,
        may_grow: bool = False,
    ) -> None:
        installation = config.installation
        self.config, self.threads, self.timeout = config, threads, timeout
        self.deadline = math.inf  # A call that would go on beyond it is cut off.
        cache = environments.compiled(installation.label)
        cache_limit.trim(cache, cache_limit.limit())
        options = Options(threads=threads, tf32=config.tf32, cache=str(cache))
        backend = installation.backend
        modules = [backend.module, *backend.aliases]
        start = Start(backend.adapter, options, config.implementation, alone, modules)
        may_grow = may_grow and backend.compiles_eagerly and not config.implementation
        self.workers = WorkerThreads(
            lambda: Worker(installation, start), config.label, may_grow=may_grow
        )
        self._ready = self.workers.first.ready
        # Both by op, device and mode.
        self._crashes: Counter[tuple[str, str, str]] = Counter()
        self._alive: set[tuple[str, str, str]] = set()

    @property
    def ready(self) -> Ready:
        """Wait for the worker, or raise UsageError with the reason why it cannot run."""
        return result_of(self._ready)

    @property
    def starting(self) -> bool:
        return not self._ready.done()

    def has(self, device: str) -> bool:
        return device in {name.removesuffix(":0") for name in self.ready.devices}

    def target(self, device: str, mode: Mode) -> Target:
        config, stock = self.config, not self.config.implementation
        framework, tf32 = config.installation.label, config.tf32 and device.startswith("gpu")
        return Target(
            config.label, framework, self.ready.version, device, mode, stock, tf32, self.threads
        )

    def device(self, target: Target) -> str:
        """Return a target's device as the adapter names it."""
        return target.device if target.device in self.ready.devices else f"{target.device}:0"

    def targets(self, task: Task, devices: Sequence[str]) -> list[Target]:
        """Return the ways in which this backend runs a task, if it is for that task at all."""
        label, code = self.config.label, self.config.implementation
        ways = [(device, mode) for device in filter(self.has, devices) for mode in task.modes]
        if code and task.op not in code.names:
            return []
        written_in = NUMPY if code else backend_of(task.case.spec)
        if written_in not in (NUMPY, self.config.installation.backend.name):
            return []
        if code and task.functions is not None:
            ways = [way for way in ways if (label, *way) in task.functions]
        return [self.target(*way) for way in ways]

    def count_call(self, op: str, device: str, mode: str, *, crashed: bool) -> None:
        """Count a call, which may also be one from before the run was resumed."""
        if crashed:
            self._crashes[op, device, mode] += 1
        else:
            self._alive.add((op, device, mode))

    def reset_crash_count(self, op: str, target: Target) -> None:
        """Let an op run again, even if it was given up on."""
        del self._crashes[op, target.device, target.mode]

    def submit(self, prepared: PreparedTask, devices: Sequence[str]) -> Future[list[WorkerReply]]:
        targets = self.targets(prepared.task, devices)
        return self._submit(prepared, targets)

    def _submit(
        self, prepared: PreparedTask, targets: Sequence[Target]
    ) -> Future[list[WorkerReply]]:
        def replies(worker: Worker) -> list[WorkerReply]:
            return [one for target in targets for one in self._replies(worker, prepared, target)]

        return self.workers.submit(replies, prepared.task.op)

    def replies(self, prepared: PreparedTask, target: Target) -> list[WorkerReply]:
        """Run one task, and wait for its replies."""
        return result_of(self._submit(prepared, [target]))

    def answer(self, prepared: PreparedTask, target: Target) -> TargetJudgements:
        """Run one task, and judge the reply with the fewest refusals."""
        return judged(prepared, self.replies(prepared, target)[-1])

    def ask(self, request: object) -> Any:
        """Send the worker any other message, and wait for its answer."""
        return result_of(self.workers.submit(lambda worker: self._in_time(worker, request)))

    def _in_time(self, worker: Worker, request: object) -> Any:
        left = self.deadline - time.monotonic()
        if left <= 0:
            return Failure(Reason.TOO_LATE)
        answer = worker.call(request, min(self.timeout, left))
        if isinstance(answer, Failure) and answer.reason is Reason.TIMEOUT and left < self.timeout:
            return Failure(Reason.CUT_OFF)
        return answer

    def _replies(
        self, worker: Worker, prepared: PreparedTask, target: Target
    ) -> Iterator[WorkerReply]:
        """Yield the native reply, and a composed one where it can do more."""
        spec, refused = prepared.task.case.spec, 3
        # Real primitives would say nothing of a framework's complex numbers.
        composable = target.stock and prepared.in_numpy and not prepared.task.dtype.is_complex
        is_bound = spec.name in self.ready.bound and binds_natively(spec)
        if target.stock and prepared.task.dtype.is_complex and not is_bound:
            refusal = Failure(Reason.REFUSED, ("it has no op of its own for complex numbers",))
            yield WorkerReply(target, NATIVE, Observation.failed(refusal))
            return
        if not composable or is_bound:
            native = self._call(worker, prepared, target, None)
            yield WorkerReply(target, NATIVE, native)
            if not composable or not (refused := _refusals(native)):
                return
        replies = []
        for program in filter(None, (prepared.with_calls, prepared.forward)):
            replies.append(self._call(worker, prepared, target, program))
            if not _refusals(replies[-1]):
                break
        if _refusals(best := min(replies, key=_refusals)) < refused:
            yield WorkerReply(target, COMPOSED, best)

    def _call(
        self, worker: Worker, prepared: PreparedTask, target: Target, program: Program | None
    ) -> Observation:
        key = prepared.task.op, target.device, target.mode
        if self._crashes[key] >= _MOST_CRASHES and key not in self._alive:
            return Observation.failed(Failure(Reason.GIVEN_UP, (str(_MOST_CRASHES),)))
        call = prepared.call(self.device(target), target.mode, program, self.timeout)
        if not target.stock:
            extra = prepared.takes_extra_calls and target.mode is Mode.EAGER
            in_place, refuses = self.config.in_place, self.config.refuses
            call = replace(call, in_place=in_place, refuses=refuses, extra_calls=extra)
        elif not prepared.in_numpy:  # A reference may write into its inputs.
            spec = prepared.task.case.spec
            call = replace(call, function=pickled(spec.function), in_place=spec.inputs)
        if self.config.installation.backend.outputs_only:
            call = replace(call, derivative=Derivative.NONE, cotangents=(), tangents=(), members=())
        answer = self._in_time(worker, call)
        observation: Observation = (
            Observation.failed(answer) if isinstance(answer, Failure) else answer
        )
        if call.derivative is not prepared.problem.derivative:
            seconds = [(forward, math.nan) for forward, _ in observation.seconds]
            observation = replace(
                observation, derivatives=Failure(Reason.OUTPUTS_ONLY), seconds=seconds
            )
        self.count_call(*key, crashed=observation.ended_worker)
        return observation

    def close(self) -> None:
        self.workers.close()
