"""A run: its tables, and whether it passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import pandas as pd

from .._oracle.verdicts import CONCLUSIVE, Verdict
from . import frames
from .findings import Finding, findings_in
from .manifest import Manifest, Night, merged

NUMPY = "numpy"
# What a change is counted from.
BASELINE, EARLIER = "baseline", "earlier run"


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

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row per tensor or timing that differs from the baseline or an earlier run."""
        return self._record.tables["changes"].copy()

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
    def night(self) -> Night:
        standings = Counter(finding.standing for finding in self.findings if finding.decides)
        return Night(
            started=min((one.started for one in self.manifest.environments), default=""),
            versions=self.manifest.versions,
            judged=int(self.results["verdict"].isin(CONCLUSIVE).sum()),
            failures=standings["failure"],
            known=standings["known"],
            warnings=standings["warning"],
        )

    def cases_lost(self, since: str) -> int:
        """Count the cases in which something was judged then, and is not now."""
        if since not in self.manifest.compared:
            return 0
        changes = self.tables["changes"]
        lost = (changes["since"] == since) & (changes["change"] == "unjudged") & changes["fails"]
        return len(changes.loc[lost, ["op", "case"]].drop_duplicates())

    @cached_property
    def conclusion(self) -> tuple[Status, str]:
        """Return the exit status, and a sentence that says why."""
        manifest, lost = self.manifest, self.cases_lost(BASELINE)
        standings = Counter(finding.standing for finding in self.findings if finding.decides)
        new, others = standings["failure"], (("known", "known finding"), ("warning", "warning"))
        rest = [
            count(standings[standing], noun) for standing, noun in others if standings[standing]
        ]
        first = [count(new, "new failure") if new else "no new failure"]
        found = ", ".join(
            [*first, *[f"{count(lost, 'case')} no longer judged"] * bool(lost), *rest]
        )
        if not manifest.complete:
            return Status.INCOMPLETE, f"Incomplete: {self._progress()}; {found}."
        if untested := self._untested():
            return Status.BAD_USAGE, f"Not tested: {untested}." + f" Also {found}." * bool(new)
        if new or lost or (manifest.strict and rest):
            return Status.FAILED, f"Failed{' under --strict' * (not new and not lost)}: {found}."
        return Status.PASSED, f"Passed: {found}.{self._without_derivatives()}"

    def _progress(self) -> str:
        manifest = self.manifest
        if all(part.complete for part in manifest.parts) and (absent := manifest.absent_shards):
            return f"missing shard{'s' * (len(absent) > 1)} {', '.join(absent)}"
        done = len(self.results.drop_duplicates(frames.TASK))
        total = f" of {manifest.tasks:,}" * (manifest.tasks >= done)  # A search has none.
        return f"{done:,}{total} cases"

    def _untested(self) -> str:
        """Say what was asked for and gave no conclusive row."""
        manifest, results = self.manifest, self.results
        raised = (results["verdict"] == Verdict.NONFINITE) & results["error"].isna()
        rows = results.loc[
            results["verdict"].isin(CONCLUSIVE) & ~raised, ["op", "backend", "device"]
        ]
        if manifest.absent_shards:  # Another shard may judge what this one could not.
            manifest = replace(
                manifest, required=[NUMPY] * (NUMPY in manifest.required), devices=(), ops=()
            )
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
        rows = self.results[["backend", "verdict", "tensor"]]
        rows = rows[rows["backend"].isin(self.manifest.deciding)]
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
