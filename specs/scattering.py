"""Ops that write or reduce values into the places that indices or a mask give."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Index, Mask, Real, require

_LENGTH = "n if dim % 3 == 0 else d if dim % 3 == 1 else e"
_DIMS = [1, 0, -1]
# Whole slices: the source is as long as the index along dim, and like the input elsewhere.
_SLICES = "(j,n,n)[dim%3] (d,j,d)[dim%3] (e,e,j)[dim%3]"
_SLICE_SIZES: dict[str, int | list[int]] = {"n": 6, "d": 7, "e": [5], "j": 4}
_ELEMENT_SIZES: dict[str, int | list[int]] = {"n": 4, "d": 7, "i": 3, "j": 5}
# How each reduction combines a group, and the value that changes nothing.
_REDUCTIONS: dict[str, tuple[Any, float]] = {
    "sum": (np.sum, 0),
    "prod": (np.prod, 1),
    "mean": (np.sum, 0),
    "amax": (np.max, -math.inf),
    "amin": (np.min, math.inf),
}


def axis_of(input: Array, dim: int) -> int:
    """Count an axis from the front. As in PyTorch, a scalar has the axes 0 and -1."""
    rank = max(int(input.ndim), 1)
    require(-rank <= dim < rank, f"the input has no axis {dim}")
    return dim % rank


def _spread(index: Array, length: int, axis: int) -> Array:
    """Turn random indices into ones that differ along an axis, if there is room."""
    count = index.shape[axis]
    return np.argsort(index, axis, kind="stable") * length // count + index % max(
        length // count, 1
    )


def _distinct_slices(index: Array, names: Mapping[str, Any]) -> Array:
    return _spread(index, names["nde"[names["dim"]]], 0)


def _distinct_elements(index: Array, names: Mapping[str, Any]) -> Array:
    return _spread(index, names["nd"[names["dim"]]], names["dim"])


def _distinct_rows(indices: Array, names: Mapping[str, Any]) -> Array:
    return indices if names["accumulate"] else _spread(indices, names["n"], 1)


def _of_a_matrix(*sources: str) -> list[xgrad.Variant]:
    inputs = {"input": "n d", **dict.fromkeys(sources, "(j,n)[dim] (d,j)[dim]")}
    return [xgrad.Variant(inputs=inputs, params={"dim": [0, 1]})]


def _numbered(input: Array) -> Array:
    return np.arange(input.size).reshape(input.shape or 1)


def _slices(input: Array, dim: int, index: Array) -> Array:
    """Return the flat places of whole slices."""
    return np.take(_numbered(input), index.ravel(), axis_of(input, dim))


def _elements(input: Array, dim: int, index: Array, src: Array) -> tuple[Array, Array]:
    """Return the flat place that each index names, and the part of src that goes there."""
    axis, index, places = axis_of(input, dim), np.atleast_1d(index), _numbered(input)
    require(
        all(n <= places.shape[a] for a, n in enumerate(index.shape) if a != axis),
        f"the index may be longer than the input only along axis {dim}",
    )
    grid = np.indices(index.shape)
    values = src[tuple(grid)] if np.ndim(src) else np.broadcast_to(src, index.shape)
    grid[axis] = index
    return places[tuple(grid)].ravel(), values.ravel()


def _written(input: Array, places: Array, values: Array, *, accumulate: bool = False) -> Array:
    output = input.flatten()
    if accumulate:
        np.add.at(output, places, np.broadcast_to(values, places.shape))
    else:
        require(len(np.unique(places)) == places.size, "no place may be written twice")
        output[places] = values
    return output.reshape(input.shape)


def _by_group(terms: Array, groups: Array, count: int, reduce: str) -> Array:
    """Reduce the terms of each group along the first axis. Group -1 is left out; none gives 0."""
    combine, neutral = _REDUCTIONS[reduce]
    members = np.argsort(groups, kind="stable")[np.sum(groups < 0) :]
    sizes = np.bincount(groups[members], minlength=count)[:, None]
    table = np.full((count, sizes.max(initial=1)), len(terms))
    table[np.arange(table.shape[1]) < sizes] = members
    padded = np.concatenate([terms, np.full((1, *terms.shape[1:]), neutral)])
    output, sizes = combine(padded[table], 1), sizes.reshape(count, *[1] * (terms.ndim - 1))
    return np.where(sizes > 0, output / np.maximum(sizes, 1) if reduce == "mean" else output, 0)


@xgrad.spec(
    inputs={
        "input": ["n d", "n n+2 d"],
        "indices": Index(["1 j", "2 j"], below="n", transform=_distinct_rows),
        "values": ["j d", "d"],
    },
    params={"accumulate": [False, True]},
    sizes={"n": 6, "d": 5, "j": 4},
    sequences={"indices": ["indices"]},
)
def index_put(input: Array, indices: Array, values: Array, *, accumulate: bool = False) -> Array:
    """The input after input[indices] = values, or +=. Row k of the indices is for axis k."""
    return _written(input, _numbered(input)[tuple(indices)], values, accumulate=accumulate)


@xgrad.spec(
    inputs={"input": "n d e", "index": Index("j", below=_LENGTH), "source": _SLICES},
    params={"dim": _DIMS, "alpha": [1, -0.1]},
    sizes=_SLICE_SIZES,
    variants=_of_a_matrix("source"),
)
def index_add(input: Array, dim: int, index: Array, source: Array, *, alpha: float = 1) -> Array:
    """The input, plus a multiple of each slice of the source at its index along an axis."""
    terms = source if alpha == 1 else alpha * source
    return _written(input, _slices(input, dim, index), terms, accumulate=True)


@xgrad.spec(
    inputs={
        "input": "n d e",
        "index": Index("j", below=_LENGTH, transform=_distinct_slices),
        "source": _SLICES,
    },
    params={"dim": _DIMS},
    sizes=_SLICE_SIZES,
    variants=_of_a_matrix("source"),
)
def index_copy(input: Array, dim: int, index: Array, source: Array) -> Array:
    """The input, with each slice of the source written at its index along an axis."""
    return _written(input, _slices(input, dim, index), source)


@xgrad.spec(
    inputs={"input": "n d e", "index": Index("j", below=_LENGTH)},
    params={"dim": _DIMS, "value": [0.1, -2.0]},
    sizes={**_SLICE_SIZES, "j": [4]},
    variants=_of_a_matrix(),
)
def index_fill(input: Array, dim: int, index: Array, value: float) -> Array:
    """The input, with one value in the slices at some indices along an axis."""
    return _written(input, np.unique(_slices(input, dim, index)), value)


@xgrad.spec(
    inputs={"input": ["n d", "n 1 d"], "mask": Mask(["n d", "3 d"])},
    params={"value": [0.1, -math.inf]},
    variants=[xgrad.Variant(inputs={"input": "*", "mask": Mask("*")})],
)
def masked_fill(input: Array, mask: Array, value: float) -> Array:
    """The input, with one value where a mask holds. The two broadcast."""
    return np.where(mask, value, input)


@xgrad.spec(
    inputs={
        "input": "n d",
        "index": Index("i j", below="(n, d)[dim]", transform=_distinct_elements),
        "src": "i j",
    },
    params={"dim": _DIMS},
    sizes=_ELEMENT_SIZES,
)
def scatter(
    input: Array, dim: int, index: Array, src: Array, *, reduce: str | None = None
) -> Array:
    """The input, with each element of src written at the position that its index gives."""
    if reduce is None:
        return _written(input, *_elements(input, dim, index, src))
    require(reduce in ("add", "multiply"), "reduce must be None, 'add' or 'multiply'")
    return scatter_reduce(input, dim, index, src, "sum" if reduce == "add" else "prod")


@xgrad.spec(
    inputs={"input": "n d", "index": Index("i j", below="(n, d)[dim]"), "src": "i j"},
    params={"dim": [-1, 0], "reduce": [*_REDUCTIONS], "include_self": [True, False]},
    sizes=_ELEMENT_SIZES,
)
def scatter_reduce(
    input: Array, dim: int, index: Array, src: Array, reduce: str, *, include_self: bool = True
) -> Array:
    """The reduction of the elements of src that meet at each position. Others keep the input."""
    require(reduce in _REDUCTIONS, f"reduce must be one of {', '.join(_REDUCTIONS)}")
    (places, values), own = _elements(input, dim, index, src), np.arange(input.size)
    own[[] if include_self else places] = -1
    terms = np.concatenate([input.ravel(), values])
    return _by_group(terms, np.append(own, places), input.size, reduce).reshape(input.shape)


def _starts(offsets: Array, names: Mapping[str, Any]) -> Array:
    starts = np.append(0, np.sort(offsets[1:]))
    return np.append(starts[:-1], names["t"]) if names["include_last_offset"] else starts


@xgrad.spec(
    inputs={
        "input": Index(["n t", "t"], below="v"),
        "weight": "v d",
        "offsets": [None, Index("n+1", below="t+1", transform=_starts)],
        "per_sample_weights": Real(["n t", "t"]),
    },
    params={
        "mode": ["mean", "sum", "max"],
        "include_last_offset": [False, True],
        "padding_idx": [None, -2],
    },
    sizes={"n": 3, "t": 7, "v": 6, "d": 4},
)
def embedding_bag(
    input: Array,
    weight: Array,
    offsets: Array = None,
    *,
    mode: str = "mean",
    per_sample_weights: Array = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Array:
    """Rows of a table, reduced over each bag: a row of indices, or a span from its offset."""
    require(mode in ("sum", "mean", "max"), "mode must be 'sum', 'mean' or 'max'")
    require((offsets is None) == (input.ndim == 2), "give rows of indices, or offsets")
    require(per_sample_weights is None or mode == "sum", "per_sample_weights need mode='sum'")
    rows = range(-len(weight), len(weight))
    require(padding_idx is None or padding_idx in rows, f"the table has no row {padding_idx}")
    ids = input.ravel()
    starts = np.arange(len(input)) * input.shape[1] if offsets is None else offsets
    count = len(starts) - (include_last_offset and offsets is not None)
    bags = np.searchsorted(starts, np.arange(ids.size), "right") - 1
    bags[(bags == count) | (padding_idx is not None and ids == padding_idx % len(weight))] = -1
    terms = weight[ids]
    terms = terms if per_sample_weights is None else terms * per_sample_weights.reshape(-1, 1)
    return _by_group(terms, bags, count, "amax" if mode == "max" else mode)
