"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

import xgrad
from xgrad import Array, Example, require

from .windows import Ints, padded, per_axis, spans, windows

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
    return kernel, per_axis("stride", kernel if stride is None else stride, axes), pads


def _max_pool(
    x: Array, kernel_size: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil: bool
) -> Array:
    axes = x.ndim - 2
    kernel, steps, pads = _geometry(axes, kernel_size, stride, padding)
    gaps = per_axis("dilation", dilation, axes)
    pairs = _padding(x.shape[2:], spans(kernel, gaps), steps, pads, ceil)
    within = tuple(range(-axes, 0))
    inside = windows(padded(np.ones(x.shape[2:]), pairs), kernel, steps, gaps)
    require(inside.any(within).all(), "a dilated window would hold only padding")
    return windows(padded(x, pairs, -np.inf), kernel, steps, gaps).max(within)


@xgrad.spec(
    inputs={"input": "n c w"},
    params={
        "kernel_size": [2, 3, 5],
        "stride": [None, 1, 4],
        "padding": [0, 1, 2],
        "dilation": [1, 2],
        "ceil_mode": [False, True],
    },
    sizes={"n": 2, "c": 3, "w": 13},
)
def max_pool1d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Array:
    """The largest element of each 1-D window."""
    return _max_pool(input, kernel_size, stride, padding, dilation, ceil_mode)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={
        "kernel_size": [2, 3, (3, 2)],
        "stride": [None, 1, 2, (3, 2)],
        "padding": [0, 1, (1, 0)],
        "dilation": [1, 2, (1, 2)],
        "ceil_mode": [False, True],
    },
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
    examples=[
        Example("plain", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2}),
        Example("padded", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2, "padding": 1}),
        Example("image", {"input": (1, 3, 32, 32)}, {"kernel_size": 2, "stride": 2}),
    ],
    workloads=[
        Example(
            "resnet", {"input": (1, 64, 112, 112)}, {"kernel_size": 3, "stride": 2, "padding": 1}
        )
    ],
)
def max_pool2d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Array:
    """The largest element of each 2-D window."""
    return _max_pool(input, kernel_size, stride, padding, dilation, ceil_mode)


def _avg_pool(
    x: Array,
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
    sizes = x.shape[2:]
    kernel, steps, pads = _geometry(len(sizes), kernel_size, stride, padding)
    pairs = _padding(sizes, kernel, steps, pads, ceil)

    def sums(values: Array) -> Array:
        return windows(values, kernel, steps, [1] * len(sizes)).sum(tuple(range(-len(sizes), 0)))

    # The overhang of ceil_mode is never counted, even where the padding is.
    counted = padded(np.ones(sizes), [(pad, pad) for pad in pads], count_padding)
    counted = padded(counted, [(0, after - before) for before, after in pairs])
    return sums(padded(x, pairs)) / (divisor or sums(counted))


@xgrad.spec(
    inputs={"input": "n c w"},
    params={
        "kernel_size": [2, 3, 5],
        "stride": [None, 1, 4],
        "padding": [0, 1, 2],
        "ceil_mode": [False, True],
        "count_include_pad": [True, False],
    },
    sizes={"n": 2, "c": 3, "w": 13},
)
def avg_pool1d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each 1-D window."""
    return _avg_pool(input, kernel_size, stride, padding, ceil_mode, count_include_pad)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={
        "kernel_size": [2, 3, (3, 2)],
        "stride": [None, 1, 2, (3, 2)],
        "padding": [0, 1, (1, 0)],
        "ceil_mode": [False, True],
        "count_include_pad": [True, False],
        "divisor_override": [None, 5],
    },
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
    examples=[
        Example("plain", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2}),
        Example("padded", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2, "padding": 1}),
        # A divisor hides how windows are counted, so pairs of values need not reach these.
        *(
            Example(
                name,
                {"input": (2, 3, 9, 8)},
                {
                    "kernel_size": 3,
                    "stride": 2,
                    "padding": 1,
                    "ceil_mode": True,
                    "count_include_pad": counted,
                },
                loss="random",
            )
            for name, counted in (("overhanging", True), ("overhanging-uncounted", False))
        ),
    ],
)
def avg_pool2d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each 2-D window, or its sum over a given divisor."""
    return _avg_pool(
        input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def _adaptive_windows(
    x: Array, output_size: OutputSize, fill: float
) -> tuple[Array, tuple[int, ...]]:
    """Return the windows, filled up to one size, and the axes that run within them.

    Of m windows over n elements, the i-th runs from floor(i n / m) to ceil((i + 1) n / m).
    """
    sizes = x.shape[2:]
    if isinstance(output_size, Sequence) and len(output_size) == len(sizes):
        output_size = [n if m is None else m for n, m in zip(sizes, output_size, strict=True)]
    counts = per_axis("output_size", cast(Ints, output_size), len(sizes))
    x = padded(x, [(0, 1)] * len(sizes), fill)
    within = range(3, 2 + 2 * len(sizes), 2)
    for axis, n, m in zip(within, sizes, counts, strict=True):
        i = np.arange(m)[:, None]
        starts, stops = i * n // m, -(-(i + 1) * n // m)
        places = starts + np.arange((stops - starts).max())
        x = np.take(x, np.where(places < stops, places, n), axis - 1)
    return x, tuple(within)


def _adaptive_avg_pool(x: Array, output_size: OutputSize) -> Array:
    values, within = _adaptive_windows(x, output_size, 0.0)
    inside, _ = _adaptive_windows(np.ones((1, 1, *x.shape[2:])), output_size, 0.0)
    return values.sum(within) / inside.sum(within)


@xgrad.spec(
    inputs={"input": "n c w"},
    params={"output_size": [4, 1, 5, 17]},
    sizes={"n": 2, "c": 3, "w": 12},
)
def adaptive_avg_pool1d(input: Array, *, output_size: Ints) -> Array:
    """The means of a given number of 1-D windows that cover the input."""
    return _adaptive_avg_pool(input, output_size)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={"output_size": [(3, 4), 1, 5, (None, 3), (12, 7)]},
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
)
def adaptive_avg_pool2d(input: Array, *, output_size: OutputSize) -> Array:
    """The means of a given number of 2-D windows that cover the input."""
    return _adaptive_avg_pool(input, output_size)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={"output_size": [(3, 4), 1, 5, (None, 3), (12, 7)]},
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
)
def adaptive_max_pool2d(input: Array, *, output_size: OutputSize) -> Array:
    """The largest elements of a given number of 2-D windows that cover the input."""
    values, within = _adaptive_windows(input, output_size, -np.inf)
    return values.max(within)
