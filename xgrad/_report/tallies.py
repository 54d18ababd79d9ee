"""Counts of verdicts, by the groups that reports show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._oracle.verdicts import FAILURES, PASSES, WARNINGS, Verdict
from .._results.frames import column_names, is_output

# From the most severe.
STANDINGS = ("failure", "known", "warning", "pass", "unsupported")


@dataclass(frozen=True)
class Tally:
    """Counts of rows by standing. ``excess`` is the worst over passes and new failures."""

    counts: Mapping[str, int]
    excess: float

    @property
    def standing(self) -> str:
        return next(iter(self.counts), "unsupported")

    @property
    def judged(self) -> int:
        return sum(n for standing, n in self.counts.items() if standing != "unsupported")


def classified(results: pd.DataFrame) -> pd.DataFrame:
    """Return the results with each row's column, side and standing."""
    verdicts = results["verdict"]
    kinds = [results["known"], *(verdicts.isin(kind) for kind in (FAILURES, WARNINGS, PASSES))]
    standing = np.select(kinds, ["known", "failure", "warning", "pass"], Verdict.UNSUPPORTED.value)
    return results.assign(
        column=column_names(results),
        side=np.where(is_output(results), "outputs", "derivatives"),
        standing=standing,
        telling=results["excess"].where(np.isin(standing, ("pass", "failure"))),
    )


def tallies(rows: pd.DataFrame, keys: Sequence[str]) -> dict[tuple[str, ...], Tally]:
    """Count classified rows, by groups in their order of appearance."""
    sizes = rows.groupby([*keys, "standing"], sort=False).size().to_dict()
    worst = rows.groupby(list(keys), sort=False)["telling"].max().reset_index()
    return {
        tuple(key): Tally({s: sizes[*key, s] for s in STANDINGS if (*key, s) in sizes}, excess)
        for *key, excess in worst.itertuples(index=False)
    }
