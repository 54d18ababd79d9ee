"""The library functions of a complex number, as primitives on its two parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import Array
from .graph import Node


def _log1p(z: Array) -> Array:
    """NumPy's own adds 1 first, and so loses a small real part."""
    x, y = z.real, z.imag
    near = abs(z) < 0.5
    real = np.where(near, np.log1p(np.where(near, x * (2 + x) + y * y, 0)) / 2, np.log(abs(1 + z)))
    return joined(real, np.arctan2(y, 1 + x))


def _root(z: Any) -> Any:
    """Return a traced square root above the real axis. A slope must stay on its function's side."""
    return z.primitive("sqrt")


def _arcsin_slope(z: Any) -> Any:
    """Return ``1 / sqrt(1 - z * z)``. Right of the imaginary axis, that root is below the cut."""
    side, square = -np.sign(np.sign(z.real) + 0.5), 1 - z * z
    root = _root(square.real + 1j * (side * square.imag))
    return 1 / (root.real + 1j * (side * root.imag))


# Each function, and its derivative in terms of its result and its argument.
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Any, Any], Any]]] = {
    "reciprocal": (lambda z: 1 / z, lambda y, z: -(y * y)),
    "exp": (np.exp, lambda y, z: y),
    "expm1": (np.expm1, lambda y, z: y + 1),
    "sin": (np.sin, lambda y, z: np.cos(z)),
    "cos": (np.cos, lambda y, z: -np.sin(z)),
    "tan": (np.tan, lambda y, z: 1 + y * y),
    "sinh": (np.sinh, lambda y, z: np.cosh(z)),
    "cosh": (np.cosh, lambda y, z: np.sinh(z)),
    "tanh": (np.tanh, lambda y, z: 1 - y * y),
    "sqrt": (np.sqrt, lambda y, z: 0.5 / y),
    "log": (np.log, lambda y, z: 1 / z),
    # Kernels take a power's slope as w * exp((w - 1) * log(z)), with the rounding of that log.
    "log_of_base": (np.log, lambda y, z: np.exp(-y)),
    "log1p": (_log1p, lambda y, z: 1 / (1 + z)),
    "arcsin": (np.arcsin, lambda y, z: _arcsin_slope(z)),
    "arccos": (np.arccos, lambda y, z: -_arcsin_slope(z)),
    "arccosh": (np.arccosh, lambda y, z: 1 / (_root(z - 1) * _root(z + 1))),
    "arctanh": (np.arctanh, lambda y, z: 1 / (1 - z * z)),
}
# These have a branch cut on the real axis. Their primitive is the function above that axis.
WITH_CUTS = frozenset(
    {"sqrt", "log", "log_of_base", "log1p", "arcsin", "arccos", "arccosh", "arctanh"}
)


def joined(real: Array, imaginary: Array) -> Array:
    """Return complex numbers. Unlike ``real + 1j * imaginary``, it keeps infinities and -0."""
    shape = np.broadcast_shapes(np.shape(real), np.shape(imaginary))
    z = np.empty(shape, np.result_type(real, imaginary, np.complex64))
    z.real, z.imag = real, imaginary
    return z


def whole(node: Node, real: Array, imaginary: Array) -> Array:
    name = node.attrs["function"]
    z = joined(real, abs(imaginary) if name in WITH_CUTS else imaginary)
    return np.asarray(FUNCTIONS[name][0](z))


def part(node: Node, real: Array, imaginary: Array) -> Array:
    y = whole(node, real, imaginary)
    return y.imag if node.attrs["imaginary"] else y.real
