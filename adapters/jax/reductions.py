"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jax import lax, nn
from jax import numpy as jnp

from xgrad.adapter import Tensor


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def binding(input: Tensor, *, dim: Any, keepdim: bool, **options: Any) -> Tensor:
        # To JAX, () means no axis, and a scalar has no axis 0.
        axis = None if dim == () or not input.ndim else dim
        return reduce(input, axis=axis, keepdims=keepdim, **options)

    return binding


def along(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Bind a function of a tensor and an axis. To PyTorch, a scalar is a row of one element."""

    def binding(input: Tensor, *, dim: int, **options: Any) -> Tensor:
        if input.ndim:
            return function(input, dim, **options)
        return function(input[None], dim, **options)[0]

    return binding


def converting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Give a function the dtype parameter that it lacks."""

    def binding(input: Tensor, *, dtype: str | None = None, **options: Any) -> Tensor:
        return function(input.astype(dtype) if dtype else input, **options)

    return binding


def _spread(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def binding(
        input: Tensor, *, correction: float, unbiased: bool | None = None, **options: Any
    ) -> Tensor:
        correction = correction if unbiased is None else int(unbiased)
        return _reduction(reduce)(input, correction=correction, **options)

    return binding


BINDINGS = {
    "sum": _reduction(jnp.sum),
    "mean": _reduction(jnp.mean),
    "prod": _reduction(jnp.prod),
    "amax": _reduction(jnp.max),
    "amin": _reduction(jnp.min),
    "var": _spread(jnp.var),
    "std": _spread(jnp.std),
    "logsumexp": _reduction(nn.logsumexp),
    "vector_norm": converting(_reduction(jnp.linalg.vector_norm)),
    "cumsum": along(jnp.cumsum),
    "cumprod": along(jnp.cumprod),
    "logcumsumexp": along(lambda input, dim: lax.cumlogsumexp(input, dim % input.ndim)),
}
