"""Pooling."""

from __future__ import annotations

from typing import Any

import xgrad
from xgrad import Array, Example, Variant

from .pooling_formulas import (
    OutputSize,
    adaptive_avg_pool,
    adaptive_max_pool,
    at_positions,
    avg_pool,
    max_pool,
)
from .windows import Ints

_WITH_INDICES = ("output", "indices")
# The other order of each pair of values than the main cases have.
_WIDE = {"h": 8, "w": 11}
_WIDE_WINDOWS: dict[str, list[Any]] = {
    "kernel_size": [(2, 3)],
    "stride": [(2, 3), 1],
    "padding": [(0, 1)],
}
_WINDOW: dict[str, list[Any]] = {"kernel_size": [3], "stride": [2], "padding": [1]}
_INDICES = {"return_indices": [True]}
# Windows that do not end with the input, so that ceil_mode adds one.
_OVERHANG = Variant(params=_WINDOW | {"ceil_mode": [True]}, sizes={"w": 12})


def _unbatched(axes: str, **params: list[Any]) -> Variant:
    return Variant(inputs={"input": f"c {axes}"}, params=params)


@xgrad.spec(
    inputs={"input": "n c w"},
    params={
        "kernel_size": [2, 3, 5],
        "stride": [None, 1, 4],
        "padding": [0, 1, 2],
        "dilation": [1, 2],
        "ceil_mode": [False, True],
    },
    sizes={"n": 2, "c": 3, "w": 13},
    outputs=_WITH_INDICES,
    selected=at_positions(1),
    variants=[
        Variant(params=_WINDOW | _INDICES, families=["negative"]),
        _unbatched("w", **_WINDOW),
        _OVERHANG,
    ],
    empty="n",
)
def max_pool1d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """The largest element of each 1-D window."""
    return max_pool(input, 1, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={
        "kernel_size": [2, 3, (3, 2)],
        "stride": [None, 1, 2, (3, 2)],
        "padding": [0, 1, (1, 0)],
        "dilation": [1, 2, (1, 2)],
        "ceil_mode": [False, True],
    },
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
    examples=[
        Example("plain", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2}),
        Example("padded", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2, "padding": 1}),
        Example("image", {"input": (1, 3, 32, 32)}, {"kernel_size": 2, "stride": 2}),
    ],
    workloads=[
        Example(
            "resnet", {"input": (1, 64, 112, 112)}, {"kernel_size": 3, "stride": 2, "padding": 1}
        )
    ],
    outputs=_WITH_INDICES,
    selected=at_positions(2),
    variants=[
        Variant(params=_WIDE_WINDOWS | {"dilation": [1, (2, 1)]}, sizes=_WIDE),
        Variant(params=_WINDOW | _INDICES, families=["negative"]),
        _unbatched("h w", **_WINDOW, dilation=[1]),
    ],
    empty="n",
)
def max_pool2d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """The largest element of each 2-D window."""
    return max_pool(input, 2, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@xgrad.spec(
    inputs={"input": "n c w"},
    params={
        "kernel_size": [2, 3, 5],
        "stride": [None, 1, 4],
        "padding": [0, 1, 2],
        "ceil_mode": [False, True],
        "count_include_pad": [True, False],
    },
    sizes={"n": 2, "c": 3, "w": 13},
    variants=[_unbatched("w", **_WINDOW), _OVERHANG],
    empty="n",
)
def avg_pool1d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each 1-D window."""
    return avg_pool(input, 1, kernel_size, stride, padding, ceil_mode, count_include_pad)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={
        "kernel_size": [2, 3, (3, 2)],
        "stride": [None, 1, 2, (3, 2)],
        "padding": [0, 1, (1, 0)],
        "ceil_mode": [False, True],
        "count_include_pad": [True, False],
        "divisor_override": [None, 5],
    },
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
    examples=[
        Example("plain", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2}),
        Example("padded", {"input": (2, 2, 4, 4)}, {"kernel_size": 2, "stride": 2, "padding": 1}),
        # A divisor hides how windows are counted, so pairs of values need not reach these.
        *(
            Example(
                name,
                {"input": (2, 3, 9, 8)},
                {
                    "kernel_size": 3,
                    "stride": 2,
                    "padding": 1,
                    "ceil_mode": True,
                    "count_include_pad": counted,
                },
                loss="random",
            )
            for name, counted in (("overhanging", True), ("overhanging-uncounted", False))
        ),
    ],
    variants=[Variant(params=_WIDE_WINDOWS, sizes=_WIDE), _unbatched("h w", **_WINDOW)],
    empty="n",
)
def avg_pool2d(
    input: Array,
    *,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each 2-D window, or its sum over a given divisor."""
    return avg_pool(
        input, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@xgrad.spec(
    inputs={"input": "n c w"},
    params={"output_size": [4, 1, 5, 17]},
    sizes={"n": 2, "c": 3, "w": 12},
    variants=[_unbatched("w", output_size=[5])],
    empty="n",
)
def adaptive_avg_pool1d(input: Array, *, output_size: Ints) -> Array:
    """The means of a given number of 1-D windows that cover the input."""
    return adaptive_avg_pool(input, 1, output_size)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={"output_size": [(3, 4), 1, 5, (None, 3), (12, 7)]},
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
    variants=[
        Variant(params={"output_size": [(5, 3), (3, None)]}, sizes=_WIDE),
        _unbatched("h w", output_size=[5]),
    ],
    empty="n",
)
def adaptive_avg_pool2d(input: Array, *, output_size: OutputSize) -> Array:
    """The means of a given number of 2-D windows that cover the input."""
    return adaptive_avg_pool(input, 2, output_size)


@xgrad.spec(
    inputs={"input": "n c h w"},
    params={"output_size": [(3, 4), 1, 5, (None, 3), (12, 7)]},
    sizes={"n": 2, "c": 3, "h": 9, "w": 8},
    outputs=_WITH_INDICES,
    selected=at_positions(2),
    variants=[
        Variant(params={"output_size": [(5, 3), (3, None)]}, sizes=_WIDE),
        _unbatched("h w", output_size=[5]),
        Variant(params={"output_size": [5]} | _INDICES),
    ],
    empty="n",
)
def adaptive_max_pool2d(
    input: Array, *, output_size: OutputSize, return_indices: bool = False
) -> Array:
    """The largest elements of a given number of 2-D windows that cover the input."""
    return adaptive_max_pool(input, 2, output_size, return_indices)


@xgrad.spec(
    inputs={"input": "n c w"},
    params={"output_size": [4, 1, 5, 17]},
    sizes={"n": 2, "c": 3, "w": 12},
    outputs=_WITH_INDICES,
    selected=at_positions(1),
    variants=[_unbatched("w", output_size=[5]), Variant(params={"output_size": [5]} | _INDICES)],
    empty="n",
)
def adaptive_max_pool1d(input: Array, *, output_size: Ints, return_indices: bool = False) -> Array:
    """The largest elements of a given number of 1-D windows that cover the input."""
    return adaptive_max_pool(input, 1, output_size, return_indices)
