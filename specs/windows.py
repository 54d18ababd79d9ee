"""Sliding windows over the last axes of an array, for convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xgrad import Array, require

Ints = int | Sequence[int]


def per_axis(name: str, value: Ints, axes: int, least: int = 1) -> tuple[int, ...]:
    """Spell out a parameter that may be one number for all axes, and check it."""
    values = tuple(value) if isinstance(value, Sequence) else (value,)
    values = values * axes if len(values) == 1 else values
    require(
        len(values) == axes and all(type(v) is int and v >= least for v in values),
        f"{name} must be a whole number from {least} up, or {axes} of them",
    )
    return values


def spatial_sizes(x: Array, axes: int) -> tuple[int, ...]:
    """Return the sizes of an image's last axes, which follow its channels and any batch axis."""
    require(
        x.ndim - axes in (1, 2),
        f"the input must have {axes + 2} axes, or {axes + 1} without a batch",
    )
    return tuple(x.shape[-axes:])


def spans(kernel: Sequence[int], dilation: Sequence[int]) -> list[int]:
    return [d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True)]


def widths(x: Array, pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return what padding of the last axes adds to every axis. Negative padding adds nothing."""
    return [(0, 0)] * (x.ndim - len(pairs)) + [(max(a, 0), max(b, 0)) for a, b in pairs]


def padded(x: Array, pairs: Sequence[tuple[int, int]], value: float = 0.0) -> Array:
    return np.pad(x, widths(x, pairs), constant_values=value)


def cropped(x: Array, pairs: Sequence[tuple[int, int]]) -> Array:
    """Cut off what negative padding removes."""
    sizes = x.shape[x.ndim - len(pairs) :]
    ends = [(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(sizes, pairs, strict=True)]
    require(
        all(
            start < stop or start == stop == n == 0
            for n, (start, stop) in zip(sizes, ends, strict=True)
        ),
        "the padding would remove a whole axis",
    )
    return x[(..., *[slice(*end) for end in ends])]


def windows(
    x: Array, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    """Return the array with its last axes as positions, followed by the window's axes."""
    axes, reach = range(-len(kernel), 0), spans(kernel, dilation)
    require(
        all(x.shape[axis] >= reach[axis] for axis in axes),
        "the kernel, with its dilation, is larger than the padded input",
    )
    steps = [slice(None, None, step) for step in (*stride, *dilation)]
    view: Array = sliding_window_view(x, tuple(reach), tuple(axes))
    return view[(..., *steps)]
