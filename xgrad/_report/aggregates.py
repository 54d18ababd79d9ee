"""A run's tables, summed up for the page. Their size does not grow with the number of rows."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from .._modes import COMPOSED
from .._oracle.verdicts import SEVERITY, Verdict
from .._results.data import RunData, count
from .._results.frames import column_names
from . import wording
from .tallies import tallies
from .timing_tables import unranked

# A refusal may quote the case, and then there are as many reasons as cases.
_MOST_REASONS = 5
_LONGEST_REASON = 300
_PLACE = ["op", "column"]


@dataclass(frozen=True)
class GridColumn:
    name: str
    backend: str
    version: str
    decides: bool


@dataclass(frozen=True)
class DtypeSummary:
    """One dtype of a cell. ``excess`` and ``resolution`` are over the rows that agree.

    ``error_ratio`` is the median over those that pass.
    """

    dtype: str
    counts: Mapping[str, int]
    composed: int
    excess: str
    error_ratio: str
    resolution: str


@dataclass(frozen=True)
class MessageSummary:
    text: str
    extent: str


@dataclass(frozen=True)
class Cell:
    op: str
    column: str
    parts: Sequence[DtypeSummary]
    passed: str
    refusals: Sequence[MessageSummary]
    conventions: Sequence[MessageSummary]


@dataclass(frozen=True)
class Agreement:
    """Each of ``pairs`` is two columns, by position, their cases with this verdict, and how
    many of those rest on a composed result.
    """

    op: str
    dtype: str
    verdict: str
    pairs: Sequence[tuple[int, int, int, int]]


@dataclass(frozen=True)
class Bar:
    """``whiskers`` span its noise. ``note`` is why it does not count, or its speed-up."""

    column: str
    composed: bool
    seconds: Sequence[float]
    labels: Sequence[str]
    whiskers: Sequence[float]
    note: str
    wrong: bool


@dataclass(frozen=True)
class Chart:
    """One timed case. Each bar has a forward and a backward part."""

    op: str
    dtype: str
    setting: str
    alone: bool
    bars: Sequence[Bar]


def columns(rows: pd.DataFrame, record: RunData) -> list[GridColumn]:
    """Return the columns of classified rows, with those of one backend side by side."""
    seen = rows[["column", "backend", "version"]].drop_duplicates()
    return [
        GridColumn(
            name=str(name),
            backend=str(backend),
            version=", ".join(its["version"]),
            decides=backend in record.manifest.deciding,
        )
        for backend, group in seen.groupby("backend", sort=False)
        for name, its in group.groupby("column", sort=False)
    ]


def _parts(rows: pd.DataFrame) -> dict[tuple[str, ...], list[DtypeSummary]]:
    keys, agree = [*_PLACE, "dtype"], rows["verdict"] == Verdict.AGREE
    figures = (
        rows[keys]
        .assign(
            composed=(rows["binding"] == "composed") & (rows["standing"] != "unsupported"),
            excess=rows["excess"].where(agree),
            resolution=rows["resolution"].where(agree),
        )
        .groupby(keys, sort=False)
        .agg({"composed": "sum", "excess": "max", "resolution": "median"})
        .reset_index()
    )
    counted = tallies(rows, keys)
    parts: dict[tuple[str, ...], list[DtypeSummary]] = defaultdict(list)
    for op, column, dtype, composed, excess, resolution in figures.itertuples(index=False):
        finest = f"{resolution:.1e}" if math.isfinite(resolution) else "-"
        tally = counted[op, column, dtype]
        ratios = wording.ratio(excess), wording.ratio(tally.error_ratio)
        parts[op, column].append(DtypeSummary(dtype, tally.counts, composed, *ratios, finest))
    return parts


def _passed(rows: pd.DataFrame) -> dict[tuple[str, ...], str]:
    passes = rows.loc[rows["standing"] == "pass", [*_PLACE, "tensor", "case"]]
    tensors = defaultdict(list)
    for op, column, tensor in passes[[*_PLACE, "tensor"]].drop_duplicates().itertuples(index=False):
        tensors[op, column].append(tensor)
    sizes = passes.groupby(_PLACE)["case"].agg(["size", "nunique"]).reset_index()
    return {
        (op, column): f"{count(size, 'tensor')} passed in {count(cases, 'case')}: "
        f"{wording.listed(tensors[op, column], most=12)}."
        for op, column, size, cases in sizes.itertuples(index=False)
    }


def _reasons(rows: pd.DataFrame, verdict: Verdict) -> dict[tuple[str, ...], list[MessageSummary]]:
    """Return each cell's commonest messages among the rows with a verdict."""
    keys = [*_PLACE, "message", "dtype"]
    sizes = rows.loc[rows["verdict"] == verdict, keys].groupby(keys, sort=False).size()
    found: dict[tuple[str, ...], dict[str, dict[str, int]]] = defaultdict(dict)
    for op, column, message, dtype, size in sizes.reset_index().itertuples(index=False):
        found[op, column].setdefault(message, {})[dtype] = size
    reasons = {}
    for place, messages in found.items():
        ranked = sorted(messages.items(), key=lambda item: -sum(item[1].values()))
        reasons[place] = [
            MessageSummary(
                wording.clipped(message, _LONGEST_REASON),
                f"{count(sum(dtypes.values()), 'tensor')} in {wording.listed(list(dtypes))}",
            )
            for message, dtypes in ranked[:_MOST_REASONS]
        ]
        if rest := len(ranked[_MOST_REASONS:]):
            reasons[place].append(
                MessageSummary(f"And {count(rest, 'other reason')}", "see results.csv")
            )
    return reasons


