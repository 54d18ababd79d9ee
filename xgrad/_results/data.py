"""A run's tables, and whether it passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import pandas as pd

from .._oracle.verdicts import CONCLUSIVE, FAILURES, WARNINGS, Verdict
from .._reasons import Reason
from . import frames, grades, layers
from .coverage import Coverage, Gap, Share, forward_only_advice, shares
from .findings import Finding, findings_in
from .manifest import Manifest, RunSummary, merged

# What a change is counted from.
BASELINE, EARLIER = "baseline", "earlier run"
# The last line names this many gaps or partly judged functions.
_MOST_NAMED = 3
_NO_BACKWARD = (Reason.EXCEPTION, Reason.MISSING, Reason.OUT_OF_MEMORY)


class Status(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_USAGE = 2
    INCOMPLETE = 3


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class RunData:
    """A run's content, as it is stored and as the reports read it."""

    def __init__(self, manifest: Manifest, tables: frames.Tables) -> None:
        self.manifest, self.tables = manifest, tables

    @property
    def results(self) -> pd.DataFrame:
        return self.tables["results"]

    @cached_property
    def models(self) -> list[pd.DataFrame]:
        """The rows of each comparison of a model with its port."""
        return layers.comparisons(self.results) if any(k.is_model for k in self._kinds) else []

    @property
    def without_models(self) -> RunData:
        """The part of the run that reports show by op and backend."""
        if not self.models:
            return self
        ops = self.results[~frames.is_model(self.results)]
        return RunData(self.manifest, {**self.tables, "results": ops})

    @cached_property
    def findings(self) -> list[Finding]:
        amiss = any(kind.verdict in FAILURES | WARNINGS for kind in self._kinds)
        return findings_in(self.results, self.manifest) if amiss else []

    @cached_property
    def _kinds(self) -> Counter[frames.Kind]:
        return frames.kinds(self.tables)

    @cached_property
    def _standings(self) -> Counter[str]:
        return Counter(finding.standing for finding in self.findings if finding.decides)

    @cached_property
    def summary(self) -> RunSummary:
        standings = self._standings
        return RunSummary(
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
        unjudged = [f"{count(lost, 'case')} no longer judged"] if lost else []
        found = ", ".join([*first, *unjudged, *rest])
        if not manifest.complete:
            return Status.INCOMPLETE, f"Incomplete: {self._progress()}; {found}."
        if gaps := self.gaps:
            also = f" Also {found}." if new or lost else ""
            advice = self.advice_on(gaps)
            return (
                Status.BAD_USAGE,
                f"Not tested: {_some([g.sentence for g in gaps])}.{advice}{also}",
            )
        if manifest.layers:
            return self._marks(fails=bool(new or (manifest.strict and rest)))
        partial = {k: v for k, v in self._shares.items() if v.judged < v.total}
        extent = f" {_some([f'{k} {v}' for k, v in partial.items()])}." if partial else ""
        if new or lost:
            return (
                Status.FAILED,
                f"Failed: {found}.{self._first_mistakes()}{extent}{self._advice()}",
            )
        if manifest.strict and (rest or any(share.refused for share in partial.values())):
            return Status.FAILED, f"Failed under --strict: {found}.{extent}"
        extent += self._layers_not_compared()
        return Status.PASSED, f"Passed: {found}.{extent}{self._without_derivatives()}"

    def _marks(self, *, fails: bool) -> tuple[Status, str]:
        """Conclude a run that grades submissions."""
        book, strict = grades.grades(self.results, self.manifest).values(), self.manifest.strict
        passed = [grades.passed(its, strict) for its in book]
        whole = passed.count(len(self.manifest.layers))
        found = f"{whole:,} of {count(len(book), 'submission')} passed every layer"
        if len(book) == 1:
            found = f"{passed[0]} of {count(len(self.manifest.layers), 'layer')} passed"
        return (
            (Status.FAILED, f"Failed: {found}.") if fails else (Status.PASSED, f"Passed: {found}.")
        )

    @cached_property
    def gaps(self) -> list[Gap]:
        """What was asked for and never judged."""
        return Coverage(self.manifest, self._kinds, lambda: self.results).gaps()

    def advice_on(self, gaps: Sequence[Gap]) -> str:
        forward_only = any(gap.forward_only for gap in gaps)
        return f" {forward_only_advice(self.manifest)}." if forward_only else ""

    @cached_property
    def _shares(self) -> dict[str, Share]:
        return shares(self._kinds, self.manifest.functions)

    def _progress(self) -> str:
        manifest = self.manifest
        if all(part.complete for part in manifest.parts) and (absent := manifest.absent_shards):
            if manifest.shard_differences:
                return f"the shards differ in {', '.join(manifest.shard_differences)}"
            return f"missing shard{'s' if len(absent) > 1 else ''} {', '.join(absent)}"
        done = len(self.results.drop_duplicates(frames.TASK))
        total = f" of {manifest.tasks:,}" if manifest.tasks >= done else ""  # A search has none.
        return f"{done:,}{total} tasks"

    def _first_mistakes(self) -> str:
        """Name the layer of each model's first new failure, unless that is a crash or the like."""
        firsts: dict[str, Finding] = {}
        for f in self.findings:
            if f.in_model and f.decides and f.standing == "failure":
                firsts.setdefault(f.op, f)
        alone = len(self.models) == 1 and all(kind.is_model for kind in self._kinds)
        names = [
            layers.name_of(f.row["layer"]) + ("" if alone else f" in {model}")
            for model, f in firsts.items()
            if f.verdict == Verdict.MISMATCH
        ]
        return f" First wrong layer: {_some(names)}." if names else ""

    def _layers_not_compared(self) -> str:
        both = [layers.compared_and_not(rows) for rows in self.models]
        compared, others = (sum(len(one[side]) for one in both) for side in (0, 1))
        return f" {others:,} of {count(compared + others, 'layer')} not compared." if others else ""

    def _advice(self) -> str:
        """Name the option for a function whose derivatives mostly raise or are missing."""
        balance = Counter[tuple[str, str]]()
        for k, rows in self._kinds.items():
            if k.backend in self.manifest.functions and not k.is_output and k.verdict in CONCLUSIVE:
                balance[k.op, k.backend] += rows if k.reason in _NO_BACKWARD else -rows
        forward_only = any(surplus > 0 for surplus in balance.values())
        return f" {forward_only_advice(self.manifest)}." if forward_only else ""

    def _without_derivatives(self) -> str:
        """Name the frameworks that were not asked for, and lack the derivatives that were."""
        kinds = [k for k in self._kinds if k.backend in self.manifest.deciding and not k.is_output]
        names = {k.backend for k in kinds} - {k.backend for k in kinds if k.verdict in CONCLUSIVE}
        return f" No derivative was judged on {', '.join(sorted(names))}." if names else ""


def _some(sentences: Sequence[str]) -> str:
    more = len(sentences) - _MOST_NAMED
    return "; ".join([*sentences[:_MOST_NAMED], *([f"and {more:,} more"] if more > 0 else [])])


def merge(records: Sequence[RunData]) -> RunData:
    """Join runs. A row that several of them hold, with one standing, is kept once."""
    tables = frames.joined([record.tables for record in records])
    same = {**frames.KEYS, "results": [*frames.KEYS["results"], "version", "verdict", "known"]}
    same["pairs"] = [*same["pairs"], "verdict"]
    return RunData(
        merged([record.manifest for record in records]),
        {k: v.drop_duplicates(same[k], keep="last", ignore_index=True) for k, v in tables.items()},
    )
