"""What has changed since the baseline or an earlier run, in words, and the trend."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._oracle.verdicts import FAILURES
from .._results.changes import CONVENTION, FIXED, LESS_ACCURATE, NEW, SLOWER, UNJUDGED
from .._results.data import BASELINE, EARLIER, RunData, count
from .._results.frames import column_names
from .._results.manifest import CPU, RunSummary
from . import wording

# In the order in which they are shown, with the standing that gives them their colour.
_LABELS = {
    NEW: ("new", "warning"),
    UNJUDGED: ("no longer judged", "warning"),
    FIXED: ("fixed", "pass"),
    CONVENTION: ("convention", "known"),
    LESS_ACCURATE: ("less accurate", "warning"),
    SLOWER: ("slower", "warning"),
}
# A backend that is lost in more ops than this is one line.
_MOST_OPS_APART = 3
_LONGEST_DETAIL = 300
TREND_TITLES = (
    "started",
    "tensors judged",
    "new failures",
    "known findings",
    "warnings",
    "versions",
)


@dataclass(frozen=True)
class Line:
    """The changes of one op and backend. ``row`` is the one that stands for the others."""

    label: str
    standing: str
    op: str
    backend: str
    sentence: str
    detail: str
    dtypes: Sequence[str]
    row: Mapping[str, Any]


@dataclass(frozen=True)
class ChangeSummary:
    title: str
    versions: str
    lines: Sequence[Line]


def _shown(change: str, rows: pd.DataFrame) -> pd.Series[Any]:
    """Return the row that stands for the others."""
    if change == LESS_ACCURATE:  # The largest loss comes first.
        return rows.iloc[0]
    # Show the commonest change of verdict, but a failure before any other.
    rows = rows.assign(share=rows.groupby(["before", "after"])["op"].transform("size"))
    rows = rows.assign(failing=rows["after"].isin(FAILURES))
    return rows.sort_values(["failing", "share"], ascending=False, kind="stable").iloc[0]


def _line(change: str, rows: pd.DataFrame) -> Line:
    rows = rows.assign(column=column_names(rows))
    first, (label, standing) = _shown(change, rows), _LABELS[change]
    ops, cases = list(rows["op"].unique()), len(rows[["op", "case"]].drop_duplicates())
    place = f"{wording.listed(ops)} on {wording.listed(list(rows['column'].unique()))}"
    extent = [wording.listed([*filter(None, rows[name].unique())]) for name in ("tensor", "dtype")]
    transition = (
        f"{first['before']} → {first['after']}"
        if first["before"] != first["after"]
        else first["after"]
    )
    if change == LESS_ACCURATE:
        transition = f"{wording.ERROR_RATIO} {transition}"
    sentence = (
        f"{place}: {transition} in {count(cases, 'case')} ({'; '.join(filter(None, extent))})"
    )
    if rows["fails"].any():
        standing = "failure"
    elif change == NEW and first["after"].startswith("known"):
        standing = "known"
    detail = wording.clipped(first["message"], _LONGEST_DETAIL)
    dtypes, row = [*rows["dtype"].unique()], {str(k): v for k, v in first.items()}
    return Line(label, standing, first["op"], first["backend"], sentence, detail, dtypes, row)


def _lines(changes: pd.DataFrame) -> Iterator[Line]:
    for change in _LABELS:
        lines = []
        for _, its in changes[changes["change"] == change].groupby("backend", sort=False):
            whole = change == UNJUDGED and its["op"].nunique() > _MOST_OPS_APART
            groups = its.groupby("backend" if whole else "op", sort=False)
            lines += [_line(change, rows) for _, rows in groups]
        yield from sorted(lines, key=lambda line: (line.standing != "failure", line.op))


def moved_versions(old: RunSummary, new: RunSummary) -> str:
    pairs = {
        k: (old.versions.get(k, "absent"), new.versions.get(k, "absent"))
        for k in {**old.versions, **new.versions}
    }
    return ", ".join(f"{name} {then} → {now}" for name, (then, now) in pairs.items() if then != now)


def change_summaries(record: RunData) -> list[ChangeSummary]:
    """Return the changes since an earlier run, and those since the baseline.

    If there are both, the second list has only what makes the run fail.
    """
    compared, changes, found = (
        record.manifest.compared,
        record.tables["changes"],
        list[ChangeSummary](),
    )
    for since in filter(compared.__contains__, (EARLIER, BASELINE)):
        night, rows = compared[since], changes[changes["since"] == since]
        if found and (rows := rows[(rows["change"] == UNJUDGED) & rows["fails"]]).empty:
            continue
        moved = moved_versions(night, record.summary)
        versions = f"Versions: {moved}." if moved else "No version has changed."
        if since == EARLIER and night.versions.get(CPU) != record.summary.versions.get(CPU):
            versions += " Timings from another CPU are not compared."
        if since == EARLIER and not night.whole:
            versions += " That run is not whole, so a case that is no longer judged may go unseen."
        if not record.summary.whole:
            versions += " This run is not whole, so only its own cases are compared."
        name = "baseline" if since == BASELINE else "run"
        title = f"Since the {name} of {wording.moment(night.started)}"
        found.append(ChangeSummary(title, versions, list(_lines(rows))))
    return found


def nights(record: RunData) -> list[RunSummary]:
    return [*record.manifest.trend, record.summary] if record.manifest.trend else []


def trend_lines(record: RunData) -> list[list[str]]:
    """Return a line for each run, the latest first, with the versions that changed on it."""
    runs = nights(record)
    return [
        [
            wording.moment(night.started),
            *(f"{n:,}" for n in (night.judged, night.failures, night.known, night.warnings)),
            moved_versions(before, night),
        ]
        for before, night in reversed([*zip([*runs[:1], *runs], runs, strict=False)])
    ]
