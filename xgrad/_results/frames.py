"""Rows as DataFrames, whose columns and types do not depend on what was run."""

from __future__ import annotations

import dataclasses
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from .._tensors import OUTPUT, TensorId
from .rows import Change, Evidence, Pair, Result, Statistic, TaskRows, Timing

Rows: TypeAlias = Mapping[str, Sequence[Sequence[Any]]]
Tables: TypeAlias = Mapping[str, pd.DataFrame]

_TYPES = {"int": "int64", "float": "float64", "bool": "bool"}
COLUMNS = {
    name: {field.name: _TYPES.get(str(field.type), "str") for field in dataclasses.fields(record)}
    for name, record in (
        ("results", Result),
        ("pairs", Pair),
        ("timings", Timing),
        ("statistics", Statistic),
        ("changes", Change),
    )
}
# What tells one row from another.
TASK = ["op", "case", "seed", "dtype", "derivative"]
_CALL = [*TASK, "backend", "device", "mode"]
KEYS = {
    "results": [*_CALL, "binding", "tensor"],
    "pairs": [*_CALL, "other_backend", "other_device", "other_mode"],
    "timings": [*_CALL, "binding", "alone"],
    "statistics": [*_CALL, "tensor"],
    "changes": [*_CALL, "binding", "tensor", "since", "change"],
}
_TEXT = "str" if int(pd.__version__.partition(".")[0]) >= 3 else "object"
_OUTCOMES_PER_PART = 500


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # A message may hold a lone surrogate, which no file can.
        return str(value) if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, Evidence):
        return json.dumps(vars(value), separators=(",", ":"))
    return "" if value is None else value


def rows_of(outcome: TaskRows) -> Rows:
    """Return an outcome as plain lists, in the order of the columns."""
    return {
        name: [
            [_cell(getattr(row, column)) for column in columns] for row in getattr(outcome, name)
        ]
        for name, columns in COLUMNS.items()
    }


def table_of(rows: Sequence[Sequence[Any]], columns: Mapping[str, str]) -> pd.DataFrame:
    cells = list(zip(*rows, strict=True)) or [()] * len(columns)
    # Before pandas 3, text columns hold objects.
    kinds = (_TEXT if kind == "str" else kind for kind in columns.values())
    arrays = (
        pd.array(list(x), "str") if k == "str" else np.array(x, k)
        for x, k in zip(cells, kinds, strict=True)
    )
    return pd.DataFrame(dict(zip(columns, arrays, strict=True)), copy=False)


class _Part(Mapping[str, pd.DataFrame]):
    """Builds a table when it is first read, since that costs as much as a small check."""

    def __init__(self, outcomes: Sequence[Rows]) -> None:
        self._outcomes, self._built = outcomes, dict[str, pd.DataFrame]()

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._built:
            self._built[name] = table_of(self.rows(name), COLUMNS[name])
        return self._built[name]

    def rows(self, name: str) -> list[Sequence[Any]]:
        return [row for outcome in self._outcomes for row in outcome[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(COLUMNS)

    def __len__(self) -> int:
        return len(COLUMNS)


class Kind(NamedTuple):
    """What the exit status needs to know of a result."""

    op: str
    backend: str
    device: str
    dtype: str
    mode: str
    derivative: str
    family: str
    verdict: str
    reason: str
    known: bool
    is_output: bool
    has_values: bool
    is_model: bool


def kinds(tables: Tables) -> Counter[Kind]:
    """Count the results of each kind, without building a table that is not there yet."""
    names = list(Kind._fields[:-3])
    if isinstance(tables, _Part):
        rows = (dict(zip(COLUMNS["results"], row, strict=True)) for row in tables.rows("results"))
        return Counter(
            Kind._make(
                [
                    *map(r.get, names),
                    TensorId(r["tensor"]).is_output,
                    not math.isnan(r["error"]),
                    r["layer_type"] != "",
                ]
            )
            for r in rows
        )
    results = tables["results"]
    table = results[names].assign(
        is_output=is_output(results),
        has_values=results["error"].notna(),
        is_model=is_model(results),
    )
    sizes = table.groupby(list(Kind._fields), sort=False).size().reset_index()
    return Counter({Kind._make(row[:-1]): row[-1] for row in sizes.itertuples(index=False)})


def typed(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Give a table its stored columns and types."""
    return table[list(COLUMNS[name])].astype(COLUMNS[name]).reset_index(drop=True)


def joined(parts: Sequence[Tables]) -> Tables:
    return {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in COLUMNS}


def tables_of(outcomes: Iterable[Rows]) -> Tables:
    """Build the tables in parts, since Python's lists take ten times their memory."""
    parts, waiting = [], []
    for outcome in outcomes:
        waiting.append(outcome)
        if len(waiting) == _OUTCOMES_PER_PART:
            parts.append(dict(_Part(waiting)))
            waiting.clear()
    return joined([*parts, _Part(waiting)]) if parts else _Part(waiting)


def is_output(results: pd.DataFrame) -> pd.Series[bool]:
    """Mark the rows of outputs, as ``TensorId.is_output`` does."""
    return (results["tensor"] == OUTPUT) | results["tensor"].str.startswith(f"{OUTPUT}:")


def is_model(results: pd.DataFrame) -> pd.Series[bool]:
    """Mark the rows of whole models."""
    return results["layer_type"] != ""


def column_names(table: pd.DataFrame, prefix: str = "") -> pd.Series[str]:
    """Name a backend together with its device and mode, where those are not the usual."""
    device, mode = table[f"{prefix}device"], table[f"{prefix}mode"]
    names = table[f"{prefix}backend"] + (" " + device).where(device != "cpu", "")
    return names + (" " + mode).where(mode != "eager", "")
