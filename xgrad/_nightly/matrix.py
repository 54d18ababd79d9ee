"""Conducting a matrix: here or on a cluster, whole or in part, afresh or from where it stopped."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._conduct.compare import work_off
from .._conduct.station import Station, Watcher, digest, known_to, manifest_of
from .._errors import UsageError
from .._tables import changes, layout, store
from .._tables.baseline import Baseline
from .._tables.folder import Destination
from .._tables.manifest import Part
from .._tables.run import Record
from . import resumption
from .configuration import Matrix
from .plan import Shard, outline, tasks_of

if TYPE_CHECKING:
    from .cluster import Cluster


@dataclass(frozen=True)
class Order:
    """``against`` is the run that changes are counted from."""

    matrix: Matrix
    shard: Shard
    scheduler: str | None = None
    against: Path | None = None


def _crew(order: Order, baseline: Baseline | None) -> Station | Cluster:
    request = order.matrix.whole
    if not order.scheduler:
        return Station(request, request.selection(), known_to(baseline))
    try:
        from .cluster import Cluster
    except ImportError:
        raise UsageError("--scheduler needs Dask. Run: pip install 'xgrad[cluster]'") from None
    return Cluster(order.scheduler, order.matrix, baseline)


def plan(order: Order) -> str:
    crew = _crew(order, Baseline.chosen(order.matrix.whole.baseline))
    return outline(order.shard.share(tasks_of(order.matrix)), crew.company)


def conduct(order: Order, destination: Destination, command: str, watch: Watcher) -> Record:
    """With ``destination.resume``, a folder that holds no run yet is started afresh."""
    request, shard, folder = order.matrix.whole, order.shard, destination.folder
    baseline = Baseline.chosen(request.baseline)
    settings = resumption.settings_of(order.matrix, shard, baseline)
    destination.check()
    resume = destination.resume and (folder / layout.MANIFEST).exists()
    if stopped := store.read(folder) if resume else None:
        resumption.check_settings(stopped.manifest, settings, folder)
    if order.against and order.against.resolve() == folder.resolve():
        raise UsageError(f"{folder} is the run to compare with; choose another --out")
    if order.against:
        store.read(order.against)  # Better to fail now than in the morning.

    def settle(record: Record) -> Record:
        record = baseline.held_against(record) if baseline else record
        return changes.after(record, store.read(order.against)) if order.against else record

    with _crew(order, baseline) as crew:
        everything = tasks_of(order.matrix)
        tasks = shard.share(everything)
        watch(0, len(tasks), f"starting {crew.company}")
        muster = crew.muster(command)
        name = digest(everything, muster, request)
        setup = resumption.setup_of(settings, muster)
        part = Part(plan=name, shard=shard.number, shards=shard.of, setup=setup, tasks=len(tasks))
        ops = {task.op for task in everything}
        manifest = manifest_of(request, request.selection(), ops, muster, baseline, part)
        requirements = [block.requirement(block.selection()) for block in order.matrix.blocks]
        manifest = replace(manifest, settings=settings, requirements=requirements)
        done = frozenset[int]()
        if stopped:
            manifest = resumption.continued(stopped.manifest, manifest, folder)
            if stopped.manifest.complete:
                note = f"nothing was run, since {folder} was finished already"
                return Record(
                    replace(stopped.manifest, notes=[*stopped.manifest.notes, note]), stopped.tables
                )
            done = resumption.finished(stopped, tasks)
            crew.recall(stopped.results)
            del stopped
        return work_off(crew, tasks, manifest, destination, settle, watch, done)
