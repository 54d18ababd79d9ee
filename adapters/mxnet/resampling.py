"""Resizing, padding and rearranging of images."""

from __future__ import annotations

from collections.abc import Sequence

from xgrad.adapter import Tensor, per_axis

from ..windows import Ints, Scales, crops_and_widths, fills_output, resized
from .batches import batched
from .hybrid import F
from .pooling import adaptive_avg_pool1d, adaptive_avg_pool2d

_PADDING_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}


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
    if len(sizes) == 3 or mode == "bicubic" or antialias:
        raise NotImplementedError("MXNet resizes two axes, without a cubic or antialiasing")
    if mode == "area":
        pool = adaptive_avg_pool1d if len(sizes) == 1 else adaptive_avg_pool2d
        return pool(input, output_size=counts)
    if mode.startswith("nearest"):
        if len(sizes) == 1 or len(set(scales)) > 1 or scales[0] % 1:
            raise NotImplementedError("MXNet's UpSampling takes one whole factor for two axes")
        return F.UpSampling(input, scale=int(scales[0]), sample_type="nearest", num_args=1)
    if not align_corners and not fills_output(sizes, counts, scales):
        raise NotImplementedError("MXNet resizes only to a size, not by a fraction of a pixel")
    height, width = (1, *counts)[-2:]
    image = input if len(sizes) == 2 else F.expand_dims(input, 2)
    output = F.contrib.BilinearResize2D(
        image, height=height, width=width, align_corners=bool(align_corners)
    )
    return output if len(sizes) == 2 else F.squeeze(output, axis=2)


def pad(input: Tensor, *, pad: Sequence[int], mode: str, value: float | None) -> Tensor:
    axes = max(len(pad) // 2, 2)
    if mode not in _PADDING_MODES or axes > 3:
        raise NotImplementedError("MXNet's pad has no circular mode, and pads three axes at most")
    kept, widths = crops_and_widths(input.shape, pad)
    x = F.slice(input, begin=[k.start for k in kept], end=[k.stop for k in kept])
    # It takes two axes that stay as they are, and then two or three to pad.
    output = F.pad(
        F.reshape(x, (1, -1, *x.shape[-axes:])),
        mode=_PADDING_MODES[mode],
        pad_width=(0, 0, 0, 0, *[width for pair in widths[-axes:] for width in pair]),
        constant_value=value or 0,
    )
    return F.reshape(output, (*x.shape[:-axes], *output.shape[2:]))


def pixel_shuffle(input: Tensor, *, upscale_factor: int) -> Tensor:
    *batch, channels, height, width = input.shape
    # Its blocks are the slow part of the channel axis, not the fast one.
    area = upscale_factor**2
    x = F.swapaxes(F.reshape(input, (-1, channels // area, area, height, width)), 1, 2)
    output = F.depth_to_space(F.reshape(x, (-1, channels, height, width)), upscale_factor)
    return F.reshape(output, (*batch, *output.shape[1:]))


def pixel_unshuffle(input: Tensor, *, downscale_factor: int) -> Tensor:
    *batch, channels, height, width = input.shape
    # Its blocks become the slow part of the channel axis, so each channel goes alone.
    output = F.space_to_depth(F.reshape(input, (-1, 1, height, width)), downscale_factor)
    return F.reshape(output, (*batch, channels * output.shape[1], *output.shape[2:]))


def _patches(**options: Ints) -> dict[str, tuple[int, ...]]:
    names = {"kernel_size": "kernel", "dilation": "dilate", "padding": "pad"}
    return {names.get(name, name): per_axis(value, 2) for name, value in options.items()}


def unfold(input: Tensor, **options: Ints) -> Tensor:
    return F.im2col(input, **_patches(**options))


def fold(input: Tensor, **options: Ints) -> Tensor:
    return F.col2im(input, **_patches(**options))


def grid_sample(
    input: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool | None
) -> Tensor:
    if (input.ndim, mode, padding_mode, align_corners) != (4, "bilinear", "zeros", True):
        raise NotImplementedError("BilinearSampler has two axes, aligned corners and zeros outside")
    return F.BilinearSampler(input, F.transpose(grid, (0, 3, 1, 2)))


def affine_grid(theta: Tensor, size: Sequence[int], *, align_corners: bool | None) -> Tensor:
    if len(size) != 4 or not align_corners or 1 in size[2:]:
        raise NotImplementedError(
            "GridGenerator has two axes, each with two corners that it aligns"
        )
    grid = F.GridGenerator(F.reshape(theta, (-1, 6)), "affine", size[2:])
    return F.transpose(grid, (0, 2, 3, 1))


BINDINGS = {
    "affine_grid": affine_grid,
    "fold": batched(fold, 1),
    "grid_sample": grid_sample,
    "interpolate": interpolate,
    "pad": pad,
    "pixel_shuffle": pixel_shuffle,
    "pixel_unshuffle": pixel_unshuffle,
    "unfold": batched(unfold, 2),
}
