"""Grouping a run's discrepancies, so that one cause is one entry."""

from __future__ import annotations

import hashlib
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from .._oracle.verdicts import FAILURES, SEVERITY, WARNINGS, Verdict
from .._reasons import Reason
from .frames import column_names, is_model, is_output
from .layout import SCRIPTS
from .manifest import Manifest
from .rows import Evidence

# Errors whose messages start alike, numbers aside, are taken to have one cause.
_COMPARED_CHARACTERS = 60
_FIGURES = re.compile(r"0x[0-9a-f]+\b|scalar|[\d.x]*\d")
_KEYS = ["op", "backend", "kind", "layer"]
_SPREAD = ("case", "column", "tensor", "dtype", "family", "explanation")


@dataclass(frozen=True)
class Finding:
    """Rows of one op and backend that fail alike. In a model, they are also of one layer.

    ``row`` is the one shown: the one diagnosed, or the plainest with the most severe verdict.
    In a model it is the earliest with that verdict, and ``row["position"]`` is its index.
    ``explanation`` is the cause of a known finding, or what was found out about a new one.
    ``members`` are the indices of all its rows, those most worth showing first.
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
    members: Sequence[int]
    script_path: str = ""

    @property
    def id(self) -> str:
        """A digest of what tells it from the others, which is the same in a later run."""
        key = repr([self.row[name] for name in _KEYS])
        return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:8]

    @property
    def region(self) -> str:
        return str(self.row["region"])

    @property
    def in_model(self) -> bool:
        return bool(self.row["layer_type"])

    @property
    def standing(self) -> str:
        return "known" if self.known else "failure" if self.verdict in FAILURES else "warning"


def kind_of(verdict: str, reason: str, detail: str, error: float, cause: str) -> str:
    """Name what went wrong in a row, as far as it tells causes apart."""
    kind = str(Verdict.MISMATCH if verdict == Verdict.IMPRECISE else verdict)
    if math.isnan(error):
        kind += f":{reason}:{_FIGURES.sub('#', detail)[:_COMPARED_CHARACTERS]}"
    return cause or kind


def kind_of_row(row: Mapping[Any, Any]) -> str:
    return kind_of(row["verdict"], row["reason"], row["detail"], row["error"], row["cause"])


def _script_paths(findings: Sequence[Finding]) -> list[str]:
    """Name each finding's script within its run folder. One that has none gets no name."""
    counts, paths = Counter[str](), []
    for finding in findings:
        name = re.sub(r"[^\w@.]+", "-", f"{finding.op}-{finding.backend}", flags=re.ASCII)
        stem = f"{SCRIPTS}/{'warnings/' if finding.verdict in WARNINGS else ''}{name}"
        counts[stem] += bool(finding.evidence.script)
        paths.append(f"{stem}-{counts[stem]}.py" if finding.evidence.script else "")
    return paths


def _rank(finding: Finding) -> tuple[bool, int, str, str, int]:
    standing = ("failure", "known", "warning").index(finding.standing)
    position = finding.row["position"] if finding.in_model else 0
    return not finding.decides, standing, finding.op, finding.backend, position


def findings_in(results: pd.DataFrame, manifest: Manifest) -> list[Finding]:
    """Return the findings: new failures first, then known ones, then warnings.

    Those of one model keep the order of its rows, which is that of execution.
    """
    rows = results[results["verdict"].isin(FAILURES | WARNINGS)]
    rows = rows[rows["reason"] != Reason.MALFORMED_OUTPUT]
    if rows.empty:
        return []
    totals = results.groupby(["op", "backend"])["case"].nunique().to_dict()
    evidence = [Evidence.parse(text) for text in rows["evidence"]]
    cells = rows[["verdict", "reason", "detail", "error", "cause", "hint"]].to_dict("records")
    rows = rows.assign(
        # The fuzzer tells causes apart better than their symptoms do.
        kind=[
            r["cause"] or e.finding or r["hint"] or kind_of_row(r)
            for r, e in zip(cells, evidence, strict=True)
        ],
        column=column_names(rows),
        severity=rows["verdict"].map(SEVERITY),
        plain=rows["family"].isin(("normal", "given")),
        # A wrong output makes its derivatives wrong, so it is nearer the cause.
        first=is_output(rows),
        shown=[one.shown for one in evidence],
        position=rows.index,
        precedence=rows["excess"].mask(is_model(rows), -rows.index.to_series()),
    ).sort_values(
        ["severity", "shown", "plain", "first", "precedence"], ascending=False, kind="stable"
    )
    shown, positions = rows.drop_duplicates(_KEYS).to_dict("records"), rows.index.to_numpy()
    groups = rows.groupby(_KEYS, sort=False).indices
    values = {name: rows[name].to_numpy(object) for name in _SPREAD}
    findings = []
    for record in shown:
        row = {str(k): v for k, v in record.items()}
        ranked = groups[tuple(row[key] for key in _KEYS)]
        members = ranked[positions[ranked].argsort()]
        spread = {name: list(dict.fromkeys(values[name][members])) for name in _SPREAD}
        if row["layer_type"]:  # Any of a layer's tensors may be the one that shows the cause.
            row["explanation"] = next(
                filter(None, (row["explanation"], *spread["explanation"])), ""
            )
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
                evidence=Evidence.parse(row["evidence"]),
                members=positions[ranked].tolist(),
            )
        )
    findings.sort(key=_rank)
    paths = _script_paths(findings)
    return [replace(f, script_path=path) for f, path in zip(findings, paths, strict=True)]
