"""Running a matrix or one shard of it, locally or on a cluster, afresh or resumed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._compare.compare import run_tasks
from .._compare.local_runner import LocalRunner, ProgressCallback, digest, known_to, manifest_of
from .._errors import UsageError
from .._results import layout, store
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.manifest import ShardInfo
from .._results.writer import Destination
from . import resumption
from .configuration import Matrix
from .plan import Shard, outline, tasks_of

if TYPE_CHECKING:
    from .cluster import Cluster


@dataclass(frozen=True)
class MatrixRequest:
    """What to run and where. ``against`` is the run that changes are counted from."""

    matrix: Matrix
    shard: Shard
    scheduler: str | None = None
    against: Path | None = None


def _runner(matrix_request: MatrixRequest, baseline: Baseline | None) -> LocalRunner | Cluster:
    request = matrix_request.matrix.whole
    if not matrix_request.scheduler:
        return LocalRunner(request, request.selection(), known_to(baseline))
    try:
        from .cluster import Cluster
    except ImportError:
        raise UsageError("--scheduler needs Dask. Run: pip install 'xgrad[cluster]'") from None
    return Cluster(matrix_request.scheduler, matrix_request.matrix, baseline)


def plan(matrix_request: MatrixRequest) -> str:
    runner = _runner(matrix_request, Baseline.chosen(matrix_request.matrix.whole.baseline))
    return outline(matrix_request.shard.share(tasks_of(matrix_request.matrix)), runner.description)


def run_matrix(
    matrix_request: MatrixRequest,
    destination: Destination,
    command: str,
    on_progress: ProgressCallback,
) -> RunData:
    """Run a matrix. With ``destination.resume``, a folder with no run yet is started afresh."""
    matrix, shard, against = matrix_request.matrix, matrix_request.shard, matrix_request.against
    request, folder = matrix.whole, destination.folder
    baseline = Baseline.chosen(request.baseline)
    settings = resumption.settings_of(matrix, shard, baseline)
    destination.check()
    resume = destination.resume and (folder / layout.MANIFEST).exists()
    if stopped := store.read(folder) if resume else None:
        resumption.check_settings(stopped.manifest, settings, folder)
    if against and against.resolve() == folder.resolve():
        raise UsageError(f"{folder} is the run to compare with; choose another --out")
    if against:
        store.read(against)  # If it cannot be read, fail before the long run.

    with _runner(matrix_request, baseline) as runner:
        everything = tasks_of(matrix)
        tasks = shard.share(everything)
        on_progress(0, len(tasks), f"starting {runner.description}")
        status = runner.status(command)
        name = digest(everything, status, request)
        setup = {**settings.shared, **status.releases}
        part = ShardInfo(
            plan=name, shard=shard.number, shards=shard.of, setup=setup, tasks=len(tasks)
        )
        ops = {task.op for task in everything}
        manifest = manifest_of(request, request.selection(), ops, status, baseline, part)
        requirements = [block.requirement(block.selection()) for block in matrix.blocks]
        manifest = replace(manifest, settings=settings.values, requirements=requirements)
        done = frozenset[int]()
        if stopped:
            manifest = resumption.continued(stopped.manifest, manifest, folder)
            if stopped.manifest.complete:
                note = f"nothing was run, since {folder} was finished already"
                return RunData(
                    replace(stopped.manifest, notes=[*stopped.manifest.notes, note]), stopped.tables
                )
            done = resumption.finished(stopped, tasks)
            runner.count_earlier_crashes(stopped.results)
            del stopped
        return run_tasks(runner, tasks, manifest, destination, baseline, on_progress, done, against)
