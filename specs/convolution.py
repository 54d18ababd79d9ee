"""Convolutions. None flips its kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, require

from .windows import Ints, cropped, padded, per_axis, spans, windows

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


def _with_bias(output: Array, bias: Array) -> Array:
    return output if bias is None else output + bias.reshape(-1, *[1] * (output.ndim - 2))


def _convolve(
    x: Array, weight: Array, stride: Ints, padding: Ints | str, dilation: Ints, groups: int
) -> Array:
    kernel, axes = weight.shape[2:], weight.ndim - 2
    steps, gaps = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    patches = windows(padded(x, _padding(padding, kernel, steps, gaps)), kernel, steps, gaps)
    patches = patches.reshape(len(x), groups, -1, *patches.shape[2:])
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    at, tap = "xyz"[:axes], "ijk"[:axes]
    output = np.einsum(f"ngc{at}{tap},goc{tap}->ngo{at}", patches, filters, optimize=True)
    return output.reshape(len(x), -1, *output.shape[3:])


def _winograd(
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
    x = padded(input, _padding(padding, (3, 3), (1, 1), (1, 1)))
    height, width = x.shape[2] - 2, x.shape[3] - 2
    tiles = windows(padded(x, [(0, -height % 4), (0, -width % 4)]), (6, 6), (4, 4), (1, 1))
    data, filters = _FROM_INPUT @ tiles @ _FROM_INPUT.T, _FROM_KERNEL @ weight @ _FROM_KERNEL.T
    blocks = _TO_OUTPUT @ np.einsum("ncxyij,ocij->noxyij", data, filters) @ _TO_OUTPUT.T
    output = blocks.transpose(0, 1, 2, 4, 3, 5).reshape(len(x), len(weight), 4 * tiles.shape[2], -1)
    return _with_bias(output[..., :height, :width], bias)


@xgrad.spec(
    inputs={"input": "n groups*c h w", "weight": "groups*o c kh kw", "bias": "groups*o"},
    params={
        "stride": [1, 2, (3, 2)],
        "padding": [1, 0, (2, 3), "same", "valid"],
        "dilation": [1, 2, (1, 3)],
        "groups": [1, 2],
    },
    sizes={"n": 2, "c": 3, "o": 4, "h": 9, "w": 8, "kh": [3, 2, 1], "kw": [3, 2, 1]},
    examples=[
        Example(
            "strided",
            {"input": (1, 3, 32, 32), "weight": (6, 3, 3, 3), "bias": (6,)},
            {"stride": 2, "padding": 1},
        ),
        Example(
            "oblong",
            {"input": (2, 3, 19, 18), "weight": (5, 3, 3, 3), "bias": (5,)},
            {"padding": 1},
            loss="random",
        ),
        Example(
            "small", {"input": (2, 3, 5, 5), "weight": (4, 3, 3, 3), "bias": (4,)}, {"padding": 1}
        ),
    ],
    workloads=[
        Example(
            "image",
            {"input": (1, 3, 255, 255), "weight": (16, 3, 3, 3), "bias": (16,)},
            {"padding": 1},
        ),
        # A 3x3 layer of ResNet-18's third stage.
        Example("resnet", {"input": (2, 256, 14, 14), "weight": (256, 256, 3, 3)}, {"padding": 1}),
    ],
    spellings=[_winograd],
)
def conv2d(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """2-D convolution."""
    return _with_bias(_convolve(input, weight, stride, padding, dilation, groups), bias)


@xgrad.spec(
    inputs={"input": "n groups*c w", "weight": "groups*o c k", "bias": "groups*o"},
    params={
        "stride": [1, 2, 4],
        "padding": [1, 0, 3, "same", "valid"],
        "dilation": [1, 3],
        "groups": [1, 2],
    },
    sizes={"n": 2, "c": 3, "o": 4, "w": 11, "k": [3, 4, 1]},
)
def conv1d(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """1-D convolution."""
    return _with_bias(_convolve(input, weight, stride, padding, dilation, groups), bias)


@xgrad.spec(
    inputs={"input": "n groups*c d h w", "weight": "groups*o c kd kh kw", "bias": "groups*o"},
    params={
        "stride": [1, 2, (1, 3, 2)],
        "padding": [1, 0, (2, 0, 1), "same"],
        "dilation": [1, 2, (2, 1, 3)],
        "groups": [1, 2],
    },
    sizes={"n": 2, "c": 2, "o": 3, "d": 4, "h": 6, "w": 5, "kd": [3, 1], "kh": [3], "kw": [3, 2]},
)
def conv3d(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """3-D convolution."""
    return _with_bias(_convolve(input, weight, stride, padding, dilation, groups), bias)


@xgrad.spec(
    inputs={"input": "n c h w", "weight": "c*m 1 kh kw", "bias": "c*m"},
    params={
        "stride": [1, 2, (3, 2)],
        "padding": [1, 0, (2, 3), "same"],
        "dilation": [1, 2, (1, 3)],
    },
    sizes={"n": 2, "c": 3, "m": [2, 1], "h": 9, "w": 8, "kh": [3, 2, 5], "kw": [3, 1]},
    examples=[
        Example(
            "small", {"input": (2, 3, 5, 5), "weight": (12, 1, 3, 3), "bias": (12,)}, {"padding": 1}
        )
    ],
    workloads=[
        Example("mobilenet", {"input": (2, 128, 28, 28), "weight": (128, 1, 3, 3)}, {"padding": 1})
    ],
)
def depthwise_conv2d(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
) -> Array:
    """2-D convolution in which each input channel gives m consecutive output channels."""
    return _with_bias(_convolve(input, weight, stride, padding, dilation, input.shape[1]), bias)


def _as_convolution(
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
    spread = np.zeros_like(x, shape=(*x.shape[:2], *spans(x.shape[2:], steps)))
    spread[tuple(slice(None, None, step) for step in (1, 1, *steps))] = x
    pads = per_axis("padding", padding, axes, least=0)
    margins = [span - 1 - pad for span, pad in zip(spans(kernel, gaps), pads, strict=True)]
    pairs = [(margin, margin + extra) for margin, extra in zip(margins, extras, strict=True)]
    filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    filters = np.flip(filters.reshape(-1, *filters.shape[2:]), tuple(range(-axes, 0)))
    return cropped(padded(spread, pairs), pairs), filters


def _transposed_winograd(input: Array, weight: Array, bias: Array = None, **options: Any) -> Array:
    """At stride 1 it is a convolution's input gradient, which has Winograd kernels too."""
    x, filters = _as_convolution(input, weight, **options)
    return _winograd(x, filters, bias, **{k: options[k] for k in ("stride", "dilation", "groups")})


