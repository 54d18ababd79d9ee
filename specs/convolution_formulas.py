"""Convolution over any number of axes, and Winograd's algorithm for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xgrad import Array, require

from .windows import Ints, cropped, padded, per_axis, spans, spatial_sizes, windows

# The matrices of Winograd's F(4x4, 3x3), with the points 0, ±1, ±2 and infinity.
_POINTS = np.array([0.0, 1, -1, 2, -2])
_TO_OUTPUT = np.c_[np.vander(_POINTS, 4, increasing=True).T, [0, 0, 0, 1]]
_FROM_KERNEL = np.r_[
    np.vander(_POINTS, 3, increasing=True) / np.c_[[4, -6, -6, 24, 24]], [[0, 0, 1]]
]
_FROM_INPUT = np.array(
    [np.poly(np.delete(_POINTS, k))[::-1].tolist() + [0] for k in range(5)]  # noqa: RUF005
    + [np.poly(_POINTS)[::-1].tolist()]
)


def _padding(
    padding: Ints | str, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> list[tuple[int, int]]:
    if padding == "same":
        require(max(stride) == 1, "padding='same' needs a stride of 1")
        return [((span - 1) // 2, span // 2) for span in spans(kernel, dilation)]
    amounts = 0 if isinstance(padding, str) else padding
    return [(p, p) for p in per_axis("padding", amounts, len(kernel), least=0)]


def _with_bias(output: Array, bias: Array, axes: int) -> Array:
    return output if bias is None else output + bias.reshape(-1, *[1] * axes)


def _batch_of(x: Array, axes: int) -> Array:
    """Return the input with a batch axis, which it may lack."""
    spatial_sizes(x, axes)
    return x if x.ndim == axes + 2 else x[None]


def convolve(
    input: Array,
    weight: Array,
    bias: Array,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Array:
    kernel, axes = weight.shape[2:], weight.ndim - 2
    x = _batch_of(input, axes)
    steps, gaps = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    patches = windows(padded(x, _padding(padding, kernel, steps, gaps)), kernel, steps, gaps)
    patches = patches.reshape(len(x), groups, weight.shape[1], *patches.shape[2:])
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    at, tap = "xyz"[:axes], "ijk"[:axes]
    output = np.einsum(f"ngc{at}{tap},goc{tap}->ngo{at}", patches, filters, optimize=True)
    output = output.reshape(*input.shape[: -axes - 1], len(weight), *output.shape[3:])
    return _with_bias(output, bias, axes)


def winograd(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """How cuDNN and oneDNN may compute a 3x3 convolution. It rounds much more."""
    plain = per_axis("stride", stride, 2) == per_axis("dilation", dilation, 2) == (1, 1)
    require(plain and groups == 1 and weight.shape[2:] == (3, 3), "Winograd does not apply")
    x = padded(_batch_of(input, 2), _padding(padding, (3, 3), (1, 1), (1, 1)))
    height, width = x.shape[2] - 2, x.shape[3] - 2
    tiles = windows(padded(x, [(0, -height % 4), (0, -width % 4)]), (6, 6), (4, 4), (1, 1))
    data, filters = _FROM_INPUT @ tiles @ _FROM_INPUT.T, _FROM_KERNEL @ weight @ _FROM_KERNEL.T
    blocks = _TO_OUTPUT @ np.einsum("ncxyij,ocij->noxyij", data, filters) @ _TO_OUTPUT.T
    shape = (*input.shape[:-3], len(weight), 4 * tiles.shape[2], 4 * tiles.shape[3])
    output = blocks.transpose(0, 1, 2, 4, 3, 5).reshape(shape)
    return _with_bias(output[..., :height, :width], bias, 2)


def as_convolution(
    x: Array,
    weight: Array,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> tuple[Array, Array]:
    """Return the input and the weight whose plain convolution is the transposed one."""
    kernel, axes = weight.shape[2:], weight.ndim - 2
    steps, gaps = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    extras = per_axis("output_padding", output_padding, axes, least=0)
    require(
        np.all(extras < np.maximum(steps, gaps)),
        "output_padding must be smaller than the stride or the dilation",
    )
    spread: Array = np.zeros_like(
        x, shape=(*x.shape[:-axes], *spans(spatial_sizes(x, axes), steps))
    )
    spread[(..., *[slice(None, None, step) for step in steps])] = x
    pads = per_axis("padding", padding, axes, least=0)
    margins = [span - 1 - pad for span, pad in zip(spans(kernel, gaps), pads, strict=True)]
    pairs = [(margin, margin + extra) for margin, extra in zip(margins, extras, strict=True)]
    filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    filters = np.flip(filters.reshape(-1, *filters.shape[2:]), tuple(range(-axes, 0)))
    return cropped(padded(spread, pairs), pairs), filters


def transposed_winograd(input: Array, weight: Array, bias: Array = None, **options: Any) -> Array:
    """At stride 1 it is a convolution's input gradient, which has Winograd kernels too."""
    x, filters = as_convolution(input, weight, **options)
    return winograd(x, filters, bias, **{k: options[k] for k in ("stride", "dilation", "groups")})
