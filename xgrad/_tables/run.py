"""A run: its tables, and whether it passed."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import pandas as pd

from .._oracle.verdicts import CONCLUSIVE, FAILURES, WARNINGS, Verdict
from . import frames
from .findings import Finding, findings_in
from .manifest import Manifest, merged

NUMPY = "numpy"


class Status(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_USAGE = 2
    INCOMPLETE = 3


class Run:
    """What ``compare``, ``check`` and ``load`` return. Printing it gives the summary.

    Attributes:
        folder: Where it is stored, or None.
    """

    def __init__(self, _record: Record, folder: Path | None = None) -> None:
        self._record, self.folder = _record, folder

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row per judged tensor."""
        return self._record.results.drop(columns="evidence")

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """One row per case and pair of backends."""
        return self._record.tables["pairs"].copy()

    @cached_property
    def timings(self) -> pd.DataFrame:
        """One row per timed case and backend."""
        return self._record.tables["timings"].copy()

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """One row per tensor that was judged as approximate."""
        return self._record.tables["statistics"].copy()

    @property
    def ok(self) -> bool:
        """Whether the command's exit status would be 0."""
        return self._record.conclusion[0] is Status.PASSED

    def __bool__(self) -> bool:
        """So that ``assert run`` means ``assert run.ok``."""
        return self.ok

    def __repr__(self) -> str:
        return f"<xgrad.Run: {self._record.conclusion[1]}>"

    def __str__(self) -> str:
        from .._report.terminal import summary_text

        return summary_text(self._record, self.folder)

    def _repr_html_(self) -> str:
        from .._report.notebook import fragment

        return fragment(self._record, self.folder)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


class Record:
    """A run's content, as it is stored and as the reports read it."""

    def __init__(self, manifest: Manifest, tables: frames.Tables) -> None:
        self.manifest, self.tables = manifest, tables

    @property
    def results(self) -> pd.DataFrame:
        return self.tables["results"]

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_in(self.results, self.manifest)

    @cached_property
    def conclusion(self) -> tuple[Status, str]:
        """Return the exit status, and a sentence that says why."""
        manifest = self.manifest
        ours = [finding for finding in self.findings if finding.decides]
        new = sum(f.verdict in FAILURES and not f.known for f in ours)
        known = sum(f.known for f in ours)
        warned = sum(f.verdict in WARNINGS and not f.known for f in ours)
        rest = [count(n, noun) for n, noun in ((known, "known finding"), (warned, "warning")) if n]
        found = ", ".join([count(new, "new failure") if new else "no new failure", *rest])
        if not manifest.complete:
            done = len(self.results.drop_duplicates(["op", "case", "seed", "dtype", "derivative"]))
            total = f" of {manifest.tasks:,}" * (manifest.tasks >= done)  # A search has none.
            return Status.INCOMPLETE, f"Incomplete: {done:,}{total} cases; {found}."
        if untested := self._untested():
            return Status.BAD_USAGE, f"Not tested: {untested}." + f" Also {found}." * bool(new)
        if new or (manifest.strict and rest):
            return Status.FAILED, f"Failed{' under --strict' * (not new)}: {found}."
        return Status.PASSED, f"Passed: {found}.{self._without_derivatives()}"

    def _untested(self) -> str:
        """Say what was asked for and gave no conclusive row."""
        manifest, results = self.manifest, self.results
        raised = (results["verdict"] == Verdict.NONFINITE) & results["error"].isna()
        rows = results[results["verdict"].isin(CONCLUSIVE) & ~raised]
        for backend in manifest.required:
            if not (rows["backend"] == backend).any():
                reasons = results.loc[results["backend"] == backend, "message"].mode()
                return f"{backend} gave no conclusive result" + "".join(
                    f" ({r})" for r in reasons[:1]
                )
        rows = rows[rows["backend"].isin(manifest.deciding)]
        rows = rows if NUMPY in manifest.required else rows[rows["backend"] != NUMPY]
        if rows.empty:
            ran = (results["backend"] != NUMPY).any()
            return "no framework gave a conclusive result" if ran else "no framework is installed"
        for device in manifest.devices:
            if not (rows["device"] == device).any():
                return f"the device {device} gave no conclusive result"
        idle = sorted(set(manifest.ops) - set(rows["op"].unique()))
        return f"{', '.join(idle)} gave no conclusive result" if idle else ""

    def _without_derivatives(self) -> str:
        rows = self.results[self.results["backend"].isin(self.manifest.deciding)]
        judged = rows["verdict"].isin(CONCLUSIVE) & ~rows["tensor"].str.startswith("output")
        names = sorted(set(rows["backend"].unique()) - set(rows["backend"][judged].unique()))
        return f" No derivative was judged on {', '.join(names)}." * bool(names)


def merge(records: Sequence[Record]) -> Record:
    """Join runs. A row that several of them hold, with one verdict, is kept once."""
    tables = frames.joined([record.tables for record in records])
    same = {**frames.KEYS, "results": [*frames.KEYS["results"], "version", "verdict"]}
    same["pairs"] = [*same["pairs"], "verdict"]
    return Record(
        merged([record.manifest for record in records]),
        {k: v.drop_duplicates(same[k], keep="last", ignore_index=True) for k, v in tables.items()},
    )
