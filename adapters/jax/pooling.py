"""Pooling."""

from __future__ import annotations

import math

from jax import lax

from xgrad.adapter import Tensor, per_axis

from ..windows import Ints, batched, pooling_divisors, pooling_padding, spans


def max_pool(
    input: Tensor,
    *,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    return_indices: bool = False,
) -> Tensor:
    if return_indices:
        raise NotImplementedError("reduce_window gives no indices")
    axes = input.ndim - 2
    kernel, steps = per_axis(kernel_size, axes), per_axis(stride or kernel_size, axes)
    pairs = pooling_padding(input.shape[2:], spans(kernel, dilation), steps, padding, ceil_mode)
    # JAX recognises max pooling, and so can differentiate it, only by the initial -inf.
    return lax.reduce_window(
        input,
        -math.inf,
        lax.max,
        (1, 1, *kernel),
        (1, 1, *steps),
        [(0, 0), (0, 0), *pairs],
        window_dilation=(1, 1, *per_axis(dilation, axes)),
    )


def avg_pool(
    input: Tensor,
    *,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    sizes = input.shape[2:]
    kernel, steps = per_axis(kernel_size, len(sizes)), per_axis(stride or kernel_size, len(sizes))
    pairs = pooling_padding(sizes, kernel, steps, padding, ceil_mode)
    sums = lax.reduce_window(
        input, 0.0, lax.add, (1, 1, *kernel), (1, 1, *steps), [(0, 0), (0, 0), *pairs]
    )
    counts = pooling_divisors(sizes, kernel, steps, padding, ceil_mode, count_include_pad)
    return sums / (divisor_override or counts.astype(input.dtype))


BINDINGS = {
    "avg_pool1d": batched(avg_pool, 1),
    "avg_pool2d": batched(avg_pool, 2),
    "avg_pool3d": batched(avg_pool, 3),
    "max_pool1d": batched(max_pool, 1),
    "max_pool2d": batched(max_pool, 2),
    "max_pool3d": batched(max_pool, 3),
}
