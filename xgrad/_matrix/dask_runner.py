"""What runs on a Dask worker: one MatrixRunner for each job, kept between its batches."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import get_worker

from .._compare.local_runner import BackendStatus
from .._dtypes import TASK_DTYPES
from .._engine.request import Request
from .._engine.task import Task, TaskKey
from .._errors import UsageError
from .._exits import exits_refused
from .._models.from_files import ModelFiles
from .._modes import Derivative, Mode
from .._results import known
from .._results.diagnoses import Diagnosis
from .._results.findings import Finding
from .._specs.case import Case
from .._specs.cases import default_cases
from .configuration import fingerprint
from .runner import Finished, MatrixRunner

GPU = "GPU"
# Stop idle backends after this long, since a killed client never calls `close`.
_IDLE_SECONDS = 600


@dataclass(frozen=True)
class Job:
    """What every batch of one run needs.

    ``files`` are the user's, with their fingerprints. ``accepted`` is the baseline's content.
    """

    name: str
    command: str
    request: Request
    files: Mapping[str, str]
    accepted: known.Content
    has_ops: bool
    has_models: bool


@dataclass(frozen=True)
class TaskRef:
    """A task by name, since a case holds functions that may not be pickled."""

    key: TaskKey
    modes: tuple[Mode, ...]
    repeats: int
    devices: tuple[str, ...]
    functions: frozenset[tuple[str, str, Mode]] | None

    @staticmethod
    def of(task: Task) -> TaskRef:
        return TaskRef(task.key, task.modes, task.repeats, task.devices, task.functions)


class DaskRunner:
    """One job's backends on one Dask worker."""

    def __init__(self, job: Job, has_gpu: bool) -> None:
        for path, content in job.files.items():
            if fingerprint(Path(path)) != content:
                raise UsageError(f"it needs the same {path} as this machine has")
        request = job.request
        if not has_gpu:
            devices = [device for device in request.places() if device.startswith("cpu")]
            request = replace(request, devices=devices, tf32=False)
        self._specs = {spec.name: spec for spec in request.selection().specs}
        self._cases: dict[str, dict[str, Case]] = {}
        findings = known.KnownFindings([job.accepted], known.shipped())
        self.local = MatrixRunner(request, findings, has_ops=job.has_ops, has_models=job.has_models)
        with contextlib.ExitStack() as stack:
            self.status = stack.enter_context(self.local).status(job.command)
            self.close = stack.pop_all().close
        self.timer: threading.Timer | None = None

    def task(self, ref: TaskRef) -> Task:
        op, case, seed, dtype, derivative = ref.key
        if op not in self._cases:
            self._cases[op] = {one.id: one for one in default_cases(self._specs[op])}
        if case not in self._cases[op]:
            raise UsageError(f"its {op} has other cases; install the same xgrad everywhere")
        task = Task(
            self._cases[op][case], TASK_DTYPES[dtype], seed, Derivative(derivative), ref.modes
        )
        return replace(task, repeats=ref.repeats, devices=ref.devices, functions=ref.functions)


_runners: dict[tuple[str, str], DaskRunner] = {}
# A runner's backends already work in parallel, so a process does one batch at a time.
_lock = threading.RLock()


@contextlib.contextmanager
def _runner(job: Job) -> Iterator[DaskRunner]:
    worker = get_worker()
    with _lock, exits_refused():
        try:
            if not (runner := _runners.get((job.name, worker.address))):
                has_gpu = bool(worker.state.total_resources.get(GPU))
                runner = _runners[job.name, worker.address] = DaskRunner(job, has_gpu)
            if runner.timer:
                runner.timer.cancel()
            try:
                yield runner
            finally:
                runner.timer = threading.Timer(_IDLE_SECONDS, close, [job.name])
                runner.timer.daemon = True
                runner.timer.start()
        except UsageError as error:
            raise UsageError(f"on the Dask worker {worker.address}: {error}") from None


def status(job: Job) -> BackendStatus:
    with _runner(job) as runner:
        return runner.status


def run(
    job: Job, refs: Mapping[int, TaskRef], models: Mapping[int, ModelFiles]
) -> tuple[BackendStatus, list[Finished]]:
    with _runner(job) as runner:
        tasks = {number: runner.task(ref) for number, ref in refs.items()}
        return runner.status, list(runner.local.run(tasks, models))


def diagnose(job: Job, refs: Sequence[TaskRef], findings: Sequence[Finding]) -> list[Diagnosis]:
    with _runner(job) as runner:
        return runner.local.diagnose([*map(runner.task, refs)], findings)


def logs(name: str) -> dict[str, str]:
    runners = [runner.local for (job, _), runner in list(_runners.items()) if job == name]
    return {label: text for local in runners for label, text in local.logs().items()}


def close(name: str) -> None:
    """Stop a job's backends, without blocking the Dask worker's event loop."""

    def end() -> None:
        with _lock:
            for key in [key for key in _runners if key[0] == name]:
                runner = _runners.pop(key)
                if runner.timer:
                    runner.timer.cancel()
                runner.close()

    threading.Thread(target=end, daemon=True).start()
