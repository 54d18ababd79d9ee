"""Pooling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from xgrad.adapter import Tensor, per_axis

from ..windows import (
    Ints,
    OutputSize,
    Pairs,
    adaptive_sizes,
    batched,
    pooling_divisors,
    pooling_padding,
    spans,
)
from .channels import channels_first, channels_last

# With three axes, the gradients raise unless the layout is named.
_LAYOUTS = {1: "NWC", 2: "NHWC", 3: "NDHWC"}


def _with_indices(
    x: Tensor, kernel: Sequence[int], steps: Sequence[int], pairs: Pairs
) -> tuple[Tensor, Tensor]:
    """Pool a padded image. TensorFlow's indices count its channels and its padding too."""
    if len(kernel) == 1:
        both = _with_indices(x[:, None], (1, *kernel), (1, *steps), [(0, 0), *pairs])
        return both[0][:, :, 0], both[1][:, :, 0]
    output, indices = tf.nn.max_pool_with_argmax(x, kernel, steps, "VALID")
    (top, _), (left, right), (width, channels) = *pairs, x.shape[2:]
    row, column = indices // channels // width - top, indices // channels % width - left
    return channels_first(output), channels_first(row * (width - left - right) + column)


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
    axes = len(input.shape) - 2
    kernel, steps = per_axis(kernel_size, axes), per_axis(stride or kernel_size, axes)
    gaps = per_axis(dilation, axes)
    pairs = pooling_padding(input.shape[2:], spans(kernel, gaps), steps, padding, ceil_mode)
    # The op's own padding has no ceil mode, and fails under XLA and in forward mode.
    x = tf.pad(channels_last(input), [(0, 0), *pairs, (0, 0)], constant_values=-math.inf)
    if return_indices:
        if axes > 2 or max(gaps) > 1:
            raise NotImplementedError("max_pool_with_argmax has two axes and no dilation")
        return _with_indices(x, kernel, steps, pairs)
    if max(gaps) > 1:
        return channels_first(tf.nn.pool(x, kernel, "MAX", steps, "VALID", dilations=gaps))
    return channels_first(tf.nn.max_pool(x, kernel, steps, "VALID", _LAYOUTS[axes]))


def _same_padding(sizes: Sequence[int], kernel: Sequence[int], stride: Sequence[int]) -> Pairs:
    totals = [
        max((n - 1) // s * s + k - n, 0) for n, k, s in zip(sizes, kernel, stride, strict=True)
    ]
    return [(total // 2, total - total // 2) for total in totals]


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
    x, counts_input = channels_last(input), not (count_include_pad or divisor_override)
    layout = _LAYOUTS[len(sizes)]
    if counts_input and pairs == _same_padding(sizes, kernel, steps):
        return channels_first(tf.nn.avg_pool(x, kernel, steps, "SAME", layout))
    # It has no other padding of its own, and then divides by the whole window.
    means = channels_first(
        tf.nn.avg_pool(tf.pad(x, [(0, 0), *pairs, (0, 0)]), kernel, steps, "VALID", layout)
    )
    counts = pooling_divisors(sizes, kernel, steps, padding, ceil_mode, count_include_pad)
    return means * tf.constant(math.prod(kernel) / (divisor_override or counts), input.dtype)


def _adaptive(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def binding(input: Tensor, *, output_size: OutputSize, return_indices: bool = False) -> Tensor:
        if return_indices:
            raise NotImplementedError("Keras's adaptive pooling gives no indices")
        return pool(input, adaptive_sizes(input.shape[2:], output_size), "channels_first")

    return binding


BINDINGS = {
    "adaptive_avg_pool1d": batched(_adaptive(keras.ops.adaptive_average_pool), 1),
    "adaptive_avg_pool2d": batched(_adaptive(keras.ops.adaptive_average_pool), 2),
    "adaptive_avg_pool3d": batched(_adaptive(keras.ops.adaptive_average_pool), 3),
    "adaptive_max_pool1d": batched(_adaptive(keras.ops.adaptive_max_pool), 1),
    "adaptive_max_pool2d": batched(_adaptive(keras.ops.adaptive_max_pool), 2),
    "adaptive_max_pool3d": batched(_adaptive(keras.ops.adaptive_max_pool), 3),
    "avg_pool1d": batched(avg_pool, 1),
    "avg_pool2d": batched(avg_pool, 2),
    "avg_pool3d": batched(avg_pool, 3),
    "max_pool1d": batched(max_pool, 1),
    "max_pool2d": batched(max_pool, 2),
    "max_pool3d": batched(max_pool, 3),
}
