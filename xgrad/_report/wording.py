"""Numbers and findings in words, for every kind of report."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from .._oracle.approximation import BINS
from .._oracle.verdicts import CONCLUSIVE, Verdict
from .._reasons import Reason
from .._results import layers
from .._results.data import RunData, count
from .._results.findings import Finding
from .._results.frames import column_names
from .._specs.families import FAMILIES, GIVEN
from .tallies import STANDINGS, classified

VERBS: dict[str, str] = {
    Verdict.MISMATCH: "is wrong",
    Verdict.IMPRECISE: "is imprecise",
    Verdict.OVERFLOW: "overflows in an intermediate step",
    Verdict.NONFINITE: "handles NaN or infinite inputs differently",
    Verdict.INCONCLUSIVE: "cannot be judged",
    Verdict.ERROR: "fails with an error",
    Verdict.CRASH: "crashes the process",
    Verdict.TIMEOUT: "times out",
}
NUMPY_PURPOSE = (
    "The numpy backend tests the reference itself: it runs the spec as plain NumPy, and checks "
    "the derivatives against finite differences."
)
# By the class of a tensor's true values. One that has both NaNs and infinities is of class nan.
_AS_IT_SHOULD_BE = {
    "zero": "zero",
    "infinite": "infinite everywhere",
    "nan": "NaN or infinite everywhere",
}


def listed(words: Sequence[str], most: int = 4) -> str:
    shown = (
        list(words) if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1} more"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def inputs_of(families: Sequence[str], most: int = 4) -> str:
    """Put the names of input families into words."""
    shown = families if len(families) <= most else families[: most - 1]
    phrases = {name: FAMILIES[name].phrase if name in FAMILIES else "" for name in shown}
    plain = [name for name, phrase in phrases.items() if not phrase]
    rest = [count(len(families) - len(shown), "other kind")] if len(shown) < len(families) else []
    first = [f"{listed(plain, most)} inputs"] if plain else []
    return ", ".join([*first, *filter(None, phrases.values()), *rest])


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def moment(started: str) -> str:
    return started[:16].replace("T", " ") + " UTC"


def notes(record: RunData) -> list[str]:
    """Return what there is to say about a run as a whole."""
    manifest = record.manifest
    shards = [f"{part.shard}/{part.shards}" for part in manifest.parts if part.shards > 1]
    partial = bool(manifest.absent_shards) and manifest.complete
    joining = f"This is shard {listed(shards)}; `xgrad report` joins it with the others."
    return [
        *(f"{name} did not run: {hint}" for name, hint in manifest.missing.items()),
        *(f"{sentence(note)}." for note in manifest.notes),
        *([joining] if partial else []),
    ]


def sentence(text: str) -> str:
    """Give a text a capital, unless it starts with a name."""
    return (
        text[0].upper() + text[1:]
        if re.match(r"(the|a|an|with|it|no|there|gradients)\b", text)
        else text
    )


def ratio(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.2f}" if value < 10 else f"{value:,.0f}" if value < 1e5 else f"{value:.0e}"


def duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "-"
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms")
    value = seconds * scale
    return f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2 if value >= 0.1 else 3}f} {unit}"


def model_scope(comparison: pd.DataFrame) -> str:
    """Say which model was compared with what, and on which inputs."""
    first, port = comparison.iloc[0], column_names(comparison[:1]).iloc[0]
    inputs = f": {first['shapes']}" if first["shapes"] else ""
    on = "" if port == "port" else f" on {port}"  # A matrix gives all its ports that name.
    return f"{first['op']} against its port{on}, judged in {first['dtype']}{inputs}"


def layer_and_type(row: layers.Row) -> str:
    return f"{layers.name_of(row['layer'])} ({row['layer_type']})"


def scope(record: RunData) -> str:
    """Say what a run covered."""
    results = record.results
    if results.empty:
        return "no results"
    if models := record.models:
        rest, names = record.without_models, [*dict.fromkeys(m["op"].iloc[0] for m in models)]
        named = f"{count(len(names), 'model')} ({listed(names)})"
        if not rest.results.empty:
            return f"{scope(rest)}; and {named}"
        return model_scope(models[0]) if len(models) == 1 else named
    if record.manifest.by_tensor:
        first = results.iloc[0]
        redrawn = results[results["family"] != GIVEN.name]["case"].nunique()
        more = f", as given and in {count(redrawn, 'redrawn case')}" if redrawn else ""
        checked = f"{first['op']} on {first['backend']}"
        return f"{checked}, judged in {first['dtype']}: {first['shapes']}{more}"
    ops, seeds = list(results["op"].unique()), [str(s) for s in results["seed"].unique()]
    seeded = f"seed{'s' if len(seeds) > 1 else ''} {listed(seeds)}"
    judged = int(results["verdict"].isin(CONCLUSIVE).sum())
    covered = listed(ops) if len(ops) <= 4 else count(len(ops), "op")
    if classes := record.manifest.layers:
        submissions = count(len(record.manifest.deciding), "submission")
        covered = f"{submissions} of {count(len(classes), 'layer')}"
    return (
        f"{covered}: "
        f"{count(len(results[['op', 'case']].drop_duplicates()), 'case')} "
        f"in {listed(list(results['dtype'].unique()))}, "
        f"{seeded if len(seeds) <= 4 else count(len(seeds), 'seed')}; "
        f"{count(judged, 'tensor')} judged"
    )


def subject(row: Mapping[Any, Any], layer: str = "") -> str:
    """Say what goes wrong where. In a run that grades, ``layer`` is the name of the op's class."""
    verb = VERBS[row["verdict"]]
    if row["reason"] == Reason.EXCEPTION_ON_FORM:
        verb = "raises an exception for an unusual call"
    return (
        f"{layer} of {row['backend']} {verb}"
        if layer
        else f"{row['op']} {verb} on {row['backend']}"
    )


