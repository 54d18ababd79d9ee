"""``xgrad compare``, and the loop that it shares with the matrix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from .._runs.keeping import Keeper, Settle
from .._runs.request import Request
from .._runs.selection import Selection
from .._runs.task import Task
from .._tables import frames
from .._tables.baseline import Baseline
from .._tables.diagnoses import Diagnosis
from .._tables.findings import Finding
from .._tables.folder import Destination
from .._tables.manifest import Manifest, Part
from .._tables.run import Record
from .station import Station, Watcher, digest, known_to, manifest_of


class Crew(Protocol):
    """Whoever works off tasks: a station, or a cluster of them."""

    def run(self, tasks: Mapping[int, Task]) -> Iterator[tuple[int, frames.Rows]]: ...

    def review(self, tasks: Sequence[Task], findings: Sequence[Finding]) -> list[Diagnosis]: ...

    def logs(self) -> Mapping[str, str]: ...


def work_off(
    crew: Crew,
    tasks: Sequence[Task],
    manifest: Manifest,
    destination: Destination | None,
    settle: Settle | None,
    watch: Watcher | None,
    done: frozenset[int] = frozenset(),
) -> Record:
    """Run and store the tasks that are not ``done``, and finish the run."""
    left = {number: task for number, task in enumerate(tasks) if number not in done}
    with Keeper(manifest, destination, crew.logs) as keeper:
        for count, (number, rows) in enumerate(crew.run(left), start=len(done) + 1):
            keeper.add_rows(number, rows)
            if watch:
                watch(count, len(tasks), tasks[number].op)
        return keeper.finish(lambda record: crew.review(tasks, record.findings), settle)


def conduct_at(
    station: Station,
    request: Request,
    selection: Selection,
    tasks: Sequence[Task],
    baseline: Baseline | None,
    destination: Destination | None,
    command: str,
    watch: Watcher | None,
) -> Record:
    """Wait for a station that has been entered, and work off all the tasks there."""
    muster = station.muster(command)
    part = Part(plan=digest(tasks, muster, request), tasks=len(tasks))
    manifest = manifest_of(request, selection, {task.op for task in tasks}, muster, baseline, part)
    settle = baseline.held_against if baseline else None
    return work_off(station, tasks, manifest, destination, settle, watch)


def compare(
    request: Request, destination: Destination | None, command: str, watch: Watcher | None = None
) -> Record:
    """Run a request. Bad input raises UsageError before anything is written."""
    selection, baseline = request.selection(), Baseline.chosen(request.baseline)
    station = Station(request, selection, known_to(baseline))
    if destination:
        destination.check()
    # A user's shapes may be impossible. Default cases are chosen while the frameworks load.
    tasks = selection.tasks() if selection.pins or selection.ids else []
    with station:
        tasks = tasks or selection.tasks()
        if watch:
            watch(0, len(tasks), f"starting {station.company}")
        station.panel.prepare(tasks)
        return conduct_at(station, request, selection, tasks, baseline, destination, command, watch)
