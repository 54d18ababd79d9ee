"""Indexing."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from xgrad.adapter import Tensor

from .reductions import along


def _coordinates(dim: int, index: Tensor) -> Tensor:
    """The ``_nd`` ops take every coordinate of an element, along the last axis."""
    coordinates = list(np.indices(index.shape, np.int64))
    coordinates[dim] = index
    return tf.stack(coordinates, -1)


def embedding(input: Tensor, weight: Tensor, *, padding_idx: int | None) -> Tensor:
    rows = tf.nn.embedding_lookup(weight, input)
    if padding_idx is None:
        return rows
    is_padding = input[..., None] == padding_idx % weight.shape[0]
    return tf.where(is_padding, tf.stop_gradient(rows), rows)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return tf.tensor_scatter_nd_add(input, _coordinates(dim, index), src)


def sort(input: Tensor, dim: int, *, descending: bool, stable: bool = False) -> Tensor:
    # It is built on top_k, which always keeps equal values in their order.
    return tf.sort(input, dim, "DESCENDING" if descending else "ASCENDING")


BINDINGS = {
    "embedding": embedding,
    "gather": lambda input, dim, index: tf.gather_nd(input, _coordinates(dim, index)),
    "scatter_add": scatter_add,
    "index_select": lambda input, dim, index: tf.gather(input, index, axis=dim),
    "where": tf.where,
    "sort": along(sort),
}
