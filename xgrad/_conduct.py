"""Conducting a run from start to end: check, start, judge, store, report."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from ._diagnosis.laboratory import Laboratory
from ._diagnosis.review import review
from ._errors import UsageError
from ._modes import Mode
from ._runs.answers import approximated
from ._runs.environment import backends_of, describe_environment
from ._runs.keeping import Destination, keep
from ._runs.panel import Panel, Roster
from ._runs.recording import Recorder
from ._runs.request import Request
from ._runs.selection import Selection
from ._tables import known, store
from ._tables.manifest import Manifest
from ._tables.records import Outcome
from ._tables.run import Record

Watcher = Callable[[int, int, str], None]


def manifest_of(
    request: Request, selection: Selection, panel: Panel, command: str, tasks: int
) -> Manifest:
    theirs = [lane.subject.label for lane in panel.lanes if lane.subject.implementation]
    ops = {spec.name for spec in selection.specs}
    causes, entries = known.shipped().causes, known.shipped().entries
    return Manifest(
        environments=[describe_environment(backends_of(panel), command, list(selection.seeds))],
        deciding=theirs or panel.labels,
        required=theirs or panel.roster.named,
        devices=panel.roster.devices if request.devices else (),
        ops=() if request.everything else sorted(ops),
        missing=panel.missing,
        causes={e.finding: causes[e.finding].cause for e in entries if ops.intersection(e.ops)},
        strict=request.strict,
        tasks=tasks,
    )


def recorder_for(
    request: Request, selection: Selection, roster: Roster, *, reruns: bool = True
) -> Recorder:
    """With ``reruns``, rows get the command that runs their case alone."""
    if not roster.subjects and Mode.EAGER not in selection.modes:
        raise UsageError("numpy has no compiled mode; name a framework with --backend")
    texts = {one.label: one.text for one in request.implementations()}
    return Recorder(known.shipped(), request.rerun_arguments(selection) if reruns else {}, texts)


def conduct(
    request: Request, destination: Destination | None, command: str, watch: Watcher | None = None
) -> Record:
    """Run a request. Bad input raises UsageError before anything is written."""
    selection, roster = request.selection(), request.roster()
    recorder, limits = recorder_for(request, selection, roster), request.limits()
    if destination:
        store.check_free(destination.folder, destination.overwrite)
    # A user's shapes may be impossible. Default cases are chosen while the frameworks load.
    tasks = selection.tasks() if selection.pins or selection.ids else []
    with Panel(roster, request.timeout) as panel:
        tasks = tasks or selection.tasks()
        if watch:
            watch(0, len(tasks), "starting " + ", ".join(panel.labels))
        panel.wait()
        busy = {task.op for task in tasks}
        ran = replace(selection, specs=[spec for spec in selection.specs if spec.name in busy])
        manifest = manifest_of(request, ran, panel, command, len(tasks))

        def outcomes() -> Iterator[Outcome]:
            for done, (trial, answers) in enumerate(panel.run(tasks), start=1):
                if limits:
                    answers = [approximated(trial, answer, limits) for answer in answers]
                yield recorder.outcome(trial, answers)
                if watch:
                    watch(done, len(tasks), trial.task.op)

        # Beside an approximate function, everything is a discrepancy.
        diagnose = None if limits else functools.partial(review, Laboratory(panel, recorder), tasks)
        return keep(manifest, outcomes(), destination, panel.logs, diagnose)
