"""Values that are picked by their rank."""

from __future__ import annotations

from jax import lax
from jax import numpy as jnp

from xgrad.adapter import Tensor


def topk(input: Tensor, k: int, *, dim: int, largest: bool, sorted: bool) -> Tensor:
    # JAX takes the largest, along the last axis.
    rows = input.swapaxes(dim, -1)
    return (lax.top_k(rows, k)[0] if largest else -lax.top_k(-rows, k)[0]).swapaxes(dim, -1)


def kthvalue(input: Tensor, k: int, *, dim: int, keepdim: bool) -> Tensor:
    return lax.index_in_dim(jnp.partition(input, k - 1, dim), k - 1, dim % input.ndim, keepdim)


def median(input: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    # jnp.median averages the two middle values.
    return jnp.quantile(input, 0.5, dim, method="lower", keepdims=keepdim)


BINDINGS = {
    "topk": topk,
    "kthvalue": kthvalue,
    "median": median,
    "cummax": lambda input, *, dim: lax.cummax(input, dim % input.ndim),
    "cummin": lambda input, *, dim: lax.cummin(input, dim % input.ndim),
}
