"""Tracing of ``argsort``, ``argmax`` and ``argmin``, and of the selections that use them.

Positions are kept as places in the sorted array, so a selection is a sort followed by a fixed
choice of elements. Ties are then judged as they are for ``sort``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from .._dtypes import Array
from .numpy_shapes import axes_of, numbered, take
from .traced import HANDLERS, Traced, Untraceable, emit, handles, lift

_RESHAPING = (np.flip, np.expand_dims, np.squeeze, np.reshape, np.ravel)


@dataclass(frozen=True, eq=False)
class Positions:
    """Indices along an ``axis`` of ``keys``. ``places`` are flat positions in the sorted keys."""

    name: str
    keys: Traced
    axis: int
    places: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Untraceable(
            f"numpy.{self.name} cannot be traced, except into take_along_axis and put_along_axis"
        )

    def __getitem__(self, key: Any) -> Positions:
        return replace(self, places=np.asarray(self.places[key]))

    def reshape(self, *shape: Any) -> Positions:
        return replace(self, places=self.places.reshape(*shape))

    def ravel(self) -> Positions:
        return self.reshape(-1)

    def squeeze(self, axis: Any = None) -> Positions:
        return replace(self, places=self.places.squeeze(axis))

    def astype(self, *args: Any, **kwargs: Any) -> Positions:
        return self

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _RESHAPING:
            return replace(self, places=function(self.places, *args[1:], **kwargs))
        if function in (np.take_along_axis, np.put_along_axis):
            return HANDLERS[function](*args, **kwargs)
        return self._refuse()

    flatten, copy = ravel, astype
    __array__ = __array_ufunc__ = __index__ = __bool__ = __iter__ = __len__ = _refuse
    __eq__ = __ne__ = __lt__ = __gt__ = __hash__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __floordiv__ = _refuse

    def sorted(self, x: Any, axis: int, *, inverse: bool = False) -> Any:
        """Put an array in the order of the keys, or back."""
        x, shape = lift(self.keys.builder, x), self.keys.shape
        if x.shape != shape or axes_of(x, axis) != (self.axis,) or len(self.shape) != x.ndim:
            self._refuse()
        ranks = np.unravel_index(self.places, shape)[self.axis]
        if not np.array_equal(np.take_along_axis(numbered(x), ranks, axis), self.places):
            self._refuse()  # The positions of one line are used in another.
        keys, rows = (np.moveaxis(one, axis, -1) for one in list[Any]((self.keys, x)))
        order = emit("argsort", [keys], keys.shape)
        moved: Any = emit("permute", [rows, order], rows.shape, inverse=inverse)
        return np.moveaxis(moved, -1, axis)


def _ordered(name: str, x: Any, axis: int | None) -> Positions:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    return Positions(name, x.copy(), axes_of(x, axis)[0], numbered(x))


@handles(np.argsort)
def _argsort(
    x: Traced, axis: int | None = -1, kind: Any = None, *, stable: Any = None
) -> Positions:
    return _ordered("argsort", x, axis)


def _first(name: str, x: Any, axis: int | None, keepdims: bool) -> Positions:
    found = _ordered(name, x, axis)
    return replace(found, places=np.take(found.places, [0] if keepdims else 0, found.axis))


@handles(np.argmin)
def _argmin(x: Traced, axis: int | None = None, *, keepdims: bool = False) -> Positions:
    return _first("argmin", x, axis, keepdims)


@handles(np.argmax)
def _argmax(x: Traced, axis: int | None = None, *, keepdims: bool = False) -> Positions:
    return _first("argmax", -x.astype(float), axis, keepdims)


@handles(np.take_along_axis)
def _take_along_axis(x: Any, indices: Any, axis: int = -1) -> Traced:
    if isinstance(indices, Positions):
        return take(indices.sorted(x, axis), indices.places)
    if isinstance(indices, Traced):
        raise Untraceable("np.take_along_axis by computed indices cannot be traced")
    return take(x, np.take_along_axis(numbered(x), indices, axis))


@handles(np.put_along_axis)
def _put_along_axis(x: Any, indices: Any, values: Any, axis: int) -> None:
    if not isinstance(x, Traced) or isinstance(indices, Traced):
        raise Untraceable("this put_along_axis cannot be traced; write into np.zeros_like")
    computed = isinstance(indices, Positions)
    flat = (indices.sorted(x, axis) if computed else x).flatten()
    flat[indices.places if computed else np.take_along_axis(numbered(x), indices, axis)] = values
    written = flat.reshape(x.shape)
    x.assign(indices.sorted(written, axis, inverse=True) if computed else written)
