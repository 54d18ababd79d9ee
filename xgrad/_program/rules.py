"""The reverse-mode rule of each primitive, written in traced NumPy.

A rule takes the cotangent ``g``, the result ``y`` and the operands, and returns one
operand's cotangent. Rules are the textbook ones, in terms of the result where that
is usual (``1 - y * y``): the budget follows the arithmetic of these rules, so it must
be the arithmetic that kernels use.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .decompositions import DECOMPOSITION_RULES
from .numpy_complex import derivative
from .numpy_elementwise import as_mask, greater, scale, where
from .numpy_linalg import stacked_matmul
from .numpy_shapes import along, take
from .quantization import quantized
from .rewrite import held
from .traced import Traced, elementwise, emit

Rule = Callable[..., Any]

# Up to this order, a determinant's gradient comes from its minors, which is right for
# singular matrices too. Minors take n^4 elements.
_LARGEST_BY_MINORS = 8


def _slope(derivative: Rule) -> Rule:
    return lambda g, y, *xs: scale(g, derivative(y, *xs))


def _power_base(y: Any, a: Any, b: Traced) -> Any:
    node = b.builder.nodes[b.index]
    if node.op == "constant":  # Keep the exponent exact: the base may be negative.
        return scale(b, a ** (node.attrs["value"] - 1))
    return scale(b, a ** (b - 1))


def _share(y: Any, term: Any, other: Any) -> Any:
    """Return a term's share of a log-sum. A masked term has none, even if all are masked."""
    shift = where(y == -np.inf, 0, y)
    share = np.exp(term - shift)
    # The shares total 1, unless y is so large that rounding took the log 2 of a tie from it.
    total = elementwise("frozen", share + np.exp(other - shift))
    return share / where(total == 0, 1, total)


def _max(g: Any, y: Any, x: Traced) -> Any:
    return where(as_mask(emit("winner", [x], x.shape)), elementwise("mirror", g), 0)


def _cofactors(y: Any, a: Any) -> Any:
    n = a.shape[-1]
    if n == 1:
        return np.ones(a.shape)
    if n > _LARGEST_BY_MINORS:
        return y[..., None, None] * np.linalg.inv(a).mT
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    minors = a[..., others[:, None, :, None], others[None, :, None, :]]
    return np.linalg.det(minors) * (-1.0) ** np.add.outer(np.arange(n), np.arange(n))


def _cholesky(g: Any, y: Any, a: Any) -> Any:
    """Return the gradient of the lower triangle, the only part of the operand that is read."""
    lower = np.tri(a.shape[-1]) - np.eye(a.shape[-1]) / 2
    inner = np.linalg.solve(y.mT, (y.mT @ g) * lower)
    full: Any = np.linalg.solve(y.mT, inner.mT)
    return (full + full.mT) * lower


def concat_rule(position: int) -> Rule:
    def rule(g: Any, y: Any, *xs: Traced, axis: int) -> Any:
        start = sum(x.shape[axis] for x in xs[:position])
        return g[along(axis, slice(start, start + xs[position].shape[axis]))]

    return rule


