"""The ops of language models that PyTorch has as one call."""

from __future__ import annotations

import torch
from torch.nn import functional as F
from torch.optim.adamw import adamw

from xgrad.adapter import Tensor


def grouped_mm(mat_a: Tensor, mat_b: Tensor, *, offs: Tensor) -> Tensor:
    if mat_a.dtype == torch.float64:
        raise NotImplementedError("grouped_mm takes no float64")
    return F.grouped_mm(mat_a, mat_b, offs=offs.int())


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
    # The step of torch.optim.AdamW. It takes lists of tensors, and counts the step itself.
    adamw(
        [param],
        [grad],
        [exp_avg],
        [exp_avg_sq],
        [],
        [torch.tensor(step - 1.0)],
        lr=lr,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=weight_decay,
        eps=eps,
        amsgrad=False,
        maximize=False,
    )
    return param, exp_avg, exp_avg_sq


BINDINGS = {
    "fake_quantize_per_tensor_affine": torch.fake_quantize_per_tensor_affine,
    "adamw_step": adamw_step,
}
# Older releases lack these, and compose them.
if hasattr(F, "linear_cross_entropy"):
    BINDINGS["linear_cross_entropy"] = F.linear_cross_entropy
if hasattr(F, "grouped_mm"):
    BINDINGS["grouped_mm"] = grouped_mm
