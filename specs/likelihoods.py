"""Negative log-likelihoods of observations, under a predicted distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Real, Variant, detach, require

from .losses import REDUCTIONS, reduced

_SIZES: dict[str, int | list[int]] = {"...": [3], "d": 23}


def _rates(values: Array, names: Mapping[str, Any]) -> Array:
    return values if names["log_input"] else abs(values)


@xgrad.spec(
    inputs={
        "input": Real("... d", transform=_rates),
        "target": Real("... d", differentiable=False, transform=lambda x, _: np.round(2 * abs(x))),
    },
    params={
        "log_input": [True, False],
        "full": [False, True],
        "eps": [1e-8, 0.25],
        "reduction": REDUCTIONS,
    },
    sizes=_SIZES,
)
def poisson_nll_loss(
    input: Array,
    target: Array,
    *,
    log_input: bool = True,
    full: bool = False,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Array:
    """Counts under a rate or its logarithm. full adds Stirling's formula for log(target!)."""
    losses = np.exp(input) - target * input if log_input else input - target * np.log(input + eps)
    if full:
        count = np.maximum(target, 1)
        stirling = count * np.log(count) - count + np.log(2 * math.pi * count) / 2
        losses = losses + np.where(target > 1, stirling, 0)
    return reduced(losses, reduction)


@xgrad.spec(
    inputs={"input": "... d", "target": "... d", "var": Real("... d", low=0)},
    params={"full": [False, True], "eps": [1e-6, 0.25], "reduction": REDUCTIONS},
    sizes=_SIZES,
    variants=[Variant(inputs={"var": Real(["...", "... 1"], low=0)}, params={"eps": [0.0]})],
)
def gaussian_nll_loss(
    input: Array,
    target: Array,
    var: Array,
    *,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Array:
    """Targets under a mean and a variance of at least eps, which a whole row may share."""
    require(eps >= 0, "eps may not be negative")
    per_row = np.ndim(var) > 0 and np.shape(var) == input.shape[:-1]
    var = var[..., None] if per_row else var
    if eps:  # As in PyTorch, the gradient passes straight through the lower limit.
        var = np.where(var < eps, eps + (var - detach(var)), var)
    losses = (np.log(var) + (input - target) ** 2 / var) / 2
    return reduced(losses + math.log(2 * math.pi) / 2 if full else losses, reduction)
