"""Tracing of NumPy's reductions, scans and sorting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .numpy_shapes import along, axes_of, concatenate, full_like, reshape, transpose
from .traced import Handler, Traced, Untraceable, emit, handles, register


def _reduced_axes(x: Traced, axis: Any) -> tuple[int, ...]:
    axes = axes_of(x, axis)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis {axis} repeats an axis")
    return axes


def _check_options(x: Traced, dtype: Any, out: Any) -> None:
    """Refuse ``out``, and a ``dtype`` other than a float or, to count a mask, an integer."""
    if out is not None:
        raise Untraceable("a reduction with out= cannot be traced; assign its result")
    if dtype is not None and np.dtype(dtype).kind not in ("fiu" if x.boolean else "f"):
        raise Untraceable(f"a reduction with dtype={np.dtype(dtype).name} cannot be traced")


def _kept(x: Traced, axes: tuple[int, ...], keepdims: bool = True) -> list[int]:
    return [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]


def _count(x: Traced, axis: Any) -> int:
    return math.prod(x.shape[a] for a in axes_of(x, axis))


def total(x: Traced, axis: Any = None, keepdims: bool = False) -> Traced:
    axes = _reduced_axes(x, axis)
    summed = tuple(a for a in sorted(axes) if x.shape[a] != 1)
    result = emit("sum", [x], _kept(x, summed), axes=summed) if summed else x.astype(float)
    return reshape(result, _kept(x, axes, keepdims)).copy()


def _mean(x: Traced, axis: Any, keepdims: bool) -> Any:
    return total(x, axis, keepdims) / _count(x, axis)


@handles(np.var)
def _var(
    x: Traced,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    _check_options(x, dtype, out)
    centred = x - _mean(x, axis, keepdims=True)
    return total(centred * centred, axis, keepdims) / max(_count(x, axis) - ddof, 0)


@handles(np.std)
@functools.wraps(_var)
def _std(*args: Any, **kwargs: Any) -> Any:
    return np.sqrt(_var(*args, **kwargs))


def _reduction(last_axis: Callable[[Traced], Traced], identity: float | None = None) -> Handler:
    """Extend a reduction of the last axis to any axes."""

    def reduce(x: Traced, axis: Any, keepdims: bool) -> Any:
        axes = _reduced_axes(x, axis)
        if _count(x, axis) == 0:
            if identity is None:
                raise ValueError("cannot reduce an empty axis")
            return full_like(x, identity, float, shape=_kept(x, axes, keepdims))
        others = [a for a in range(x.ndim) if a not in axes]
        moved = transpose(x, [*others, *sorted(axes)])
        rows = reshape(moved, [*_kept(x, axes, False), _count(x, axis)])
        return reshape(last_axis(rows), _kept(x, axes, keepdims)).copy()

    return reduce


def _scan(last_axis: Callable[[Traced], Traced], default_axis: int | None) -> Handler:
    """Extend a shape-preserving function of the last axis to any axis."""

    def handler(x: Any, axis: int | None = default_axis, dtype: Any = None, out: Any = None) -> Any:
        _check_options(x, dtype, out)
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        rows: Any = last_axis(np.moveaxis(x, axis, -1))
        return np.moveaxis(rows, -1, axis).copy()

    return handler


def _max(x: Traced) -> Traced:
    return emit("max", [x], (*x.shape[:-1], 1))


def _cumsum(x: Traced) -> Traced:
    return emit("cumsum", [x], x.shape)


def _sort(x: Traced) -> Traced:
    return emit("permute", [x, emit("argsort", [x], x.shape)], x.shape, inverse=False)


# Products and log-sums are trees of binary steps. They need no derivative rule of
# their own, and so no division that would fail at zero.
def _fold(combine: Callable[..., Any], x: Traced) -> Traced:
    while (n := x.shape[-1]) > 1:
        pairs = combine(x[..., 0 : n - 1 : 2], x[..., 1::2])
        x = concatenate([pairs, x[..., -1:]], -1) if n % 2 else pairs
    return x


def _accumulate(combine: Callable[..., Any], x: Traced) -> Traced:
    reach = 1
    while reach < x.shape[-1]:
        x = concatenate([x[..., :reach], combine(x[..., :-reach], x[..., reach:])], -1)
        reach *= 2
    return x


@handles(np.diff)
def _diff(x: Traced, n: int = 1, axis: int = -1) -> Traced:
    (axis,) = axes_of(x, axis)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, as {n} is")
    for _ in range(n):
        later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = later != earlier if x.boolean else later - earlier
    return x


def _like_sum(reduce: Handler, default_axis: int | None = None) -> Handler:
    def handler(
        x: Traced,
        axis: Any = default_axis,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
    ) -> Any:
        _check_options(x, dtype, out)
        return reduce(x, axis, keepdims)

    return handler


def _like_max(reduce: Handler) -> Handler:
    def handler(x: Traced, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        _check_options(x, None, out)
        return reduce(x, axis, keepdims)

    return handler


_largest = _reduction(_max)
_smallest = _reduction(lambda x: -_max(-x))
_any = _reduction(_max, identity=0)
_product = _reduction(functools.partial(_fold, np.multiply), identity=1)
_log_sum = _reduction(functools.partial(_fold, np.logaddexp), identity=-np.inf)
_cumprod = functools.partial(_accumulate, np.multiply)

register(
    {
        **dict.fromkeys((np.max, np.amax), _like_max(_largest)),
        **dict.fromkeys((np.min, np.amin), _like_max(_smallest)),
        np.any: _like_max(lambda x, axis, keepdims: _any(x != 0, axis, keepdims) != 0),
        np.all: _like_max(lambda x, axis, keepdims: _any(x == 0, axis, keepdims) == 0),
        np.sum: _like_sum(total),
        np.mean: _like_sum(_mean),
        np.prod: _like_sum(_product),
        np.cumsum: _scan(_cumsum, None),
        np.cumprod: _scan(_cumprod, None),
        np.sort: lambda x, axis=-1, kind=None: _scan(_sort, -1)(x, axis),
        (np.add, "reduce"): _like_sum(total, 0),
        (np.multiply, "reduce"): _like_sum(_product, 0),
        (np.maximum, "reduce"): _like_sum(_largest, 0),
        (np.minimum, "reduce"): _like_sum(_smallest, 0),
        (np.logaddexp, "reduce"): _like_sum(_log_sum, 0),
        (np.add, "accumulate"): _scan(_cumsum, 0),
        (np.multiply, "accumulate"): _scan(_cumprod, 0),
        (np.maximum, "accumulate"): _scan(functools.partial(_accumulate, np.maximum), 0),
        (np.logaddexp, "accumulate"): _scan(functools.partial(_accumulate, np.logaddexp), 0),
    }
)
