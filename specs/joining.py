"""Ops that join tensors, or move or clear elements by their position alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import xgrad
from xgrad import Array

from .scattering import axis_of

_TENSORS = ("input", "other", "third")
_SIZES: dict[str, int | list[int]] = {"n": [3], "d": 7, "h": [5]}
_TRIANGLE: dict[str, Any] = {
    "inputs": {"input": ["... h d", "d h"]},
    "params": {"diagonal": [0, 2, -1]},
    "sizes": {"...": [3], "d": 7, "h": [5]},
}


def _resized(length: int) -> str:
    """Return the pattern "n d h" with another length along dim."""
    return f"({length},n,n)[dim%3] (d,{length},d)[dim%3] (h,h,{length})[dim%3]"


def _given(*tensors: Array) -> list[Array]:
    return [x for x in tensors if x is not None]


@xgrad.spec(
    inputs={"input": "n d h", "other": _resized(2), "third": _resized(4)},
    params={"dim": [0, 1, -1]},
    sizes=_SIZES,
    variants=[xgrad.Variant(inputs=dict.fromkeys(_TENSORS, "*"))],
    sequences={"tensors": _TENSORS},
)
def cat(input: Array, other: Array, third: Array = None, *, dim: int = 0) -> Array:
    """Two or three tensors, joined along an axis."""
    return np.concatenate(_given(input, other, third), axis_of(input, dim))


@xgrad.spec(
    inputs=dict.fromkeys(_TENSORS, "... d"),
    params={"dim": [0, 1, -1]},
    sizes={"...": [5], "d": 7},
    sequences={"tensors": _TENSORS},
)
def stack(input: Array, other: Array, third: Array = None, *, dim: int = 0) -> Array:
    """Two or three tensors of one shape, joined along a new axis."""
    return np.stack(_given(input, other, third), dim)


@xgrad.spec(
    inputs={"input": "n d h"},
    params={"shifts": [(1, -2), (1, 9)], "dims": [(1, 2), (-1, 0)]},
    sizes=_SIZES,
    variants=[xgrad.Variant(inputs={"input": "*"}, params={"shifts": [-4], "dims": [None, 1]})],
)
def roll(
    input: Array, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
) -> Array:
    """The elements shifted along some axes, wrapping around; with no dims, in flat order."""
    return np.roll(input, shifts, None if dims in ((), []) else dims)


@xgrad.spec(
    inputs={"input": "n d h"},
    params={"dims": [(1,), (-1, 0)]},
    sizes=_SIZES,
    variants=[xgrad.Variant(inputs={"input": "*"})],
)
def flip(input: Array, dims: Sequence[int]) -> Array:
    """The elements in reverse order along some axes."""
    axes = {axis_of(input, dim) for dim in dims}
    xgrad.require(len(axes) == len(dims), "dims names an axis twice")
    return np.flip(input, tuple(dims))


@xgrad.spec(**_TRIANGLE)
def tril(input: Array, *, diagonal: int = 0) -> Array:
    """Each matrix, with zeros above a diagonal."""
    return np.tril(input, diagonal)


@xgrad.spec(**_TRIANGLE)
def triu(input: Array, *, diagonal: int = 0) -> Array:
    """Each matrix, with zeros below a diagonal."""
    return np.triu(input, diagonal)
