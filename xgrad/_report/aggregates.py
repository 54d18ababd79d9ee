"""A run's tables, summed up for the page. Their size grows with its cases, not with its rows."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._modes import COMPOSED, NUMPY
from .._oracle.verdicts import Verdict
from .._results.frames import column_names
from .._results.manifest import Manifest
from . import wording

# A refusal may quote the case, and then there are as many reasons as cases.
_MOST_REASONS = 5
_LONGEST_REASON = 300
_PART = ["op", "column", "dtype"]


@dataclass(frozen=True)
class GridColumn:
    """``role`` says in a few words why a column is special, and ``purpose`` in a sentence."""

    name: str
    backend: str
    version: str
    decides: bool
    role: str
    purpose: str


@dataclass(frozen=True)
class DtypeSummary:
    """One dtype of a cell. ``excess`` and ``resolution`` are over the rows that agree.

    ``error_ratio`` is the median over those that pass, whose tensors are named in ``passed``.
    ``counts`` are standings and verdicts, each pair with its rows. ``refusals`` and
    ``conventions`` are positions among the grid's texts, each with its rows.
    """

    dtype: str
    cases: int
    counts: Sequence[tuple[str, str, int]]
    composed: int
    excess: str
    error_ratio: str
    resolution: str
    passed: Sequence[str]
    refusals: Sequence[tuple[int, int]]
    conventions: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Cell:
    op: str
    column: str
    parts: Sequence[DtypeSummary]


@dataclass(frozen=True)
class Agreement:
    """Each of ``pairs`` is two columns, by position, their comparisons with this verdict, and
    how many of those rest on a composed result.
    """

    op: str
    dtype: str
    verdict: str
    pairs: Sequence[tuple[int, int, int, int]]


def _role(backend: str, manifest: Manifest) -> tuple[str, str]:
    if backend == NUMPY and not manifest.layers:
        return "tests the reference", wording.NUMPY_PURPOSE
    if backend not in manifest.deciding:
        return "for comparison only", "This backend is here for comparison. It cannot fail the run."
    return "", ""


def columns(rows: pd.DataFrame, manifest: Manifest) -> list[GridColumn]:
    """Return the columns of classified rows, with those of one backend side by side."""
    seen = rows[["column", "backend", "version"]].drop_duplicates()
    return [
        GridColumn(
            str(name),
            str(backend),
            ", ".join(its["version"]),
            backend in manifest.deciding,
            *_role(str(backend), manifest),
        )
        for backend, group in seen.groupby("backend", sort=False)
        for name, its in group.groupby("column", sort=False)
    ]


def cases(rows: pd.DataFrame) -> dict[str, list[str]]:
    """Return the ids of each op's cases."""
    groups = rows[["op", "case"]].drop_duplicates().groupby("op", sort=False)
    return {str(op): [*its] for op, its in groups["case"]}


def _sizes(rows: pd.DataFrame, by: Sequence[str]) -> dict[tuple[str, ...], list[Any]]:
    """Count the rows of each dtype of each cell, by their values in some more columns."""
    found = defaultdict(list)
    for line in rows.groupby([*_PART, *by], sort=False).size().reset_index().to_numpy(object):
        found[tuple(line[: len(_PART)])].append(tuple(line[len(_PART) :]))
    return found


def _commonest(sizes: Sequence[tuple[str, int]], texts: dict[str, int]) -> list[tuple[int, int]]:
    """Return the commonest messages by their positions among the texts, to which they are added."""
    ranked = sorted(sizes, key=lambda pair: -pair[1])
    shown = [(wording.clipped(text, _LONGEST_REASON), n) for text, n in ranked[:_MOST_REASONS]]
    if rest := sum(n for _, n in ranked[_MOST_REASONS:]):
        shown.append(("other reasons, which are in results.csv", rest))
    return [(texts.setdefault(text, len(texts)), n) for text, n in shown]


def cells(rows: pd.DataFrame) -> tuple[list[Cell], list[str]]:
    """Sum up classified rows by op and column. Also return the texts that the cells refer to."""
    agree = rows["verdict"] == Verdict.AGREE
    figures = (
        rows[[*_PART, "case", "passing_ratio"]]
        .assign(
            composed=(rows["binding"] == COMPOSED) & (rows["standing"] != "unsupported"),
            excess=rows["excess"].where(agree),
            resolution=rows["resolution"].where(agree),
        )
        .groupby(_PART, sort=False)
        .agg(
            cases=("case", "nunique"),
            composed=("composed", "sum"),
            excess=("excess", "max"),
            ratio=("passing_ratio", "median"),
            resolution=("resolution", "median"),
        )
        .reset_index()
    )
    counts = _sizes(rows, ["standing", "verdict"])
    passed = _sizes(rows.loc[rows["standing"] == "pass", [*_PART, "tensor"]], ["tensor"])
    refusals, conventions = (
        _sizes(rows[rows["verdict"] == verdict], ["message"])
        for verdict in (Verdict.UNSUPPORTED, Verdict.SUBGRADIENT)
    )
    texts: dict[str, int] = {}
    parts: dict[tuple[str, str], list[DtypeSummary]] = defaultdict(list)
    for one in figures.to_dict("records"):
        at = op, column, dtype = tuple(one[key] for key in _PART)
        summary = DtypeSummary(
            dtype=dtype,
            cases=one["cases"],
            counts=counts[at],
            composed=one["composed"],
            excess=wording.ratio(one["excess"]),
            error_ratio=wording.ratio(one["ratio"]),
            resolution=f"{one['resolution']:.1e}" if math.isfinite(one["resolution"]) else "-",
            passed=[tensor for tensor, _ in passed[at]],
            refusals=_commonest(refusals[at], texts),
            conventions=_commonest(conventions[at], texts),
        )
        parts[op, column].append(summary)
    return [Cell(*at, its) for at, its in parts.items()], [*texts]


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
