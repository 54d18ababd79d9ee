"""The timings as the page draws them: one chart for each timed case, the fastest first."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._modes import COMPOSED
from .._oracle.verdicts import SEVERITY, Verdict
from .._results.frames import column_names
from . import wording
from .timing_tables import unranked

_CASE = ["op", "dtype", "alone", "shapes", "params", "derivative"]
_MEDIANS = dict.fromkeys(("forward", "backward", "speedup"), "median")


@dataclass(frozen=True)
class Bar:
    """``whiskers`` span its noise. ``note`` is why it is not ranked, or how it stands out."""

    column: str
    composed: bool
    seconds: Sequence[float]
    labels: Sequence[str]
    whiskers: Sequence[float]
    note: str
    wrong: bool
    fastest: bool


@dataclass(frozen=True)
class Chart:
    """One timed case. Each bar has a forward and a backward part."""

    op: str
    dtype: str
    setting: str
    alone: bool
    bars: Sequence[Bar]


def _rounded(*times: float) -> list[float]:
    return [0 if math.isnan(time) else float(f"{time:.3g}") for time in times]


def _bar(row: Mapping[Any, Any], *, fastest: bool) -> Bar:
    speedup = "" if math.isnan(row["speedup"]) else f"{row['speedup']:.2g}× the CPU's speed"
    return Bar(
        column=row["column"],
        composed=row["binding"] == COMPOSED,
        seconds=_rounded(row["forward"], row["backward"]),
        labels=[
            wording.duration(row[name] or math.nan) for name in ("forward", "backward", "total")
        ],
        whiskers=_rounded(row["low"], row["high"]) if row["alone"] else [],
        note=row["unranked"] or ", ".join(filter(None, ["fastest" * fastest, speedup])),
        wrong=row["unranked"] == "wrong",
        fastest=fastest,
    )


def _bars(rows: Sequence[dict[Any, Any]]) -> list[Bar]:
    """Rank by the total. A forward pass alone is no rival of both passes."""
    has_backward = not all(math.isnan(row["backward"]) for row in rows)
    for row in rows:
        row["total"] = row["forward"] + (row["backward"] if has_backward else 0)
        partial = "no backward pass" if math.isnan(row["total"]) else ""
        row["unranked"] = unranked(list(Verdict)[row["severity"]]) or partial
    rows = sorted(
        rows, key=lambda row: (bool(row["unranked"]), _rounded(row["total"])[0] or math.inf)
    )
    has_rivals = sum(not row["unranked"] for row in rows) > 1
    return [_bar(row, fastest=has_rivals and row is rows[0]) for row in rows]


def charts(timings: pd.DataFrame) -> list[Chart]:
    """A case that was timed with several seeds shows their median."""
    medians = (
        timings.assign(column=column_names(timings), severity=timings["verdict"].map(SEVERITY))
        .sort_values("alone", ascending=False, kind="stable")
        .groupby([*_CASE, "column", "binding"], sort=False)
        .agg({**_MEDIANS, "low": "min", "high": "max", "severity": "max"})
        .reset_index()
    )
    cases = defaultdict(list)
    for row in medians.to_dict("records"):
        cases[tuple(row[key] for key in _CASE)].append(row)
    return [
        Chart(
            op, dtype, ", ".join(p for p in setting if p not in ("", "reverse")), alone, _bars(its)
        )
        for (op, dtype, alone, *setting), its in cases.items()
    ]
