"""Comparing models that are given as files, for ``compare-models`` and for a matrix."""

from __future__ import annotations

import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from .._dtypes import DTYPE_ALIASES, PRECISIONS
from .._engine.recording import record_run
from .._errors import choose
from .._modes import Derivative
from .._results import frames
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.journal import Append
from .._results.known import KnownFindings, shipped
from .._results.manifest import Manifest
from .._results.rows import Result, TaskRows
from .._results.writer import Destination
from .._tensor_files import read_tensors
from .._toml import located
from .arguments import arguments_of
from .loading import Source, loaded

if TYPE_CHECKING:
    from .comparing import Compared

_DERIVATIVES = (str(Derivative.REVERSE), str(Derivative.NONE))
_DERIVATIVE_ALIASES = dict.fromkeys(("backward", "vjp"), str(Derivative.REVERSE))


@dataclass(frozen=True)
class ModelFiles:
    """An original, its port and their inputs. With no ``name``, rows have the original's class."""

    original: Source
    port: Source
    inputs: Path
    derivative: str
    precision: str
    name: str

    @classmethod
    def parse(
        cls,
        folder: Path,
        original: str,
        port: str,
        inputs: str,
        derivative: str = Derivative.REVERSE,
        precision: str = "",
        name: str = "",
    ) -> Self:
        """Read the words that a user typed. Paths count from the folder."""
        return cls(
            Source.parse(original, folder, port=False),
            Source.parse(port, folder, port=True),
            folder / Path(inputs).expanduser(),
            choose("derivative", str(derivative), _DERIVATIVES, _DERIVATIVE_ALIASES),
            precision and choose("precision", precision, PRECISIONS, DTYPE_ALIASES),
            name,
        )

    @property
    def paths(self) -> list[Path]:
        return [self.original.path, self.port.path, self.inputs]

    @property
    def command(self) -> str:
        words = ["xgrad", "compare-models", self.original, self.port, "--inputs", self.inputs]
        words += ["--derivative", self.derivative] if self.derivative == Derivative.NONE else []
        words += ["--precision", self.precision] if self.precision else []
        return shlex.join(map(str, words))

    def anchored(self, folder: Path) -> ModelFiles:
        original, port = (replace(s, path=folder / s.path) for s in (self.original, self.port))
        return replace(self, original=original, port=port, inputs=folder / self.inputs)

    def compare(self, label: str = "") -> Compared:
        """Load the files into this process, and compare the models."""
        from .comparing import compare_layers  # A matrix's own process has no use for it.

        tensors = read_tensors(self.inputs)
        with loaded(self.original, self.port, tensors) as (original, port):
            with located(self.inputs):
                inputs, keywords = arguments_of(tensors, original, port)
            return compare_layers(
                original,
                port,
                inputs,
                keywords,
                derivative=self.derivative,
                precision=self.precision or None,
                name=self.name,
                label=label,
            )


def marked(rows: TaskRows, command: str, findings: KnownFindings) -> TaskRows:
    """Give each row that is amiss its rerun command, and its known finding if it has one."""

    def mark(row: Result) -> Result:
        if not row.evidence:
            return row
        cause, evidence = findings.cause(row, {}), replace(row.evidence, rerun=command)
        return replace(row, known=bool(cause), cause=cause, evidence=evidence)

    return replace(rows, results=[*map(mark, rows.results)])


def causes_of(findings: KnownFindings, models: Collection[str]) -> dict[str, str]:
    """Return the text of the known findings that concern some models."""
    entries = (entry for entry in findings.entries if any(op in models for op in entry.ops))
    return {entry.finding: findings.causes[entry.finding].cause for entry in entries}


def compare_files(
    files: ModelFiles,
    destination: Destination,
    command: str,
    baseline: Baseline | None,
    *,
    strict: bool,
) -> RunData:
    """Compare and record. Bad input raises UsageError before anything is written."""
    from .comparing import manifest_of

    findings = baseline.findings if baseline else shipped()
    notes = baseline.notes if baseline else []
    destination.check()
    compared = files.compare()
    rows = marked(compared.rows, files.command, findings)
    manifest = manifest_of(compared, command)
    manifest = replace(
        manifest,
        causes=causes_of(findings, {row.op for row in rows.results}),
        notes=[*manifest.notes, *notes],
        strict=strict,
        baseline=str(baseline.path) if baseline else "",
    )

    def run(append: Append) -> Manifest:
        append(0, frames.rows_of(rows))
        return replace(manifest, complete=True)

    return record_run(manifest, destination, run, baseline=baseline)
