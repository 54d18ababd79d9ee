"""Tracing of NumPy's reshaping, indexing, joining and padding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._dtypes import Array, Shape
from .traced import (
    HANDLERS,
    Traced,
    Untraceable,
    builder_of,
    emit,
    handles,
    lift,
    register,
    shape_of,
)


def _blank(x: Any) -> Array:
    """Return a plain array of x's shape that takes no memory, for NumPy to check."""
    return np.broadcast_to(np.int8(0), shape_of(x))


def numbered(x: Traced) -> Array:
    """Return the flat position of each element."""
    return np.arange(x.size).reshape(x.shape)


def axes_of(x: Any, axis: int | Sequence[int] | None) -> tuple[int, ...]:
    rank = len(shape_of(x))
    axes = range(rank) if axis is None else np.atleast_1d(axis).tolist()
    if not all(-rank <= a < rank for a in axes):
        raise ValueError(f"axis {axis} is out of bounds for an array of dimension {rank}")
    return tuple(a % rank for a in axes)


def _reshaped(x: Traced, shape: Shape) -> Traced:
    return x if shape == x.shape else emit("reshape", [x], shape)


def _reshaping(x: Traced, move: Callable[[Array], Array], shape: Shape, order: str) -> Traced:
    if order != "C":
        raise Untraceable(f"order={order!r} cannot be traced; transpose first")
    return x.view(move, lambda: _reshaped(x, shape), lambda new: x.assign(_reshaped(new, x.shape)))


@handles(np.reshape)
def reshape(x: Traced, shape: Any, order: str = "C") -> Traced:
    target = _blank(x).reshape(shape).shape
    return _reshaping(x, lambda plain: plain.reshape(target), target, order)


@handles(np.ravel)
def _ravel(x: Traced, order: str = "C") -> Traced:
    return _reshaping(x, np.ravel, (x.size,), order)


def _transposed(x: Traced, axes: Sequence[int]) -> Traced:
    if list(axes) == sorted(axes):
        return x
    return emit("transpose", [x], [x.shape[a] for a in axes], axes=tuple(axes))


@handles(np.transpose)
def transpose(x: Traced, axes: Sequence[int] | None = None) -> Traced:
    _blank(x).transpose(axes)
    order = axes_of(x, None)[::-1] if axes is None else axes_of(x, axes)
    inverse = np.argsort(order).tolist()
    return x.view(
        lambda plain: plain.transpose(order),
        lambda: _transposed(x, order),
        lambda new: x.assign(_transposed(new, inverse)),
    )


@handles(np.broadcast_to)
def broadcast_to(x: Traced, shape: Any) -> Traced:
    try:
        target = np.broadcast_to(_blank(x), shape).shape
    except ValueError:
        raise ValueError(f"cannot broadcast shape {x.shape} to {shape}") from None
    return x.view(
        lambda plain: np.broadcast_to(plain, target),
        lambda: x if target == x.shape else emit("broadcast", [x], target),
    )


def _as_reshape(function: Callable[..., Array]) -> Callable[..., Traced]:
    return lambda x, *args, **kwargs: reshape(x, function(_blank(x), *args, **kwargs).shape)


def _as_transpose(function: Callable[..., Array]) -> Callable[..., Traced]:
    def handler(x: Traced, *args: Any, **kwargs: Any) -> Traced:
        labelled = np.broadcast_to(0, range(x.ndim))  # Each axis has its number as size.
        return transpose(x, function(labelled, *args, **kwargs).shape)

    return handler


def take(x: Traced, index: Array) -> Traced:
    """Gather elements by flat position."""
    return emit("take", [x], np.shape(index), index=np.asarray(index))


def _as_take(function: Callable[..., Array]) -> Callable[..., Traced]:
    def handler(x: Any, *args: Any, **kwargs: Any) -> Traced:
        if any(isinstance(arg, Traced) for arg in (*args, *kwargs.values())):
            raise Untraceable(f"np.{function.__name__} by computed indices cannot be traced")
        return take(x, function(numbered(x), *args, **kwargs))

    return handler


