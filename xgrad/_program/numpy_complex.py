"""Tracing of complex arrays, as two real ones. Outside a trace, they are pairs on a last axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from .._dtypes import Array, Shape
from .holomorphic import FUNCTIONS, WITH_CUTS, joined
from .traced import HANDLERS, Traced, Untraceable, elementwise, lift, register

# A longer transform would need too large a matrix.
_LONGEST_TRANSFORM = 4096


def _method(function: Any) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return method


def _operators(ufunc: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(ufunc), lambda a, b: ufunc(b, a)


class Complex:
    """A traced array of complex numbers."""

    dtype = np.dtype(np.complex128)

    def __init__(self, real: Any, imag: Any) -> None:
        builder = next(x.builder for x in (real, imag) if isinstance(x, Traced))
        real, imag = lift(builder, real), lift(builder, imag)
        self.shape: Shape = np.broadcast_shapes(real.shape, imag.shape)
        self.real: Any = real if real.shape == self.shape else np.broadcast_to(real, self.shape)
        self.imag: Any = imag if imag.shape == self.shape else np.broadcast_to(imag, self.shape)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def each(self, function: Callable[[Any], Any]) -> Complex:
        return Complex(function(self.real), function(self.imag))

    def primitive(self, name: str) -> Complex:
        real, imag = (
            elementwise("holomorphic", self.real, self.imag, function=name, imaginary=which)
            for which in (False, True)
        )
        return Complex(real, imag)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            raise Untraceable(f"this form of {ufunc.__name__} cannot be traced on complex numbers")
        return _dispatch(ufunc, *args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _dispatch(function, *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise Untraceable("this needs an array's values, which a trace does not have")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Complex:
        return self.each(lambda x: x[key])

    def reshape(self, *shape: Any) -> Complex:
        return self.each(lambda x: x.reshape(*shape))

    def transpose(self, *axes: Any) -> Complex:
        return self.each(lambda x: x.transpose(*axes))

    def copy(self) -> Complex:
        return self.each(lambda x: x.copy())

    T = property(lambda self: self.each(lambda x: x.T))
    mT = property(lambda self: self.each(lambda x: x.mT))
    sum, mean, cumsum, dot, trace = map(_method, (np.sum, np.mean, np.cumsum, np.dot, np.trace))
    ravel, squeeze, swapaxes, conj = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.conj))
    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __neg__, __abs__ = _method(np.negative), _method(np.absolute)


def from_pairs(pairs: Any) -> Any:
    """Return complex numbers, traced or plain, from their parts along a last axis."""
    return (Complex if isinstance(pairs, Traced) else joined)(pairs[..., 0], pairs[..., 1])


def as_pairs(z: Any) -> Any:
    return np.stack([z.real, z.imag], -1)


def _parts(x: Any) -> tuple[Any, Any]:
    """A real number has None for its second part, so that no zero meets an infinity."""
    return (x.real, x.imag) if np.iscomplexobj(x) else (x, None)


def _filled(x: Any) -> tuple[Any, Any]:
    real, imag = _parts(x)
    return real, np.zeros(np.shape(real)) if imag is None else imag


def _linear(function: Any, z: Any, *args: Any, **kwargs: Any) -> Any:
    """Apply a function that is linear in its first argument, which may be a list of arrays."""
    if kwargs.get("dtype") is not None or kwargs.get("constant_values", 0):
        raise Untraceable(f"this form of {function.__name__} cannot be traced on complex numbers")
    parts = [*zip(*map(_filled, z), strict=True)] if isinstance(z, (list, tuple)) else _filled(z)
    real, imag = (function(part, *args, **kwargs) for part in parts)
    return [*map(Complex, real, imag)] if isinstance(real, list) else Complex(real, imag)


def _bilinear(function: Any, x: Any, y: Any, *args: Any, **kwargs: Any) -> Complex:
    (a, b), (c, d) = _parts(x), _parts(y)

    def product(left: Any, right: Any) -> Any:
        return function(left, right, *args, **kwargs)

    if b is None or d is None:
        return Complex(product(a, c), product(a, d) if b is None else product(b, c))
    return Complex(product(a, c) - product(b, d), product(a, d) + product(b, c))


def _einsum(formula: str, *operands: Any, **kwargs: Any) -> Complex:
    if len(operands) > 2:
        raise Untraceable("einsum of more than two complex operands cannot be traced")
    apply = functools.partial(np.einsum, formula, **kwargs)
    return _bilinear(apply, *operands) if len(operands) == 2 else operands[0].each(apply)


def _add(x: Any, y: Any) -> Complex:
    (a, b), (c, d) = _parts(x), _parts(y)
    return Complex(a + c, d if b is None else b if d is None else b + d)


def _divide(x: Any, y: Any) -> Any:
    if np.iscomplexobj(y):
        return x * (y.primitive("reciprocal") if isinstance(y, Complex) else 1 / y)
    return Complex(x.real / y, x.imag / y)


def _is_above(z: Complex) -> Any:
    """Say on which side of the real axis a number lies. On the axis, the sign of its zero tells."""
    return np.where(1 / z.imag > 0, z.imag >= 0, z.imag > 0)


def _library(name: str, z: Complex) -> Complex:
    """A branch cut is a kink: the side of the real axis is a branch, and both sides tie on it."""
    if name not in WITH_CUTS:
        return z.primitive(name)
    above = _is_above(z)

    def mirrored(x: Complex) -> Complex:
        return Complex(x.real, np.where(above, x.imag, -x.imag))

    return mirrored(mirrored(z).primitive(name))


def _angle(z: Complex) -> Any:
    above, real = _is_above(z), np.where((z.real == 0) & (z.imag == 0), 1, z.real)
    upper = np.arctan2(np.where(above, z.imag, -z.imag), real)
    upper = np.where((upper < 0) & (real < 0), upper + 2 * math.pi, upper)  # On the tied side.
    return np.where(above, upper, -upper) * ((z.real != 0) | (z.imag != 0))


def _turned(function: Any, z: Complex) -> Complex:
    """Return ``function(i z) / i``."""
    y = function(Complex(-z.imag, z.real))
    return Complex(y.imag, -y.real)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, (int, float)) and exponent in (1, 2, 3):
        return functools.reduce(np.multiply, [base] * int(exponent))
    if not isinstance(base, (Complex, Traced)):
        return np.exp(exponent * np.log(np.asarray(base, complex)))
    z = Complex(*_filled(base))
    is_zero = (z.real == 0) & (z.imag == 0)
    found = np.exp(exponent * _library("log_of_base", _where(is_zero, 1, z)))
    real, imag = _filled(exponent)
    # At 0, the slope is 0 beyond the first power. Below that there is none, as for a root.
    at_zero = np.where(real > 1, 0j, np.where(real > 0, np.sqrt(z), z * complex(np.nan, np.nan)))
    for whole, value in ((0, 1 + 0j), (1, z)):
        at_zero = np.where((real == whole) & (imag == 0), value, at_zero)
    return np.where(is_zero, at_zero, found)


def _where(condition: Any, x: Any, y: Any) -> Complex:
    return Complex(
        *(np.where(condition, a, b) for a, b in zip(_filled(x), _filled(y), strict=True))
    )


def _solve(a: Any, b: Any) -> Complex:
    """Solve the real system of twice the order."""
    (p, q), is_vector = _filled(a), b.ndim == 1
    matrix = np.concatenate([np.concatenate([p, -q], -1), np.concatenate([q, p], -1)], -2)
    sides = np.concatenate(_filled(b[:, None] if is_vector else b), -2)
    x, n = np.linalg.solve(matrix, sides), a.shape[-1]
    found = Complex(x[..., :n, :], x[..., n:, :])
    return found[..., 0] if is_vector else found


def _fitted(x: Any, length: int) -> Any:
    """Cut or pad the last axis."""
    more = length - x.shape[-1]
    return x[..., :length] if more <= 0 else np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, more)])


def _transform(
    kind: str, a: Any, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Any:
    """A discrete Fourier transform as a product with its matrix."""
    x, is_inverse = np.moveaxis(a, axis, -1), kind.startswith("i")
    n = n or (2 * (x.shape[-1] - 1) if kind == "irfft" else x.shape[-1])
    if n > _LONGEST_TRANSFORM:
        raise Untraceable(f"a transform of more than {_LONGEST_TRANSFORM} points cannot be traced")
    half = n // 2 + 1
    rows, columns = half if kind == "irfft" else n, half if kind == "rfft" else n
    degrees = 360 * (np.outer(np.arange(rows), np.arange(columns)) % n) / n
    matrix = joined(special.cosdg(degrees), special.sindg(degrees) * (1 if is_inverse else -1))
    x = _fitted(x, rows)
    if kind == "irfft":  # Each frequency but 0 and n / 2 also stands for its mirror image.
        mirrored = (2 * np.arange(rows) % n != 0)[:, None] * 1.0
        matrix *= 1 + mirrored
        real, imag = _filled(x)
        # A fast transform rounds every term, also one whose sine or cosine is zero.
        y = real @ (matrix.real + 1) - real.sum(-1, keepdims=True)
        y = y - (imag @ (matrix.imag + mirrored) - imag @ mirrored)
    else:
        y = x @ matrix
    power = {"ortho": 0.5, "forward": float(not is_inverse)}.get(norm or "", float(is_inverse))
    return np.moveaxis(y / n**power if power else y, -1, axis)


_LINEAR = """
    negative sum mean cumsum trace reshape ravel transpose swapaxes moveaxis squeeze expand_dims
    broadcast_to concatenate stack split flip roll take take_along_axis repeat tile pad diagonal
    tril triu copy diff
