"""Indexing."""

from __future__ import annotations

from jax import lax
from jax import numpy as jnp

from xgrad.adapter import Tensor

from .reductions import along


def embedding(input: Tensor, weight: Tensor, *, padding_idx: int | None) -> Tensor:
    rows = jnp.take(weight, input, axis=0)
    if padding_idx is None:
        return rows
    return jnp.where(input[..., None] == padding_idx % len(weight), lax.stop_gradient(rows), rows)


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    # Where the index is shorter on another axis, take_along_axis would broadcast it.
    covered = [slice(size) for size in index.shape]
    covered[dim] = slice(None)
    return jnp.take_along_axis(input[tuple(covered)], index, dim)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    coordinates = list(jnp.indices(index.shape, sparse=True))
    coordinates[dim] = index
    return input.at[tuple(coordinates)].add(src)


BINDINGS = {
    "embedding": embedding,
    "gather": gather,
    "scatter_add": scatter_add,
    "index_select": lambda input, dim, index: jnp.take(input, index, axis=dim),
    "where": jnp.where,
    "sort": along(jnp.sort),
}
