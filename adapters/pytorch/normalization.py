"""Normalization."""

from __future__ import annotations

import torch
from torch.nn import functional as F

from xgrad.adapter import Tensor


def scale_shift(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    shape = (-1, *[1] * (input.ndim - 2))
    return torch.addcmul(bias.reshape(shape), input, weight.reshape(shape))


BINDINGS = {
    "batch_norm": F.batch_norm,
    "instance_norm": F.instance_norm,
    "group_norm": F.group_norm,
    "layer_norm": F.layer_norm,
    "rms_norm": F.rms_norm,
    "scale_shift": scale_shift,
    "local_response_norm": F.local_response_norm,
    "normalize": F.normalize,
}
