"""The timings of ``xgrad bench``, case by case, with the backends in their order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from .._oracle.verdicts import CONCLUSIVE, FAILURES
from .._results.data import count
from .._results.frames import column_names
from . import wording

TITLES = ("backend", "forward", "backward", "both", "spread", "first call", "against the best")


@dataclass(frozen=True)
class TimingTable:
    """Each of the ``lines`` has a standing, and its cells."""

    title: str
    lines: Sequence[tuple[str, Sequence[str]]]


def unranked(verdict: str) -> str:
    """Say why a time does not count, if it does not."""
    return "wrong" if verdict in FAILURES else "" if verdict in CONCLUSIVE else "not judged"


def timing_tables(timings: pd.DataFrame) -> list[TimingTable]:
    rows = timings[timings["alone"]]
    rows = rows.assign(column=column_names(rows), total=rows["forward"] + rows["backward"])
    rows = rows.assign(barred=[unranked(verdict) for verdict in rows["verdict"]])
    found = []
    for _, its in rows.groupby(["op", "case", "seed", "dtype", "derivative"], sort=False):
        best, lines = its.loc[its["barred"] == "", "total"].min(), []
        for row in its.sort_values(["barred", "total"]).to_dict("records"):
            ratio = row["total"] / best
            rank = row["barred"] or ("-" if math.isnan(ratio) else f"{ratio:.2f}×")
            whole = row["forward"] if math.isnan(row["total"]) else row["total"]
            cells = [
                row["column"] + (" (composed)" if row["binding"] == "composed" else ""),
                *(wording.duration(row[name]) for name in ("forward", "backward", "total")),
                f"±{row['spread'] / whole / 2:.0%}",
                wording.duration(row["first"]),
                rank,
            ]
            lines.append(("failure" if row["barred"] == "wrong" else "", cells))
        first = its.iloc[0]
        name = f"{first['op']}, {first['example']}" if first["example"] else first["op"]
        derivative = "" if first["derivative"] == "reverse" else first["derivative"]
        threads = count(int(its["threads"].max()), "thread")
        setting = filter(
            None, (first["shapes"], first["params"], first["dtype"], derivative, threads)
        )
        found.append(TimingTable(f"{name}: {', '.join(setting)}", lines))
    return found


def speedups(timings: pd.DataFrame) -> list[str]:
    """Say how each other device does against the CPU, over the cases timed on both."""
    rows = timings.dropna(subset="speedup")
    groups = rows.assign(column=column_names(rows)).groupby("column", sort=False)["speedup"]
    return [
        f"{column} is {its.median():.2g} times as fast as on the CPU"
        + (
            f" (the median of {len(its):,} timings, from {its.min():.2g} to {its.max():.2g})"
            if len(its) > 1
            else ""
        )
        for column, its in groups
    ]