def cells(rows: pd.DataFrame) -> list[Cell]:
    """Sum up classified rows by op and column."""
    passed = _passed(rows)
    refusals = _reasons(rows, Verdict.UNSUPPORTED)
    conventions = _reasons(rows, Verdict.SUBGRADIENT)
    return [
        Cell(at[0], at[1], parts, passed.get(at, ""), refusals.get(at, ()), conventions.get(at, ()))
        for at, parts in _parts(rows).items()
    ]


def agreements(pairs: pd.DataFrame, names: Sequence[str]) -> list[Agreement]:
    numbers = {name: k for k, name in enumerate(names)}
    named = pairs.assign(
        one=column_names(pairs),
        other=column_names(pairs, "other_"),
        composed=(pairs["binding"] == COMPOSED) | (pairs["other_binding"] == COMPOSED),
    )
    groups = named.groupby(["op", "dtype", "verdict", "one", "other"], sort=False)
    sizes = groups["composed"].agg(["size", "sum"]).reset_index()
    found = defaultdict(list)
    for op, dtype, verdict, one, other, size, composed in sizes.itertuples(index=False):
        found[op, dtype, verdict].append((numbers[one], numbers[other], size, composed))
    return [Agreement(op, dtype, verdict, its) for (op, dtype, verdict), its in found.items()]


def charts(timings: pd.DataFrame) -> list[Chart]:
    """Return one chart per timed case. A case timed with several seeds shows their median."""
    case = ["op", "dtype", "alone", "shapes", "params", "derivative"]
    figures = {"forward": "median", "backward": "median", "low": "min", "high": "max"}
    medians = (
        timings.assign(column=column_names(timings), severity=timings["verdict"].map(SEVERITY))
        .sort_values("alone", ascending=False, kind="stable")
        .groupby([*case, "column", "binding"], sort=False)
        .agg({**figures, "speedup": "median", "severity": "max"})
        .reset_index()
    )
    bars = defaultdict(list)
    for (
        *key,
        column,
        binding,
        forward,
        backward,
        low,
        high,
        speedup,
        severity,
    ) in medians.itertuples(index=False):
        seconds = [
            0 if math.isnan(t) else float(f"{t:.3g}") for t in (forward, backward, low, high)
        ]
        labels = [wording.duration(time) for time in (forward, backward)]
        barred = unranked(list(Verdict)[severity])
        note = barred or ("" if math.isnan(speedup) else f"{speedup:.2g}× the CPU's speed")
        whiskers = seconds[2:] if key[2] else []
        bars[tuple(key)].append(
            Bar(
                column,
                binding == "composed",
                seconds[:2],
                labels,
                whiskers,
                note,
                barred == "wrong",
            )
        )
    return [
        Chart(op, dtype, ", ".join(p for p in setting if p not in ("", "reverse")), alone, its)
        for (op, dtype, alone, *setting), its in bars.items()
    ]
