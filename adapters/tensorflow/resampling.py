"""Resizing, padding and rearranging of images."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import tensorflow as tf

from xgrad.adapter import Tensor, per_axis

from ..windows import (
    Ints,
    Scales,
    batched,
    crops_and_widths,
    fills_output,
    refuse_partial_pixels,
    resized,
)
from .channels import channels_first, channels_last

_RESIZINGS = {
    **dict.fromkeys(("nearest", "nearest-exact"), "ResizeNearestNeighbor"),
    **dict.fromkeys(("linear", "bilinear"), "ResizeBilinear"),
    "bicubic": "ResizeBicubic",
}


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
    sizes = input.shape[2:]
    counts, scales = resized(sizes, size, scale_factor, recompute_scale_factor)
    if len(sizes) == 3:
        raise NotImplementedError("TensorFlow resizes two axes at most")
    if mode == "area":
        refuse_partial_pixels(sizes, counts)
    elif not align_corners and not fills_output(sizes, counts, scales):
        raise NotImplementedError("TensorFlow resizes only to a size, not by a fraction of a pixel")
    if antialias and align_corners:
        raise NotImplementedError("tf.image.resize does not align corners")
    if mode == "bicubic" and not (antialias or align_corners):
        raise NotImplementedError("between pixels' centres, TensorFlow has another cubic")
    images, shape = (
        channels_last(input if len(sizes) == 2 else input[:, :, None]),
        (1, *counts)[-2:],
    )
    if antialias or mode == "area":
        output = tf.image.resize(images, shape, mode, antialias=antialias)
    else:  # tf.image.resize calls the same ops, but fixes both of these flags.
        output = getattr(tf.raw_ops, _RESIZINGS[mode])(
            images=images,
            size=shape,
            align_corners=bool(align_corners),
            half_pixel_centers=mode != "nearest" and not align_corners,
        )
    output = tf.cast(channels_first(output), input.dtype)  # Most of them always give float32.
    return tf.reshape(output, (*input.shape[:2], *counts))


def pad(input: Tensor, *, pad: Sequence[int], mode: str, value: float | None) -> Tensor:
    if mode not in ("constant", "reflect"):
        raise NotImplementedError(f"tf.pad has no {mode} mode")
    kept, widths = crops_and_widths(input.shape, pad)
    return tf.pad(input[kept], widths, mode.upper(), value or 0)


def pixel_shuffle(input: Tensor, *, upscale_factor: int) -> Tensor:
    if upscale_factor == 1:
        raise NotImplementedError("TensorFlow's depth_to_space needs blocks of at least 2")
    *batch, channels, height, width = input.shape
    # Its blocks are the slow part of the channel axis, not the fast one.
    area = upscale_factor**2
    x = tf.transpose(
        tf.reshape(input, (-1, channels // area, area, height, width)), (0, 3, 4, 2, 1)
    )
    output = tf.nn.depth_to_space(tf.reshape(x, (-1, height, width, channels)), upscale_factor)
    return tf.reshape(channels_first(output), (*batch, channels // area, *output.shape[1:3]))


def pixel_unshuffle(input: Tensor, *, downscale_factor: int) -> Tensor:
    if downscale_factor == 1:
        raise NotImplementedError("TensorFlow's space_to_depth needs blocks of at least 2")
    *batch, channels, height, width = input.shape
    # Its blocks become the slow part of the channel axis, so each channel goes alone.
    output = tf.nn.space_to_depth(tf.reshape(input, (-1, height, width, 1)), downscale_factor)
    return tf.reshape(
        channels_first(output), (*batch, channels * output.shape[3], *output.shape[1:3])
    )


def unfold(input: Tensor, **options: Ints) -> Tensor:
    return keras.ops.unfold(input, **{k: per_axis(v, 2) for k, v in options.items()})


def fold(input: Tensor, **options: Ints) -> Tensor:
    return keras.ops.fold(input, **{k: per_axis(v, 2) for k, v in options.items()})


BINDINGS = {
    "fold": batched(fold, 1),
    "interpolate": interpolate,
    "pad": pad,
    "pixel_shuffle": pixel_shuffle,
    "pixel_unshuffle": pixel_unshuffle,
    "unfold": batched(unfold, 2),
}
