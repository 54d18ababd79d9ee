"""A run's tables, and whether it passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import pandas as pd

from .._modes import NUMPY
from .._oracle.verdicts import CONCLUSIVE, FAILURES, WARNINGS, Verdict
from . import frames
from .findings import Finding, findings_in
from .manifest import Manifest, Night, merged

# What a change is counted from.
BASELINE, EARLIER = "baseline", "earlier run"


class Status(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_USAGE = 2
    INCOMPLETE = 3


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
        amiss = any(kind.verdict in FAILURES | WARNINGS for kind in self._kinds)
        return findings_in(self.results, self.manifest) if amiss else []

    @cached_property
    def _kinds(self) -> set[frames.Kind]:
        return frames.kinds(self.tables)

    @cached_property
    def _standings(self) -> Counter[str]:
        return Counter(finding.standing for finding in self.findings if finding.decides)

    @cached_property
    def night(self) -> Night:
        standings = self._standings
        return Night(
            started=min((one.started for one in self.manifest.environments), default=""),
            versions=self.manifest.versions,
            judged=int(self.results["verdict"].isin(CONCLUSIVE).sum()),
            failures=standings["failure"],
            known=standings["known"],
            warnings=standings["warning"],
            whole=self.manifest.complete and not self.manifest.absent_shards,
        )

    @property
    def losses(self) -> pd.DataFrame:
        """The tensors that the baseline or the earlier run judged, and this one does not."""
        changes = self.tables["changes"]
        return changes[(changes["change"] == "unjudged") & changes["fails"]]

    @cached_property
    def conclusion(self) -> tuple[Status, str]:
        """Return the exit status, and a sentence that says why."""
        manifest = self.manifest
        lost = len(self.losses.drop_duplicates(["op", "case"])) if manifest.compared else 0
        standings = self._standings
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
            if manifest.discord:
                return f"the shards differ in {', '.join(manifest.discord)}"
            return f"missing shard{'s' * (len(absent) > 1)} {', '.join(absent)}"
        done = len(self.results.drop_duplicates(frames.TASK))
        total = f" of {manifest.tasks:,}" * (manifest.tasks >= done)  # A search has none.
        return f"{done:,}{total} cases"

    def _untested(self) -> str:
        """Say what was asked for and gave no conclusive row."""
        manifest = self.manifest
        frameworks = NUMPY in manifest.required or manifest.deciding != [NUMPY]
        if manifest.absent_shards and frameworks:  # What one shard cannot judge, another may.
            return ""
        kinds = [k for k in self._kinds if k.verdict in CONCLUSIVE]
        kinds = [k for k in kinds if k.has_values or k.verdict != Verdict.NONFINITE]
        for backend in manifest.required:
            if not any(k.backend == backend for k in kinds):
                reasons = self.results.loc[self.results["backend"] == backend, "message"].mode()
                why = "".join(f" ({reason})" for reason in reasons[:1])
                return f"{backend} gave no conclusive result{why}"
        counted = set(manifest.deciding) - ({NUMPY} - set(manifest.required))
        if not (kinds := [k for k in kinds if k.backend in counted]):
            ran = any(k.backend != NUMPY for k in self._kinds)
            return "no framework gave a conclusive result" if ran else "no framework is installed"
        for device in manifest.devices:
            if not any(k.device == device for k in kinds):
                return f"the device {device} gave no conclusive result"
        idle = sorted(set(manifest.ops) - {k.op for k in kinds})
        return f"{', '.join(idle)} gave no conclusive result" if idle else ""

    def _without_derivatives(self) -> str:
        kinds = [k for k in self._kinds if k.backend in self.manifest.deciding]
        judged = (k for k in kinds if k.verdict in CONCLUSIVE and not k.tensor.startswith("output"))
        names = sorted({k.backend for k in kinds} - {k.backend for k in judged})
        return f" No derivative was judged on {', '.join(names)}." * bool(names)


def merge(records: Sequence[Record]) -> Record:
    """Join runs. A row that several of them hold, with one standing, is kept once."""
    tables = frames.joined([record.tables for record in records])
    same = {**frames.KEYS, "results": [*frames.KEYS["results"], "version", "verdict", "known"]}
    same["pairs"] = [*same["pairs"], "verdict"]
    return Record(
        merged([record.manifest for record in records]),
        {k: v.drop_duplicates(same[k], keep="last", ignore_index=True) for k, v in tables.items()},
    )
