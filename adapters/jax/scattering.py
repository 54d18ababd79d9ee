"""Writing and reducing by index."""

from __future__ import annotations

from typing import Any

from jax import numpy as jnp

from xgrad.adapter import Tensor

_METHODS = {"sum": "add", "prod": "multiply", "amax": "max", "amin": "min"}


def _slices(input: Tensor, dim: int, index: Tensor) -> Any:
    return input.at[(*[slice(None)] * (dim % input.ndim), index)]


def _elements(input: Tensor, dim: int, index: Tensor) -> Any:
    coordinates = list(jnp.indices(index.shape, sparse=True))
    coordinates[dim] = index
    return input.at[tuple(coordinates)]


def index_put(input: Tensor, indices: Tensor, values: Tensor, *, accumulate: bool) -> Tensor:
    places = input.at[tuple(indices)]
    return places.add(values) if accumulate else places.set(values)


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float) -> Tensor:
    return _slices(input, dim, index).add(source if alpha == 1 else alpha * source)


def scatter(input: Tensor, dim: int, index: Tensor, src: Tensor, *, reduce: str | None) -> Tensor:
    return getattr(_elements(input, dim, index), reduce or "set")(src)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool
) -> Tensor:
    if reduce not in _METHODS or not include_self:
        raise NotImplementedError("JAX's scatters take no mean, and always include the input")
    return getattr(_elements(input, dim, index), _METHODS[reduce])(src)


BINDINGS = {
    "index_put": index_put,
    "index_add": index_add,
    "index_copy": lambda input, dim, index, source: _slices(input, dim, index).set(source),
    "index_fill": lambda input, dim, index, value: _slices(input, dim, index).set(value),
    "masked_fill": lambda input, mask, value: jnp.where(mask, value, input),
    "scatter": scatter,
    "scatter_reduce": scatter_reduce,
}
