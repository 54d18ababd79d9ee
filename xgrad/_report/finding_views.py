"""Findings as the page shows them, with every number already in words."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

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
class Example:
    """A finding's rows in one column and dtype that have one verdict, and the plainest of them.

    ``cases`` are positions among the op's cases. The finding's script is for the one ``scripted``.
    """

    column: str
    dtype: str
    standing: str
    verdict: str
    cases: Sequence[int]
    tensors: Sequence[str]
    families: str
    subject: str
    case: str
    message: str
    setting: str
    rerun: str
    scripted: bool
    values: Values | None


@dataclass(frozen=True)
class FindingView:
    """The first of the ``examples`` is the most worth showing."""

    id: str
    op: str
    backend: str
    standing: str
    decides: bool
    of_cases: int
    tensors: Sequence[str]
    dtypes: Sequence[str]
    cause: str
    region: str
    script: str
    script_path: str
    examples: Sequence[Example]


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


def members_of(findings: Sequence[Finding], rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of some findings, each with its ``finding``'s id."""
    ids = [id for f in findings for id in [f.id] * len(f.members)]
    return rows.loc[[index for f in findings for index in f.members]].assign(finding=ids)


def _examples(
    members: pd.DataFrame, cases: Mapping[str, Sequence[str]], layers: Mapping[str, str]
) -> dict[str, list[Example]]:
    keys = ["finding", "column", "dtype", "verdict"]
    groups = members.groupby(keys, sort=False).indices
    spread = {name: members[name].to_numpy(object) for name in ("case", "tensor", "family")}
    positions = {op: {id: k for k, id in enumerate(ids)} for op, ids in cases.items()}
    found: dict[str, list[Example]] = defaultdict(list)
    for row in members.drop_duplicates(keys).to_dict("records"):
        its = groups[tuple(row[key] for key in keys)]
        ids, tensors, families = ([*dict.fromkeys(values[its])] for values in spread.values())
        evidence = Evidence.parse(row["evidence"])
        example = Example(
            column=row["column"],
            dtype=row["dtype"],
            standing=row["standing"],
            verdict=row["verdict"],
            cases=[positions[row["op"]][id] for id in ids],
            tensors=tensors,
            families=wording.inputs_of(families, most=8),
            subject=wording.subject(row, layers.get(row["op"], "")),
            case=row["case"],
            message=wording.clipped(f"{row['tensor']}: {row['message']}", LONGEST_MESSAGE),
            setting=wording.setting(row),
            rerun=evidence.rerun,
            scripted=bool(evidence.script),
            values=values_of(evidence),
        )
        found[row["finding"]].append(example)
    return found


def finding_views(
    findings: Sequence[Finding],
    members: pd.DataFrame,
    cases: Mapping[str, Sequence[str]],
    layers: Mapping[str, str],
) -> list[FindingView]:
    """``cases`` are each op's ids, and ``layers`` its class's name in a run that grades."""
    examples = _examples(members, cases, layers)
    return [
        FindingView(
            id=f.id,
            op=f.op,
            backend=f.backend,
            standing=f.standing,
            decides=f.decides,
            of_cases=f.of_cases,
            tensors=f.tensors,
            dtypes=f.dtypes,
            cause=f.explanation or f.cause,
            region=f.region,
            script=f.evidence.script,
            script_path=f.script_path,
            examples=examples[f.id],
        )
        for f in findings
    ]
