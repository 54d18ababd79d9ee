"""Running a matrix or one shard of it, locally or on a cluster, afresh or resumed."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._compare.local_runner import BackendStatus, ProgressCallback, digest, known_to, manifest_of
from .._engine.recording import record_run
from .._errors import UsageError
from .._models.from_files import causes_of
from .._results import layout, store
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.journal import Append
from .._results.manifest import Manifest, ShardInfo
from .._results.writer import Destination
from . import resumption
from .configuration import Matrix
from .plan import MatrixTask, Shard, by_kind, outline, tasks_of
from .runner import MatrixRunner

if TYPE_CHECKING:
    from .cluster import Cluster


@dataclass(frozen=True)
class MatrixRequest:
    """What to run and where. ``against`` is the run that changes are counted from."""

    matrix: Matrix
    shard: Shard
    scheduler: str | None = None
    against: Path | None = None


def _runner(matrix_request: MatrixRequest, baseline: Baseline | None) -> MatrixRunner | Cluster:
    matrix = matrix_request.matrix
    if not matrix_request.scheduler:
        return MatrixRunner(
            matrix.whole,
            known_to(baseline),
            has_ops=bool(matrix.blocks),
            has_models=bool(matrix.models),
        )
    try:
        from .cluster import Cluster
    except ImportError:
        raise UsageError("--scheduler needs Dask. Run: pip install 'xgrad[cluster]'") from None
    return Cluster(matrix_request.scheduler, matrix, baseline)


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
        name = _digest(everything, status, matrix)
        setup = {**settings.shared, **status.releases}
        part = ShardInfo(
            plan=name, shard=shard.number, shards=shard.of, setup=setup, tasks=len(tasks)
        )
        manifest = _manifest(matrix, everything, status, baseline, part)
        manifest = replace(manifest, settings=settings.values)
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
        of_ops, models = by_kind(tasks)

        def run(append: Append) -> Manifest:
            notes = [*manifest.notes]
            results = runner.run(
                {k: task for k, task in of_ops.items() if k not in done},
                {k: model for k, model in models.items() if k not in done},
            )
            for count, (k, rows, its_notes) in enumerate(results, start=len(done) + 1):
                append(k, rows)
                notes += its_notes
                on_progress(count, len(tasks), models[k].name if k in models else of_ops[k].op)
            return replace(manifest, notes=notes, complete=True)

        return record_run(
            manifest,
            destination,
            run,
            logs=runner.logs,
            diagnose=lambda record: runner.diagnose([*of_ops.values()], record.findings),
            baseline=baseline,
            against=against,
        )


def _digest(tasks: Sequence[MatrixTask], status: BackendStatus, matrix: Matrix) -> str:
    name = digest([*by_kind(tasks)[0].values()], status, matrix.whole)
    for model in matrix.models:
        text = repr((name, model.name, model.derivative, model.precision))
        name = hashlib.sha256(text.encode()).hexdigest()[: len(name)]
    return name


def _manifest(
    matrix: Matrix,
    tasks: Sequence[MatrixTask],
    status: BackendStatus,
    baseline: Baseline | None,
    part: ShardInfo,
) -> Manifest:
    """Describe a run of all these tasks, or of a part of them."""
    request, models = matrix.whole, [model.name for model in matrix.models]
    ops = {task.op for task in by_kind(tasks)[0].values()}
    manifest = manifest_of(request, request.selection(), ops, status, baseline, part)
    return replace(
        manifest,
        requirements=[block.requirement(block.selection()) for block in matrix.blocks],
        ops=[*manifest.ops, *models],
        causes={**manifest.causes, **causes_of(known_to(baseline), models)},
    )
