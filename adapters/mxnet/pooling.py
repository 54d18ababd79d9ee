"""Pooling."""

from __future__ import annotations

from typing import Any

from xgrad.adapter import Tensor, per_axis

from ..windows import Ints, OutputSize, adaptive_sizes, pooled_sizes
from .batches import batched
from .hybrid import F


def _pool(
    input: Tensor,
    *,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    **options: Any,
) -> Tensor:
    axes = input.ndim - 2
    kernel, steps = per_axis(kernel_size, axes), per_axis(stride or kernel_size, axes)
    pads = per_axis(padding, axes)
    if any(k > n + 2 * p for n, k, p in zip(input.shape[2:], kernel, pads, strict=True)):
        raise NotImplementedError("MXNet's Pooling lets no first window overhang")
    output = F.Pooling(
        input,
        kernel=kernel,
        stride=steps,
        pad=pads,
        pooling_convention="full" if ceil_mode else "valid",
        **options,
    )
    # "full" keeps a last window that starts beyond the input.
    shape = (*input.shape[:2], *pooled_sizes(input.shape[2:], kernel, steps, padding, ceil_mode))
    return output if output.shape == shape else F.slice(output, begin=(0,) * len(shape), end=shape)


def max_pool(
    input: Tensor, *, dilation: Ints, return_indices: bool = False, **options: Any
) -> Tensor:
    if return_indices:
        raise NotImplementedError("MXNet's Pooling gives no indices")
    if max(per_axis(dilation, input.ndim - 2)) > 1:
        raise NotImplementedError("MXNet's Pooling has no dilation")
    return _pool(input, pool_type="max", **options)


def avg_pool(
    input: Tensor, *, count_include_pad: bool, divisor_override: int | None = None, **options: Any
) -> Tensor:
    if divisor_override:
        return _pool(input, pool_type="sum", **options) / divisor_override
    return _pool(input, pool_type="avg", count_include_pad=count_include_pad, **options)


def lp_pool(input: Tensor, *, norm_type: float, ceil_mode: bool, **options: Any) -> Tensor:
    if norm_type not in (1, 2, 3) or ceil_mode:
        raise NotImplementedError("MXNet's Pooling has the orders 1 to 3, and scales no overhang")
    options |= {"padding": 0, "ceil_mode": False}
    return _pool(input, pool_type="lp", p_value=int(norm_type), **options)


def adaptive_avg_pool2d(input: Tensor, *, output_size: OutputSize) -> Tensor:
    return F.contrib.AdaptiveAvgPooling2D(input, adaptive_sizes(input.shape[2:], output_size))


def adaptive_avg_pool1d(input: Tensor, *, output_size: Ints) -> Tensor:
    rows = F.expand_dims(input, 2)  # There is only the 2-D op.
    return F.squeeze(adaptive_avg_pool2d(rows, output_size=(1, *per_axis(output_size, 1))), axis=2)


BINDINGS = {
    "adaptive_avg_pool1d": batched(adaptive_avg_pool1d, 1),
    "adaptive_avg_pool2d": batched(adaptive_avg_pool2d, 2),
    "avg_pool1d": batched(avg_pool, 1),
    "avg_pool2d": batched(avg_pool, 2),
    "avg_pool3d": batched(avg_pool, 3),
    "lp_pool1d": batched(lp_pool, 1),
    "lp_pool2d": batched(lp_pool, 2),
    "lp_pool3d": batched(lp_pool, 3),
    "max_pool1d": batched(max_pool, 1),
    "max_pool2d": batched(max_pool, 2),
    "max_pool3d": batched(max_pool, 3),
}