@handles(np.diagonal)
def _diagonal(x: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    def move(plain: Array) -> Array:
        return plain.diagonal(offset, axis1, axis2)

    return x.view(move, lambda: take(x, move(numbered(x))))


def _is_basic(key: tuple[Any, ...]) -> bool:
    kinds = (int, np.integer, slice, type(None), type(Ellipsis))
    return all(isinstance(part, kinds) and not isinstance(part, bool) for part in key)


def _checked(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, Traced) for part in parts):
        raise Untraceable("indexing by computed values cannot be traced; use np.where")
    return parts


@handles("getitem")
def getitem(x: Traced, key: Any) -> Traced:
    key = _checked(key)
    if not _is_basic(key):
        return take(x, numbered(x)[key])
    blank = _blank(x)[key]
    shape = blank.shape

    def read() -> Traced:
        if all(part is None or part is Ellipsis or part == slice(None) for part in key):
            return _reshaped(x, shape)
        return emit("slice", [x], shape, key=key)

    if np.isscalar(blank):
        return read().copy()
    return x.view(lambda plain: plain[key], read, lambda new: setitem(x, key, new))


@handles("setitem")
def setitem(x: Traced, key: Any, value: Any) -> None:
    value = lift(x.builder, value)
    if x.boolean and not value.boolean:
        value = value != 0
    is_mask = isinstance(key, Traced) and key.boolean and key.shape == x.shape[: key.ndim]
    if is_mask and not value.shape:
        mask = _reshaped(key, key.shape + (1,) * (x.ndim - key.ndim))
        x.assign(HANDLERS[np.where](mask, value, x))
        return
    key = _checked(key)
    shape = _blank(x)[key].shape
    while value.ndim > len(shape) and len(value) == 1:  # NumPy drops spare leading axes.
        value = value[0]
    part = broadcast_to(value, shape)
    if _is_basic(key):
        x.assign(emit("write", [x, part], x.shape, key=key))
        return
    index = numbered(x)
    index[key] = x.size + numbered(part)
    x.assign(take(concatenate([x.flatten(), part.flatten()]), index))


@handles((np.add, "at"))
def _add_at(x: Any, key: Any, value: Any) -> None:
    if not isinstance(x, Traced):
        raise Untraceable("np.add.at into a plain array cannot be traced; use np.zeros_like")
    index = np.asarray(numbered(x)[_checked(key)])
    part = broadcast_to(lift(x.builder, value), index.shape)
    # x's own element is one of each sum's terms.
    terms = concatenate([x.flatten(), part.flatten()])
    places = np.concatenate([np.arange(x.size), index.ravel()])
    x.assign(emit("scatter", [terms], x.shape, index=places))


