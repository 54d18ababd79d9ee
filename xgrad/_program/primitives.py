"""What each primitive computes, in NumPy. Masks are arrays of zeros and ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .._dtypes import DTYPES, Array
from . import holomorphic
from .decompositions import DECOMPOSITIONS
from .graph import BRANCHES, Node
from .moves import ADJOINTS, MOVES

# Correctly rounded by IEEE 754.
ARITHMETIC: dict[str, Any] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "sqrt": np.sqrt,
}

# SciPy has these in float64 at most.
SPECIAL: dict[str, Any] = {
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    **{k: getattr(special, k) for k in ("erfinv", "ndtri", "erfcx", "i0", "i0e", "i1", "i1e")},
}

# Approximated by each math library, to a few units in the last place.
TRANSCENDENTAL: dict[str, Any] = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "power": np.power,
    "logaddexp": np.logaddexp,
    "sigmoid": special.expit,
    "erf": special.erf,
    "erfc": special.erfc,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "arcsin": np.arcsin,
    "arccos": np.arccos,
    "arctan": np.arctan,
    "arctan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "arcsinh": np.arcsinh,
    "arccosh": np.arccosh,
    "arctanh": np.arctanh,
    **SPECIAL,
}

# Elementwise, with no rounding.
SELECTIONS: dict[str, Any] = {
    "negative": np.negative,
    "abs": np.abs,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor": np.floor,
}

ELEMENTWISE = ARITHMETIC | TRANSCENDENTAL | SELECTIONS
LINEAR_ALGEBRA = frozenset({"solve", "det", "logabsdet", "detsign", "cholesky", *DECOMPOSITIONS})
SUMS = frozenset({"sum", "matmul", "cumsum", *ADJOINTS})
EXACT = frozenset({*MOVES, *SELECTIONS, *BRANCHES}).union(
    ("where", "max", "mirror", "frozen", "equal", "spacing", "quantize")
)
# Large arrays are worked on in blocks of this many elements, which stay in the CPU's cache.
BLOCK = 2**14


def _scale(node: Node, x: Array, factor: Array) -> Array:
    """Multiply, with zero times anything being zero.

    A branch that was not taken gets a zero cotangent, which must stay zero where that
    branch's slope is infinite or undefined. With ``either``, a zero factor wins too.
    """
    product: Array = x * factor
    if not np.isnan(product).any():
        return product
    return np.where((x == 0) | (factor == 0) if node.attrs["either"] else x == 0, 0, product)


def _where(node: Node, mask: Array, a: Array, b: Array) -> Array:
    """Select, or blend where the mask holds a share of a tie."""
    if node.size <= BLOCK or node.size > BLOCK * node.shape[0]:
        return _blend(mask, a, b)
    operands, rows = np.broadcast_arrays(mask, a, b), BLOCK * node.shape[0] // node.size
    starts = range(0, node.shape[0], rows)
    return np.concatenate([_blend(*(x[at : at + rows] for x in operands)) for at in starts])


def _blend(mask: Array, a: Array, b: Array) -> Array:
    chosen = np.where(mask, a, b)
    shared = (mask > 0) & (mask < 1)
    return np.where(shared, mask * a + (1 - mask) * b, chosen) if shared.any() else chosen


def _greater(node: Node, a: Array, b: Array) -> Array:
    return np.asarray(a >= b if node.attrs["inclusive"] else a > b, np.float64)


def _winner(node: Node, x: Array) -> Array:
    """Mark the first maximum along the last axis."""
    return np.asarray(np.arange(x.shape[-1]) == x.argmax(-1)[..., None], np.float64)


def _spacing(node: Node, x: Array) -> Array:
    """Return the distance between a dtype's values, at each element's magnitude."""
    dtype = DTYPES[node.attrs["dtype"]]
    return np.asarray(np.maximum(np.ldexp(dtype.roundoff, np.frexp(x)[1]), dtype.tiny), x.dtype)


def _quantize(node: Node, x: Array, rounded: Array) -> Array:
    """Give the rounded values, or what the dtype makes of those beyond its range."""
    dtype = DTYPES[node.attrs["dtype"]]
    beyond = abs(rounded) > dtype.largest
    return np.where(beyond, dtype.round(rounded), rounded) if beyond.any() else rounded


def _in_float64(function: Callable[..., Any]) -> Callable[..., Array]:
    """Wrap a function that refuses extended precision."""
    return lambda node, *xs: np.asarray(
        function(*(np.asarray(x, np.float64) for x in xs)), xs[0].dtype
    )


def _zeta(node: Node, x: Array) -> Array:
    """Sum (x + k) ** -power over k from 0, which gives the derivatives of digamma."""
    power, q = node.attrs["power"], np.asarray(x, np.float64)
    # SciPy would add the terms below zero one by one.
    below = special.zeta(power, np.ceil(q) - q) - special.zeta(power, 1 + abs(q))
    above = special.zeta(power, np.where(q < 0, q - np.floor(q), q))
    return np.asarray(above + np.where(q < 0, (-1) ** power * below, 0), x.dtype)


def _per_matrix(function: Callable[..., Array]) -> Callable[..., Array]:
    """Give NaN for a singular or indefinite matrix, where NumPy fails the whole batch."""

    def apply(*xs: Array) -> Array:
        try:
            return function(*xs)
        except np.linalg.LinAlgError:
            if xs[0].ndim == 2:
                return np.full(xs[-1].shape, np.nan)
            return np.stack([apply(*parts) for parts in zip(*xs, strict=True)])

    return apply


def _opaque(node: Node, *xs: Array) -> Array:
    """Let a framework compute a step. Operands that it refuses give NaN."""
    try:
        result = node.attrs["function"](*(np.array(x, np.float64) for x in xs))
    except Exception:
        return np.full(node.shape, np.nan)
    # The shape of a result may depend on the operands' values.
    fits = np.shape(result) == node.shape
    return np.asarray(result if fits else np.full(node.shape, np.nan), np.result_type(*xs))


def _elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda node, *xs: function(*xs)


PRIMITIVES: dict[str, Callable[..., Array]] = {
    **{name: _elementwise(function) for name, function in ELEMENTWISE.items()},
    **MOVES,
    **ADJOINTS,
    **DECOMPOSITIONS,
    "erf": _in_float64(special.erf),
    "erfc": _in_float64(special.erfc),
    **{name: _in_float64(function) for name, function in SPECIAL.items()},
    "zeta": _zeta,
    "input": lambda node, x: x,
    "constant": lambda node: node.attrs["value"],
    "cast": lambda node, x: x,
    "spacing": _spacing,
    "quantize": _quantize,
    "opaque": _opaque,
    "holomorphic": holomorphic.part,
    "mirror": lambda node, x: x,
    "frozen": lambda node, x: x,  # It has no derivative, and rounding noise does not move it.
    "scale": _scale,
    "where": _where,
    "equal": lambda node, a, b: np.asarray(a == b, np.float64),
    "greater": _greater,
    "winner": _winner,
    "argsort": lambda node, x: np.argsort(x, -1, kind="stable").astype(np.float64),
    "sum": lambda node, x: x.sum(node.attrs["axes"], keepdims=True),
    "max": lambda node, x: x.max(-1, keepdims=True),
    "cumsum": lambda node, x: x.cumsum(-1),
    "matmul": lambda node, a, b: a @ b,
    "solve": _in_float64(_per_matrix(np.linalg.solve)),
    "cholesky": _in_float64(_per_matrix(np.linalg.cholesky)),
    "det": _in_float64(np.linalg.det),
    "logabsdet": _in_float64(lambda a: np.linalg.slogdet(a)[1]),
    "detsign": _in_float64(lambda a: np.linalg.slogdet(a)[0]),
}


def compute(index: int, node: Node, operands: list[Array]) -> Array:
    """Compute one node: the plain ``step`` for ``Program.run``."""
    return np.asarray(PRIMITIVES[node.op](node, *operands))
