"""What runs on a Dask worker: one station for each job, kept between its batches."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import get_worker

from .._conduct.station import Muster, Station
from .._dtypes import DTYPES
from .._errors import UsageError
from .._exits import exits_refused
from .._modes import Derivative, Mode
from .._runs.request import Request
from .._runs.task import Task, TaskKey
from .._specs.case import Case
from .._specs.cases import default_cases
from .._tables import frames, known
from .._tables.diagnoses import Diagnosis
from .._tables.findings import Finding
from .configuration import fingerprint

GPU = "GPU"
# A client that was killed says no goodbye.
_IDLE_SECONDS = 600


@dataclass(frozen=True)
class Job:
    """``files`` are the user's, with their fingerprints. ``accepted`` is the baseline's content."""

    name: str
    command: str
    request: Request
    files: Mapping[str, str]
    accepted: known.Content


@dataclass(frozen=True)
class Ticket:
    """A task by name, since a case holds functions that may not travel."""

    key: TaskKey
    modes: tuple[Mode, ...]
    repeats: int
    devices: tuple[str, ...]
    functions: frozenset[tuple[str, str, Mode]] | None

    @staticmethod
    def of(task: Task) -> Ticket:
        return Ticket(task.key, task.modes, task.repeats, task.devices, task.functions)


class _Outpost:
    def __init__(self, job: Job, has_gpu: bool) -> None:
        for path, content in job.files.items():
            if fingerprint(Path(path)) != content:
                raise UsageError(f"it needs the same {path} as this machine has")
        request = job.request
        if not has_gpu:
            devices = [device for device in request.places() if device.startswith("cpu")]
            request = replace(request, devices=devices, tf32=False)
        selection = request.selection()
        self._specs = {spec.name: spec for spec in selection.specs}
        self._cases: dict[str, dict[str, Case]] = {}
        self.station = Station(request, selection, known.Known([job.accepted], known.shipped()))
        with contextlib.ExitStack() as stack:
            self.muster = stack.enter_context(self.station).muster(job.command)
            self.close = stack.pop_all().close
        self.timer: threading.Timer | None = None

    def task(self, ticket: Ticket) -> Task:
        op, case, seed, dtype, derivative = ticket.key
        if op not in self._cases:
            self._cases[op] = {one.id: one for one in default_cases(self._specs[op])}
        if case not in self._cases[op]:
            raise UsageError(f"its {op} has other cases; install the same xgrad everywhere")
        task = Task(
            self._cases[op][case], DTYPES[dtype], seed, Derivative(derivative), ticket.modes
        )
        return replace(
            task, repeats=ticket.repeats, devices=ticket.devices, functions=ticket.functions
        )


_outposts: dict[tuple[str, str], _Outpost] = {}
# A station's backends already work side by side, so a process does one batch at a time.
_turn = threading.RLock()


@contextlib.contextmanager
def _outpost(job: Job) -> Iterator[_Outpost]:
    worker = get_worker()
    with _turn, exits_refused():
        try:
            if not (outpost := _outposts.get((job.name, worker.address))):
                has_gpu = bool(worker.state.total_resources.get(GPU))
                outpost = _outposts[job.name, worker.address] = _Outpost(job, has_gpu)
            if outpost.timer:
                outpost.timer.cancel()
            try:
                yield outpost
            finally:
                outpost.timer = threading.Timer(_IDLE_SECONDS, close, [job.name])
                outpost.timer.daemon = True
                outpost.timer.start()
        except UsageError as error:
            raise UsageError(f"on the Dask worker {worker.address}: {error}") from None


def muster(job: Job) -> Muster:
    with _outpost(job) as outpost:
        return outpost.muster


def run(job: Job, tickets: Mapping[int, Ticket]) -> tuple[Muster, list[tuple[int, frames.Rows]]]:
    with _outpost(job) as outpost:
        tasks = {number: outpost.task(ticket) for number, ticket in tickets.items()}
        return outpost.muster, list(outpost.station.run(tasks))


def review(job: Job, tickets: Sequence[Ticket], findings: Sequence[Finding]) -> list[Diagnosis]:
    with _outpost(job) as outpost:
        return outpost.station.review([*map(outpost.task, tickets)], findings)


def logs(name: str) -> dict[str, str]:
    stations = [outpost.station for (job, _), outpost in list(_outposts.items()) if job == name]
    return {label: text for station in stations for label, text in station.logs().items()}


def close(name: str) -> None:
    """End a job's frameworks, without keeping the Dask worker's event loop waiting."""

    def end() -> None:
        with _turn:
            for key in [key for key in _outposts if key[0] == name]:
                outpost = _outposts.pop(key)
                if outpost.timer:
                    outpost.timer.cancel()
                outpost.close()

    threading.Thread(target=end, daemon=True).start()
