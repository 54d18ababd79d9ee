"""The rows of a whole model, by layer and in the order of execution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from .._oracle.verdicts import FAILURES, SEVERITY, WARNINGS
from .._reasons import Reason
from .._tensors import TensorId
from . import frames

Row: TypeAlias = Mapping[Any, Any]

# What is shown for a value that the port never holds.
NOT_COMPARED = "not compared"
# What tells one comparison of a model with its port from another.
COMPARISON = [*frames.TASK, "backend", "device", "mode"]
_COLUMNS = {
    **dict.fromkeys(("layer", "type", "verdict"), "str"),
    **dict.fromkeys(("excess", "relative", "resolution"), "float64"),
    "grad_verdict": "str",
    "grad_excess": "float64",
    **dict.fromkeys(("message", "explanation", "model", "backend", "dtype", "case"), "str"),
}


@dataclass(frozen=True)
class Place:
    """A layer at one place in the order of execution, with the rows that it answers for there.

    A layer has several places if it is called again, or computes values between its children.
    One that only adds up the gradients from its children has no ``outputs``.
    """

    layer: str
    type: str
    outputs: list[Row]
    gradients: list[Row]

    @property
    def rows(self) -> list[Row]:
        return [*self.outputs, *self.gradients]


def comparisons(results: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the rows of each model and port."""
    return [rows for _, rows in results[frames.is_model(results)].groupby(COMPARISON, sort=False)]


def places(comparison: pd.DataFrame) -> list[Place]:
    """Return the places of one model's layers, in the order of execution."""
    forward = frames.is_output(comparison)
    found = [
        Place(*layer, list(rows), [])
        for layer, rows in itertools.groupby(
            comparison[forward].to_dict("records"), lambda row: (row["layer"], row["layer_type"])
        )
    ]
    by_value = {(p.layer, TensorId(row["tensor"]).name): p for p in found for row in p.outputs}
    last = {place.layer: place for place in found}
    previous = None
    for row in comparison[~forward].to_dict("records"):
        layer = row["layer"]
        if layer not in last:  # The backward pass reaches a layer after those that follow it.
            last[layer] = Place(layer, row["layer_type"], [], [])
            found.insert(found.index(previous) if previous else len(found), last[layer])
        previous = by_value.get((layer, TensorId(row["tensor"]).name), last[layer])
        previous.gradients.append(row)
    return found


def compared_and_not(comparison: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the layers of which the port holds some output, and the others.

    The model itself is not counted among its layers.
    """
    outputs = comparison[frames.is_output(comparison) & (comparison["layer"] != "")]
    held = (outputs["reason"] != Reason.NOT_HELD).groupby(outputs["layer"], sort=False).any()
    return list(held.index[held]), list(held.index[~held])


def name_of(layer: str) -> str:
    return layer or "the model itself"


def verdict_of(row: Row) -> str:
    return NOT_COMPARED if row["reason"] == Reason.NOT_HELD else str(row["verdict"])


def worst(rows: Sequence[Row]) -> Row:
    """Return the row with the most severe verdict and, among those, the largest excess."""
    return max(rows, key=lambda row: (SEVERITY[row["verdict"]], largest([0.0, row["excess"]])))


def largest(figures: Iterable[float]) -> float:
    return max((figure for figure in figures if not math.isnan(figure)), default=math.nan)


def _cells(place: Place) -> list[object]:
    outputs, gradients = place.outputs, place.gradients
    sides = [worst(rows) for rows in (outputs, gradients) if rows]
    # A wrong output is nearer the cause than a wrong gradient.
    amiss = (row for kind in (FAILURES, WARNINGS) for row in sides if row["verdict"] in kind)
    told = next(amiss, sides[0])
    resolutions = (row["resolution"] for row in outputs if math.isfinite(row["resolution"]))
    return [
        place.layer,
        place.type,
        verdict_of(worst(outputs)) if outputs else "",
        largest(row["excess"] for row in outputs),
        largest(row["relative"] for row in outputs),
        largest(resolutions),
        verdict_of(worst(gradients)) if gradients else "",
        largest(row["excess"] for row in gradients),
        *(told[name] for name in ("message", "explanation", "op", "backend", "dtype", "case")),
    ]


def table(results: pd.DataFrame) -> pd.DataFrame:
    """Return ``Run.layers``."""
    cells = [_cells(place) for rows in comparisons(results) for place in places(rows)]
    return frames.table_of(cells, _COLUMNS)


def first_divergence(results: pd.DataFrame) -> str | None:
    wrong = results.loc[frames.is_model(results) & results["verdict"].isin(FAILURES), "layer"]
    return next(iter(wrong), None)
