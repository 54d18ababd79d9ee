"""Judging an op that is approximate on purpose, against limits that its author states."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass, replace

import numpy as np

from .._errors import UsageError, choose
from .._reasons import Reason
from .evaluation import finite, norm, slope
from .judgement import Comparison, Judgement, Statistics
from .verdicts import Verdict

# The bounds between the bins of the histogram of relative errors.
BINS = (1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0)
# An element's error is relative to at least this share of the tensor's root mean square,
# so that crossing zero is no infinite error.
_FLOOR = 0.1


@dataclass(frozen=True, kw_only=True)
class Approximate:
    """Limits for an approximate op. One that is None is not judged.

    Attributes:
        median: The most that the median relative error may be.
        p95: The most that its 95th percentile may be.
        signs: The least share of a derivative's elements that must have the true sign.
        scale: The furthest from 1 that the best-fit scale may be.
    """

    median: float | None = None
    p95: float | None = None
    signs: float | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        limits = {k: v for k, v in vars(self).items() if v is not None}
        if not limits:
            raise UsageError("state at least one limit, as in median=0.05")
        for name, value in limits.items():
            if not isinstance(value, (int, float)) or not 0 < value < math.inf:
                raise UsageError(f"the limit {name} must be a positive number, not {value!r}")
        if (self.signs or 0) > 1:
            raise UsageError("signs is a share, from 0 to 1")


def parse_limits(text: str) -> Approximate:
    """Read ``median=0.05,p95=0.3``."""
    names = [field.name for field in dataclasses.fields(Approximate)]
    pairs = [part.partition("=") for part in text.split(",")]
    keys = [choose("limit", name, names) for name, _, _ in pairs]
    try:
        values = [float(value) for _, _, value in pairs]
    except ValueError:
        raise UsageError(f"cannot read the limits {text!r}: write median=0.05,p95=0.3") from None
    return Approximate(**dict(zip(keys, values, strict=True)))


def statistically(limits: Approximate, exact: Judgement, derivative: bool) -> Judgement:
    """Replace a judgement on values. Other faults, such as a wrong shape, stand."""
    if not exact.comparison or exact.verdict in (Verdict.NONFINITE, Verdict.INCONCLUSIVE):
        return exact
    actual, expected = exact.comparison.actual, exact.comparison.expected
    size = abs(finite(expected))
    if not size.any():
        return exact
    floor = _FLOOR * norm(size) / math.sqrt(size.size)
    with np.errstate(all="ignore"):
        errors = exact.comparison.errors / np.maximum(size, floor)
        median, p95, largest = np.quantile(errors, [0.5, 0.95, 1], method="higher")
        signs = float(np.mean((np.sign(actual) == np.sign(expected))[size >= floor]))
        scale = slope(finite(actual), expected)
    counts = np.bincount(np.searchsorted(BINS, np.ravel(errors)), minlength=len(BINS) + 1)
    found = Statistics(float(median), float(p95), float(largest), signs, scale, counts.tolist())
    # Each figure, how much of its limit it uses, and that limit in words.
    figures = [
        (f"median error {median:.2g}", limits.median and median / limits.median, limits.median),
        (f"95th percentile {p95:.2g}", limits.p95 and p95 / limits.p95, limits.p95),
        (
            f"scale {scale:.3g}",
            limits.scale and abs(scale - 1) / limits.scale,
            f"1 ± {limits.scale}",
        ),
    ]
    if derivative:
        used = limits.signs and (1 - signs) / max(1 - limits.signs, 0.5 / size.size)
        figures.append((f"signs agree {signs:.3g}", used, limits.signs))
    shares = [float(share) for _, share, _ in figures if share is not None]
    words = [
        text if share is None else f"{text} ({'BEYOND' if share > 1 else 'limit'} {limit})"
        for text, share, limit in figures
    ]
    if broken := not math.isfinite(largest):
        words.append("NaN or infinite elements")
    verdict = Verdict.AGREE if shares else Verdict.INCONCLUSIVE
    bound = limits.p95 or limits.median or limits.scale or 1.0
    return replace(
        exact,
        verdict=Verdict.MISMATCH if broken or max(shares, default=0) > 1 else verdict,
        reason=Reason.STATISTICS,
        details=(", ".join(words),),
        notes=(),
        excess=max(shares, default=math.nan),
        resolution=min(filter(None, (limits.median, limits.p95, limits.scale)), default=math.inf),
        comparison=Comparison(
            actual, expected, bound * np.maximum(size, floor), exact.comparison.errors
        ),
        statistics=found,
    )
