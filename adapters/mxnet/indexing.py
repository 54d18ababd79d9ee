"""Indexing. MXNet has no public op that adds what it scatters."""

from __future__ import annotations

import numpy as np

from xgrad.adapter import Tensor

from .elementwise import is_number
from .framework import mx
from .hybrid import F
from .primitives import PRIMITIVES


def embedding(input: Tensor, weight: Tensor, *, padding_idx: int | None) -> Tensor:
    count, width = weight.shape
    rows = F.Embedding(input, weight, input_dim=count, output_dim=width, dtype=weight.dtype)
    if padding_idx is None:
        return rows
    kept = F.expand_dims(F.cast(input != padding_idx % count, dtype=weight.dtype), -1)
    return PRIMITIVES["where"](kept, rows, F.stop_gradient(rows))


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    # gather_nd takes every coordinate of an element, along the first axis.
    coordinates = [mx.nd.array(axis, dtype="int64") for axis in np.indices(index.shape)]
    coordinates[dim] = index
    return F.gather_nd(input, F.stack(*coordinates))


def where(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    # MXNet's where takes no booleans and no numbers, and does not broadcast.
    dtype = (other if is_number(input) else input).dtype
    sides = [F.full((1,), x, dtype=dtype) if is_number(x) else x for x in (input, other)]
    return PRIMITIVES["where"](F.cast(condition, dtype=dtype), *sides)


def sort(input: Tensor, *, dim: int, descending: bool, stable: bool = False) -> Tensor:
    # Without indices, the values are the same whether or not the sort is stable.
    return F.sort(input, axis=dim, is_ascend=not descending)


BINDINGS = {
    "embedding": embedding,
    "gather": gather,
    "index_select": lambda input, dim, index: F.take(input, index, axis=dim),
    "where": where,
    "sort": sort,
}
