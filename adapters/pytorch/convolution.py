"""Convolutions."""

from __future__ import annotations

from typing import Any

from torch.nn import functional as F

from xgrad.adapter import Tensor


def depthwise_conv2d(input: Tensor, weight: Tensor, bias: Tensor, **options: Any) -> Tensor:
    return F.conv2d(input, weight, bias, groups=input.shape[-3], **options)


def depthwise_conv_transpose2d(
    input: Tensor, weight: Tensor, bias: Tensor, *, multiplier: int, **options: Any
) -> Tensor:
    return F.conv_transpose2d(input, weight, bias, groups=input.shape[-3] // multiplier, **options)


BINDINGS = {
    "conv1d": F.conv1d,
    "conv2d": F.conv2d,
    "conv3d": F.conv3d,
    "conv_transpose1d": F.conv_transpose1d,
    "conv_transpose2d": F.conv_transpose2d,
    "conv_transpose3d": F.conv_transpose3d,
    "depthwise_conv2d": depthwise_conv2d,
    "depthwise_conv_transpose2d": depthwise_conv_transpose2d,
}
