"""Convolutions. None flips its kernel."""

from __future__ import annotations

from typing import Any

import xgrad
from xgrad import Array, Example, Variant

from .convolution_formulas import as_convolution, convolve, transposed_winograd, winograd
from .windows import Ints

# The other order of each pair of values than the main cases have.
_WIDE: dict[str, int | list[int]] = {"h": 8, "w": 11, "kh": [2], "kw": [3]}
_WIDE_PARAMS: dict[str, list[Any]] = {
    "stride": [1, (2, 3)],
    "padding": [(2, 1)],
    "dilation": [1, (3, 1)],
}
_OBLONG_TRANSPOSED = [
    Variant(
        params=_WIDE_PARAMS | {"stride": [(2, 3)], "padding": [(1, 2)], "output_padding": [(0, 2)]},
        sizes=_WIDE,
    ),
    Variant(
        params={"stride": [2], "padding": [0], "output_padding": [0], "dilation": [1]},
        sizes={"kh": [4], "kw": [2]},
    ),
]


def _unbatched(pattern: str, *params: str) -> Variant:
    """Return a variant without a batch axis, in which some parameters are 1."""
    return Variant(inputs={"input": pattern}, params=dict.fromkeys(params, (1,)))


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
    spellings=[winograd],
    variants=[
        Variant(params=_WIDE_PARAMS, sizes=_WIDE),
        _unbatched("groups*c h w", "stride", "padding", "dilation"),
    ],
    empty="n",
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
    return convolve(input, weight, bias, stride, padding, dilation, groups)


@xgrad.spec(
    inputs={"input": "n groups*c w", "weight": "groups*o c k", "bias": "groups*o"},
    params={
        "stride": [1, 2, 4],
        "padding": [1, 0, 3, "same", "valid"],
        "dilation": [1, 3],
        "groups": [1, 2],
    },
    sizes={"n": 2, "c": 3, "o": 4, "w": 11, "k": [3, 4, 1]},
    variants=[_unbatched("groups*c w", "stride", "padding", "dilation")],
    empty="n",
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
    return convolve(input, weight, bias, stride, padding, dilation, groups)


@xgrad.spec(
    inputs={"input": "n groups*c d h w", "weight": "groups*o c kd kh kw", "bias": "groups*o"},
    params={
        "stride": [1, 2, (1, 3, 2)],
        "padding": [1, 0, (2, 0, 1), "same"],
        "dilation": [1, 2, (2, 1, 3)],
        "groups": [1, 2],
    },
    sizes={"n": 2, "c": 2, "o": 3, "d": 4, "h": 6, "w": 5, "kd": [3, 1], "kh": [3], "kw": [3, 2]},
    variants=[
        Variant(
            params={
                "stride": [1, (3, 1, 2), (2, 3, 1)],
                "padding": [(0, 2, 1), (1, 0, 2)],
                "dilation": [1, (3, 2, 1), (1, 2, 3)],
            },
            sizes={"d": 9, "h": 5, "w": 7, "kd": [3], "kh": [2], "kw": [4]},
        ),
        _unbatched("groups*c d h w", "stride", "padding", "dilation"),
    ],
    empty="n",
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
    return convolve(input, weight, bias, stride, padding, dilation, groups)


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
    variants=[
        Variant(params=_WIDE_PARAMS, sizes=_WIDE),
        _unbatched("c h w", "stride", "padding", "dilation"),
    ],
    empty="n",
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
    return convolve(input, weight, bias, stride, padding, dilation, input.shape[-3])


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
    variants=[_unbatched("groups*c w", "padding", "output_padding", "dilation")],
    empty="n",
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
    x, filters = as_convolution(input, weight, stride, padding, output_padding, groups, dilation)
    return convolve(x, filters, bias, 1, 0, dilation, groups)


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
    spellings=[transposed_winograd],
    variants=[
        *_OBLONG_TRANSPOSED,
        _unbatched("groups*c h w", "padding", "output_padding", "dilation"),
    ],
    empty="n",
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
    x, filters = as_convolution(input, weight, stride, padding, output_padding, groups, dilation)
    return convolve(x, filters, bias, 1, 0, dilation, groups)


@xgrad.spec(
    inputs={
        "input": "n groups*c d h w",
        "weight": "groups*c o kd kh kw",
        "bias": "groups*o",
    },
    params={
        "stride": [2, 1, (1, 2, 3), (3, 2, 1)],
        "padding": [1, (0, 1, 2), (2, 1, 0)],
        "output_padding": [0, (0, 1, 2), (2, 1, 0)],
        "groups": [1, 2],
        "dilation": [1, (1, 2, 3), (3, 2, 1)],
    },
    sizes={"n": 2, "c": 2, "o": 3, "d": 3, "h": 4, "w": 5, "kd": [3, 1], "kh": [2], "kw": [3, 1]},
    examples=[
        Example("deep", {"input": (2, 2, 4, 3, 2), "weight": (2, 3, 3, 2, 1)}, loss="random")
    ],
    variants=[_unbatched("groups*c d h w", "padding", "dilation")],
    empty="n",
)
def conv_transpose3d(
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
    """The adjoint of conv3d with respect to its input, plus a bias."""
    x, filters = as_convolution(input, weight, stride, padding, output_padding, groups, dilation)
    return convolve(x, filters, bias, 1, 0, dilation, groups)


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
    variants=[
        *_OBLONG_TRANSPOSED,
        _unbatched("c*multiplier h w", "padding", "output_padding", "dilation"),
    ],
    empty="n",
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
    groups = input.shape[-3] // multiplier
    x, filters = as_convolution(input, weight, stride, padding, output_padding, groups, dilation)
    return convolve(x, filters, bias, 1, 0, dilation, groups)
