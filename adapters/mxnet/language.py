"""The ops of language models that MXNet has as one call."""

from __future__ import annotations

import math

from xgrad.adapter import Tensor

from .hybrid import F


def adamw_step(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    *,
    step: int,
    lr: float,
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
) -> tuple[Tensor, Tensor, Tensor]:
    # MXNet leaves the bias corrections to its caller, and does not scale the decay by lr.
    root = math.sqrt(1 - betas[1] ** step)
    updated = F.contrib.adamw_update(
        param,
        grad,
        exp_avg,
        exp_avg_sq,
        rescale_grad=1.0,
        lr=lr * root / (1 - betas[0] ** step),
        eta=1,
        beta1=betas[0],
        beta2=betas[1],
        epsilon=eps * root,
        wd=lr * weight_decay,
    )
    return updated, exp_avg, exp_avg_sq


BINDINGS = {"adamw_step": adamw_step}
