"""Steps of optimizers. They update their state in place, and are not differentiated."""

from __future__ import annotations

import math

import numpy as np

import xgrad
from xgrad import Array, Real, require

from .pointwise import SIZES

_STATE = ["param", "exp_avg", "exp_avg_sq"]


@xgrad.spec(
    inputs={
        "param": "... d",
        "grad": Real("... d", differentiable=False),
        "exp_avg": "... d",
        "exp_avg_sq": Real("... d", low=0, closed=True),
    },
    params={
        "step": [3, 1000],
        "lr": [0.25, 1e-3],
        "betas": [(0.9, 0.999), (0.75, 0.5)],
        "eps": [1e-8, 0.25],
        "weight_decay": [0.1, 0.0],
    },
    sizes=SIZES,
    outputs=_STATE,
    state=_STATE,
)
def adamw_step(
    param: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    *,
    step: int,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.01,
) -> tuple[Array, Array, Array]:
    """Adam's update with decoupled weight decay. The first step is step 1."""
    require(step >= 1, "steps count from 1")
    require(all(0 <= beta < 1 for beta in betas), "betas must lie from 0 up to 1")
    mean = betas[0] * exp_avg + (1 - betas[0]) * grad
    square = betas[1] * exp_avg_sq + (1 - betas[1]) * (grad * grad)
    size = np.sqrt(square) / math.sqrt(1 - betas[1] ** step) + eps
    return param * (1 - lr * weight_decay) - lr / (1 - betas[0] ** step) * mean / size, mean, square
