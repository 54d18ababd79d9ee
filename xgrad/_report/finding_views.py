"""Findings as the page shows them, with every number already in words."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from .._results.findings import Finding
from .._results.rows import DECADES, Evidence
from . import wording

LONGEST_MESSAGE = 1500
_FLOAT64_DIGITS = 17
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Values:
    """``worst`` is the row and column of ``heat`` that hold the worst element."""

    element: str
    expected: str
    actual: str
    budget: str
    excess: str
    heat: Sequence[str]
    worst: Sequence[int]
    axes: str
    histogram: Sequence[int]


@dataclass(frozen=True)
class FindingView:
    op: str
    backend: str
    columns: Sequence[str]
    dtypes: Sequence[str]
    standing: str
    verdict: str
    decides: bool
    headline: str
    message: str
    cause: str
    region: str
    script: str
    script_path: str
    setting: str
    families: str
    rerun: str
    values: Values | None


@dataclass(frozen=True)
class Level:
    """A colour of the heat map. ``bound`` is its upper end, in budgets."""

    label: str
    bound: str
    beyond: bool


def levels() -> list[Level]:
    bounds = [
        f"{bound:g}" if bound < 1e3 else "10" + f"{math.log10(bound):.0f}".translate(_SUPERSCRIPTS)
        for bound in DECADES
    ]
    between = (f"{low} to {high}" for low, high in itertools.pairwise(bounds))
    labels = [f"up to {bounds[0]}", *between, f"over {bounds[-1]}"]
    return [
        Level(label, bound, low >= 1)
        for label, bound, low in zip(labels, [*bounds, ""], [0, *DECADES], strict=True)
    ]


def _digits(actual: float, expected: float) -> int:
    """Return enough digits to show where two numbers part, and three more."""
    gap = abs(actual - expected)
    if not 0 < gap < math.inf:
        return 4
    shared = math.ceil(math.log10(max(abs(actual), abs(expected)) / gap))
    return min(max(shared, 1) + 3, _FLOAT64_DIGITS)


def _axes(evidence: Evidence) -> str:
    shape, rank = evidence.shape, len(evidence.shape)
    if not rank:
        return "The tensor is a scalar."
    across = f"axis {rank - 1} runs across."
    where = across if rank == 1 else f"axis {rank - 2} runs down, {across}"
    pooled = len(evidence.heat) * len(evidence.heat[0]) < math.prod(shape[-2:])
    others = ["its block"] if pooled else []
    if math.prod(shape[:-2]) > 1:
        others.append(f"ax{'i' if rank == 3 else 'e'}s {', '.join(map(str, range(rank - 2)))}")
    worst = f" A cell shows the worst over {' and '.join(others)}." if others else ""
    return f"Shape {'×'.join(map(str, shape))}: {where}{worst}"


def values_of(evidence: Evidence) -> Values | None:
    if not evidence.heat:
        return None
    actual, expected, budget = evidence.actual, evidence.expected, evidence.budget
    digits = _digits(actual, expected)
    index, shape = [0, 0, *evidence.index][-2:], [1, 1, *evidence.shape][-2:]
    blocks = len(evidence.heat), len(evidence.heat[0])
    return Values(
        element=f"[{', '.join(map(str, evidence.index))}]",
        expected=f"{expected:.{digits}g}",
        actual=f"{actual:.{digits}g}",
        budget=f"± {budget:.2g}",
        excess=wording.ratio(abs(actual - expected) / budget if budget else math.inf),
        heat=evidence.heat,
        worst=[((i + 1) * m - 1) // n for i, m, n in zip(index, blocks, shape, strict=True)],
        axes=_axes(evidence),
        histogram=evidence.histogram,
    )


def finding_views(findings: Sequence[Finding]) -> list[FindingView]:
    return [
        FindingView(
            op=f.op,
            backend=f.backend,
            columns=f.columns,
            dtypes=f.dtypes,
            standing=f.standing,
            verdict=f.verdict,
            decides=f.decides,
            headline=wording.headline(f),
            message=wording.clipped(f"{f.row['tensor']}: {f.row['message']}", LONGEST_MESSAGE),
            cause=f.explanation or f.cause,
            region=f.region,
            script=f.evidence.script,
            script_path=f.script_path,
            setting=wording.setting(f),
            families=wording.listed(f.families, most=8),
            rerun=f.evidence.rerun,
            values=values_of(f.evidence),
        )
        for f in findings
    ]
