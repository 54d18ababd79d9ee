"""Values that are picked by their rank. NaN is the largest. Kernels may add the indices."""

from __future__ import annotations

from typing import Any

import numpy as np

import xgrad
from xgrad import Array, require

from .scattering import axis_of

_ALONG: dict[str, Any] = {
    "inputs": {"input": "n d h"},
    "sizes": {"n": 4, "d": 7, "h": [6]},
    "variants": [xgrad.Variant(inputs={"input": "*"})],
}
_DIMS = [-1, 0, 1]


def _ascending(input: Array, dim: int) -> Array:
    return np.sort(np.atleast_1d(input), axis_of(input, dim))


def _at_rank(input: Array, rank: int, dim: int, keepdim: bool) -> Array:
    """Take the largest up to a rank, and then the least from it on, so that ties may share."""
    rows = np.moveaxis(_ascending(input, dim), dim, -1)
    below, above = rows[..., : rank + 1].max(-1, keepdims=True), rows[..., rank + 1 :]
    parts = [below, np.where(np.isnan(above), np.inf, above)] if above.size else [below]
    chosen = np.concatenate(parts, -1).min(-1)
    return np.expand_dims(chosen, dim) if keepdim and input.ndim else chosen


def _at(indices: Array, input: Array, *, dim: int | None, **_: Any) -> Array:
    rows, axis = (input.ravel(), 0) if dim is None else (np.atleast_1d(input), dim)
    whole = indices if indices.ndim == rows.ndim else np.expand_dims(indices, axis)
    return np.take_along_axis(rows, whole, axis)


def at_distinct(indices: Array, input: Array, *, dim: int, **_: Any) -> Array:
    steps = np.diff(np.sort(np.atleast_1d(indices), dim), axis=dim)
    require(steps.all(), "one is repeated")
    return _at(indices, input, dim=dim)


def _at_earlier(indices: Array, input: Array, *, dim: int) -> Array:
    rows = np.moveaxis(np.atleast_1d(indices), dim, -1)
    require(np.all(rows <= np.arange(rows.shape[-1])), "one lies after its own place")
    return _at(indices, input, dim=dim)


@xgrad.spec(
    **_ALONG, params={"k": [3, 1], "dim": _DIMS, "largest": [True, False]}, selected=at_distinct
)
def topk(
    input: Array, k: int, *, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Array:
    """The k largest or smallest values along an axis, the most extreme first."""
    require(sorted, "without sorted, the order is not defined")
    ordered = _ascending(input, dim)
    require(0 <= k <= ordered.shape[dim], f"axis {dim} has fewer than {k} values")
    best = np.take(ordered, -1 - np.arange(k) if largest else np.arange(k), dim)
    return best if input.ndim else best.reshape(())


@xgrad.spec(**_ALONG, params={"k": [2, 4], "dim": _DIMS, "keepdim": [False, True]}, selected=_at)
def kthvalue(input: Array, k: int, *, dim: int = -1, keepdim: bool = False) -> Array:
    """The k-th smallest value along an axis, counted from 1."""
    count = np.atleast_1d(input).shape[axis_of(input, dim)]
    require(0 < k <= count, f"axis {dim} has no value of rank {k}")
    return _at_rank(input, k - 1, dim, keepdim)


@xgrad.spec(**_ALONG, params={"dim": [-1, 1, None], "keepdim": [False, True]}, selected=_at)
def median(input: Array, *, dim: int | None = None, keepdim: bool = False) -> Array:
    """The middle value, or the lower of the two middle ones. It is NaN if any value is."""
    require(dim is not None or not keepdim, "keepdim needs a dim")
    x, axis = (input.ravel(), 0) if dim is None else (input, axis_of(input, dim))
    count = np.atleast_1d(x).shape[axis]
    middle = _at_rank(x, (count - 1) // 2, axis, keepdim)
    return np.where(np.isnan(np.atleast_1d(x)).sum(axis).reshape(middle.shape) == 0, middle, np.nan)


def _running_maximum(x: Array, dim: int) -> Array:
    """Double the reach of each maximum. Unlike np.maximum's, its ties may be split in any way."""
    rows, reach = np.moveaxis(np.atleast_1d(x), axis_of(x, dim), -1), 1
    while reach < rows.shape[-1]:
        later = np.stack([rows[..., :-reach], rows[..., reach:]], -1).max(-1)
        rows, reach = np.concatenate([rows[..., :reach], later], -1), 2 * reach
    return np.moveaxis(rows, -1, dim).reshape(x.shape)


@xgrad.spec(**_ALONG, params={"dim": _DIMS}, selected=_at_earlier)
def cummax(input: Array, *, dim: int) -> Array:
    """Running maxima along an axis."""
    return _running_maximum(input, dim)


@xgrad.spec(**_ALONG, params={"dim": _DIMS}, selected=_at_earlier)
def cummin(input: Array, *, dim: int) -> Array:
    """Running minima along an axis."""
    return -_running_maximum(-input, dim)
