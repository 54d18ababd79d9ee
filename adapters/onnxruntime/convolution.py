"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from xgrad.adapter import Tensor, per_axis

from ..windows import (
    Ints,
    OutputSize,
    adaptive_sizes,
    batched,
    convolution_padding,
    refuse_long_output_padding,
)
from .operators import run


def conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
    op: str = "Conv",
    output_padding: Ints | None = None,
) -> Tensor:
    if output_padding:
        refuse_long_output_padding(output_padding, stride)
    axes = input.ndim - 2
    before, after = zip(*convolution_padding(padding, weight.shape[2:], dilation), strict=True)
    steps = {"strides": per_axis(stride, axes), "dilations": per_axis(dilation, axes)}
    extra = {"output_padding": per_axis(output_padding, axes)} if output_padding else {}
    return run(op, input, weight, bias, pads=before + after, group=groups, **steps, **extra)


def depthwise(input: Tensor, *others: Tensor, multiplier: int = 1, **options: Any) -> Tensor:
    return conv(input, *others, groups=input.shape[1] // multiplier, **options)


def _pool(
    op: str,
    input: Tensor,
    *,
    kernel_size: Ints,
    stride: Ints | None,
    ceil_mode: bool,
    padding: Ints = 0,
    **attributes: Any,
) -> Tensor:
    axes = input.ndim - 2
    window = {"kernel_shape": kernel_size, "strides": stride or kernel_size}
    attributes |= {name: per_axis(value, axes) for name, value in window.items()}
    # From opset 22 on, ONNX too drops a last window that starts in the padding.
    return run(
        op,
        input,
        pads=per_axis(padding, axes) * 2,
        ceil_mode=int(ceil_mode),
        opset=22,
        **attributes,
    )


def max_pool(
    input: Tensor, *, dilation: Ints, return_indices: bool = False, **window: Any
) -> Tensor:
    if return_indices:
        raise NotImplementedError("MaxPool's indices count through the batch and the channels")
    return _pool("MaxPool", input, dilations=per_axis(dilation, input.ndim - 2), **window)


def avg_pool(
    input: Tensor, *, count_include_pad: bool, divisor_override: int | None = None, **window: Any
) -> Tensor:
    if divisor_override:
        raise NotImplementedError("AveragePool takes no divisor")
    return _pool("AveragePool", input, count_include_pad=int(count_include_pad), **window)


def lp_pool(input: Tensor, *, norm_type: float, **window: Any) -> Tensor:
    if norm_type != 2:  # It takes whole powers of magnitudes, and PyTorch keeps the signs.
        raise NotImplementedError("LpPool is PyTorch's only for the norm 2")
    if window["ceil_mode"]:
        raise NotImplementedError("LpPool does not scale up a window that overhangs")
    return _pool("LpPool", input, p=2, **window)


def global_pool(
    op: str, input: Tensor, *, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    if return_indices or {*adaptive_sizes(input.shape[2:], output_size)} != {1}:
        raise NotImplementedError(f"{op} gives only one value for each channel")
    return run(op, input)


_FOR_ANY_AXES: dict[str, Callable[..., Any]] = {
    "conv": conv,
    "conv_transpose": partial(conv, op="ConvTranspose"),
    "max_pool": max_pool,
    "avg_pool": avg_pool,
    "lp_pool": lp_pool,
    "adaptive_avg_pool": partial(global_pool, "GlobalAveragePool"),
    "adaptive_max_pool": partial(global_pool, "GlobalMaxPool"),
}

BINDINGS = {
    **{f"{k}{n}d": batched(binding, n) for k, binding in _FOR_ANY_AXES.items() for n in (1, 2, 3)},
    "depthwise_conv2d": batched(depthwise, 2),
    "depthwise_conv_transpose2d": batched(partial(depthwise, op="ConvTranspose"), 2),
}
