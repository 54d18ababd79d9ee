"""The backends of one machine, with all that it takes to turn tasks into rows."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from .._diagnosis.diagnose import diagnose
from .._diagnosis.rerunner import Rerunner
from .._engine.environment import backends_of, describe_environment
from .._engine.prepared_task import PreparedTask
from .._engine.replies import TargetJudgements, approximated
from .._engine.request import Request
from .._engine.row_builder import RowBuilder
from .._engine.selection import Selection
from .._engine.task import Task
from .._engine.worker_pool import WorkerPool
from .._errors import UsageError
from .._modes import NUMPY, Mode
from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .._results import frames, known
from .._results.baseline import Baseline
from .._results.diagnoses import Diagnosis
from .._results.findings import Finding
from .._results.known import KnownFindings
from .._results.manifest import Environment, Manifest, ShardInfo

ProgressCallback = Callable[[int, int, str], None]


@dataclass(frozen=True)
class BackendStatus:
    """The backends that started, their versions, and those that are missing."""

    environments: Sequence[Environment]
    deciding: Sequence[str]
    functions: Sequence[str]
    required: Sequence[str]
    missing: Mapping[str, str]
    notes: Sequence[str]

    @property
    def releases(self) -> dict[str, str]:
        """Each backend's version, less the suffix that tells a CPU build from a CUDA one."""
        first = self.environments[0]
        return {"xgrad": first.xgrad} | {
            k: v.version.partition("+")[0] for k, v in first.backends.items()
        }


def known_to(baseline: Baseline | None) -> KnownFindings:
    return baseline.findings if baseline else known.shipped()


class LocalRunner:
    """Runs tasks on this machine. The workers start when it is entered.

    With ``reruns``, rows get the command that runs their case alone.
    """

    def __init__(
        self,
        request: Request,
        selection: Selection,
        findings: KnownFindings,
        *,
        reruns: bool = True,
        alone: int = 0,
    ) -> None:
        backends = request.select_backends(selection.specs)
        if not backends.configs and Mode.EAGER not in selection.modes:
            mode = selection.modes[0]
            raise UsageError(f"numpy has no {mode} mode; name a framework with --backend")
        backend_options = {one.label: one.text for one in request.implementations()}
        for home in (config.installation for config in backends.configs):
            backend_options[home.label] = home.spelling or home.label
        arguments = request.rerun_arguments(selection) if reruns else {}
        self.row_builder = RowBuilder(findings, arguments, backend_options)
        self.pool = WorkerPool(backends, request.timeout, alone=alone)
        self._limits, self._seeds = request.limits(), selection.seeds
        self._stock_decides = request.stock_decides

    def __enter__(self) -> Self:
        self.pool.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.__exit__()

    @property
    def description(self) -> str:
        labels = [one.label for one in self.pool.backends.configs]
        return ", ".join([NUMPY, *labels] if self.pool.numpy else labels)

    def status(self, command: str) -> BackendStatus:
        """Wait for the workers."""
        pool = self.pool
        pool.wait()
        theirs = [queue.config.label for queue in pool.queues if queue.config.implementation]
        return BackendStatus(
            environments=[describe_environment(backends_of(pool), command, self._seeds)],
            deciding=pool.labels if self._stock_decides else theirs,
            functions=theirs,
            required=pool.backends.named if self._stock_decides else theirs,
            missing=pool.missing,
            notes=[
                f"{queue.config.label} has no device {device}"
                for device in pool.backends.devices
                for queue in pool.queues
                if not queue.has(device)
            ],
        )

    def logs(self) -> Mapping[str, str]:
        return self.pool.logs()

    def count_earlier_crashes(self, results: pd.DataFrame) -> None:
        """Count the crashes and timeouts that a stopped run had already seen."""
        calls = results.drop_duplicates([k for k in frames.KEYS["results"] if k != "tensor"])
        queues = {queue.config.label: queue for queue in self.pool.queues}
        columns = ["backend", "op", "device", "mode", "verdict", "reason"]
        for backend, op, device, mode, verdict, reason in calls[columns].itertuples(index=False):
            if backend in queues and reason != Reason.GIVEN_UP:
                crashed = verdict in (Verdict.CRASH, Verdict.TIMEOUT)
                queues[backend].count_call(op, device, mode, crashed=crashed)

    def rows_of(self, prepared: PreparedTask, answers: Sequence[TargetJudgements]) -> frames.Rows:
        if limits := self._limits:
            answers = [approximated(prepared, answer, limits) for answer in answers]
        return frames.rows_of(self.row_builder.rows(prepared, answers))

    def run(self, tasks: Mapping[int, Task]) -> Iterator[tuple[int, frames.Rows]]:
        for number, (prepared, answers) in zip(tasks, self.pool.run(tasks.values()), strict=True):
            yield number, self.rows_of(prepared, answers)

    def diagnose(self, tasks: Sequence[Task], findings: Sequence[Finding]) -> list[Diagnosis]:
        if self._limits:  # Beside an approximate function, everything is a discrepancy.
            return []
        return list(diagnose(Rerunner(self.pool, self.row_builder), tasks, findings))


def digest(tasks: Sequence[Task], status: BackendStatus, request: Request) -> str:
    """Return a hash of everything that decides which rows a run gives."""
    labels = sorted({label for one in status.environments for label in one.backends})
    found = hashlib.sha256(repr((labels, request.places(), request.tf32)).encode())
    for task in tasks:
        ways = [*map(str, task.modes)], task.devices, sorted(task.functions or ())
        found.update(repr((task.key, ways, task.duration)).encode())
    return found.hexdigest()[:12]


def manifest_of(
    request: Request,
    selection: Selection,
    ops: set[str],
    status: BackendStatus,
    baseline: Baseline | None,
    part: ShardInfo | None,
) -> Manifest:
    """Describe a run that is about to start. ``ops`` are those that have tasks."""
    findings, requirement = known_to(baseline), request.requirement(selection)
    return Manifest(
        environments=status.environments,
        deciding=status.deciding,
        functions=status.functions,
        required=status.required,
        requirements=[replace(requirement, ops=[op for op in requirement.ops if op in ops])],
        devices=request.places() if request.devices else (),
        ops=sorted(ops) if selection.named else (),
        missing=status.missing,
        causes={
            entry.finding: findings.causes[entry.finding].cause
            for entry in findings.entries
            if ops.intersection(entry.ops)
        },
        intermittent=[name for name, one in findings.causes.items() if one.intermittent],
        notes=[*status.notes, *(baseline.notes if baseline else ())],
        strict=request.strict,
        tasks=part.tasks if part else 0,
        parts=[part] if part else [],
        baseline=str(baseline.path) if baseline else "",
    )
