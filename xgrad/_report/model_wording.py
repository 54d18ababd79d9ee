"""A model's comparison with its port, in a few sentences, for every kind of report."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from .._oracle.verdicts import CONCLUSIVE, PASSES, Verdict
from .._reasons import Reason
from .._results import layers
from .._results.data import count
from .._results.findings import Finding, findings_in
from .._results.frames import is_output
from .._results.manifest import Manifest
from .._tensors import TensorId
from .wording import VERBS, clipped, layer_and_type, listed, ratio

# Beyond this many kinds of mistake, or of warning, a summary points to the report's plot.
_MOST_KINDS = {"failure": 6, "known": 3, "warning": 3}
_LONGEST_DETAIL = 500
_WITHOUT_RESULT = {Verdict.ERROR, Verdict.TIMEOUT, Verdict.CRASH}
# A tensor with a coarser resolution is not much larger than its own rounding errors.
_USEFUL_RESOLUTION = 0.25
# In these, rounding is as large as the smaller mistakes of a port.
_COARSE_DTYPES = ("float16", "bfloat16")


@dataclass(frozen=True)
class Statement:
    """A sentence and its details. One about a finding has the ``tensor`` that shows it.

    The first mistake may have a command that would ``rerun`` the comparison.
    """

    standing: str
    sentence: str
    details: Sequence[str] = ()
    tensor: str = ""
    rerun: str = ""


def extent(comparison: pd.DataFrame) -> str:
    """Say which layers were compared, and whether their gradients were."""
    if not comparison["verdict"].isin(CONCLUSIVE - _WITHOUT_RESULT).any():
        return "Nothing was compared."
    compared, others = layers.compared_and_not(comparison)
    total = len(compared) + len(others)
    gradients = comparison.loc[~is_output(comparison), "verdict"].isin(CONCLUSIVE).any()
    what = (
        f"{len(compared):,} of {count(total, 'layer')}" if compared else "only the model as a whole"
    )
    sentence = f"Compared {what}, {'with' if gradients else 'without'} gradients."
    if others:
        sentence += (
            f" Not compared: {count(len(others), 'layer')} whose output the port never holds"
            f" ({listed(others)})."
        )
    return sentence


def _size(finding: Finding) -> str:
    """Say which tensor is wrong, and by how much."""
    row = finding.row
    if math.isnan(row["excess"]) or finding.verdict == Verdict.INCONCLUSIVE:
        return f"{row['tensor']}: {clipped(row['message'], _LONGEST_DETAIL).rstrip('.')}."
    figures = f"relative error {row['relative']:.2g}, error/budget {ratio(row['excess'])}"
    # No element is beyond its budget, so only the message says what is wrong.
    whole = f"; {row['message']}" if row["excess"] <= 1 else ""
    return f"{row['tensor']}: {figures}{whole}."


def _cause(finding: Finding) -> list[str]:
    return [f"Cause: {finding.explanation.rstrip('.')}."] if finding.explanation else []


def _named(findings: Sequence[Finding]) -> str:
    """Name the first of some layers of one type, and count the others."""
    first, *rest = findings
    more = count(len(rest), f"more {first.row['layer_type']} layer")
    return layer_and_type(first.row) + (f" and {more}" if rest else "")


def _suspects(finding: Finding, comparison: pd.DataFrame) -> list[str]:
    """Name the layers that ran just before a wrong output, and were not compared."""
    if not TensorId(finding.row["tensor"]).is_output:
        return []
    before = comparison[comparison.index < finding.row["position"]].to_dict("records")
    unseen = itertools.takewhile(lambda row: row["reason"] == Reason.NOT_HELD, reversed(before))
    _, others = layers.compared_and_not(comparison)
    names = [*dict.fromkeys(row["layer"] for row in unseen if row["layer"] in others)]
    sentence = f"The mistake may also be in what ran just before, not compared: {listed(names)}."
    return [sentence] if names else []


def _first_mistake(alike: Sequence[Finding], comparison: pd.DataFrame, new: bool) -> Statement:
    first, *rest = alike
    row = first.row
    if first.verdict == Verdict.MISMATCH:
        side = "" if TensorId(row["tensor"]).is_output else ", in the backward pass"
        which = "new mistake is in" if new else "wrong layer is"
        sentence = f"The first {which} {layer_and_type(row)}{side}."
    else:
        sentence = f"The comparison {VERBS[first.verdict]} in {layer_and_type(row)}."
    details = [
        _size(first),
        *_cause(first),
        *_suspects(first, comparison),
        *([f"Likewise {_named(rest)}."] if rest else []),
    ]
    return Statement("failure", sentence, details, row["tensor"], first.evidence.rerun)


def _later(alike: Sequence[Finding]) -> Statement:
    first = alike[0]
    opening = "Also wrong" if first.standing == "failure" else first.verdict.capitalize()
    details = [_size(first), *_cause(first)]
    return Statement(first.standing, f"{opening}: {_named(alike)}.", details, first.row["tensor"])


def _kinds(findings: Sequence[Finding], standing: str) -> list[list[Finding]]:
    """Group the layers of one type that have the same verdict and cause."""
    groups: dict[object, list[Finding]] = {}
    for f in findings:
        if f.standing == standing:
            side = TensorId(f.row["tensor"]).is_output
            groups.setdefault((f.row["layer_type"], f.verdict, f.explanation, side), []).append(f)
    return list(groups.values())


def _finest(rows: pd.DataFrame, side: str) -> Iterator[str]:
    """Say what the passes of one side rule out. A tensor of zeros has no relative error."""
    rows = rows[rows["verdict"].isin(PASSES) & (rows["expected"] == "")]
    resolved = rows[rows["resolution"] < _USEFUL_RESOLUTION]
    by_layer = resolved.groupby("layer", sort=False)["resolution"].max()
    if not by_layer.empty:
        typical, worst = f"{by_layer.median():.1g}", f"{by_layer.max():.1g}"
        name = layers.name_of(str(by_layer.idxmax()))
        spread = (
            "" if typical == worst else f" in a typical layer, and of {worst} in the worst, {name}"
        )
        yield f"{side}: rules out a relative error of {typical}{spread}."
    # Such as the gradient of an attention's key bias, which the softmax cancels.
    if tiny := list(rows.loc[rows["resolution"] >= _USEFUL_RESOLUTION, "tensor"]):
        yield f"Too near their own rounding errors to rule much out: {listed(tiny, 2)}."


def _ruled_out(comparison: pd.DataFrame) -> Iterator[Statement]:
    forward = is_output(comparison)
    if not comparison.loc[forward, "verdict"].isin(PASSES).any():
        return
    details = [
        *_finest(comparison[forward], "Outputs"),
        *_finest(comparison[~forward], "Gradients"),
    ]
    yield Statement("pass", "No mistake was found in what was compared.", details)
    if (dtype := comparison["dtype"].iloc[0]) in _COARSE_DTYPES:
        yield Statement(
            "note",
            f"A pass in {dtype} could not have seen errors below those, such as a tanh GELU in "
            "the place of the exact one, or another epsilon. Compare in float32 first.",
        )


def statements(comparison: pd.DataFrame, manifest: Manifest) -> Iterator[Statement]:
    """Yield the first mistake, the later ones and the warnings; or what a pass ruled out."""
    findings = findings_in(comparison, manifest)
    if all(f.standing == "warning" for f in findings):
        yield from _ruled_out(comparison)
    for standing, most in _MOST_KINDS.items():
        kinds = _kinds(findings, standing)
        for number, alike in enumerate(kinds[:most]):
            if standing == "failure" and not number:
                yield _first_mistake(alike, comparison, any(f.known for f in findings))
            else:
                yield _later(alike)
        if more := sum(map(len, kinds[most:])):
            yield Statement(standing, f"And {count(more, 'more layer')}: see the report's plot.")
