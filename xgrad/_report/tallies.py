"""Counts of verdicts, by the groups that reports show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._oracle.verdicts import FAILURES, PASSES, WARNINGS, Verdict
from .._results.accuracy import error_ratios
from .._results.frames import column_names, is_output

# From the most severe.
STANDINGS = ("failure", "known", "warning", "pass", "unsupported")


@dataclass(frozen=True)
class Tally:
    """Counts of rows by standing.

    ``excess`` is the worst over passes and new failures, and ``error_ratio`` the median pass's.
    """

    counts: Mapping[str, int]
    excess: float
    error_ratio: float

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
        passing_ratio=error_ratios(results),
    )


def tallies(rows: pd.DataFrame, keys: Sequence[str]) -> dict[tuple[str, ...], Tally]:
    """Count classified rows, by groups in their order of appearance."""
    sizes = rows.groupby([*keys, "standing"], sort=False).size().to_dict()
    figures = rows.groupby(list(keys), sort=False).agg(
        {"telling": "max", "passing_ratio": "median"}
    )
    return {
        tuple(key): Tally(
            {s: sizes[*key, s] for s in STANDINGS if (*key, s) in sizes}, excess, ratio
        )
        for *key, excess, ratio in figures.reset_index().itertuples(index=False)
    }
