"""Resizing, padding and rearranging of images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Literal

import numpy as np

import xgrad
from xgrad import Array, Example, require

from .windows import Ints, cropped, padded, per_axis, widths

Scales = float | Sequence[float]

_LINEAR = {1: "linear", 2: "bilinear"}
_NUMPY_MODES: dict[str, Literal["reflect", "edge", "wrap"]] = {
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}
# A scale stands for the simple fraction that it was rounded from: 0.6 for 3/5.
_LARGEST_DENOMINATOR = 10**9
# The positions along an axis are listed before the output's size is known to xgrad.
_LONGEST = 2**22


def _grid(
    sizes: Sequence[int], size: Ints | None, scale_factor: Scales | None, align_corners: bool | None
) -> list[tuple[int, Fraction]]:
    """Return each axis's number of samples, and their distance in input pixels."""
    require((size is None) != (scale_factor is None), "give either size or scale_factor")
    if size is not None:
        counts = per_axis("size", size, len(sizes))
        steps = [Fraction(n, m) for n, m in zip(sizes, counts, strict=True)]
    else:
        scales = np.array(scale_factor, float)
        require(
            scales.shape in ((), (len(sizes),)) and np.all((scales > 0) & np.isfinite(scales)),
            "scale_factor must be a positive number, or one for each axis",
        )
        factors = np.broadcast_to(scales, len(sizes)).tolist()
        counts = tuple(math.floor(n * s) for n, s in zip(sizes, factors, strict=True))
        require(min(counts) > 0, "the output would be empty")
        require(max(counts) <= _LONGEST, f"an axis would pass the limit of {_LONGEST:,} pixels")
        steps = [1 / Fraction(s).limit_denominator(_LARGEST_DENOMINATOR) for s in factors]
    if align_corners:
        steps = [Fraction(n - 1, max(m - 1, 1)) for n, m in zip(sizes, counts, strict=True)]
    return list(zip(counts, steps, strict=True))


def _pixels(x: Array, axis: int, places: Array) -> Array:
    return np.take(x, np.clip(places, 0, x.shape[axis] - 1).astype(int), axis)


def _blend(x: Array, axis: int, left: Array, weight: Array) -> Array:
    weight = weight.reshape(-1, *[1] * (x.ndim - 1 - axis))
    return (1 - weight) * _pixels(x, axis, left) + weight * _pixels(x, axis, left + 1)


def _positions(count: int, step: Fraction, centre: float) -> Array:
    """Return the samples' distances from the edge. Those that are whole come out exact."""
    return (np.arange(count) + centre) * step.numerator / step.denominator


def _rounded_positions(
    left_of: Callable[[Array], Array], input: Array, *, mode: str, **options: Any
) -> Array:
    """Linear interpolation with each sample's position computed in floating point.

    Its weights are off in proportion to that position, and a position that falls on a pixel
    may round to either side.
    """
    require(mode in _LINEAR.values(), "only weights can be rounded")
    x, centre = input, 0.0 if options["align_corners"] else 0.5
    for axis, (count, step) in enumerate(_grid(input.shape[2:], **options), start=2):
        left = left_of(_positions(count, step, centre) - centre)
        computed = (np.zeros_like(x, shape=count) + np.arange(count) + centre) * float(step)
        x = _blend(x, axis, left, computed - centre - left)
    return x


@xgrad.spec(
    inputs={"input": ["n c h w", "n c w"]},
    params={
        "size": [None, 10, (3, 11)],
        "scale_factor": [2, None, 1.5, (2.1, 0.6)],
        "mode": ["nearest", "bilinear", "linear", "nearest-exact"],
        "align_corners": [None, False, True],
    },
    sizes={"n": 2, "c": 3, "h": 5, "w": 7},
    examples=[Example("doubling", {"input": (3, 2, 3, 3)}, {"scale_factor": 2})],
    spellings=[
        functools.partial(_rounded_positions, np.floor),
        functools.partial(_rounded_positions, lambda position: np.ceil(position) - 1),
    ],
)
def interpolate(
    input: Array,
    *,
    size: Ints | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Array:
    """Resizing by nearest neighbours or linear interpolation, without antialiasing."""
    modes = ("nearest", "nearest-exact", _LINEAR[input.ndim - 2])
    require(mode in modes, f"for this input, mode must be one of {', '.join(modes)}")
    linear = mode == modes[-1]
    require(linear or align_corners is None, "align_corners goes only with a linear mode")
    x, centre = input, 0.0 if align_corners or mode == "nearest" else 0.5
    grid = _grid(input.shape[2:], size, scale_factor, align_corners)
    for axis, (count, step) in enumerate(grid, start=2):
        positions = _positions(count, step, centre)
        if linear:
            x = _blend(x, axis, *np.divmod(np.maximum(positions - centre, 0), 1))
        else:
            x = _pixels(x, axis, np.floor(positions))
    return x


@xgrad.spec(
    inputs={"input": ["n c h w", "c h w"]},
    params={
        "pad": [(1, 2, 3, 0), (4, 1), (-1, 2, 1, -2), (0, 5, 1, 1, 2, 1)],
        "mode": ["constant", "reflect", "replicate", "circular"],
        "value": [None, 0.25, -0.1],
    },
    sizes={"n": 2, "c": 3, "h": 5, "w": 6},
)
def pad(
    input: Array, *, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Array:
    """A border before and after each of the last axes, the last first; negative widths crop."""
    require(
        isinstance(pad, Sequence)
        and all(type(p) is int for p in pad)
        and len(pad) % 2 == 0
        and 0 < len(pad) <= 2 * input.ndim,
        "pad must be two whole numbers for each of the last few axes",
    )
    pairs = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    x = cropped(input, pairs)
    if mode == "constant":
        return padded(x, pairs, value or 0.0)
    require(mode in _NUMPY_MODES, f"mode must be one of constant, {', '.join(_NUMPY_MODES)}")
    require(not value, "value goes only with mode='constant'")
    require(x.ndim - len(pairs) in (1, 2), f"mode={mode!r} pads all axes but the first one or two")
    room = np.subtract(x.shape, mode == "reflect")
    require(
        mode == "replicate" or np.all(np.max(widths(x, pairs), 1) <= room),
        f"the input is too small to fill that border in mode={mode!r}",
    )
    return np.pad(x, widths(x, pairs), _NUMPY_MODES[mode])


@xgrad.spec(
    inputs={"input": "... c*upscale_factor*upscale_factor h w"},
    params={"upscale_factor": [2, 3, 1]},
    sizes={"...": 2, "c": 3, "h": 4, "w": 5},
)
def pixel_shuffle(input: Array, *, upscale_factor: int) -> Array:
    """Each run of r * r channels becomes one channel of r x r blocks of pixels."""
    (r,) = per_axis("upscale_factor", upscale_factor, 1)
    *batch, _, height, width = input.shape
    blocks = input.reshape(-1, r, r, height, width).transpose(0, 3, 1, 4, 2)
    return blocks.reshape(*batch, -1, height * r, width * r)
