"""``xgrad accept``: from a run's new failures to entries in the user's baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .._errors import UsageError, choose
from .._files import decoded, write_whole
from .._oracle.verdicts import CONCLUSIVE, FAILURES, PASSES, Verdict
from .._reasons import Reason
from . import frames, known
from .baseline import Baseline
from .baseline_text import HEADING, finding_text
from .changes import EarlierRun, asked, vanished
from .data import BASELINE, RunData, Status
from .findings import Finding, findings_in, kind_of_row
from .rows import Evidence, Result, TaskRows


@dataclass(frozen=True)
class Acceptance:
    """What ``accept`` added to a baseline.

    ``stale`` are the ids of findings that this run could have shown, and did not.
    ``released`` are the tensors that the baseline required to be judged, and no longer does.
    """

    findings: Sequence[Finding]
    judged: int
    released: pd.DataFrame
    stale: Sequence[str]


def _chosen(
    rows: pd.DataFrame, record: RunData, ops: Sequence[str], backends: Sequence[str]
) -> pd.Series[bool]:
    """Return a mask of the rows that ``--op`` and ``--backend`` select."""
    chosen = pd.Series(True, rows.index)
    labels = [*record.results["backend"].unique(), *record.manifest.missing]
    for column, names, choices in (
        ("op", ops, record.results["op"].unique()),
        ("backend", backends, labels),
    ):
        if names:
            chosen &= rows[column].isin([choose(column, name, choices) for name in names])
    return chosen


def _stale(baseline: Baseline, record: RunData) -> list[str]:
    """Return the findings whose cases all ran and passed."""
    results = record.results
    columns = ("op", "dtype", "case", "mode", "tensor", "derivative", "device", "binding")

    def passes(entry: known.MatchRule) -> bool:
        rows = results[results["backend"] == baseline.findings.causes[entry.finding].backend]
        # A model that crashes, hangs or raises has one row, which is gone once it runs.
        model = rows[rows["op"].isin(entry.ops) & frames.is_model(rows)]
        if entry.verdict != Verdict.MISMATCH and not model.empty:
            verdicts = set(model["verdict"])
            return entry.verdict not in verdicts and not verdicts.isdisjoint(PASSES)
        limits = {column: getattr(entry, f"{column}s") for column in columns}
        for column, allowed in limits.items():
            rows = rows[rows[column].isin(allowed)] if allowed else rows
        ran = all(set(allowed) <= set(rows[column]) for column, allowed in limits.items())
        # Without a list of cases, the run may have left out those that fail.
        return ran and bool(entry.cases) and bool(rows["verdict"].isin(PASSES).all())

    theirs = defaultdict(list)
    for entry in baseline.content[1]:
        theirs[entry.finding].append(entry)
    return [name for name, entries in theirs.items() if all(map(passes, entries))]


def accept(
    record: RunData, baseline: Baseline, reason: str, ops: Sequence[str], backends: Sequence[str]
) -> Acceptance:
    """Add a run's new failures to a baseline, and note what the run judged."""
    manifest, results = record.manifest, record.results
    if not manifest.complete:
        raise UsageError(
            "that run is incomplete, so it cannot be a baseline; resume it or run it again"
        )
    if record.conclusion[0] is Status.BAD_USAGE:
        raise UsageError(f"that run cannot be a baseline. {record.conclusion[1]}")
    if manifest.layers or (manifest.by_tensor and not frames.is_model(results).any()):
        raise UsageError(
            "a baseline is for runs of compare, compare-models, matrix, fuzz and bench"
        )
    chosen = _chosen(results, record, ops, backends)
    failing = results["verdict"].isin(FAILURES) & results["backend"].isin(manifest.deciding)
    # What another baseline knew is new to this one. Shipped entries may need more than a row.
    failing &= ~results["cause"].isin(known.shipped().causes)
    cells: list[dict[Any, Any]] = results[chosen & failing].to_dict("records")
    failures = (Result(**{**row, "evidence": Evidence.parse(row["evidence"])}) for row in cells)
    new = [
        replace(row, known=False, cause="")
        for row in failures
        if not baseline.findings.cause(row, {}) and row.cause not in baseline.findings.causes
    ]
    groups = defaultdict(list)
    for row in new:
        groups[row.op, row.backend, kind_of_row(vars(row)), row.layer].append(row)
    findings, text, taken = [], "", set(baseline.findings.causes)
    skipped = results[results["reason"] == Reason.GIVEN_UP]
    given_up = set(zip(skipped["op"], skipped["backend"], strict=True))
    totals = results.groupby(["op", "backend"])["case"].nunique().to_dict()
    for (op, backend, *_), rows in groups.items():
        table = frames.tables_of([frames.rows_of(TaskRows(rows))])["results"]
        for finding in findings_in(table, manifest)[:1]:
            findings.append(replace(finding, of_cases=totals[op, backend]))
            # Which cases crash before an op is given up depends on their order.
            text += finding_text(findings[-1], rows, reason, taken, (op, backend) in given_up)
    stale, past = _stale(baseline, record), EarlierRun.of(record)
    past = replace(past, rows=past.rows[chosen])
    released = baseline.with_changes_since(record).losses
    released = released[(released["since"] == BASELINE) & _chosen(released, record, ops, backends)]
    if old := baseline.past:
        replaced = asked(old.rows, record) | vanished(results, old.rows)
        kept = old.rows[~(replaced & _chosen(old.rows, record, ops, backends))]
        past = replace(past, rows=pd.concat([kept, past.rows]))
    try:
        _append(baseline, text)
        baseline.write_companion(past)
    except OSError as error:
        raise UsageError(f"cannot write {baseline.path}: {error.strerror}") from None
    return Acceptance(findings, int(past.rows["verdict"].isin(CONCLUSIVE).sum()), released, stale)


def _append(baseline: Baseline, text: str) -> None:
    """Add text to the end of a baseline, with its line endings, and in UTF-8 as TOML requires."""
    path = baseline.path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    before = decoded(path.read_bytes()) if path.exists() else HEADING
    added = ("" if before.endswith("\n") else "\n") + text
    after = (before + added.replace("\n", "\r\n" if "\r\n" in before else "\n")).encode()

    def write(temporary: Path) -> None:
        temporary.write_bytes(after)
        known.read(temporary)  # Never leave one that cannot be read.

    write_whole(path, write)
