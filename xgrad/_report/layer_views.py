"""Models and their layers as the page shows them, with every number already in words."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from .._results import layers
from .._results.manifest import Manifest
from .._results.rows import Evidence
from . import model_wording, wording
from .finding_views import LONGEST_MESSAGE, Values, values_of
from .tallies import STANDINGS, classified


@dataclass(frozen=True)
class TensorView:
    name: str
    standing: str
    verdict: str
    excess: str
    relative: str
    resolution: str
    message: str
    cause: str
    values: Values | None


@dataclass(frozen=True)
class Mark:
    """The worst of a layer's outputs, or of its gradients. Without values it has no ``excess``."""

    standing: str
    excess: float | None
    words: str


@dataclass(frozen=True)
class LayerView:
    """A layer at one place in the order of execution."""

    name: str
    type: str
    output: Mark | None
    gradient: Mark | None
    tensors: Sequence[TensorView]


@dataclass(frozen=True)
class ModelView:
    """What the plot needs. ``first`` is the place of the first mistake, and its side."""

    layers: Sequence[LayerView]
    first: tuple[int, str] | None


@dataclass(frozen=True)
class ModelSection:
    """A model's part of the page. ``places`` says which layer a statement's tensor opens."""

    op: str
    title: str
    extent: str
    has_values: bool
    statements: Sequence[model_wording.Statement]
    places: Mapping[str, int]
    view: ModelView


def _figure(value: float) -> str:
    return f"{value:.2g}" if math.isfinite(value) else ""


def _tensor(row: layers.Row, manifest: Manifest) -> TensorView:
    return TensorView(
        name=row["tensor"],
        standing=row["standing"],
        verdict=layers.verdict_of(row),
        excess="" if math.isnan(row["excess"]) else wording.ratio(row["excess"]),
        relative=_figure(row["relative"]),
        resolution=_figure(row["resolution"]),
        message=wording.clipped(row["message"], LONGEST_MESSAGE),
        cause=manifest.causes.get(row["cause"], row["explanation"]),
        values=values_of(Evidence.parse(row["evidence"])),
    )


def _mark(rows: Sequence[layers.Row]) -> Mark | None:
    if not rows:
        return None
    standing = min((row["standing"] for row in rows), key=STANDINGS.index)
    row = layers.worst([row for row in rows if row["standing"] == standing])
    verdict, excess = layers.verdict_of(row), row["excess"]
    if math.isnan(excess):
        return Mark(standing, None, verdict)
    words = f"{verdict}, error/budget {wording.ratio(excess)}"
    # JSON has no infinity.
    return Mark(standing, min(float(f"{excess:.3g}"), sys.float_info.max), words)


def _layer(place: layers.Place, manifest: Manifest) -> LayerView:
    rows = sorted(place.rows, key=lambda row: STANDINGS.index(row["standing"]))
    return LayerView(
        name=layers.name_of(place.layer),
        type=place.type,
        output=_mark(place.outputs),
        gradient=_mark(place.gradients),
        tensors=[_tensor(row, manifest) for row in rows],
    )


def section(comparison: pd.DataFrame, manifest: Manifest) -> ModelSection:
    rows = classified(comparison)
    places = layers.places(rows)
    numbers = {row["tensor"]: k for k, place in enumerate(places) for row in place.rows}
    wrong = rows.loc[rows["standing"] == "failure", ["tensor", "side"]].itertuples(index=False)
    firsts = ((numbers[t], "output" if side == "outputs" else "gradient") for t, side in wrong)
    return ModelSection(
        op=comparison["op"].iloc[0],
        title=wording.model_scope(comparison),
        extent=model_wording.extent(comparison),
        has_values=bool(comparison["excess"].notna().any()),
        statements=list(model_wording.statements(comparison, manifest)),
        places=numbers,
        view=ModelView([_layer(place, manifest) for place in places], next(firsts, None)),
    )
