"""Tracing of NumPy's and SciPy's elementwise functions."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from .primitives import ELEMENTWISE
from .traced import HANDLERS, Handler, Traced, elementwise, handles, is_mask, register


def as_mask(x: Traced) -> Traced:
    return Traced(x.builder, x.index, boolean=True)


def _truth(value: Any) -> Any:
    if isinstance(value, Traced):
        return value if value.boolean else value != 0
    return np.asarray(value, bool)


def greater(a: Any, b: Any, inclusive: bool = False) -> Traced:
    return as_mask(elementwise("greater", a, b, inclusive=inclusive))


def scale(x: Any, factor: Any, *, either: bool = False) -> Traced:
    """Multiply, with zero times anything being zero; with ``either``, in either order."""
    return elementwise("scale", x, factor, either=either)


@handles(np.where)
def where(condition: Any, a: Any, b: Any) -> Traced:
    chosen = elementwise("where", _truth(condition), a, b)
    return as_mask(chosen) if is_mask(a) and is_mask(b) else chosen


@handles(np.clip)
def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = np.copy(x) if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@handles(np.logical_and, np.bitwise_and)
def _both(a: Any, b: Any) -> Traced:
    return where(a, _truth(b), False)


@handles(np.logical_or, np.bitwise_or)
def _either(a: Any, b: Any) -> Traced:
    return where(a, True, _truth(b))


@handles(np.logical_xor, np.bitwise_xor)
def _one_of(a: Any, b: Any) -> Traced:
    return where(a, ~_truth(b), _truth(b))


@handles(np.logical_not, np.invert)
def _not(a: Any) -> Traced:
    return where(a, False, True)


def _logical_on_masks(op: str, logical: Handler) -> Handler:
    """Return a handler that keeps two booleans boolean, as NumPy does: True + True is True."""
    return lambda a, b: logical(a, b) if is_mask(a) and is_mask(b) else elementwise(op, a, b)


def power(base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, Traced) and np.ndim(exponent) == 0 and exponent in (0, 1, 2):
        base = base.astype(float)
        return (np.ones_like(base), base, base * base)[int(exponent)]
    return elementwise("power", base, exponent)


def _xlog(x: Any, y: Any, logarithm: Handler) -> Traced:
    """Return x * log(y), which is 0 where x is 0, unless y is NaN."""
    return where(np.isnan(y), np.nan, scale(x, logarithm(y)))


@handles(special.log_ndtr)
def _log_ndtr(x: Any) -> Traced:
    """Each tail has its own formula, and gets no operand of the other."""
    t = x / math.sqrt(2)
    low, high = where(x < 0, t, 0), where(x < 0, 0, t)
    lower = np.log(special.erfcx(-low) / 2) - low * low
    return where(x < 0, lower, np.log1p(-special.erfc(high) / 2))


register({f: functools.partial(elementwise, op) for op, f in ELEMENTWISE.items()})
register(
    {
        np.add: _logical_on_masks("add", _either),
        np.multiply: _logical_on_masks("multiply", _both),
        np.maximum: _logical_on_masks("maximum", _either),
        np.minimum: _logical_on_masks("minimum", _both),
        np.power: power,
        np.positive: Traced.copy,
        np.fabs: HANDLERS[np.abs],
        np.square: lambda x: x * x,
        np.reciprocal: lambda x: 1 / x,
        np.hypot: lambda a, b: np.sqrt(a * a + b * b),
        np.exp2: lambda x: power(2.0, x),
        np.log2: lambda x: np.log(x) / math.log(2),
        np.log10: lambda x: np.log(x) / math.log(10),
        np.ceil: lambda x: -np.floor(-x),
        np.sign: lambda x: where(x > 0, 1, where(x < 0, -1, where(x == x, 0, np.nan))),
        np.greater: greater,
        np.less: lambda a, b: greater(b, a),
        np.greater_equal: lambda a, b: greater(a, b, True),
        np.less_equal: lambda a, b: greater(b, a, True),
        np.equal: lambda a, b: as_mask(elementwise("equal", a, b)),
        np.not_equal: lambda a, b: ~as_mask(elementwise("equal", a, b)),
        np.isnan: lambda x: x != x,
        np.isinf: lambda x: abs(x) == np.inf,
        np.isfinite: lambda x: x - x == 0,
        special.log_expit: lambda x: -np.logaddexp(0, -x),
        special.logit: lambda p: np.log(p / (1 - p)),
        special.ndtr: lambda x: special.erfc(-x / math.sqrt(2)) / 2,
        special.xlogy: lambda x, y: _xlog(x, y, np.log),
        special.xlog1py: lambda x, y: _xlog(x, y, np.log1p),
    }
)
