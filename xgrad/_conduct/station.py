"""The backends of one machine, with all that it takes to turn tasks into rows."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from .._diagnosis.laboratory import Laboratory
from .._diagnosis.review import review
from .._errors import UsageError
from .._modes import NUMPY, Mode
from .._oracle.verdicts import GIVEN_UP, Verdict
from .._runs.answers import Answer, approximated
from .._runs.environment import backends_of, describe_environment
from .._runs.panel import Panel
from .._runs.recording import Recorder
from .._runs.request import Request
from .._runs.selection import Selection
from .._runs.task import Task
from .._runs.trial import Trial
from .._tables import frames, known
from .._tables.baseline import Baseline
from .._tables.diagnoses import Diagnosis
from .._tables.findings import Finding
from .._tables.known import Known
from .._tables.manifest import Environment, Manifest, Part

Watcher = Callable[[int, int, str], None]


@dataclass(frozen=True)
class Muster:
    """Who has turned up for a run. The fields are the manifest's."""

    environments: Sequence[Environment]
    deciding: Sequence[str]
    functions: Sequence[str]
    required: Sequence[str]
    missing: Mapping[str, str]
    notes: Sequence[str]

    @property
    def releases(self) -> dict[str, str]:
        """Builds of one release for the CPU and for CUDA differ only after the plus."""
        first = self.environments[0]
        return {"xgrad": first.xgrad} | {
            k: v.version.partition("+")[0] for k, v in first.backends.items()
        }


def known_to(baseline: Baseline | None) -> Known:
    return baseline.findings if baseline else known.shipped()


class Station:
    """Bad input raises UsageError at once. The workers start when it is entered.

    With ``reruns``, rows get the command that runs their case alone.
    """

    def __init__(
        self,
        request: Request,
        selection: Selection,
        findings: Known,
        *,
        reruns: bool = True,
        alone: int = 0,
    ) -> None:
        roster = request.roster(selection.ops)
        if not roster.subjects and Mode.EAGER not in selection.modes:
            raise UsageError("numpy has no compiled mode; name a framework with --backend")
        spellings = {one.label: one.text for one in request.implementations()}
        for home in (subject.installation for subject in roster.subjects):
            spellings[home.label] = home.spelling or home.label
        arguments = request.rerun_arguments(selection) if reruns else {}
        self.recorder = Recorder(findings, arguments, spellings)
        self.panel = Panel(roster, request.timeout, alone=alone)
        self._limits, self._seeds = request.limits(), selection.seeds
        self._stock_decides = request.stock_decides

    def __enter__(self) -> Self:
        self.panel.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.panel.__exit__()

    @property
    def company(self) -> str:
        subjects = self.panel.roster.subjects
        return ", ".join([*[NUMPY] * self.panel.numpy, *(one.label for one in subjects)])

    def muster(self, command: str) -> Muster:
        """Wait for the workers."""
        panel = self.panel
        panel.wait()
        theirs = [lane.subject.label for lane in panel.lanes if lane.subject.implementation]
        return Muster(
            environments=[describe_environment(backends_of(panel), command, self._seeds)],
            deciding=panel.labels if self._stock_decides else theirs,
            functions=theirs,
            required=panel.roster.named if self._stock_decides else theirs,
            missing=panel.missing,
            notes=[
                f"{lane.subject.label} has no device {device}"
                for device in panel.roster.devices
                for lane in panel.lanes
                if not lane.has(device)
            ],
        )

    def logs(self) -> Mapping[str, str]:
        return self.panel.logs()

    def recall(self, results: pd.DataFrame) -> None:
        """Go on counting deaths from where a stopped run was."""
        calls = results.drop_duplicates([k for k in frames.KEYS["results"] if k != "tensor"])
        lanes = {lane.subject.label: lane for lane in self.panel.lanes}
        columns = ["backend", "op", "device", "mode", "verdict", "message"]
        for backend, op, device, mode, verdict, message in calls[columns].itertuples(index=False):
            if backend in lanes and not message.startswith(GIVEN_UP):
                died = verdict in (Verdict.CRASH, Verdict.TIMEOUT)
                lanes[backend].note(op, device, mode, died=died)

    def rows_of(self, trial: Trial, answers: Sequence[Answer]) -> frames.Rows:
        if limits := self._limits:
            answers = [approximated(trial, answer, limits) for answer in answers]
        return frames.rows_of(self.recorder.outcome(trial, answers))

    def run(self, tasks: Mapping[int, Task]) -> Iterator[tuple[int, frames.Rows]]:
        for number, (trial, answers) in zip(tasks, self.panel.run(tasks.values()), strict=True):
            yield number, self.rows_of(trial, answers)

    def review(self, tasks: Sequence[Task], findings: Sequence[Finding]) -> list[Diagnosis]:
        if self._limits:  # Beside an approximate function, everything is a discrepancy.
            return []
        return list(review(Laboratory(self.panel, self.recorder), tasks, findings))


def digest(tasks: Sequence[Task], muster: Muster, request: Request) -> str:
    """Name a plan by all that decides which rows it gives."""
    labels = sorted({label for one in muster.environments for label in one.backends})
    found = hashlib.sha256(repr((labels, request.places(), request.tf32)).encode())
    for task in tasks:
        ways = [*map(str, task.modes)], task.devices, sorted(task.functions or ())
        found.update(repr((task.key, ways, task.duration)).encode())
    return found.hexdigest()[:12]


def manifest_of(
    request: Request,
    selection: Selection,
    ops: set[str],
    muster: Muster,
    baseline: Baseline | None,
    part: Part | None,
) -> Manifest:
    """Describe a run that is about to start. ``ops`` are those that have tasks."""
    findings, requirement = known_to(baseline), request.requirement(selection)
    return Manifest(
        environments=muster.environments,
        deciding=muster.deciding,
        functions=muster.functions,
        required=muster.required,
        requirements=[replace(requirement, ops=[op for op in requirement.ops if op in ops])],
        devices=request.places() if request.devices else (),
        ops=sorted(ops) if selection.named else (),
        missing=muster.missing,
        causes={
            entry.finding: findings.causes[entry.finding].cause
            for entry in findings.entries
            if ops.intersection(entry.ops)
        },
        intermittent=[name for name, one in findings.causes.items() if one.intermittent],
        notes=[*muster.notes, *(baseline.notes if baseline else ())],
        strict=request.strict,
        tasks=part.tasks if part else 0,
        parts=[part] if part else [],
        baseline=str(baseline.path) if baseline else "",
    )
