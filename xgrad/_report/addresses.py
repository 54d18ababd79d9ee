"""Where on the page a change leads. ``address.js`` reads such addresses."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import urlencode

import pandas as pd

from .._results.changes import NEW, SLOWER
from .changes import Line

_TENSOR = ["op", "column", "case", "dtype", "tensor"]


class Addresses:
    """``rows`` are the classified rows of ops, and ``members`` those of them in findings."""

    def __init__(self, rows: pd.DataFrame, members: pd.DataFrame, models: Sequence[str]) -> None:
        self._models = models
        self._cells = set(rows[["op", "column"]].drop_duplicates().itertuples(False, None))
        keys = members[_TENSOR].itertuples(False, None)
        self._findings = dict(zip(keys, members["finding"], strict=True))

    def of_change(self, line: Line) -> str:
        """Lead to a change's finding, or else to its cell. It may have neither in this run."""
        row, view = line.row, {"text": line.op}
        if line.op in self._models:
            return f"#model-{self._models.index(line.op) + 1}"
        if (line.op, row["column"]) not in self._cells:
            return ""
        if len(line.dtypes) == 1 and row["change"] == NEW:
            view["dtype"] = row["dtype"]
        if row["change"] == SLOWER:
            view["at"] = "timings"
        elif finding := self._findings.get(tuple(row[key] for key in _TENSOR)):
            view["finding"] = finding
        else:
            view |= {"op": line.op, "column": row["column"]}
        return f"#{urlencode(view)}"
