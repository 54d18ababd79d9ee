"""A matrix's ops and models on one machine."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import NamedTuple, Self

import pandas as pd

from .._compare.local_runner import BackendStatus, LocalRunner
from .._dtypes import DTYPES, FLOAT32
from .._engine.environment import describe_environment, in_process
from .._engine.request import Request
from .._engine.task import Task
from .._models.from_files import ModelFiles, marked
from .._modes import NATIVE, Mode
from .._observation import Failure
from .._oracle.verdicts import Verdict
from .._reasons import CRASHES, SEPARATOR, Reason
from .._results import frames
from .._results.diagnoses import Diagnosis
from .._results.findings import Finding
from .._results.known import KnownFindings
from .._results.rows import Evidence, Result, TaskRows
from .._tensors import OUTPUT
from .configuration import PORT, fingerprint
from .model_process import compare_apart

# A model's framework is known only once it has run, so the versions of all these are watched.
_FRAMEWORKS = ("torch", "jax", "keras", "tensorflow", "tensorflow-cpu", "onnxruntime")


class Finished(NamedTuple):
    """The rows of the task with this number, and the notes that a model has."""

    number: int
    rows: frames.Rows
    notes: Sequence[str] = ()


class MatrixRunner:
    """Runs a request's ops, if it ``has_ops``, and models. Workers start when it is entered."""

    def __init__(
        self, request: Request, findings: KnownFindings, *, has_ops: bool, has_models: bool
    ) -> None:
        self._ops = LocalRunner(request, request.selection(), findings) if has_ops else None
        self._findings, self._timeout, self._has_models = findings, request.timeout, has_models
        self._logs: dict[str, str] = {}

    def __enter__(self) -> Self:
        if self._ops:
            self._ops.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._ops:
            self._ops.__exit__()

    @property
    def description(self) -> str:
        return self._ops.description if self._ops else "the models"

    def status(self, command: str) -> BackendStatus:
        """Wait for the workers."""
        status = BackendStatus([describe_environment({}, command, [0])], [], [], [], {}, [])
        status = self._ops.status(command) if self._ops else status
        if not self._has_models:
            return status
        (here,) = status.environments
        backends = {**here.backends, PORT: in_process(_framework_versions())}
        return replace(
            status,
            environments=[replace(here, backends=backends)],
            deciding=[*status.deciding, PORT],
            required=[*status.required, PORT],
        )

    def count_earlier_crashes(self, results: pd.DataFrame) -> None:
        if self._ops:
            self._ops.count_earlier_crashes(results)

    def run(
        self, tasks: Mapping[int, Task], models: Mapping[int, ModelFiles]
    ) -> Iterator[Finished]:
        if self._ops and tasks:
            yield from (Finished(number, rows) for number, rows in self._ops.run(tasks))
        for number, model in models.items():
            outcome, self._logs[f"{PORT}.{model.name}"] = compare_apart(model, PORT, self._timeout)
            if isinstance(outcome, Failure):
                rows, notes = TaskRows([_failed(model, outcome)]), []
            else:
                rows, notes = outcome.rows, [f"{model.name}: {note}" for note in outcome.notes]
            yield Finished(
                number, frames.rows_of(marked(rows, model.command, self._findings)), notes
            )

    def diagnose(self, tasks: Sequence[Task], findings: Sequence[Finding]) -> list[Diagnosis]:
        return self._ops.diagnose(tasks, findings) if self._ops else []

    def logs(self) -> Mapping[str, str]:
        return {**(self._ops.logs() if self._ops else {}), **self._logs}


def _framework_versions() -> str:
    versions = []
    for name in _FRAMEWORKS:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name).partition('+')[0]}")
    return ", ".join(versions)


def _failed(model: ModelFiles, failure: Failure) -> Result:
    """Return the one row of a model that could not be compared."""
    verdicts = {Reason.TIMEOUT: Verdict.TIMEOUT, **dict.fromkeys(CRASHES, Verdict.CRASH)}
    return Result(
        op=model.name,
        case=fingerprint(model.inputs),
        example="",
        seed=0,
        family="given",
        loss="",
        shapes="",
        params="",
        backend=PORT,
        version=_framework_versions(),
        device="cpu",
        dtype=model.precision if model.precision in DTYPES else FLOAT32.name,
        mode=Mode.EAGER,
        derivative=model.derivative,
        binding=NATIVE,
        tensor=OUTPUT,
        verdict=verdicts.get(failure.reason, Verdict.ERROR),
        error=math.nan,
        relative=math.nan,
        excess=math.nan,
        resolution=math.nan,
        message=failure.message,
        reason=failure.reason,
        detail=SEPARATOR.join(failure.details),
        layer_type="model",
        evidence=Evidence(""),
    )
