"""Convolutions."""

from __future__ import annotations

from typing import Any

from jax import lax

from xgrad.adapter import Tensor, per_axis

from ..windows import Ints, batched, convolution_padding, spans


def _with_bias(output: Tensor, bias: Tensor) -> Tensor:
    return output if bias is None else output + bias.reshape(-1, *[1] * (output.ndim - 2))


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
    axes = input.ndim - 2
    output = lax.conv_general_dilated(
        input,
        weight,
        per_axis(stride, axes),
        convolution_padding(padding, weight.shape[2:], dilation),
        rhs_dilation=per_axis(dilation, axes),
        feature_group_count=groups,
    )
    return _with_bias(output, bias)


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
    kernel, axes = weight.shape[2:], input.ndim - 2
    steps, gaps = per_axis(stride, axes), per_axis(dilation, axes)
    # JAX's padding is that of the convolution over the spread-out input.
    amounts = zip(
        spans(kernel, gaps), per_axis(padding, axes), per_axis(output_padding, axes), strict=True
    )
    pairs = [(span - 1 - p, span - 1 - p + extra) for span, p, extra in amounts]
    if groups == 1:
        layout = lax.ConvDimensionNumbers(*[tuple(range(input.ndim))] * 3)
        output = lax.conv_transpose(
            input, weight, steps, pairs, gaps, layout, transpose_kernel=True
        )
    else:  # conv_transpose has no groups; this is the call that it makes.
        filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        filters = lax.rev(filters.reshape(-1, *filters.shape[2:]), range(2, input.ndim))
        output = lax.conv_general_dilated(
            input, filters, (1,) * axes, pairs, steps, gaps, feature_group_count=groups
        )
    return _with_bias(output, bias)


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
