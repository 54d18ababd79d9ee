"""What ops without a binding are composed from. MXNet has no erfc or arctan2."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xgrad.adapter import Tensor

from .framework import mx
from .hybrid import F

_SAME_NAME = """
    negative abs floor sqrt exp expm1 log log1p sigmoid erf sin cos tan arcsin arccos arctan
    sinh cosh tanh arcsinh arccosh arctanh zeros_like erfinv
"""
_BROADCASTING = ("maximum", "minimum", "power", "equal", "greater", "greater_equal", "add")
_MOST_AXES = 6  # That transpose takes.


def _reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    if 0 in shape:  # To MXNet, 0 means the size that the axis had.
        raise NotImplementedError("MXNet's nd arrays cannot be empty")
    return F.reshape(x, tuple(shape) or (1,))


def _take(x: Tensor, places: Any) -> Tensor:
    return _reshape(F.take(_reshape(x, (-1,)), mx.nd.array(places, dtype="int64")), places.shape)


def _transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    if len(axes) <= _MOST_AXES:
        return F.transpose(x, tuple(axes))
    places = np.arange(math.prod(x.shape)).reshape(x.shape).transpose(axes)
    return _reshape(_take(x, places.ravel()), places.shape)


def _where(*operands: Tensor) -> Tensor:
    shape = np.broadcast_shapes(*[x.shape for x in operands])

    def spread(x: Tensor) -> Tensor:
        padded = (1,) * (len(shape) - x.ndim) + x.shape
        return x if x.shape == shape else F.broadcast_to(_reshape(x, padded), shape)

    return F.where(*map(spread, operands))


def _permute(x: Tensor, order: Tensor) -> Tensor:
    starts = np.arange(0, math.prod(x.shape), x.shape[-1]).reshape(*x.shape[:-1], 1)
    places = F.broadcast_add(order, mx.nd.array(starts, dtype="int32"))
    return F.take(_reshape(x, (-1,)), places)


def _max(x: Tensor) -> Tensor:
    # MXNet's own max gives the whole cotangent to each of several equal elements.
    return F.pick(x, F.stop_gradient(F.argmax(x, axis=-1)), axis=-1, keepdims=True)


def _scatter(x: Tensor, index: Tensor, size: int) -> Tensor:
    # scatter_nd keeps one of the values that meet; this op adds them.
    return F._internal._backward_gather_nd(x, _reshape(index, (1, -1)), shape=(size,))


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: getattr(F, name) for name in _SAME_NAME.split()},
    **{name: getattr(F, f"broadcast_{name}") for name in _BROADCASTING},
    "lgamma": F.gammaln,
    "subtract": F.broadcast_sub,
    "multiply": F.broadcast_mul,
    "divide": F.broadcast_div,
    "where": _where,
    "detach": F.stop_gradient,
    "cast": lambda x, dtype: F.cast(x, dtype=dtype),
    "reshape": _reshape,
    "transpose": _transpose,
    "concat": lambda xs, axis: F.concat(*xs, dim=axis),
    "matmul": F.batch_dot,
    "sum": lambda x, axes: F.sum(x, axis=axes, keepdims=True),
    "max": _max,
    "cumsum": lambda x: F.cumsum(x, axis=x.ndim - 1),
    "take": F.take,
    "scatter": _scatter,
    "argsort": lambda x: F.argsort(F.stop_gradient(x), axis=-1, dtype="int32"),
    "permute": _permute,
    "solve": lambda a, b: F.linalg.gemm2(F.linalg.inverse(a), b),
    "det": F.linalg.det,
    "logabsdet": lambda x: F.linalg.slogdet(x)[1],
    "detsign": lambda x: F.stop_gradient(F.linalg.slogdet(x)[0]),
    "cholesky": F.linalg.potrf,
}
