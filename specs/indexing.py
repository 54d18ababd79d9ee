"""Ops that move elements to where indices, a mask or their order say."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Index, Mask, Real, require

_INPUT = ["n d", "n d e", "n", "n d e f"]
_PLACES = ["i j", "i j k", "i", "i j k f"]
_AXIS_LENGTHS = ["(n, d)[dim % 2]", "(n, d, e)[dim % 3]", "n", "(n, d, e, f)[dim % 4]"]
_INDEX = [Index(shape, below=size) for shape, size in zip(_PLACES, _AXIS_LENGTHS, strict=True)]
# The index is as long as the input on one axis, and shorter on the others.
_SIZES = {"n": 4, "d": 7, "e": 3, "f": 2, "i": 4, "j": 5, "k": 2}
_DIMS = [1, 0, -1]


def _axis(input: Array, dim: int) -> int:
    require(-input.ndim <= dim < input.ndim, f"the input has no axis {dim}")
    return dim % int(input.ndim)


def _coordinates(input: Array, dim: int, index: Array) -> tuple[Array, ...]:
    """Return each index's own position, with its value in place of one axis."""
    axis, grid = _axis(input, dim), np.indices(index.shape)
    require(
        all(index.shape[a] <= input.shape[a] for a in range(input.ndim) if a != axis),
        f"the index may be longer than the input only along axis {dim}",
    )
    grid[axis] = index
    return tuple(grid)


def _with_padding_row(weight: Array, names: Mapping[str, Any]) -> Array:
    if names["padding_idx"] is not None:
        weight[names["padding_idx"] % len(weight)] = 0
    return weight


def _has_padding_row(weight: Array, names: Mapping[str, Any]) -> None:
    padded = _with_padding_row(weight.copy(), names)
    require(np.array_equal(weight, padded, equal_nan=True), "the row at padding_idx must be zeros")


@xgrad.spec(
    inputs={
        "input": Index(
            ["n", "... t"], below="v", also="None if padding_idx is None else padding_idx % v"
        ),
        "weight": Real("v d", transform=_with_padding_row, validate=_has_padding_row),
    },
    params={"padding_idx": [None, 0, -2]},
    sizes={"n": 9, "t": 3, "v": 6, "d": 4},
)
def embedding(input: Array, weight: Array, *, padding_idx: int | None = None) -> Array:
    """Rows of a table. The row at padding_idx must hold zeros, and gets no gradient."""
    if padding_idx is None:
        return weight[input]
    require(-len(weight) <= padding_idx < len(weight), f"the table has no row {padding_idx}")
    return np.where(input[..., None] == padding_idx % len(weight), 0, weight[input])


@xgrad.spec(inputs={"input": _INPUT, "index": _INDEX}, params={"dim": _DIMS}, sizes=_SIZES)
def gather(input: Array, dim: int, index: Array) -> Array:
    """One element for each index, which gives its position along an axis."""
    return input[_coordinates(input, dim, index)]


@xgrad.spec(
    inputs={"input": _INPUT, "index": _INDEX, "src": _PLACES}, params={"dim": _DIMS}, sizes=_SIZES
)
def scatter_add(input: Array, dim: int, index: Array, src: Array) -> Array:
    """The input, plus each element of src at the position that its index gives along an axis."""
    output = input.copy()
    np.add.at(output, _coordinates(input, dim, index), src)
    return output


@xgrad.spec(
    inputs={"input": _INPUT, "index": [Index("j", below=size) for size in _AXIS_LENGTHS]},
    params={"dim": _DIMS},
    sizes={"n": 4, "d": 7, "e": 3, "f": 2, "j": 5},
)
def index_select(input: Array, dim: int, index: Array) -> Array:
    """Whole slices along an axis."""
    return np.take(input, index, _axis(input, dim))


@xgrad.spec(
    inputs={
        "condition": Mask(["... d", "n 1", "d", "... d"]),
        "input": ["... d", "n d", "n 1", "... d"],
        "other": ["... d", "d", "n d", ""],
    }
)
def where(condition: Array, input: Array, other: Array) -> Array:
    """The input where a condition holds, and the other elsewhere. All three broadcast."""
    return np.where(condition, input, other)


@xgrad.spec(
    inputs={"input": ["n d", "n d ...", "n"]},
    params={"dim": [-1, 0, 1], "descending": [False, True]},
)
def sort(input: Array, *, dim: int = -1, descending: bool = False) -> Array:
    """The values in order along an axis, without their indices. NaN is the largest."""
    ascending = np.sort(input, _axis(input, dim))
    return np.flip(ascending, dim) if descending else ascending
