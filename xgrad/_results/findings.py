"""Grouping a run's discrepancies, so that one cause is one entry."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from .._oracle.verdicts import AFTER_MALFORMED, FAILURES, SEVERITY, WARNINGS, Verdict
from .frames import column_names
from .layout import SCRIPTS
from .manifest import Manifest
from .rows import Evidence

# Errors whose messages start alike, numbers aside, are taken to have one cause.
_TELLING_CHARACTERS = 60
_FIGURES = re.compile(r"0x[0-9a-f]+\b|scalar|[\d.x]*\d")
_SPREAD = ("case", "column", "tensor", "dtype", "family")


@dataclass(frozen=True)
class Finding:
    """``row`` is the one shown: the one diagnosed, or the plainest with the gravest verdict.

    ``explanation`` is the cause of a known finding, or what was found out about a new one.
    """

    op: str
    backend: str
    verdict: str
    known: bool
    decides: bool
    cause: str
    explanation: str
    cases: int
    of_cases: int
    columns: Sequence[str]
    tensors: Sequence[str]
    dtypes: Sequence[str]
    families: Sequence[str]
    row: Mapping[str, Any]
    evidence: Evidence
    script_path: str = ""

    @property
    def region(self) -> str:
        return str(self.row["region"])

    @property
    def standing(self) -> str:
        return "known" if self.known else "failure" if self.verdict in FAILURES else "warning"


def kind_of(verdict: str, message: str, error: float, cause: str) -> str:
    """Name what went wrong in a row, as far as it tells causes apart."""
    kind = str(Verdict.MISMATCH if verdict == Verdict.IMPRECISE else verdict)
    if math.isnan(error):
        kind += _FIGURES.sub("#", message)[:_TELLING_CHARACTERS]
    return cause or kind


def _kinds(rows: pd.DataFrame) -> list[str]:
    """The fuzzer tells causes apart better than their symptoms do."""
    traced = rows["evidence"].str.extract(r'"finding":"(\w+)"}$')[0].fillna("")
    cells = rows[["verdict", "message", "error", "cause"]].itertuples(index=False)
    return [row[-1] or name or kind_of(*row) for name, row in zip(traced, cells, strict=True)]


def _script_paths(findings: Sequence[Finding]) -> list[str]:
    """Name each finding's script within its run folder. One that has none gets no name."""
    counts, paths = Counter[str](), []
    for finding in findings:
        name = re.sub(r"[^\w@.]+", "-", f"{finding.op}-{finding.backend}", flags=re.ASCII)
        stem = f"{SCRIPTS}/{'warnings/' * (finding.verdict in WARNINGS)}{name}"
        counts[stem] += bool(finding.evidence.script)
        paths.append(f"{stem}-{counts[stem]}.py" * bool(finding.evidence.script))
    return paths


def findings_in(results: pd.DataFrame, manifest: Manifest) -> list[Finding]:
    """Return the findings: new failures first, then known ones, then warnings."""
    rows = results[results["verdict"].isin(FAILURES | WARNINGS)]
    rows = rows[rows["message"] != AFTER_MALFORMED]
    if rows.empty:
        return []
    totals = results.groupby(["op", "backend"])["case"].nunique().to_dict()
    rows = rows.assign(
        kind=_kinds(rows),
        column=column_names(rows),
        gravity=rows["verdict"].map(SEVERITY),
        plain=rows["family"].isin(("normal", "given")),
        # A wrong output makes its derivatives wrong, so it is nearer the cause.
        first=rows["tensor"].str.startswith("output"),
        shown=rows["evidence"].str.contains('"shown":true', regex=False),
    ).sort_values(["gravity", "shown", "plain", "first", "excess"], ascending=False, kind="stable")
    keys = ["op", "backend", "kind"]
    shown = rows.drop_duplicates(keys).to_dict("records")
    rows = rows.sort_index()
    groups = rows.groupby(keys, sort=False).indices
    values = {name: rows[name].to_numpy(object) for name in _SPREAD}
    findings = []
    for record in shown:
        row = {str(k): v for k, v in record.items()}
        members = groups[tuple(row[key] for key in keys)]
        spread = {name: list(dict.fromkeys(values[name][members])) for name in _SPREAD}
        findings.append(
            Finding(
                op=row["op"],
                backend=row["backend"],
                verdict=row["verdict"],
                known=row["known"],
                decides=row["backend"] in manifest.deciding,
                cause=row["cause"],
                explanation=manifest.causes.get(row["cause"], row["explanation"]),
                cases=len(spread["case"]),
                of_cases=totals[row["op"], row["backend"]],
                columns=spread["column"],
                tensors=spread["tensor"],
                dtypes=spread["dtype"],
                families=spread["family"],
                row=row,
                evidence=Evidence(**json.loads(row["evidence"] or '{"rerun": ""}')),
            )
        )
    order = ("failure", "known", "warning")
    findings.sort(key=lambda f: (not f.decides, order.index(f.standing), f.op, f.backend))
    paths = _script_paths(findings)
    return [replace(f, script_path=path) for f, path in zip(findings, paths, strict=True)]
