"""Running tasks on a Dask cluster: batches of tasks go out, and rows come back."""

from __future__ import annotations

import contextlib
import itertools
import logging
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import distributed
import pandas as pd

from .._compare.local_runner import BackendStatus
from .._engine.implementations import anchored_implementation
from .._engine.task import Task
from .._errors import UsageError, describe
from .._models.from_files import ModelFiles
from .._results import frames
from .._results.baseline import Baseline
from .._results.diagnoses import Diagnosis
from .._results.findings import Finding
from .._workers import discovery
from . import dask_runner
from .configuration import Matrix, fingerprint
from .dask_runner import GPU, Job, TaskRef
from .runner import Finished

# Enough tasks for a worker's backends to overlap, and few enough to lose with a worker.
_BATCH = 32
# Batches under way for each worker. More would only take memory.
_AHEAD = 2
_SECONDS_TO_CONNECT, _SECONDS_WITHOUT_WORKERS, _POLL_SECONDS = 15, 60, 1
_SECONDS_FOR_A_FIRST_WORKER = 15


def _on_gpu(devices: Sequence[str]) -> bool:
    return any(device.startswith("gpu") for device in devices)


def _batches(tasks: Mapping[int, Task]) -> Iterator[dict[int, Task]]:
    ops = list(dict.fromkeys(task.op for task in tasks.values()))

    def kind(number: int) -> tuple[int, bool]:
        return ops.index(tasks[number].op), _on_gpu(tasks[number].devices)

    for _, numbers in itertools.groupby(
        sorted(tasks, key=lambda k: (kind(k), tasks[k].setting)), kind
    ):
        while batch := {k: tasks[k] for k in itertools.islice(numbers, _BATCH)}:
            yield batch


