"""The results of ``xgrad grade``, by submission and layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._oracle.verdicts import FAILURES, PASSES, Verdict
from .._reasons import Reason
from .._tensors import OUTPUT
from .manifest import Manifest

PASS, WARNING, FAILURE, NOT_JUDGED = "pass", "warning", "failure", "not judged"
# A report spells out the hints of up to this many submissions unasked.
MOST_IN_FULL = 3


def hinted(hint: str, detail: str) -> str:
    """Write the message of a row that has a hint."""
    return f"{hint}. Seen in {detail}"


@dataclass(frozen=True)
class Hint:
    """Advice on one fault. ``detail`` is the first case that shows it."""

    text: str
    detail: str


@dataclass(frozen=True)
class Grade:
    """One layer's result. ``checks`` has the standing of the output's shape and of each tensor."""

    layer: str
    standing: str
    checks: Mapping[str, str]
    hints: Sequence[Hint]
    notes: Sequence[str]


def _standing(verdicts: Iterable[str]) -> str:
    seen = set(verdicts)
    if seen & FAILURES:
        return FAILURE
    if seen <= {Verdict.INCONCLUSIVE}:
        return NOT_JUDGED
    return PASS if seen <= PASSES else WARNING


def _shape(rows: Sequence[Any]) -> str:
    outputs = [row for row in rows if row.tensor == OUTPUT]
    if any(row.reason == Reason.SHAPE for row in outputs):
        return FAILURE
    return PASS if any(pd.notna(row.error) for row in outputs) else NOT_JUDGED


def _grade(layer: str, rows: Sequence[Any]) -> Grade:
    verdicts, hints = defaultdict(list), dict[str, Hint]()
    standing = _standing(row.verdict for row in rows)
    for row in rows:
        verdicts[row.tensor].append(row.verdict)
    order = list(verdicts)
    for row in sorted(rows, key=lambda row: order.index(row.tensor)):
        if row.hint:
            hints.setdefault(row.hint, Hint(row.hint, row.message[len(hinted(row.hint, "")) :]))
        elif row.verdict in FAILURES:
            hints.setdefault(row.message, Hint(row.message, ""))
        elif row.verdict not in PASSES and standing != FAILURE:
            text = f"{row.tensor} is {row.verdict}"
            hints.setdefault(text, Hint(text, f"{row.shapes}: {row.message}"))
    checks = {"shape": _shape(rows), **{k: _standing(its) for k, its in verdicts.items()}}
    notes = (
        row.message
        for row in rows
        if row.verdict in PASSES and row.message and checks[row.tensor] != FAILURE
    )
    return Grade(layer, standing, checks, list(hints.values()), list(dict.fromkeys(notes)))


def grades(results: pd.DataFrame, manifest: Manifest) -> dict[str, list[Grade]]:
    """Return each submission's grades, in the order of the layers. Other runs have none."""
    if not manifest.layers:
        return {}
    rows = defaultdict(list)
    for row in results.itertuples(index=False):
        rows[row.backend, row.op].append(row)
    return {
        name: [_grade(layer, rows[name, op]) for op, layer in manifest.layers.items()]
        for name in manifest.deciding
    }


def passed(its: Sequence[Grade], strict: bool) -> int:
    return sum(
        grade.standing == PASS or (grade.standing == WARNING and not strict) for grade in its
    )


def sheet(results: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """Return the class-wide table: one row per submission, one column per layer."""
    rows = [
        [
            name,
            *(grade.standing for grade in its),
            passed(its, manifest.strict),
            "\n".join(f"{grade.layer}: {hint.text}" for grade in its for hint in grade.hints),
        ]
        for name, its in grades(results, manifest).items()
    ]
    return pd.DataFrame(rows, columns=["submission", *manifest.layers, "passed", "hints"])