"""
_COMPLEX: dict[Any, Callable[..., Any]] = {
    **{f: functools.partial(_linear, f) for f in (getattr(np, k) for k in _LINEAR.split())},
    **{
        f: functools.partial(_bilinear, f)
        for f in (np.multiply, np.matmul, np.dot, np.outer, np.tensordot)
    },
    **{getattr(np, k): functools.partial(_library, k) for k in FUNCTIONS if hasattr(np, k)},
    np.lib.stride_tricks.sliding_window_view: functools.partial(
        _linear, np.lib.stride_tricks.sliding_window_view
    ),
    special.log1p: functools.partial(_library, "log1p"),
    np.einsum: _einsum,
    np.add: _add,
    np.subtract: lambda x, y: x + -y,
    np.divide: _divide,
    np.square: lambda z: z * z,
    np.power: _power,
    np.arctan: functools.partial(_turned, np.arctanh),
    np.arcsinh: functools.partial(_turned, np.arcsin),
    np.log2: lambda z: np.log(z) / math.log(2),
    np.log10: lambda z: np.log(z) / math.log(10),
    np.exp2: lambda z: np.exp(z * math.log(2)),
    np.real: lambda z: z.real,
    np.imag: lambda z: z.imag,
    np.conj: lambda z: Complex(z.real, -z.imag),
    np.absolute: lambda z: np.hypot(z.real, z.imag),
    np.angle: _angle,
    np.where: _where,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.broadcast_to(np.eye(a.shape[-1]), a.shape)),
    np.shape: lambda z: z.shape,
    np.ndim: lambda z: z.ndim,
    np.size: lambda z: z.size,
    np.iscomplexobj: lambda z: True,
}
_TRANSFORMS = {
    getattr(np.fft, kind): functools.partial(_transform, kind)
    for kind in ("fft", "ifft", "rfft", "irfft")
}


def _dispatch(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not (handler := _COMPLEX.get(function) or _TRANSFORMS.get(function)):
        raise Untraceable(f"{function.__name__} cannot be traced on complex numbers")
    return handler(*args, **kwargs)


def derivative(name: str, real: Traced, imag: Traced) -> Complex:
    z = Complex(real, imag)
    found: Complex = FUNCTIONS[name][1](z.primitive(name), z)
    return found


def paired(
    function: Callable[..., Any], names: Sequence[str], outputs: set[int]
) -> Callable[..., Any]:
    """Return a function that takes some keywords, and gives all complex results, as pairs.

    Each call notes the positions of those results in ``outputs``.
    """

    def on_pairs(**arguments: Any) -> Any:
        result = function(**{k: from_pairs(x) if k in names else x for k, x in arguments.items()})
        results = list(result) if isinstance(result, (tuple, list)) else [result]
        outputs.update(k for k, y in enumerate(results) if np.iscomplexobj(y))
        found = [as_pairs(y) if np.iscomplexobj(y) else y for y in results]
        return found if isinstance(result, (tuple, list)) else found[0]

    return on_pairs


HANDLERS["complex"] = _dispatch
register(_TRANSFORMS)
register(
    {
        np.real: lambda x: x,
        np.conj: lambda x: x,
        np.imag: np.zeros_like,
        np.angle: lambda x: np.where(x < 0, math.pi, 0),
        np.iscomplexobj: lambda x: False,
    }
)
