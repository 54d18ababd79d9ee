"""The thresholds that turn a tensor's error and its sigma into a verdict."""

from __future__ import annotations

import math

import numpy as np

from .._dtypes import Array
from .evaluation import finite, norm
from .verdicts import Verdict

# An element's budget, in sigmas.
SIGMAS = 8
# An error is a mismatch beyond this many times the tensor's largest budget, or if its
# norm is beyond this many times the norm of sigma. Correct kernels reach about 2.
MISMATCH_FACTOR = 4
# The rules on a whole tensor need this many elements to average over.
ENOUGH_ELEMENTS = 16


def classify_errors(error: Array, sigma: Array) -> Verdict:
    """Judge absolute errors."""
    if error.max(initial=0) > MISMATCH_FACTOR * SIGMAS * sigma.max():
        return Verdict.MISMATCH
    if error.size >= ENOUGH_ELEMENTS and norm(error) > MISMATCH_FACTOR * norm(sigma):
        return Verdict.MISMATCH
    return Verdict.IMPRECISE if (error > SIGMAS * sigma).any() else Verdict.AGREE


def resolution(values: Array, sigma: Array) -> float:
    """Return the least relative error that, made in every element, is a mismatch."""
    size = abs(finite(values))
    if not size.any():
        return math.inf
    sigma, size = sigma / size.max(), size / size.max()  # Either may lie beyond float64's range.
    least = float(MISMATCH_FACTOR * SIGMAS * sigma.max())
    return (
        min(least, MISMATCH_FACTOR * norm(sigma) / norm(size))
        if size.size >= ENOUGH_ELEMENTS
        else least
    )


def difference(actual: Array, expected: Array) -> Array:
    """Return absolute errors: zero between like infinities or NaNs, else infinite there."""
    error = np.asarray(abs(actual - expected))
    if np.isfinite(error).all():
        return error
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(error), np.inf, error))
