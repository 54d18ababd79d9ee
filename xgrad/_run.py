"""A run, as programs see it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import pandas as pd

from ._results import layers
from ._results.data import RunData, Status


class Run:
    """What ``compare``, ``check``, ``compare_models`` and ``load`` return. It prints as a summary.

    Its constructor is not public.

    Attributes:
        folder: Where it is stored, or None.
    """

    def __init__(self, _record: RunData, folder: Path | None = None) -> None:
        self._record, self.folder = _record, folder

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row per judged tensor."""
        return self._record.results.drop(columns="evidence")

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """One row per case and pair of backends."""
        return self._record.tables["pairs"].copy()

    @cached_property
    def timings(self) -> pd.DataFrame:
        """One row per timed case and backend."""
        return self._record.tables["timings"].copy()

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """One row per tensor that was judged as approximate."""
        return self._record.tables["statistics"].copy()

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row per tensor or timing that differs from the baseline or an earlier run."""
        return self._record.tables["changes"].copy()

    @cached_property
    def layers(self) -> pd.DataFrame:
        """One row per layer of a model and place in the order of execution."""
        return layers.table(self._record.results)

    @property
    def first_divergence(self) -> str | None:
        """The original's name for a model's first wrong layer, or None if no layer is wrong.

        The model itself has the name ``""``, so test this with ``is None``.
        """
        return layers.first_divergence(self._record.results)

    @property
    def ok(self) -> bool:
        """Whether the command's exit status would be 0."""
        return self._record.conclusion[0] is Status.PASSED

    def __bool__(self) -> bool:
        """So that ``assert run`` means ``assert run.ok``."""
        return self.ok

    def __repr__(self) -> str:
        return f"<xgrad.Run: {self._record.conclusion[1]}>"

    def __str__(self) -> str:
        from ._report.terminal import summary_text

        return summary_text(self._record, self.folder)

    def _repr_html_(self) -> str:
        from ._report.notebook import fragment

        return fragment(self._record, self.folder)