def headline(finding: Finding) -> str:
    """Say where a finding is, and how widespread."""
    if finding.in_model:
        layer = f"{layer_and_type(finding.row)} of " if finding.row["layer"] else ""
        return (
            f"{layer}{subject(finding.row)} ({listed(finding.tensors)}; {listed(finding.dtypes)})"
        )
    return (
        f"{subject(finding.row)} in {finding.cases} of "
        f"{count(finding.of_cases, 'case')} ({listed(finding.tensors)}; {listed(finding.dtypes)})"
    )


def setting(row: Mapping[Any, Any]) -> str:
    """Describe a row's case."""
    usual = ("cpu", "eager", "reverse", "native")
    unusual = [row[k] for k in ("device", "mode", "derivative", "binding") if row[k] not in usual]
    parts = [row["shapes"], row["params"], row["dtype"], inputs_of([row["family"]]), *unusual]
    return ", ".join(filter(None, parts))


ERROR_RATIO = "error/best"
FIGURE_TITLES = ("error/budget", ERROR_RATIO)
TENSOR_TITLES = ("tensor", "verdict", *FIGURE_TITLES, "")
STATISTIC_TITLES = ("approximate", "tensor", "median error", "95th percentile", "signs", "scale")


def _ruled_out(resolution: float, expected: str) -> str:
    """Say what a pass proves. ``expected`` is the class of the true values, if they share one."""
    if math.isfinite(resolution):
        return f"rules out a relative error of {resolution:.1g}"
    if expected in _AS_IT_SHOULD_BE:
        return f"is {_AS_IT_SHOULD_BE[expected]}, as it should be"
    return "rules out no relative error" if math.isinf(resolution) else ""


def tensor_lines(record: RunData) -> list[tuple[str, list[str]]]:
    """Return each tensor's standing, and its cells. A pass says what it ruled out.

    Of the redrawn cases, each tensor has a line for each verdict that is no pass.
    """
    rows, lines = classified(record.results), []
    amiss = rows[(rows["family"] != GIVEN.name) & (rows["standing"] != "pass")]
    groups = [its for _, its in amiss.groupby(["tensor", "verdict"], sort=False)]
    groups.sort(key=lambda its: STANDINGS.index(its["standing"].iloc[0]))
    shown = rows[rows["family"] == GIVEN.name].to_dict("records")
    for its in groups:
        first, families = its.to_dict("records")[0], inputs_of([*its["family"].unique()], 6)
        shown.append({**first, "message": f"on {families}: {first['message']}"})
    for row in shown:
        words, passes = [row["message"]], row["standing"] == "pass"
        if passes and record.tables["statistics"].empty:
            words.append(_ruled_out(row["resolution"], row["expected"]))
        cells = [
            row["tensor"],
            row["verdict"],
            ratio(row["excess"]),
            ratio(row["passing_ratio" if passes else "error_ratio"]),
            "; ".join(filter(None, words)),
        ]
        lines.append((row["standing"], cells))
    return lines


def causes(record: RunData) -> list[str]:
    """Return each explanation in a check, with the tensors that it is given for."""
    rows = record.results[record.results["explanation"] != ""]
    sentences = []
    for explanation, its in rows.groupby("explanation", sort=False):
        families = [*its["family"].unique()]
        where = "" if GIVEN.name in families else f", on {inputs_of(families)}"
        sentences.append(f"{listed([*its['tensor'].unique()])}{where}: {explanation}.")
    return sentences


def statistic_lines(record: RunData) -> list[tuple[list[str], list[int]]]:
    """Return each approximate tensor's worst figures over its cases, and its whole histogram."""
    lines = []
    groups = record.tables["statistics"].groupby(["op", "backend", "tensor"], sort=False)
    for (op, backend, tensor), rows in groups:
        scale = max(rows["scale"], key=lambda value: abs(value - 1))
        figures = [rows["median"].max(), rows["p95"].max(), rows["signs"].min(), scale]
        counts = zip(*(map(int, text.split()) for text in rows["histogram"]), strict=True)
        cells = [f"{op} on {backend}", str(tensor), *(f"{figure:.3g}" for figure in figures)]
        lines.append((cells, [sum(column) for column in counts]))
    return lines


def bin_labels() -> list[str]:
    return [*(f"≤ {bound:g}" for bound in BINS), f"> {BINS[-1]:g}"]
