"""Budgets for a function that cannot be traced, from running it on nudged inputs.

Each run rounds afresh, so the spread holds the function's own rounding as well as its
conditioning. It sees one algorithm only, so it is widened to allow for others.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._dtypes import DTYPES, Array, Dtype
from .budget import MISMATCH_FACTOR, SIGMAS, classify_errors, difference, resolution
from .evaluation import finite, norm
from .judge import Comparison, Judgement, measured
from .verdicts import PASSES, Verdict

_PROBES = 8
# Against input noise alone, right kernels differ by a few times the spread.
_OTHER_ALGORITHMS = 3
# A spread of this many times the usual one is the jump at a kink, not rounding.
_JUMP = 30
# A function follows a step if twice the step changes it twice as much, to within
# half of this, or of what the dtype's own rounding allows.
_LINEAR = 0.2


def nudged(x: Array, dtype: Dtype, random: np.random.RandomState, across: bool) -> Array:
    """Move each element by a few roundoffs. Only ``across`` parts ties and moves zeros."""
    noise = random.uniform(-3, 3, x.shape) * dtype.roundoff
    if not across:
        return dtype.round(x * (1 + together(noise, x)))
    beside = np.sign(noise) * max(dtype.tiny * 4, dtype.roundoff**2 * norm(finite(x)) / x.size)
    return dtype.round(np.where(x == 0, beside, x * (1 + noise)))


def together(values: Array, x: Array) -> Array:
    """Give the same value to all the places at which x is equal."""
    _, first, group = np.unique(x, return_index=True, return_inverse=True)
    return np.asarray(np.ravel(values)[first][group]).reshape(x.shape)


def spreads(
    function: Callable[[Sequence[Array]], Sequence[Array]],
    inputs: Sequence[Array],
    centres: Sequence[Array],
    dtype: Dtype,
    random: np.random.RandomState,
    *,
    across: bool = False,
) -> list[Array]:
    """Return the root-mean-square distance of each result from its centre."""
    totals = [np.zeros(np.shape(centre)) for centre in centres]
    with np.errstate(all="ignore"):
        for _ in range(_PROBES):
            moved = [nudged(x, dtype, random, across) for x in inputs]
            try:
                results = function(moved)
            except Exception:  # A label of 1, say, left its domain. Move only toward zero.
                pairs = zip(inputs, moved, strict=True)
                inward = [dtype.round(x - np.sign(x) * finite(abs(y - x))) for x, y in pairs]
                results = function(inward)
            for k, (y, centre) in enumerate(zip(results, centres, strict=True)):
                totals[k] = np.hypot(totals[k], finite(np.reshape(y, totals[k].shape) - centre))
    return [np.asarray(total / math.sqrt(_PROBES)) for total in totals]


def true_precision(
    terms: Callable[[Sequence[Array]], Array],
    inputs: Sequence[Array],
    stated: Dtype,
    random: np.random.RandomState,
) -> Dtype:
    """Return the precision that a function really has: it may cast down inside.

    That is the finest one, from the stated on, whose small steps it follows in a line.
    """
    steps = [finite(x) * random.uniform(-1, 0, x.shape) for x in inputs]
    with np.errstate(all="ignore"):
        base = terms(inputs)

        def change(t: float) -> Array:
            return finite(
                terms([x + t * step for x, step in zip(inputs, steps, strict=True)]) - base
            )

        for dtype in (d for d in DTYPES.values() if d.roundoff >= stated.roundoff):
            length = dtype.roundoff**0.55
            once, twice = change(length), change(2 * length)
            if norm(twice - 2 * once) < max(_LINEAR, 8 * dtype.roundoff / length) * norm(twice) / 2:
                return dtype
    return stated  # It is flat here, or has steps of its own.


def sampled_sigma(spread: Array, values: Array, dtype: Dtype) -> tuple[Array, Array]:
    """Return a sigma for each element, and which elements jump."""
    size = abs(finite(values))
    # Quantiles, so that a few huge elements, such as a mask's, do not loosen the others.
    usual = float(np.quantile(size[size > 0], 0.25)) if size.any() else 0.0
    typical = max(float(np.quantile(spread, 0.5, method="lower")), 2 * dtype.roundoff * usual)
    jumps = spread > _JUMP * np.maximum(typical, dtype.roundoff * size)
    sigma = np.maximum(np.where(jumps, 0, spread), np.maximum(typical, dtype.roundoff * size))
    return np.asarray(_OTHER_ALGORITHMS * sigma + dtype.tiny), np.asarray(jumps)


def judge_all(
    actual: Sequence[Array],
    expected: Sequence[Array],
    sample: Callable[[bool], Sequence[Array]],
    dtype: Dtype,
) -> list[Judgement]:
    """Judge tensors, given their spreads. Those across kinks are sampled only on a failure."""
    parts = list(zip(actual, expected, sample(False), strict=True))
    judgements = [judge_sampled(*part, dtype) for part in parts]
    if all(judgement.verdict in PASSES for judgement in judgements):
        return judgements
    return [judge_sampled(*part, dtype, x) for part, x in zip(parts, sample(True), strict=True)]


def judge_sampled(
    actual: Array, expected: Array, spread: Array, dtype: Dtype, beside: Array | float = 0.0
) -> Judgement:
    with np.errstate(all="ignore"):
        sigma, jumps = sampled_sigma(spread, expected, dtype)
        jumps, reach = jumps | (beside > SIGMAS * sigma), np.maximum(spread, beside)
        errors = difference(actual, expected)
        across = jumps & (errors > SIGMAS * sigma) & (errors <= MISMATCH_FACTOR * reach)
        unfit = ~(abs(expected) <= dtype.largest) & (errors > 0)
        errors = np.where(across | unfit, 0, errors)
        comparison = Comparison(actual, expected, SIGMAS * sigma, errors)
        verdict, least = classify_errors(errors, sigma), resolution(expected, sigma)
        beyond = int((errors > comparison.budget).sum())
        reason = f"{beyond} of {errors.size} beyond budget" if beyond else "too far off as a whole"
        message = f"{reason} ({comparison.describe()})"
        if verdict is Verdict.AGREE:
            message = ""
            if unfit.any():
                verdict, message = Verdict.INCONCLUSIVE, f"there is no true value in {dtype.name}"
            elif across.any():
                verdict, message = (
                    Verdict.SUBGRADIENT,
                    "the reference jumps as far beside this input",
                )
            elif 1 <= least < math.inf and norm(finite(expected)) > norm(spread):
                verdict, message = (
                    Verdict.INCONCLUSIVE,
                    "even zeros would pass in this case and dtype",
                )
        return measured(verdict, message, comparison, least)
