"""Sampling images at the points of a grid, as spatial transformers do."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Real, require

from .resampling import cubic

_MODES = ("bilinear", "nearest", "bicubic")
_PADDING_MODES = ("zeros", "border", "reflection")
# Where an axis's positions end or wrap, in pixels before its first. It is no kink of any mode.
_MARGIN = 2.3
# A cubic reads this many pixels on each side.
_REACH = 2


def _near_the_image(grid: Array, names: Mapping[str, Any]) -> Array:
    """Far out, a coordinate has no digits left for a pixel, and a NaN has no agreed meaning."""
    return np.fmod(np.nan_to_num(grid), 4)


def _extended(n: int, padding_mode: str, align_corners: bool, positions: Array) -> Array:
    """Continue an axis beyond its ends.

    Return places along it, the pixel at each, and equivalent positions within those places.
    """
    period = max(2 * (n - align_corners), 1) if padding_mode == "reflection" else 0
    if period:
        positions = positions - period * np.floor((positions + _MARGIN) / period)
    elif padding_mode == "border":  # Whole steps, since a cubic's slope is zero only by cancelling.
        below, above = np.floor(positions + _MARGIN), np.floor(n - 1 + _MARGIN - positions)
        positions = positions - np.where(below < -0.5, below, 0) + np.where(above < -0.5, above, 0)
    else:
        positions = np.clip(positions, -_MARGIN, n - 1 + _MARGIN)
    margin = math.floor(_MARGIN) + _REACH
    places = np.arange(-margin, max(n, period) + margin)
    if period:
        pixels = np.minimum(places % period, period - (not align_corners) - places % period)
    else:
        pixels = places if padding_mode == "zeros" else np.clip(places, 0, n - 1)
    return places, pixels, positions[..., None]


def _weights(mode: str, places: Array, pixels: Array, positions: Array) -> Array:
    """Return the weight of each place. One comparison decides each kink, so it is one tie."""
    if mode == "bicubic":
        return cubic(abs(positions - places))
    if mode == "nearest":  # A half goes to the even pixel.
        edges, to_even = np.append(places, places[-1] + 1) - 0.5, np.append(pixels, 0) % 2 == 0
        beyond = np.where(to_even, positions >= edges, positions > edges)
        return np.where(beyond, 1.0, 0.0)[..., :-1] - np.where(beyond, 1.0, 0.0)[..., 1:]
    beyond = positions >= np.arange(places[0] - 1, places[-1] + 2)
    rising = np.where(beyond[..., :-2], positions - (places - 1), 0)
    return np.where(beyond[..., 1:-1], np.where(beyond[..., 2:], 0, places + 1 - positions), rising)


@xgrad.spec(
    inputs={
        "input": ["n c h w", "n c d h w"],
        "grid": Real(["n p q 2", "n r p q 3"], transform=_near_the_image),
    },
    params={"mode": _MODES, "padding_mode": _PADDING_MODES, "align_corners": [False, True]},
    # An image is not stretched, since a 16-bit coordinate cannot tell a long axis's pixels apart.
    sizes={"n": 2, "c": 4, "d": [2], "h": [4, 1], "w": [5, 1], "r": [2], "p": 3, "q": 2},
    examples=[
        Example("tall", {"input": (2, 2, 6, 3), "grid": (2, 3, 5, 2)}, loss="random"),
        Example("deep", {"input": (1, 2, 5, 4, 3), "grid": (1, 2, 3, 4, 3)}, loss="random"),
    ],
    empty="n",
)
def grid_sample(
    input: Array,
    grid: Array,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:
    """The image at each point of a grid. Coordinates run from -1 to 1, the last axis's first.

    No index may depend on a float, so every point has a weight for every pixel.
    """
    require(mode in _MODES, f"mode must be one of {', '.join(_MODES)}")
    require(padding_mode in _PADDING_MODES, f"padding_mode is one of {', '.join(_PADDING_MODES)}")
    require(mode != "bicubic" or input.ndim == 4, "bicubic needs an input of 4 axes")
    points = grid.reshape(len(grid), 1, math.prod(grid.shape[1:-1]), grid.shape[-1])
    x = input[:, :, None]
    for k, n in enumerate(input.shape[:1:-1]):
        shifted = points[..., k] + 1
        positions = shifted / 2 * (n - 1) if align_corners else (shifted * n - 1) / 2
        places, pixels, positions = _extended(n, padding_mode, bool(align_corners), positions)
        inside = (pixels >= 0) & (pixels < n)
        weights = _weights(mode, places, pixels, positions)[..., inside]
        weights = weights.reshape(*points.shape[:3], *[1] * (x.ndim - 4), inside.sum())
        x = x[..., pixels[inside]]
        # A pixel that is not read may be anything.
        x = (np.where(np.isfinite(x) | (weights != 0), x, 0) * weights).sum(-1)
    return x.reshape(*input.shape[:2], *grid.shape[1:-1])


@xgrad.spec(
    inputs={"theta": ["n 2 3", "n 3 4"]},
    params={"size": xgrad.Shape(["n c h w", "n c d h w"]), "align_corners": [False, True]},
    sizes={"n": 2, "c": [3], "d": 3, "h": 4, "w": 5},
    examples=[
        Example("deep", {"theta": (2, 3, 4)}, {"size": (2, 3, 5, 4, 3)}, loss="random"),
        Example("tall", {"theta": (2, 2, 3)}, {"size": (2, 3, 5, 4)}, loss="random"),
    ],
    workloads=[Example("batch", {"theta": (512, 2, 3)}, {"size": (512, 3, 28, 28)})],
)
def affine_grid(theta: Array, size: Sequence[int], *, align_corners: bool | None = None) -> Array:
    """The grid for grid_sample that maps each pixel's coordinates by a matrix and a shift."""
    lines = []
    for axis, n in reversed(list(enumerate(size[2:]))):
        step = 2 / max(n - 1, 1) if align_corners else 2 / n
        # Kernels step from one end, so that a coordinate near 0 has the rounding of 1.
        line = (np.zeros_like(theta, shape=n) + np.arange(n)) * step - (n - 1) * step / 2
        lines.append(np.broadcast_to(line.reshape(n, *[1] * (len(size) - 3 - axis)), size[2:]))
    points = np.stack([*lines, np.ones_like(lines[0])], -1).reshape(-1, len(size) - 1)
    return (points @ theta.mT).reshape(len(theta), *size[2:], len(size) - 2)