@handles(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Traced:
    arrays = [np.ravel(x) if axis is None else x for x in arrays]
    (axis,) = axes_of(arrays[0], axis)
    shapes = [shape_of(x) for x in arrays]
    if len({(len(s), s[:axis], s[axis + 1 :]) for s in shapes}) > 1:
        raise ValueError(f"cannot concatenate shapes {shapes} along axis {axis}")
    size = sum(s[axis] for s in shapes)
    return emit("concat", arrays, (*shapes[0][:axis], size, *shapes[0][axis + 1 :]), axis=axis)


@handles(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Traced:
    return concatenate([np.expand_dims(x, axis) for x in arrays], axis)


@handles(np.hstack)
def _hstack(arrays: Sequence[Any]) -> Traced:
    arrays = [np.atleast_1d(x) for x in arrays]
    return concatenate(arrays, min(1, arrays[0].ndim - 1))


def along(axis: int, part: slice | int) -> tuple[Any, ...]:
    """Return the key that indexes one axis."""
    return (*(slice(None),) * axis, part)


def _splitter(function: Callable[..., list[Array]]) -> Callable[..., list[Traced]]:
    def handler(x: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
        (axis,) = axes_of(x, axis)
        parts = function(np.arange(x.shape[axis]), indices_or_sections)
        spans = [slice(int(p[0]), int(p[-1]) + 1) if len(p) else slice(0) for p in parts]
        return [getitem(x, along(axis, span)) for span in spans]

    return handler


@handles(np.flip)
def flip(x: Traced, axis: Any = None) -> Traced:
    axes = axes_of(x, axis)
    return getitem(x, tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim)))


@handles(np.pad)
def pad(x: Traced, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Traced:
    if mode in ("reflect", "symmetric", "edge", "wrap"):
        return take(x, np.pad(numbered(x), pad_width, mode))  # type: ignore[call-overload]
    if mode != "constant" or shape_of(constant_values):
        raise Untraceable(f"np.pad with mode {mode!r} or several constants cannot be traced")
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if min(map(min, widths), default=0) < 0:
        raise ValueError("padding cannot be negative")
    shape = tuple(n + before + after for n, (before, after) in zip(x.shape, widths, strict=True))
    if shape == x.shape:
        return x.copy()
    key = tuple(slice(w[0], w[0] + n) for n, w in zip(x.shape, widths, strict=True))
    if not isinstance(constant_values, Traced) and constant_values == 0:
        return emit("embed", [x], shape, key=key)
    border = broadcast_to(lift(x.builder, constant_values), shape)
    return emit("write", [border, x], shape, key=key)


@handles(sliding_window_view)
def windows(x: Traced, window_shape: Any, axis: Any = None) -> Traced:
    def read() -> Traced:
        y = x
        for width, a in zip(np.atleast_1d(window_shape).tolist(), axes_of(x, axis), strict=True):
            y = emit("windows", [y], sliding_window_view(_blank(y), width, a).shape, axis=a)
        return y

    return x.view(lambda plain: sliding_window_view(plain, window_shape, axis), read)


@handles(np.full_like)
def full_like(x: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    shape = x.shape if shape is None else shape
    if dtype is not None and np.dtype(dtype).kind != "f":
        return np.full(shape, fill_value, dtype)
    fill = lift(x.builder, fill_value).astype(x.dtype if dtype is None else dtype)
    return broadcast_to(fill, shape).copy()


def _filled_with(value: int) -> Callable[..., Any]:
    def handler(x: Traced, dtype: Any = None, *, shape: Any = None) -> Any:
        return full_like(x, value, dtype, shape=shape)

    return handler


@handles(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> list[Traced]:
    builder, shape = builder_of(*arrays), np.broadcast_shapes(*map(shape_of, arrays))
    lifted = (lift(builder, x) for x in arrays)
    return [x if x.shape == shape else broadcast_to(x, shape) for x in lifted]


@handles(np.size)
def _size(x: Traced, axis: int | None = None) -> int:
    return np.size(_blank(x), axis)


def _triangle(function: Callable[..., Array]) -> Callable[..., Any]:
    def handler(x: Traced, k: int = 0) -> Any:
        return HANDLERS[np.where](function(np.ones(x.shape[-2:]), k), x, False)

    return handler


register(
    {
        np.shape: lambda x: x.shape,
        np.ndim: lambda x: x.ndim,
        np.copy: Traced.copy,
        np.zeros_like: _filled_with(0),
        np.empty_like: _filled_with(0),
        np.ones_like: _filled_with(1),
        np.vstack: lambda xs: concatenate([np.atleast_2d(x) for x in xs]),
        **{f: _splitter(f) for f in (np.split, np.array_split)},
        **{f: _triangle(f) for f in (np.tril, np.triu)},
        **{f: _as_transpose(f) for f in (np.swapaxes, np.moveaxis)},
        **{f: _as_reshape(f) for f in (np.expand_dims, np.squeeze, np.atleast_1d, np.atleast_2d)},
        **{f: _as_take(f) for f in (np.take, np.repeat, np.tile)},
        **{f: _as_take(f) for f in (np.roll, np.delete)},
    }
)
