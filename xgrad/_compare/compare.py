"""``xgrad compare``, and the loop that it shares with the matrix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from .._engine.recording import record_run
from .._engine.request import Request
from .._engine.selection import Selection
from .._engine.task import Task
from .._results import frames
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.diagnoses import Diagnosis
from .._results.findings import Finding
from .._results.journal import Append
from .._results.manifest import Manifest, ShardInfo
from .._results.writer import Destination
from .local_runner import LocalRunner, ProgressCallback, digest, known_to, manifest_of


class Runner(Protocol):
    """Turns tasks into rows, on this machine or on a cluster."""

    def run(self, tasks: Mapping[int, Task]) -> Iterator[tuple[int, frames.Rows]]: ...

    def diagnose(self, tasks: Sequence[Task], findings: Sequence[Finding]) -> list[Diagnosis]: ...

    def logs(self) -> Mapping[str, str]: ...


def run_tasks(
    runner: Runner,
    tasks: Sequence[Task],
    manifest: Manifest,
    destination: Destination | None,
    baseline: Baseline | None,
    on_progress: ProgressCallback | None,
) -> RunData:
    """Run and store the tasks, and finish the run."""

    def run(append: Append) -> Manifest:
        for count, (number, rows) in enumerate(runner.run(dict(enumerate(tasks))), start=1):
            append(number, rows)
            if on_progress:
                on_progress(count, len(tasks), tasks[number].op)
        return replace(manifest, complete=True)

    return record_run(
        manifest,
        destination,
        run,
        logs=runner.logs,
        diagnose=lambda record: runner.diagnose(tasks, record.findings),
        baseline=baseline,
    )


def run_locally(
    runner: LocalRunner,
    request: Request,
    selection: Selection,
    tasks: Sequence[Task],
    baseline: Baseline | None,
    destination: Destination | None,
    command: str,
    on_progress: ProgressCallback | None,
) -> RunData:
    """Wait for a runner's workers to start, and run all the tasks on them."""
    status = runner.status(command)
    part = ShardInfo(plan=digest(tasks, status, request), tasks=len(tasks))
    manifest = manifest_of(request, selection, {task.op for task in tasks}, status, baseline, part)
    return run_tasks(runner, tasks, manifest, destination, baseline, on_progress)


def compare(
    request: Request,
    destination: Destination | None,
    command: str,
    on_progress: ProgressCallback | None = None,
) -> RunData:
    """Run a request. Bad input raises UsageError before anything is written."""
    selection, baseline = request.selection(), Baseline.chosen(request.baseline)
    runner = LocalRunner(request, selection, known_to(baseline))
    if destination:
        destination.check()
    # A user's shapes may be impossible. Default cases are chosen while the frameworks load.
    tasks = selection.tasks() if selection.pins or selection.ids else []
    with runner:
        tasks = tasks or selection.tasks()
        if on_progress:
            on_progress(0, len(tasks), f"starting {runner.description}")
        runner.pool.prepare(tasks)
        return run_locally(
            runner, request, selection, tasks, baseline, destination, command, on_progress
        )
