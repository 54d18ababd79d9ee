"""Resizing, padding and rearranging of images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Literal

import numpy as np

import xgrad
from xgrad import Array, Example, Variant, require

from .pooling_formulas import adaptive_avg_pool
from .windows import Ints, cropped, padded, per_axis, widths

Scales = float | Sequence[float]

_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
_NUMPY_MODES: dict[str, Literal["reflect", "wrap"]] = {"reflect": "reflect", "circular": "wrap"}
_PADDING_MODES = ("constant", "reflect", "replicate", "circular")
# A scale stands for the simple fraction that it was rounded from: 0.6 for 3/5.
_LARGEST_DENOMINATOR = 10**9
# The positions along an axis are listed before the output's size is known to xgrad.
_LONGEST = 2**22


def _grid(
    sizes: Sequence[int],
    size: Ints | None,
    scale_factor: Scales | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None = None,
) -> list[tuple[int, Fraction]]:
    """Return each axis's number of samples, and their distance in input pixels."""
    require((size is None) != (scale_factor is None), "give either size or scale_factor")
    if size is not None:
        require(not recompute_scale_factor, "recompute_scale_factor needs a scale_factor")
        counts = per_axis("size", size, len(sizes))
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
    if size is not None or recompute_scale_factor:
        steps = [Fraction(n, m) for n, m in zip(sizes, counts, strict=True)]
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


def cubic(distance: Array, a: float = -0.75) -> Array:
    """Keys's kernel, for a distance that is not negative."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _filtered(
    x: Array, axis: int, left: Array, offset: Array, step: float, mode: str, antialias: bool
) -> Array:
    """Weigh the pixels around each sample, which lies ``offset`` beyond the pixel ``left``.

    As in Pillow, antialiasing widens the kernel, drops what lies outside, and has another cubic.
    """
    width = max(step, 1) if antialias else 1
    reach = math.ceil(width * (2 if mode == "bicubic" else 1))
    taps = np.arange(1 - reach, reach + 1)
    places, distances = left[:, None] + taps, abs(offset[:, None] - taps) / width
    if mode == "bicubic":
        weights = cubic(distances, -0.5 if antialias else -0.75)
    else:
        weights = np.maximum(1 - distances, 0)
    if antialias:
        weights = np.where((places >= 0) & (places < x.shape[axis]), weights, 0)
        weights = weights / weights.sum(-1, keepdims=True)
    weights = weights.reshape(*places.shape, *[1] * (x.ndim - 1 - axis))
    return (weights * _pixels(x, axis, places)).sum(axis + 1)


def _rounded_positions(
    left_of: Callable[[Array], Array],
    input: Array,
    *,
    mode: str,
    antialias: bool = False,
    **options: Any,
) -> Array:
    """Interpolation with each sample's position computed in floating point.

    Its weights are off in proportion to that position, and a position that falls on a pixel
    may round to either side.
    """
    require(mode in (*_LINEAR.values(), "bicubic"), "only weights can be rounded")
    x, centre = input, 0.0 if options["align_corners"] and not antialias else 0.5
    for axis, (count, step) in enumerate(_grid(input.shape[2:], **options), start=2):
        left = left_of(_positions(count, step, centre) - centre)
        computed = (np.zeros_like(x, shape=count) + np.arange(count) + centre) * float(step)
        if mode == "bicubic" or antialias:
            x = _filtered(x, axis, left, computed - centre - left, float(step), mode, antialias)
        else:
            x = _blend(x, axis, left, computed - centre - left)
    return x


def _resizing(pattern: str, sizes: dict[str, int], **params: list[Any]) -> Variant:
    plain: dict[str, list[Any]] = {"size": [None], "scale_factor": [None], "align_corners": [None]}
    return Variant(
        inputs={"input": pattern},
        params=plain | params,
        sizes=sizes,
        families=["offset", "channels_last"],
    )


_TALL = {"h": 9, "w": 6}
_RESIZINGS = [
    _resizing("n c h w", _TALL, mode=["bilinear", "nearest", "area"], size=[(11, 3), (3, 2)]),
    _resizing("n c h w", {}, mode=["bicubic"], size=[(3, 11), (10, 4)], align_corners=[None, True]),
    _resizing(
        "n c h w",
        _TALL,
        mode=["bicubic", "bilinear", "nearest"],
        scale_factor=[(0.6, 1.7)],
        recompute_scale_factor=[None, True],
    ),
    _resizing(
        "n c h w", _TALL, mode=["bilinear", "bicubic"], size=[(4, 11), (2, 4)], antialias=[True]
    ),
    _resizing(
        "n c d h w",
        {"d": 3, "h": 4, "w": 5},
        mode=["trilinear"],
        size=[(2, 5, 7), (7, 5, 2)],
        align_corners=[None, True],
    ),
    _resizing(
        "n c d h w",
        {"d": 5, "h": 4, "w": 3},
        mode=["nearest", "nearest-exact", "area"],
        scale_factor=[(1, 2, 3), (2, 1.5, 1)],
    ),
]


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
    variants=_RESIZINGS,
    empty="n",
)
def interpolate(
    input: Array,
    *,
    size: Ints | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Resizing by nearest neighbours, means over areas, or linear or cubic interpolation."""
    axes = input.ndim - 2
    require(axes in _LINEAR, "the input must have 3, 4 or 5 axes")
    smooth = (_LINEAR[axes], "bicubic") if axes == 2 else (_LINEAR[axes],)
    modes = ("nearest", "nearest-exact", "area", *smooth)
    require(mode in modes, f"for this input, mode must be one of {', '.join(modes)}")
    require(mode in smooth or align_corners is None, "align_corners needs a linear or cubic mode")
    require(not antialias or mode in ("bilinear", "bicubic"), "antialias needs bilinear or bicubic")
    grid = _grid(input.shape[2:], size, scale_factor, align_corners, recompute_scale_factor)
    if mode == "area":
        return adaptive_avg_pool(input, axes, [count for count, _ in grid])
    # With antialiasing, PyTorch lets align_corners change only the distance between samples.
    x, centre = input, 0.0 if (align_corners and not antialias) or mode == "nearest" else 0.5
    for axis, (count, step) in enumerate(grid, start=2):
        positions = _positions(count, step, centre)
        if mode == "bicubic" or antialias:
            left, offset = np.divmod(positions - centre, 1)
            x = _filtered(x, axis, left, offset, float(step), mode, antialias)
        elif mode in smooth:
            x = _blend(x, axis, *np.divmod(np.maximum(positions - centre, 0), 1))
        else:
            x = _pixels(x, axis, np.floor(positions))
    return x


