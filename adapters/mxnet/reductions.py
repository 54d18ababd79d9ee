"""Reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from xgrad.adapter import Tensor

from .hybrid import F


def axes_of(x: Tensor, dim: Any) -> tuple[int, ...]:
    return tuple(
        axis % x.ndim for axis in ([dim] if isinstance(dim, int) else dim or range(x.ndim))
    )


def converting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Convert the input first. Where MXNet has a dtype parameter, it is that of the result."""

    def binding(input: Tensor, *, dtype: str | None = None, **options: Any) -> Tensor:
        return function(F.cast(input, dtype=dtype) if dtype else input, **options)

    return binding


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, *, dim, keepdim: reduce(input, axis=dim, keepdims=keepdim)


def var(
    input: Tensor, *, dim: Any, correction: float, keepdim: bool, unbiased: bool | None = None
) -> Tensor:
    # MXNet always divides by the count.
    axes, correction = axes_of(input, dim), correction if unbiased is None else int(unbiased)
    count = math.prod(input.shape[axis] for axis in axes)
    return F.moments(input, axes=axes, keepdims=keepdim)[1] * (count / (count - correction))


def vector_norm(x: Tensor, *, ord: float, dim: Any, keepdim: bool) -> Tensor:
    if ord not in (1, 2):
        raise NotImplementedError("MXNet's norm takes only the orders 1 and 2")
    return F.norm(x, ord=int(ord), axis=dim, keepdims=keepdim)


BINDINGS = {
    "sum": converting(_reduction(F.sum)),
    "mean": converting(_reduction(F.mean)),
    "prod": converting(_reduction(F.prod)),
    "amax": _reduction(F.max),
    "amin": _reduction(F.min),
    "var": var,
    "vector_norm": converting(vector_norm),
    "cumsum": converting(lambda input, *, dim: F.cumsum(input, axis=dim % input.ndim)),
}
