"""Ops that move elements to where indices, a mask or their order say."""

from __future__ import annotations

import functools

import numpy as np

import xgrad
from xgrad import Array, Example, Index, Mask, Variant, require

from .reductions import INNER_AXIS, along, inner_axes

_INPUT = ["n d", "n d e", "n", "n d e f"]
_PLACES = ["i j", "i j k", "i", "i j k f"]
_AXIS_LENGTHS = ["(n, d)[dim % 2]", "(n, d, e)[dim % 3]", "n", "(n, d, e, f)[dim % 4]"]
_INDEX = [Index(shape, below=size) for shape, size in zip(_PLACES, _AXIS_LENGTHS, strict=True)]
# The index is as long as the input on one axis, and shorter on the others.
_SIZES = {"n": 4, "d": 7, "e": 3, "f": 2, "i": 4, "j": 5, "k": 2}
_GATHERED = {"input": (3, 5, 4, 2), "index": (2, 4, 3, 2)}

_along_an_axis = functools.partial(xgrad.spec, params={"dim": [1, 0, -1]}, empty=["j"])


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


@xgrad.spec(
    inputs={
        "input": Index(
            ["n", "... t"], below="v", also="None if padding_idx is None else padding_idx % v"
        ),
        "weight": "v d",
    },
    params={"padding_idx": [None, 0, -2]},
    sizes={"n": 9, "t": 3, "v": 6, "d": 4},
    examples=[Example("padded", {"input": (9,), "weight": (6, 4)}, {"padding_idx": 1})],
    empty=["n"],
)
def embedding(input: Array, weight: Array, *, padding_idx: int | None = None) -> Array:
    """Rows of a table. The row at padding_idx is looked up like any, but gets no gradient."""
    rows = weight[input]
    if padding_idx is None:
        return rows
    require(-len(weight) <= padding_idx < len(weight), f"the table has no row {padding_idx}")
    return np.where(input[..., None] == padding_idx % len(weight), xgrad.detach(rows), rows)


@_along_an_axis(
    inputs={"input": _INPUT, "index": _INDEX}, sizes=_SIZES, examples=inner_axes(_GATHERED)
)
def gather(input: Array, dim: int, index: Array) -> Array:
    """One element for each index, which gives its position along an axis."""
    rows, places = np.atleast_1d(input), np.atleast_1d(index)
    return rows[_coordinates(rows, dim, places)].reshape(index.shape)


@_along_an_axis(
    inputs={"input": _INPUT, "index": _INDEX, "src": _PLACES},
    sizes=_SIZES,
    examples=inner_axes({**_GATHERED, "src": _GATHERED["index"]}),
)
def scatter_add(input: Array, dim: int, index: Array, src: Array) -> Array:
    """The input, plus each element of src at the position that its index gives along an axis."""
    output, places = np.atleast_1d(input).copy(), np.atleast_1d(index)
    np.add.at(output, _coordinates(output, dim, places), src)
    return output.reshape(input.shape)


@_along_an_axis(
    inputs={"input": _INPUT, "index": [Index("j", below=size) for size in _AXIS_LENGTHS]},
    sizes={"n": 4, "d": 7, "e": 3, "f": 2, "j": 5},
    examples=inner_axes({**_GATHERED, "index": (6,)}),
)
def index_select(input: Array, dim: int, index: Array) -> Array:
    """Whole slices along an axis."""
    return along(lambda x, axis: np.take(x, np.atleast_1d(index), axis), input, dim)


@xgrad.spec(
    inputs={
        "condition": Mask(["... d", "n 1", "d", "... d"]),
        "input": ["... d", "n d", "n 1", "... d"],
        "other": ["... d", "d", "n d", ""],
    },
    variants=[
        Variant(inputs={"condition": Mask("n d"), "input": "n d"}, params={"other": [0.1]}),
        Variant(inputs={"condition": Mask("n d"), "other": "n 1"}, params={"input": [0.1]}),
    ],
    empty=["..."],
    scalar=True,
)
def where(condition: Array, input: Array, other: Array) -> Array:
    """The input where a condition holds, and the other elsewhere. All three broadcast."""
    return np.where(condition, input, other)


@xgrad.spec(
    inputs={"input": ["n d", "n d ...", "n"]},
    params={"dim": [-1, 0, 1], "descending": [False, True]},
    examples=INNER_AXIS,
    variants=[
        Variant(inputs={"input": "n d"}, params={"dim": [-1], "stable": [True]}, families=["ties"])
    ],
    empty=["n"],
    scalar=True,
)
def sort(input: Array, *, dim: int = -1, descending: bool = False, stable: bool = False) -> Array:
    """The values in order along an axis, without their indices. NaN is the largest."""
    ascending = along(np.sort, input, dim)
    return along(np.flip, ascending, dim) if descending else ascending