def opaque_rule(position: int) -> Rule:
    """The framework that computes an opaque step differentiates it too, but only once."""

    def rule(g: Any, y: Any, *xs: Traced, gradients: Any, **attrs: Any) -> Any:
        attrs |= {"function": gradients[position], "gradients": [None] * (len(xs) + 1)}
        if xs[position].size < y.size:  # A shared operand, such as a weight, sums over its uses.
            attrs["terms"] = max(attrs["terms"], y.size // max(min(y.shape[1:2] or (1,)), 1))
        return emit("opaque", [g, *xs], xs[position].shape, **attrs)

    return rule


def _holomorphic(by_imaginary: bool) -> Rule:
    """By the Cauchy-Riemann equations, one complex slope gives those of both parts in both."""

    def rule(g: Any, y: Any, a: Traced, b: Traced, function: str, imaginary: bool) -> Any:
        slope = derivative(function, a, b)
        if imaginary == by_imaginary:
            return scale(g, slope.real)
        return scale(g, slope.imag if imaginary else -slope.imag)

    return rule


def _overwritten(g: Any, y: Any, x: Any, part: Any, key: Any) -> Any:
    rest = g.copy()
    rest[key] = 0
    return rest


def _i1_slope(y: Any, x: Any, i0: Any) -> Any:
    return where(x == 0, i0 / 2, i0 - y / x)


def _unless_cancelled(slope: Any, far: Any, limit: Any) -> Any:
    """Where a slope cancels even in float64, take its limit, but keep its rounding."""
    return where(far, limit + (held(slope) - elementwise("frozen", slope)), slope)


def _scaled_bessel_slope(y: Any, x: Any, unscaled: Any) -> Any:
    slope = unscaled - where(greater(x, 0), y, -y)
    return _unless_cancelled(slope, abs(x) > 2.0**26, -y / x / 2)


_ERF_SLOPE = 2 / math.sqrt(math.pi)

# One rule per operand. Primitives that are absent have no derivative.
RULES: dict[str, tuple[Rule | None, ...]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "subtract": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "multiply": (_slope(lambda y, a, b: b), _slope(lambda y, a, b: a)),
    # Where a is zero the result ignores b, even if g comes from an undefined branch.
    "scale": (
        lambda g, y, a, b, either: scale(g, b, either=either),
        lambda g, y, a, b, either: scale(g, a, either=True),
    ),
    "divide": (_slope(lambda y, a, b: 1 / b), _slope(lambda y, a, b: -a / (b * b))),
    "power": (_slope(_power_base), _slope(lambda y, a, b: scale(y, np.log(a)))),
    "logaddexp": (_slope(_share), _slope(lambda y, a, b: _share(y, b, a))),
    "arctan2": (
        _slope(lambda y, a, b: b / (a * a + b * b)),
        _slope(lambda y, a, b: -a / (a * a + b * b)),
    ),
    "holomorphic": (_holomorphic(False), _holomorphic(True)),
    "cast": (lambda g, y, x: elementwise("cast", g),),
    # The rounded values depend on masks alone, whose shares the oracle may fit.
    "quantize": (lambda g, y, x, rounded, dtype: quantized(g, dtype), lambda g, *_, dtype: g),
    "negative": (lambda g, y, x: -g,),
    "sqrt": (_slope(lambda y, x: 0.5 / y),),
    "exp": (_slope(lambda y, x: y),),
    "expm1": (_slope(lambda y, x: y + 1),),
    "log": (_slope(lambda y, x: 1 / x),),
    "log1p": (_slope(lambda y, x: 1 / (1 + x)),),
    "sigmoid": (_slope(lambda y, x: y * (1 - y)),),
    "erf": (_slope(lambda y, x: _ERF_SLOPE * np.exp(-x * x)),),
    "erfc": (_slope(lambda y, x: -_ERF_SLOPE * np.exp(-x * x)),),
    "erfcx": (_slope(lambda y, x: _unless_cancelled(2 * x * y - _ERF_SLOPE, x > 2.0**13, -y / x)),),
    "erfinv": (_slope(lambda y, x: np.exp(y * y) / _ERF_SLOPE),),
    "ndtri": (_slope(lambda y, x: math.sqrt(2 * math.pi) * np.exp(y * y / 2)),),
    "lgamma": (_slope(lambda y, x: special.digamma(x)),),
    "digamma": (_slope(lambda y, x: elementwise("zeta", x, power=2)),),
    "zeta": (lambda g, y, x, power: scale(g, -power * elementwise("zeta", x, power=power + 1)),),
    "i0": (_slope(lambda y, x: special.i1(x)),),
    "i1": (_slope(lambda y, x: _i1_slope(y, x, special.i0(x))),),
    "i0e": (_slope(lambda y, x: _scaled_bessel_slope(y, x, special.i1e(x))),),
    "i1e": (_slope(lambda y, x: _scaled_bessel_slope(y, x, _i1_slope(y, x, special.i0e(x)))),),
    "sin": (_slope(lambda y, x: np.cos(x)),),
    "cos": (_slope(lambda y, x: -np.sin(x)),),
    "tan": (_slope(lambda y, x: 1 + y * y),),
    "arcsin": (_slope(lambda y, x: 1 / np.sqrt(1 - x * x)),),
    "arccos": (_slope(lambda y, x: -1 / np.sqrt(1 - x * x)),),
    "arctan": (_slope(lambda y, x: 1 / (1 + x * x)),),
    "sinh": (_slope(lambda y, x: np.cosh(x)),),
    "cosh": (_slope(lambda y, x: np.sinh(x)),),
    "tanh": (_slope(lambda y, x: 1 - y * y),),
    "arcsinh": (_slope(lambda y, x: 1 / np.sqrt(x * x + 1)),),
    "arccosh": (_slope(lambda y, x: 1 / np.sqrt(x * x - 1)),),
    "arctanh": (_slope(lambda y, x: 1 / (1 - x * x)),),
    "abs": (lambda g, y, x: where(greater(x, 0), g, -g),),
    "maximum": (
        lambda g, y, a, b: where(greater(a, b, True), g, 0),
        lambda g, y, a, b: where(greater(a, b, True), 0, g),
    ),
    "minimum": (
        lambda g, y, a, b: where(greater(b, a, True), g, 0),
        lambda g, y, a, b: where(greater(b, a, True), 0, g),
    ),
    # A mask is differentiated only when the oracle fits the shares of a tie.
    "where": (
        lambda g, y, c, a, b: scale(g, a - b),
        lambda g, y, c, a, b: where(as_mask(c), g, 0),
        lambda g, y, c, a, b: where(as_mask(c), 0, g),
    ),
    "max": (_max,),
    "mirror": (lambda g, y, x: elementwise("mirror", g),),
    "sum": (lambda g, y, x, axes: np.broadcast_to(g, x.shape),),
    "cumsum": (lambda g, y, x: np.cumsum(g[..., ::-1], -1)[..., ::-1],),
    "matmul": (
        lambda g, y, a, b: stacked_matmul(g, b.mT),
        lambda g, y, a, b: stacked_matmul(a.mT, g),
    ),
    "solve": (
        lambda g, y, a, b: -np.linalg.solve(a.mT, g) @ y.mT,
        lambda g, y, a, b: np.linalg.solve(a.mT, g),
    ),
    "det": (lambda g, y, a: g[..., None, None] * _cofactors(y, a),),
    "logabsdet": (lambda g, y, a: g[..., None, None] * np.linalg.inv(a).mT,),
    "cholesky": (_cholesky,),
    **DECOMPOSITION_RULES,
    "reshape": (lambda g, y, x: g.reshape(x.shape),),
    "transpose": (lambda g, y, x, axes: g.transpose(np.argsort(axes)),),
    "broadcast": (lambda g, y, x: g,),
    "slice": (lambda g, y, x, key: emit("embed", [g], x.shape, key=key),),
    "embed": (lambda g, y, x, key: g[key],),
    "write": (_overwritten, lambda g, y, x, part, key: g[key]),
    "windows": (lambda g, y, x, axis: emit("overlap_add", [g], x.shape, axis=axis),),
    "overlap_add": (lambda g, y, x, axis: emit("windows", [g], x.shape, axis=axis),),
    "take": (lambda g, y, x, index: emit("scatter", [g], x.shape, index=index),),
    "scatter": (lambda g, y, x, index: take(g, index),),
    "permute": (
        lambda g, y, x, order, inverse: emit("permute", [g, order], x.shape, inverse=not inverse),
        None,
    ),
}