@xgrad.spec(
    inputs={"input": "n groups*c w", "weight": "groups*c o k", "bias": "groups*o"},
    params={
        "stride": [2, 1, 4],
        "padding": [1, 0, 3],
        "output_padding": [0, 1, 2],
        "groups": [1, 2],
        "dilation": [1, 3],
    },
    sizes={"n": 2, "c": 3, "o": 4, "w": 8, "k": [3, 4, 1]},
)
def conv_transpose1d(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Array:
    """The adjoint of conv1d with respect to its input, plus a bias."""
    x, filters = _as_convolution(input, weight, stride, padding, output_padding, groups, dilation)
    return _with_bias(_convolve(x, filters, 1, 0, dilation, groups), bias)


@xgrad.spec(
    inputs={"input": "n groups*c h w", "weight": "groups*c o kh kw", "bias": "groups*o"},
    params={
        "stride": [2, 1, (3, 2)],
        "padding": [1, 0, (2, 1)],
        "output_padding": [0, 1, (2, 0)],
        "groups": [1, 2],
        "dilation": [1, 2, (1, 3)],
    },
    sizes={"n": 2, "c": 3, "o": 4, "h": 5, "w": 4, "kh": [3, 2, 1], "kw": [3, 4]},
    examples=[
        Example(
            "doubling",
            {"input": (2, 2, 3, 3), "weight": (2, 2, 3, 3), "bias": (2,)},
            {"stride": 2, "padding": 1, "output_padding": 1},
        )
    ],
    workloads=[
        Example(
            "upsampling",
            {"input": (2, 64, 16, 16), "weight": (64, 32, 4, 4)},
            {"stride": 2, "padding": 1},
        )
    ],
    spellings=[_transposed_winograd],
)
def conv_transpose2d(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Array:
    """The adjoint of conv2d with respect to its input, plus a bias."""
    x, filters = _as_convolution(input, weight, stride, padding, output_padding, groups, dilation)
    return _with_bias(_convolve(x, filters, 1, 0, dilation, groups), bias)


@xgrad.spec(
    inputs={"input": "n c*multiplier h w", "weight": "c*multiplier 1 kh kw", "bias": "c"},
    params={
        "stride": [2, 1, (3, 2)],
        "padding": [1, 0, (2, 1)],
        "output_padding": [0, 1, (2, 0)],
        "multiplier": [2, 1],
        "dilation": [1, 2, (1, 3)],
    },
    sizes={"n": 2, "c": 3, "h": 5, "w": 4, "kh": [3, 2, 1], "kw": [3, 4]},
    examples=[
        Example(
            "doubling",
            {"input": (2, 8, 3, 3), "weight": (8, 1, 3, 3), "bias": (2,)},
            {"stride": 2, "padding": 1, "output_padding": 1, "multiplier": 4},
        )
    ],
)
def depthwise_conv_transpose2d(
    input: Array,
    weight: Array,
    bias: Array = None,
    *,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    multiplier: int = 1,
    dilation: Ints = 1,
) -> Array:
    """The adjoint of depthwise_conv2d: each `multiplier` input channels give one output."""
    groups = input.shape[1] // multiplier
    x, filters = _as_convolution(input, weight, stride, padding, output_padding, groups, dilation)
    return _with_bias(_convolve(x, filters, 1, 0, dilation, groups), bias)