class Cluster:
    """A runner that uses a Dask scheduler's workers. It connects when it is entered."""

    def __init__(self, address: str, matrix: Matrix, baseline: Baseline | None) -> None:
        here, request = Path.cwd(), matrix.whole
        self.description = f"the backends of the cluster at {address}"
        self._address = address
        self._releases: Mapping[str, str] | None = None
        self._needs_gpu = {_on_gpu(block.places()) for block in matrix.blocks} or {False}
        request = replace(
            request,
            specs=[here / path for path in request.specs],
            impls=[anchored_implementation(text, here) for text in request.impls],
            backends=[discovery.anchored(text, here) for text in request.backend_names()],
        )
        files = {str(here / path): fingerprint(path) for path in matrix.files}
        accepted = baseline.content if baseline else ([], [])
        self._job = Job(
            uuid.uuid4().hex, "", request, files, accepted, bool(matrix.blocks), bool(matrix.models)
        )

    def __enter__(self) -> Self:
        for name in ("distributed", "tornado", "asyncio"):  # Their errors are also raised.
            logging.getLogger(name).setLevel(logging.CRITICAL)
            for child in logging.getLogger(name).manager.loggerDict:
                if child.startswith(f"{name}."):
                    logging.getLogger(child).setLevel(logging.NOTSET)
        try:
            self._client = distributed.Client(
                self._address, timeout=_SECONDS_TO_CONNECT, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a scheduler at {self._address}: {error}") from None
        return self

    def __exit__(self, *exception: object) -> None:
        self._on_every_worker(dask_runner.close)
        self._client.close()

    def _on_every_worker(self, function: Callable[[str], Any]) -> dict[str, Any]:
        with contextlib.suppress(Exception):  # The scheduler may be gone.
            if self._client.status == "running":
                return dict(self._client.run(function, self._job.name, on_error="ignore"))
        return {}

    def _workers(self, gpu: bool) -> list[str]:
        # A scheduler that dies during the call leaves an empty or a stale answer.
        info = self._client.scheduler_info(n_workers=-1) if self._client.status == "running" else {}
        if self._client.status != "running" or "workers" not in info:
            raise ConnectionError(f"the scheduler at {self._address} has gone")
        workers = info["workers"]
        return [address for address, one in workers.items() if not gpu or one["resources"].get(GPU)]

    def _submit(self, function: Callable[..., Any], gpu: bool, *arguments: Any, **more: Any) -> Any:
        resources = {GPU: 1} if gpu else None
        return self._client.submit(
            function, self._job, *arguments, pure=False, resources=resources, **more
        )

    def _next(self, pending: dict[Any, bool]) -> Any:
        """Remove the first future to finish, and return its result. True marks a GPU task."""
        served = time.monotonic()
        while not (done := [future for future in pending if future.done()]):
            if self._workers(gpu := all(pending.values())):
                served = time.monotonic()
            elif time.monotonic() > served + _SECONDS_WITHOUT_WORKERS:
                raise ConnectionError(
                    f"the cluster has no {'GPU worker' if gpu else 'worker'} left"
                )
            with contextlib.suppress(TimeoutError, CancelledError), self._client.as_current():
                distributed.wait(list(pending), _POLL_SECONDS, "FIRST_COMPLETED")
        del pending[done[0]]
        try:
            return done[0].result()
        except (CancelledError, distributed.KilledWorker) as error:
            raise ConnectionError(f"the cluster failed: {describe(error)}") from None

    def _check_versions(self, status: BackendStatus) -> None:
        """Refuse a worker whose versions differ from the first one's."""
        if self._releases is None:
            self._releases = status.releases
        first, this = self._releases, status.releases
        for name in {**first, **this}:
            if first.get(name) != this.get(name):
                found = " and ".join(one.get(name, "none") for one in (first, this))
                raise UsageError(
                    f"the cluster's workers differ in {name}: {found}. "
                    "Give them the same versions, or list only what they share under backends"
                )

    def status(self, command: str) -> BackendStatus:
        self._job = replace(self._job, command=command)
        deadline = time.monotonic() + _SECONDS_FOR_A_FIRST_WORKER
        while not self._workers(gpu := any(self._needs_gpu)):
            if time.monotonic() > deadline:
                option = f" --resources {GPU}=1" if gpu else ""
                raise UsageError(
                    f"the cluster has no {'GPU worker' if gpu else 'worker'}. "
                    f"Start one with: dask worker {self._address} --nthreads 1{option}"
                )
            time.sleep(_POLL_SECONDS)
        gpu = all(self._needs_gpu)
        pending = {
            self._submit(dask_runner.status, gpu, workers=[address], allow_other_workers=True): gpu
            for address in self._workers(gpu)
        }
        statuses: list[BackendStatus] = [self._next(pending) for _ in range(len(pending))]
        for one in statuses:
            self._check_versions(one)
        machines = {repr((e.cpu, e.backends)): e for one in statuses for e in one.environments}
        notes = dict.fromkeys(note for one in statuses for note in one.notes)
        return replace(statuses[0], environments=list(machines.values()), notes=list(notes))

    def count_earlier_crashes(self, results: pd.DataFrame) -> None:
        """Do nothing: each Dask worker counts its own backends' crashes."""

    def run(
        self, tasks: Mapping[int, Task], models: Mapping[int, ModelFiles]
    ) -> Iterator[Finished]:
        batches, pending = _batches(tasks), dict[Any, bool]()
        for number, model in models.items():  # First, since each is long.
            anchored = {number: model.anchored(Path.cwd())}
            pending[self._submit(dask_runner.run, False, {}, anchored)] = False
        while True:
            room = _AHEAD * max(1, len(self._workers(gpu=False))) - len(pending)
            for batch in itertools.islice(batches, max(0, room)):
                gpu = _on_gpu(next(iter(batch.values())).devices)
                refs = {number: TaskRef.of(task) for number, task in batch.items()}
                pending[self._submit(dask_runner.run, gpu, refs, {})] = gpu
            if not pending:
                return
            status, rows = self._next(pending)
            self._check_versions(status)
            yield from rows

    def diagnose(self, tasks: Sequence[Task], findings: Sequence[Finding]) -> list[Diagnosis]:
        shown = {tuple(finding.row[name] for name in frames.TASK) for finding in findings}
        refs = [TaskRef.of(task) for task in tasks if task.key in shown]
        gpu = any(self._needs_gpu)
        return list(self._next({self._submit(dask_runner.diagnose, gpu, refs, findings): gpu}))

    def logs(self) -> Mapping[str, str]:
        found = self._on_every_worker(dask_runner.logs).items()
        return {f"{label}.{address}": text for address, its in found for label, text in its.items()}
