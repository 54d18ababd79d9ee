"""Pooling over three axes."""

from __future__ import annotations

from typing import Any

import xgrad
from xgrad import Array, Variant

from .pooling_formulas import (
    OutputSize,
    adaptive_avg_pool,
    adaptive_max_pool,
    at_positions,
    avg_pool,
    max_pool,
)
from .windows import Ints

_INPUTS = {"input": "n c d h w"}
_SIZES = {"n": 2, "c": 2, "d": 5, "h": 6, "w": 7}
_WINDOWS: dict[str, list[Any]] = {
    "kernel_size": [2, (2, 3, 4), (4, 3, 2)],
    "stride": [None, (1, 2, 3), (3, 2, 1)],
    "padding": [0, (0, 1, 2), (2, 1, 0)],
    "ceil_mode": [False, True],
}
_WINDOW: dict[str, list[Any]] = {"kernel_size": [3], "stride": [2], "padding": [1]}
_OUTPUT_SIZES = {"output_size": [(2, 3, 4), 1, (4, 3, 2), (None, 8, 3)]}
_INDICES = {"return_indices": [True]}


def _deep_and_unbatched(**params: list[Any]) -> list[Variant]:
    return [
        Variant(params=params, sizes={"d": 7, "h": 6, "w": 5}),
        Variant(inputs={"input": "c d h w"}, params=params),
    ]


@xgrad.spec(
    inputs=_INPUTS,
    params={**_WINDOWS, "dilation": [1, (1, 2, 3), (3, 2, 1)]},
    sizes=_SIZES,
    outputs=["output", "indices"],
    selected=at_positions(3),
    variants=[
        *_deep_and_unbatched(**_WINDOW, dilation=[1]),
        Variant(params=_WINDOW | _INDICES | {"dilation": [1, 2]}),
    ],
    empty="n",
)
def max_pool3d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """The largest element of each 3-D window."""
    return max_pool(input, 3, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@xgrad.spec(
    inputs=_INPUTS,
    params={**_WINDOWS, "count_include_pad": [True, False], "divisor_override": [None, 5]},
    sizes=_SIZES,
    variants=[
        *_deep_and_unbatched(**_WINDOW, ceil_mode=[True], divisor_override=[None]),
        Variant(params=_WINDOW | {"ceil_mode": [False], "divisor_override": [None]}),
    ],
    empty="n",
)
def avg_pool3d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each 3-D window, or its sum over a given divisor."""
    return avg_pool(
        input, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@xgrad.spec(
    inputs=_INPUTS,
    params=_OUTPUT_SIZES,
    sizes=_SIZES,
    variants=_deep_and_unbatched(output_size=[3]),
    empty="n",
)
def adaptive_avg_pool3d(input: Array, *, output_size: OutputSize) -> Array:
    """The means of a given number of 3-D windows that cover the input."""
    return adaptive_avg_pool(input, 3, output_size)


@xgrad.spec(
    inputs=_INPUTS,
    params=_OUTPUT_SIZES,
    sizes=_SIZES,
    outputs=["output", "indices"],
    selected=at_positions(3),
    variants=[
        *_deep_and_unbatched(output_size=[3]),
        Variant(params={"output_size": [3]} | _INDICES),
    ],
    empty="n",
)
def adaptive_max_pool3d(
    input: Array, *, output_size: OutputSize, return_indices: bool = False
) -> Array:
    """The largest elements of a given number of 3-D windows that cover the input."""
    return adaptive_max_pool(input, 3, output_size, return_indices)
