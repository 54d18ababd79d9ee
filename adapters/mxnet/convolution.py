"""Convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from xgrad.adapter import Tensor, per_axis

from ..windows import Ints, convolution_padding, refuse_long_output_padding
from .batches import batched
from .hybrid import F


def convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    kernel = weight.shape[2:]
    pairs = convolution_padding(padding, kernel, dilation)
    output = F.Convolution(
        input,
        weight,
        bias,
        no_bias=bias is None,
        kernel=kernel,
        stride=per_axis(stride, len(kernel)),
        pad=[after for _, after in pairs],
        dilate=per_axis(dilation, len(kernel)),
        num_filter=weight.shape[0],
        num_group=groups,
    )
    for axis, (before, after) in enumerate(pairs, start=2):
        if before < after:  # MXNet pads both ends alike, so an uneven "same" gains a row.
            output = F.slice_axis(output, axis=axis, begin=1, end=None)
    return output


def convolve_transposed(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> Tensor:
    refuse_long_output_padding(output_padding, stride)
    kernel = weight.shape[2:]
    if len(kernel) == 3 and (max(per_axis(dilation, 3)) > 1 or input.dtype != np.float32):
        raise NotImplementedError("in three axes, Deconvolution has only float32 and no dilation")
    return F.Deconvolution(
        input,
        weight,
        bias,
        no_bias=bias is None,
        kernel=kernel,
        stride=per_axis(stride, len(kernel)),
        pad=per_axis(padding, len(kernel)),
        adj=per_axis(output_padding, len(kernel)),
        dilate=per_axis(dilation, len(kernel)),
        num_filter=weight.shape[1] * groups,
        num_group=groups,
    )


def depthwise_conv2d(input: Tensor, weight: Tensor, bias: Tensor, **options: Any) -> Tensor:
    return convolve(input, weight, bias, groups=input.shape[1], **options)


def depthwise_conv_transpose2d(
    input: Tensor, weight: Tensor, bias: Tensor, *, multiplier: int, **options: Any
) -> Tensor:
    return convolve_transposed(input, weight, bias, groups=input.shape[1] // multiplier, **options)


BINDINGS = {
    "conv1d": batched(convolve, 1),
    "conv2d": batched(convolve, 2),
    "conv3d": batched(convolve, 3),
    "conv_transpose1d": batched(convolve_transposed, 1),
    "conv_transpose2d": batched(convolve_transposed, 2),
    "conv_transpose3d": batched(convolve_transposed, 3),
    "depthwise_conv2d": batched(depthwise_conv2d, 2),
    "depthwise_conv_transpose2d": batched(depthwise_conv_transpose2d, 2),
}
