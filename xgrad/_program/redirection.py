"""Tracing through the NumPy calls that offer no hook, such as ``np.zeros``.

A function is copied with other globals, in which NumPy is a stand-in. NumPy itself is
never patched, so other threads are not disturbed.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import special

from .graph import Builder
from .traced import Traced, lift

_builder: contextvars.ContextVar[Builder] = contextvars.ContextVar("builder")
_SCALAR_FUNCTIONS: dict[Any, Any] = {
    math.erf: special.erf,
    math.erfc: special.erfc,
    **{
        getattr(math, k): getattr(np, k)
        for k in ("exp", "expm1", "log1p", "sqrt", "tanh", "sin", "cos")
    },
}


@contextlib.contextmanager
def building(builder: Builder) -> Iterator[None]:
    token = _builder.set(builder)
    try:
        yield
    finally:
        _builder.reset(token)


def _holds_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (
        isinstance(value, (list, tuple)) and any(map(_holds_traced, value))
    )


def _maker(make: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function such as ``np.zeros`` to give traced arrays, which may be written into."""

    def traced(*args: Any, **kwargs: Any) -> Any:
        array = make(*args, **kwargs)
        return lift(_builder.get(), array) if array.dtype.kind == "f" else array

    return traced


def _converter(convert: Callable[..., Any]) -> Callable[..., Any]:
    def traced(value: Any, dtype: Any = None, **options: Any) -> Any:
        if not _holds_traced(value):
            return convert(value, dtype, **options)
        array = value if isinstance(value, Traced) else np.stack([traced(x) for x in value])
        array = array.copy() if convert is np.array else array
        return array if dtype is None else array.astype(dtype, copy=False)

    return traced


def _vectorized(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _SCALAR_FUNCTIONS.get(function) or np.vectorize(function, *args, **kwargs)


class _StandIn:
    def __init__(self, module: ModuleType, replaced: dict[str, Any]) -> None:
        self._module = module
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


_REPLACED = {
    **{name: _maker(getattr(np, name)) for name in ("zeros", "ones", "full")},
    **{
        k: _converter(getattr(np, k))
        for k in ("array", "asarray", "asanyarray", "ascontiguousarray")
    },
    "empty": _maker(np.zeros),
    "vectorize": _vectorized,
}
_STAND_INS = {
    id(np): _StandIn(np, _REPLACED),
    **{id(getattr(np, k)): v for k, v in _REPLACED.items()},
}


class _Redirection:
    """Copies a function, and the functions of its module that it can reach."""

    def __init__(self, home: dict[str, Any]) -> None:
        self._home, self._copies = home, dict[int, Any]()
        self._globals = dict(home)
        self._globals.update({name: self.of(value) for name, value in home.items()})

    def of(self, value: Any) -> Any:
        if isinstance(value, np.vectorize):
            return _SCALAR_FUNCTIONS.get(value.pyfunc, value)
        if isinstance(value, functools.partial):
            return functools.partial(self.of(value.func), *value.args, **value.keywords)
        if not isinstance(value, FunctionType) or value.__globals__ is not self._home:
            return _STAND_INS.get(id(value), value)
        if id(value) not in self._copies:
            cells = tuple(CellType() for _ in value.__closure__ or ())
            twin = FunctionType(
                value.__code__, self._globals, value.__name__, value.__defaults__, cells
            )
            twin.__kwdefaults__, self._copies[id(value)] = value.__kwdefaults__, twin
            for cell, original in zip(cells, value.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # The cell is still empty.
                    cell.cell_contents = self.of(original.cell_contents)
        return self._copies[id(value)]


def redirected(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a copy of a function that sees the stand-in for NumPy."""
    inner = function.func if isinstance(function, functools.partial) else function
    if not isinstance(inner, FunctionType):
        return function
    result: Callable[..., Any] = _Redirection(inner.__globals__).of(function)
    return result
