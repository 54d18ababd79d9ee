"""How accurate the tensors that pass are, and whether that has clearly got worse."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._dtypes import DTYPES, FLOAT32
from .._oracle.verdicts import PASSES

# The cases of one tensor are taken together.
_GROUP = ["op", "backend", "device", "dtype", "mode", "derivative", "binding", "tensor"]
# The least factor that is a loss. Below 32 bits, four roundings in place of one double the error,
# and sums, which are held in float32, do not show. From 32 bits on, their order alone moves it.
_FACTOR_BELOW_32_BITS, _FACTOR = 1.5, 4.0
# By chance, the logarithm of the factor between two errors of one element scatters by about 2.
# Over n elements that falls by sqrt(n), and a loss must be three times what is left.
_SCATTER, _DEVIATIONS = 2.0, 3.0
# Elements share errors, such as that of a sum, so a case counts for no more than this many.
# With another seed even the shared errors are drawn again.
_MOST_ELEMENTS, _MOST_ELEMENTS_ON_OTHER_VALUES = 256, 16


def error_ratios(results: pd.DataFrame) -> pd.Series[float]:
    """Return ``error_ratio`` for passes, and NaN for the rest.

    A tensor that is zero but for rounding has none either: it would be a ratio of two noises.
    """
    ratios = results["error_ratio"]
    return ratios.where(
        results["verdict"].isin(PASSES) & (results["resolution"] < 1) & np.isfinite(ratios)
    )


def clear_losses(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that are less accurate, of each tensor whose median case clearly is.

    Each row has its ``error_ratio``, its ``old_error_ratio``, and whether they are from the
    ``same`` seed. The result adds the median case's ratios, ``then`` and ``now``, and their
    ``factor``, by which it is sorted from the largest.
    """
    # Below 1 is luck, in values that happen to fit the dtype.
    then, now = (rows[name].clip(lower=1) for name in ("old_error_ratio", "error_ratio"))
    most = np.where(rows["same"], _MOST_ELEMENTS, _MOST_ELEMENTS_ON_OTHER_VALUES)
    rows = rows.assign(
        then=then, now=now, factor=now / then, weight=np.minimum(rows["elements"], most)
    ).sort_values("factor", kind="stable")
    weights = rows.groupby(_GROUP, sort=False)["weight"]
    totals = weights.transform("sum")
    medians = rows.assign(total=totals)[weights.cumsum() >= totals / 2].drop_duplicates(_GROUP)
    narrow = [name for name, dtype in DTYPES.items() if dtype.roundoff > FLOAT32.roundoff]
    least = np.where(medians["dtype"].isin(narrow), _FACTOR_BELOW_32_BITS, _FACTOR)
    deviations = np.log(medians["factor"]) * np.sqrt(medians["total"]) / _SCATTER
    clear = medians[(medians["factor"] >= least) & (deviations >= _DEVIATIONS)]
    figures = ["then", "now", "factor"]
    worse = rows[rows["factor"] > 1].drop(columns=figures)
    losses = worse.merge(clear[[*_GROUP, *figures]], on=_GROUP)
    return losses.sort_values("factor", ascending=False, kind="stable")
