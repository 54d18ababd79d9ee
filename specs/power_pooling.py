"""Power-average pooling."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Real, Variant

from .pooling_formulas import lp_pool
from .windows import Ints

_PARAMS: dict[str, list[Any]] = {"norm_type": [2.0, 1.0, 1.5, np.inf], "ceil_mode": [False, True]}
_UNBATCHED: dict[str, list[Any]] = {"norm_type": [2.0], "kernel_size": [3], "stride": [2]}


def _with_real_roots(x: Array, names: Mapping[str, Any]) -> Array:
    return x if names["norm_type"] in (1, np.inf) or names["norm_type"] % 2 == 0 else abs(x)


@xgrad.spec(
    inputs={"input": Real("n c w", transform=_with_real_roots)},
    params={**_PARAMS, "kernel_size": [2, 3], "stride": [None, 1, 4]},
    sizes={"n": 2, "c": 2, "w": 13},
    variants=[Variant(inputs={"input": "c w"}, params=_UNBATCHED)],
)
def lp_pool1d(
    input: Array,
    *,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Array:
    """The p-th root of the sum of p-th powers in each 1-D window."""
    return lp_pool(input, 1, norm_type, kernel_size, stride, ceil_mode)


@xgrad.spec(
    inputs={"input": Real("n c h w", transform=_with_real_roots)},
    params={**_PARAMS, "kernel_size": [2, (3, 2), (2, 3)], "stride": [None, (3, 2), (2, 3)]},
    sizes={"n": 2, "c": 2, "h": 7, "w": 8},
    variants=[Variant(inputs={"input": "c h w"}, params=_UNBATCHED, sizes={"h": 9})],
)
def lp_pool2d(
    input: Array,
    *,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Array:
    """The p-th root of the sum of p-th powers in each 2-D window."""
    return lp_pool(input, 2, norm_type, kernel_size, stride, ceil_mode)


@xgrad.spec(
    inputs={"input": Real("n c d h w", transform=_with_real_roots)},
    params={
        **_PARAMS,
        "kernel_size": [2, (1, 2, 3), (3, 2, 1)],
        "stride": [None, (1, 2, 3), (3, 2, 1)],
    },
    sizes={"n": 2, "c": 2, "d": 4, "h": 5, "w": 6},
    variants=[
        Variant(inputs={"input": "c d h w"}, params=_UNBATCHED, sizes={"d": 5, "h": 4, "w": 3})
    ],
)
def lp_pool3d(
    input: Array,
    *,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Array:
    """The p-th root of the sum of p-th powers in each 3-D window."""
    return lp_pool(input, 3, norm_type, kernel_size, stride, ceil_mode)
