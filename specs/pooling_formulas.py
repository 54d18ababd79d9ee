"""Pooling over any number of last axes, for the 1-D, 2-D and 3-D ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from xgrad import Array, require

from .windows import Ints, padded, per_axis, spans, spatial_sizes, windows

OutputSize = int | Sequence[int | None]  # None keeps an axis's size.


def _padding(
    sizes: Sequence[int],
    reach: Sequence[int],
    steps: Sequence[int],
    pads: Sequence[int],
    ceil: bool,
) -> list[tuple[int, int]]:
    """With ``ceil``, add room for a last, overhanging window that starts in the input."""
    pairs = []
    for n, span, step, pad in zip(sizes, reach, steps, pads, strict=True):
        overhang = -(n + 2 * pad - span) % step
        starts_inside = n + 2 * pad + overhang - span < n + pad
        pairs.append((pad, pad + (overhang if ceil and starts_inside else 0)))
    return pairs


def _geometry(
    axes: int, kernel_size: Ints, stride: Ints | None, padding: Ints
) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    kernel = per_axis("kernel_size", kernel_size, axes)
    pads = per_axis("padding", padding, axes, least=0)
    require(np.all(np.multiply(2, pads) <= kernel), "padding may be at most half the kernel")
    steps = kernel if stride is None or stride in ((), []) else stride
    return kernel, per_axis("stride", steps, axes), pads


def _flat(windows: Array, axes: int) -> Array:
    """Join the axes that run within a window. Some frameworks take no more than six axes."""
    return windows.reshape(*windows.shape[:-axes], math.prod(windows.shape[-axes:]))


def _largest(
    x: Array, axes: int, windows_of: Callable[[Array, float], Array], return_indices: bool
) -> Array:
    """Return each window's maximum, and if asked its flat position within its channel.

    As in PyTorch, that is the position of the first maximum, or of the last NaN.
    """
    values = windows_of(x, -np.inf)
    if not return_indices:
        return values.max(-1)
    sizes = x.shape[-axes:]
    places = windows_of(np.arange(math.prod(sizes), dtype=float).reshape(sizes), np.inf)
    winners = np.where(values == values.max(-1, keepdims=True), places, np.inf)
    indices = abs(np.where(np.isnan(values), -places, winners).min(-1))
    return values.max(-1), indices.astype(np.int64)


def at_positions(axes: int) -> Callable[..., Array]:
    """Return the function that looks up flat positions within each channel."""

    def selected(indices: Array, input: Array, **_: object) -> Array:
        return np.take_along_axis(_flat(input, axes), _flat(indices, axes), -1)

    return selected


def max_pool(
    x: Array,
    axes: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil: bool,
    return_indices: bool = False,
) -> Array:
    sizes, gaps = spatial_sizes(x, axes), per_axis("dilation", dilation, axes)
    kernel, steps, pads = _geometry(axes, kernel_size, stride, padding)
    pairs = _padding(sizes, spans(kernel, gaps), steps, pads, ceil)

    def windows_of(values: Array, fill: float) -> Array:
        return _flat(windows(padded(values, pairs, fill), kernel, steps, gaps), axes)

    inside = windows_of(np.ones(sizes), 0).any(-1)
    require(inside.all(), "a dilated window would hold only padding")
    return _largest(x, axes, windows_of, return_indices)


def avg_pool(
    x: Array,
    axes: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Array:
    require(
        divisor is None or (type(divisor) is int and divisor),
        "the divisor must be a whole number, not 0",
    )
    sizes = spatial_sizes(x, axes)
    kernel, steps, pads = _geometry(axes, kernel_size, stride, padding)
    require(axes < 3 or np.all(np.less_equal(kernel, sizes)), "the kernel is larger than the input")
    pairs = _padding(sizes, kernel, steps, pads, ceil)

    def sums(values: Array) -> Array:
        return _flat(windows(values, kernel, steps, [1] * axes), axes).sum(-1)

    # The overhang of ceil_mode is never counted, even where the padding is.
    counted = padded(np.ones(sizes), [(pad, pad) for pad in pads], count_padding)
    counted = padded(counted, [(0, after - before) for before, after in pairs])
    return sums(padded(x, pairs)) / (divisor or sums(counted))


def lp_pool(
    x: Array, axes: int, p: float, kernel_size: Ints, stride: Ints | None, ceil: bool
) -> Array:
    """As in PyTorch, powers keep their sign, and an overhanging window counts as a whole one."""
    require(p != 0, "norm_type may not be 0")
    if abs(p) == np.inf:
        sign = math.copysign(1, p)
        return sign * max_pool(sign * abs(x), axes, kernel_size, stride, 0, 1, ceil)
    count = math.prod(per_axis("kernel_size", kernel_size, axes))
    total = avg_pool(x**p, axes, kernel_size, stride, 0, ceil, True) * count
    if p == 1:
        return total
    # At a sum of zero the chain rule gives 0 times infinity; PyTorch defines the slope as 0.
    zero = (total == 0) & (p > 0)
    return np.where(zero, 0, np.where(zero, 1, total) ** (1 / p))


def _adaptive_windows(
    x: Array, axes: int, output_size: OutputSize, fill: float
) -> tuple[Array, tuple[int, ...]]:
    """Return the windows, filled up to one size, and the axes that run within them.

    Of m windows over n elements, the i-th runs from floor(i n / m) to ceil((i + 1) n / m).
    """
    sizes, first = x.shape[-axes:], x.ndim - axes
    if isinstance(output_size, Sequence) and len(output_size) == axes:
        output_size = [n if m is None else m for n, m in zip(sizes, output_size, strict=True)]
    counts = per_axis("output_size", cast(Ints, output_size), axes)
    x = padded(x, [(0, 1)] * axes, fill)
    within = range(first + 1, first + 2 * axes, 2)
    for axis, n, m in zip(within, sizes, counts, strict=True):
        i = np.arange(m)[:, None]
        starts, stops = i * n // m, -(-(i + 1) * n // m)
        places = starts + np.arange((stops - starts).max())
        x = np.take(x, np.where(places < stops, places, n), axis - 1)
    return x, tuple(within)


def _joined(windows: Array, within: Sequence[int]) -> Array:
    return _flat(np.moveaxis(windows, within, tuple(range(-len(within), 0))), len(within))


def adaptive_avg_pool(x: Array, axes: int, output_size: OutputSize) -> Array:
    def sums(values: Array) -> Array:
        windows, within = _adaptive_windows(values, axes, output_size, 0.0)
        return windows.sum(within) if axes < 3 else _joined(windows, within).sum(-1)

    counts = sums(np.ones(spatial_sizes(x, axes)))
    return sums(x) / counts


def adaptive_max_pool(x: Array, axes: int, output_size: OutputSize, return_indices: bool) -> Array:
    def windows_of(values: Array, fill: float) -> Array:
        return _joined(*_adaptive_windows(values, axes, output_size, fill))

    spatial_sizes(x, axes)
    return _largest(x, axes, windows_of, return_indices)