@xgrad.spec(
    inputs={"input": ["n c h w", "c h w"]},
    params={
        "pad": [(1, 2, 3, 0), (4, 1), (-1, 2, 1, -2), (0, 5, 1, 1, 2, 1)],
        "mode": _PADDING_MODES,
        "value": [None, 0.25, -0.1],
    },
    sizes={"n": 2, "c": 3, "h": 5, "w": 6},
    variants=[
        Variant(
            params={"pad": [(1, 4), (0, 3, 2, 1), (2, 1, 1, 3)], "value": [None]}, sizes={"h": 7}
        ),
        Variant(
            inputs={"input": "n c d h w"},
            params={"pad": [(0, 1, 2, 3, 4, 5), (5, 4, 3, 2, 1, 0)], "value": [None]},
            sizes={"c": 2, "d": 6, "h": 5, "w": 7},
        ),
        Variant(
            inputs={"input": "n c d h w"},
            params={"pad": [(1, 2)], "mode": ["constant"], "value": [None]},
            sizes={"d": 4, "h": 7, "w": 3},
        ),
        Variant(
            inputs={"input": "1 1 h w"},
            params={"pad": [(-1, 2, 1, -2)], "mode": ["replicate"], "value": [None]},
            families=["one"],
        ),
        Variant(params={"pad": [(-7, 9, 2, -6)], "mode": ["replicate"], "value": [None]}),
    ],
    empty="n",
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
    if mode == "constant":
        return padded(cropped(input, pairs), pairs, value or 0.0)
    require(mode in _PADDING_MODES, f"mode must be one of {', '.join(_PADDING_MODES)}")
    require(not value, "value goes only with mode='constant'")
    kept = input.ndim - len(pairs)
    require(kept in (1, 2), f"mode={mode!r} pads all axes but the first one or two")
    if mode == "replicate":  # The edge may itself be cropped.
        return cropped(np.pad(input, widths(input, pairs), "edge"), pairs)
    x = cropped(input, pairs)
    require(
        np.all(np.max(pairs, 1) <= np.subtract(x.shape[kept:], mode == "reflect")),
        f"the input is too small to fill that border in mode={mode!r}",
    )
    return np.pad(x, widths(x, pairs), _NUMPY_MODES[mode])


@xgrad.spec(
    inputs={"input": "... c*upscale_factor*upscale_factor h w"},
    params={"upscale_factor": [2, 3, 1]},
    sizes={"...": 2, "c": 3, "h": 4, "w": 5},
    variants=[Variant(sizes={"h": 6})],
    empty="...",
)
def pixel_shuffle(input: Array, *, upscale_factor: int) -> Array:
    """Each run of r * r channels becomes one channel of r x r blocks of pixels."""
    (r,) = per_axis("upscale_factor", upscale_factor, 1)
    *batch, channels, height, width = input.shape
    shape = (math.prod(batch) * channels // r**2, r, r, height, width)
    blocks = input.reshape(shape).transpose(0, 3, 1, 4, 2)
    return blocks.reshape(*batch, channels // r**2, height * r, width * r)


@xgrad.spec(
    inputs={"input": "... c h*downscale_factor w*downscale_factor"},
    params={"downscale_factor": [2, 3, 1]},
    sizes={"...": 2, "c": 3, "h": 4, "w": 5},
    variants=[Variant(sizes={"h": 6})],
    empty="...",
)
def pixel_unshuffle(input: Array, *, downscale_factor: int) -> Array:
    """Each channel of r x r blocks of pixels becomes a run of r * r channels."""
    (r,) = per_axis("downscale_factor", downscale_factor, 1)
    *batch, channels, height, width = input.shape
    shape = (math.prod(batch) * channels, height // r, r, width // r, r)
    blocks = input.reshape(shape).transpose(0, 2, 4, 1, 3)
    return blocks.reshape(*batch, channels * r**2, height // r, width // r)


@xgrad.spec(
    inputs={"input": ["n groups*c h w", "n groups*c w"]},
    params={"groups": [2, 4, 1]},
    sizes={"n": 2, "c": 3, "h": 4, "w": 5},
    variants=[Variant(sizes={"h": 6})],
    empty="n",
)
def channel_shuffle(input: Array, *, groups: int) -> Array:
    """The channels, dealt out from their groups in turn."""
    (count,) = per_axis("groups", groups, 1)
    return input[:, np.arange(input.shape[1]).reshape(count, -1).T.ravel()]
