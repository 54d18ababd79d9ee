"""Reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from xgrad.adapter import Tensor


def _axes(x: Tensor, dim: Any) -> list[int]:
    rank = len(x.shape)
    dims = [dim] if isinstance(dim, int) else dim or range(rank)
    return [axis % rank for axis in dims] if rank else []


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def binding(input: Tensor, *, dim: Any, keepdim: bool) -> Tensor:
        # To TensorFlow, () means no axis, and a scalar has no axis 0.
        return reduce(input, None if dim == () or not len(input.shape) else dim, keepdim)

    return binding


def along(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Bind a function of a tensor and an axis. To PyTorch, a scalar is a row of one element."""

    def binding(input: Tensor, *, dim: int, **options: Any) -> Tensor:
        if len(input.shape):
            return function(input, dim, **options)
        return function(input[None], dim, **options)[0]

    return binding


def converting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Give a function the dtype parameter that it lacks."""

    def binding(input: Tensor, *, dtype: str | None = None, **options: Any) -> Tensor:
        return function(tf.cast(input, dtype) if dtype else input, **options)

    return binding


def _spread(reduce: Callable[..., Tensor], power: float) -> Callable[..., Tensor]:
    def binding(
        input: Tensor, *, dim: Any, correction: float, keepdim: bool, unbiased: bool | None = None
    ) -> Tensor:
        # TensorFlow always divides by the count.
        axes, correction = _axes(input, dim), correction if unbiased is None else int(unbiased)
        count = math.prod(input.shape[axis] for axis in axes)
        return reduce(input, axes, keepdim) * (count / (count - correction)) ** power

    return binding


def vector_norm(x: Tensor, *, ord: float, dim: Any, keepdim: bool) -> Tensor:
    if ord <= 0:
        raise NotImplementedError("tf.norm takes only positive orders")
    if dim is None or isinstance(dim, int):
        return tf.norm(x, ord, dim if len(x.shape) else None, keepdim)
    # Two axes would mean a matrix norm, so they become one.
    axes = _axes(x, dim)
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = [*(x.shape[axis] for axis in others), math.prod(x.shape[axis] for axis in axes)]
    rows = tf.reshape(tf.transpose(x, others + axes), shape)
    output = tf.norm(rows, ord, -1)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return tf.reshape(output, kept) if keepdim else output


BINDINGS = {
    "sum": converting(_reduction(tf.reduce_sum)),
    "mean": converting(_reduction(tf.reduce_mean)),
    "prod": converting(_reduction(tf.reduce_prod)),
    "amax": _reduction(tf.reduce_max),
    "amin": _reduction(tf.reduce_min),
    "var": _spread(tf.math.reduce_variance, 1),
    "std": _spread(tf.math.reduce_std, 0.5),
    "logsumexp": _reduction(tf.reduce_logsumexp),
    "vector_norm": converting(vector_norm),
    "cumsum": converting(along(tf.math.cumsum)),
    "cumprod": converting(along(tf.math.cumprod)),
    "logcumsumexp": along(tf.math.cumulative_logsumexp),
}
