"""Patches of images, and samples at the points of a grid."""

from __future__ import annotations

import math

import jax
from jax import numpy as jnp
from jax.scipy.ndimage import map_coordinates

from xgrad.adapter import Tensor, per_axis

from ..windows import Ints, batched, convolution_padding


def unfold(
    input: Tensor, *, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Tensor:
    kernel = per_axis(kernel_size, 2)
    patches = jax.lax.conv_general_dilated_patches(
        input,
        kernel,
        per_axis(stride, 2),
        convolution_padding(padding, kernel, dilation),
        rhs_dilation=per_axis(dilation, 2),
    )
    return patches.reshape(*patches.shape[:2], math.prod(patches.shape[2:]))


def grid_sample(
    input: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool | None
) -> Tensor:
    if mode == "bicubic":
        raise NotImplementedError("map_coordinates has no cubic order")
    # It takes positions in pixels, the first axis's first, for one channel.
    positions = [
        (grid[..., k] + 1) / 2 * (n - 1) if align_corners else ((grid[..., k] + 1) * n - 1) / 2
        for k, n in enumerate(input.shape[:1:-1])
    ][::-1]
    if mode == "nearest":  # It would round a half away from zero.
        positions = [jnp.round(along) for along in positions]
    reflection = "mirror" if align_corners else "reflect"
    border = {"zeros": "constant", "border": "nearest"}.get(padding_mode, reflection)
    channels = jax.vmap(map_coordinates, (0, None, None, None))
    return jax.vmap(channels, (0, 0, None, None))(input, positions, int(mode == "bilinear"), border)


BINDINGS = {"grid_sample": grid_sample, "unfold": batched(unfold, 2)}
