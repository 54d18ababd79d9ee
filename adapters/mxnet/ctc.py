"""Connectionist temporal classification."""

from __future__ import annotations

import numpy as np

from xgrad.adapter import Tensor

from .hybrid import F
from .losses import reduced


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Tensor:
    place = {0: "first", log_probs.shape[-1] - 1: "last"}.get(blank)
    if place is None:
        raise NotImplementedError("CTCLoss takes the blank as the first class or the last")
    if zero_infinity:
        raise NotImplementedError("CTCLoss has no zero_infinity")
    if log_probs.dtype != np.float32:
        raise NotImplementedError("CTCLoss has only a float32 kernel")
    if log_probs.ndim == 2:
        log_probs, targets = F.expand_dims(log_probs, 1), F.expand_dims(targets, 0)
    if targets.ndim == 1:
        raise NotImplementedError("CTCLoss takes one row of labels for each target")
    losses = F.CTCLoss(
        log_probs,
        *(F.cast(x, dtype="float32") for x in (targets, input_lengths, target_lengths)),
        use_data_lengths=True,
        use_label_lengths=True,
        blank_label=place,
    )
    if reduction == "mean":
        losses = losses / F.maximum(F.cast(target_lengths, dtype=log_probs.dtype), 1)
    return reduced(losses, reduction)


BINDINGS = {"ctc_loss": ctc_loss}
