"""Resizing, padding and rearranging of images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xgrad.adapter import Tensor, per_axis

from ..windows import Ints, Scales, batched, borders, crops_and_widths, fills_output, resized
from .operators import integers, like, run
from .primitives import reshape

_PADDING_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_METHODS = {"nearest": "nearest", "nearest-exact": "nearest", "bicubic": "cubic"}


def interpolate(
    input: Tensor,
    *,
    size: Ints | None,
    scale_factor: Scales | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    if mode == "area" or (antialias and align_corners):
        raise NotImplementedError("Resize has no such filter")
    sizes = input.shape[2:]
    counts, scales = resized(sizes, size, scale_factor, recompute_scale_factor)
    grid = "align_corners" if align_corners else "half_pixel"
    options = {
        "mode": _METHODS.get(mode, "linear"),
        "coordinate_transformation_mode": "asymmetric" if mode == "nearest" else grid,
        "nearest_mode": "floor" if mode == "nearest" else "round_prefer_ceil",
    }
    # PyTorch's antialiasing filters are Pillow's.
    filters = {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1} if antialias else {}
    if align_corners or fills_output(sizes, counts, scales):
        target = [None, integers([*input.shape[:2], *counts])]
    else:
        target = [np.array([1, 1, *scales], np.float32)]
    return run("Resize", input, None, *target, **options, **filters)


def pad(input: Tensor, *, pad: Sequence[int], mode: str, value: float | None) -> Tensor:
    if mode == "constant":
        pairs, fill = borders(pad, input.ndim), like(value, input)
    else:
        kept, pairs = crops_and_widths(input.shape, pad)
        input, fill = input[kept], None
    widths = integers([pair[side] for side in (0, 1) for pair in pairs])
    return run("Pad", input, widths, fill, mode=_PADDING_MODES.get(mode, mode))


def pixel_shuffle(input: Tensor, *, upscale_factor: int) -> Tensor:
    images = reshape(input, (math.prod(input.shape[:-3]), *input.shape[-3:]))
    y = run("DepthToSpace", images, blocksize=upscale_factor, mode="CRD")
    return reshape(y, (*input.shape[:-3], *y.shape[1:]))


def pixel_unshuffle(input: Tensor, *, downscale_factor: int) -> Tensor:
    # SpaceToDepth orders its output by place and then by channel, so each channel goes alone.
    images = reshape(input, (math.prod(input.shape[:-2]), 1, *input.shape[-2:]))
    y = run("SpaceToDepth", images, blocksize=downscale_factor)
    return reshape(y, (*input.shape[:-3], input.shape[-3] * y.shape[1], *y.shape[2:]))


def grid_sample(
    input: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool | None
) -> Tensor:
    options = {"padding_mode": padding_mode, "align_corners": int(bool(align_corners))}
    return run("GridSample", input, grid, mode=mode.removeprefix("bi"), **options)


def affine_grid(theta: Tensor, size: Sequence[int], *, align_corners: bool | None) -> Tensor:
    if align_corners and 1 in size[2:]:
        raise NotImplementedError("AffineGrid does not say where a single pixel's corners align")
    return run("AffineGrid", theta, integers(size), align_corners=int(bool(align_corners)))


def fold(input: Tensor, *, output_size: Ints, kernel_size: Ints, **window: Any) -> Tensor:
    shapes = (integers(per_axis(one, 2)) for one in (output_size, kernel_size))
    dilations, pads, strides = (per_axis(window[k], 2) for k in ("dilation", "padding", "stride"))
    return run("Col2Im", input, *shapes, dilations=dilations, pads=pads * 2, strides=strides)


BINDINGS = {
    "interpolate": interpolate,
    "pad": pad,
    "pixel_shuffle": pixel_shuffle,
    "pixel_unshuffle": pixel_unshuffle,
    "grid_sample": grid_sample,
    "affine_grid": affine_grid,
    "fold": batched(fold, 1),
}
