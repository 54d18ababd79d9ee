"""Elementwise arithmetic and elementary functions. Two operands broadcast."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from xgrad import Array, Example, Index, Real, Variant, require

from .pointwise import ANY, LEFT, RIGHT, at, binary, unary

_POSITIVE = {"input": Real(ANY, low=0)}
_COSINES = {"input": Real(ANY, low=-1, high=1, closed=True)}
# Below this angle, this many terms of sinc's series give float64's precision, also in its
# second derivative. Above it, the quotient's derivatives no longer cancel.
_SMALL_ANGLE, _SINC_TERMS = 1, 11
# Frameworks have kernels of their own for a number as an operand, which these families probe.
_WITH_NUMBERS = ("zeros", "large")


def _nonzero(values: Array, names: Mapping[str, Any]) -> Array:
    return np.where(values == 0, 1.0, values)


def _number_as(name: str, values: list[float], tensor: str | Real = ANY) -> Variant:
    """Return the call in which the second operand is a Python number."""
    return Variant(inputs={"input": tensor}, params={name: values}, families=_WITH_NUMBERS)


@binary(params={"alpha": [1, 0.1, -2]}, variants=[_number_as("other", [2, -0.1])], complex=True)
def add(input: Array, other: Array, *, alpha: float = 1) -> Array:
    """The input plus a multiple of the other."""
    return input + (other if alpha == 1 else alpha * other)


@binary(variants=[_number_as("other", [2, -0.1])], complex=True)
def mul(input: Array, other: Array) -> Array:
    """The product."""
    return input * other


@binary(
    inputs={"input": LEFT, "other": Real(RIGHT, transform=_nonzero)},
    variants=[
        _number_as("other", [3, -0.1]),
        Variant(
            inputs={"input": "... d", "other": Real("... d", transform=_nonzero)},
            params={"rounding_mode": ["floor", "trunc"]},
            families=["ties", "large"],
        ),
    ],
    complex=True,
)
def div(input: Array, other: Array, *, rounding_mode: str | None = None) -> Array:
    """The quotient. It may be rounded to a whole number: down, or towards zero."""
    require(rounding_mode in (None, "floor", "trunc"), "rounding_mode must be 'floor' or 'trunc'")
    quotient = input / other
    if rounding_mode != "floor":
        return np.trunc(quotient) if rounding_mode else quotient
    # The comparison makes each whole number a tie, which a rounded quotient may cross.
    nearest = np.floor(quotient + 0.5)
    return np.where(quotient >= nearest, nearest, nearest - 1)


def _zero_bases(arrays: dict[str, Array]) -> dict[str, Array]:
    """Put in zero bases where the exponent is at least 2, so that both derivatives exist."""
    bases = arrays["input"].copy()
    bases[:, ::2] = 0
    return {"input": bases, "exponent": 2 + np.floor(4 * np.abs(arrays["exponent"])) / 2}


@binary(
    # Only whole exponents may have a negative base.
    inputs={
        "input": [Real(LEFT, low=0), "... d"],
        "exponent": [Real(RIGHT), Index("... d", low=-3, below=5)],
    },
    examples=[
        Example(
            "zero bases",
            {"input": (3, 23), "exponent": (3, 23)},
            family="zeros",
            prepare=_zero_bases,
        )
    ],
    variants=[
        _number_as("exponent", [2, 3, 1, 0]),
        _number_as("exponent", [0.5, -0.5, -1, -2, 1.7], Real(ANY, low=0)),
        Variant(inputs={"exponent": ANY}, params={"input": [2, 0.3]}, families=_WITH_NUMBERS),
    ],
    complex=True,
)
def pow(input: Array, exponent: Array) -> Array:
    """The input to the power of the exponent."""
    return input**exponent


@binary()
def maximum(input: Array, other: Array) -> Array:
    """The larger of two."""
    return np.maximum(input, other)


@binary()
def minimum(input: Array, other: Array) -> Array:
    """The smaller of two."""
    return np.minimum(input, other)


@binary()
def logaddexp(input: Array, other: Array) -> Array:
    """The logarithm of the sum of two exponentials."""
    return np.logaddexp(input, other)


def _both_zero(arrays: dict[str, Array]) -> dict[str, Array]:
    return {"other": np.where(arrays["input"] == 0, 0, arrays["other"])}


@binary(
    inputs={"input": LEFT, "other": Real(RIGHT, low=0)},
    examples=[
        Example(
            "both zero", {"input": (3, 23), "other": (3, 23)}, family="zeros", prepare=_both_zero
        )
    ],
    variants=[_number_as("other", [0.3])],
)
def xlogy(input: Array, other: Array) -> Array:
    """x * log(y), and zero where x is zero."""
    # Where both are zero, the slope in y is zero; a composed logarithm's would be 0 / 0.
    return special.xlogy(input, np.where((input == 0) & (other == 0), 0, other))


@binary()
def atan2(input: Array, other: Array) -> Array:
    """The angle of the point (other, input), from -pi to pi."""
    return np.arctan2(input, other)


@binary()
def hypot(input: Array, other: Array) -> Array:
    """The length of the vector (input, other), also where its square is out of range."""
    larger = np.maximum(np.abs(input), np.abs(other))
    unit = np.exp2(np.floor(np.log2(np.where(np.isfinite(larger) & (larger != 0), larger, 1))))
    return unit * np.hypot(input / unit, other / unit)


@unary(complex=True)
def abs(input: Array) -> Array:
    """The magnitude."""
    return np.abs(input)


@unary(
    params={"min": [-0.5, None, 0.1, 1.0], "max": [1.0, None, 0.25]},
    examples=[
        Example("equal bounds", {"input": (3, 23)}, {"min": 1.0, "max": 1.0}, family="ties"),
        at("from zero", min=0.0),
        at("up to zero", max=0.0),
        at("negative", min=-1.5, max=-0.25),
    ],
    variants=[
        Variant(
            inputs={"input": "... d", "min": ["... d", "d", None], "max": ["... d", None, ""]},
            families=["ties"],
        )
    ],
)
def clamp(input: Array, *, min: Array = None, max: Array = None) -> Array:
    """The input, held between two numbers or tensors. If they cross, the upper one wins."""
    require(min is not None or max is not None, "give min, max or both")
    return np.clip(input, min, max)


@unary(inputs={"input": Real(ANY, transform=_nonzero)}, complex=True)
def reciprocal(input: Array) -> Array:
    """1 / x."""
    return 1 / input


@unary(inputs={"input": Real(ANY, low=0, closed=True)}, complex=True)
def sqrt(input: Array) -> Array:
    """The square root."""
    return np.sqrt(input)


@unary(inputs=_POSITIVE, complex=True)
def rsqrt(input: Array) -> Array:
    """1 / sqrt(x)."""
    return input**-0.5


@unary(complex=True)
def exp(input: Array) -> Array:
    """The exponential."""
    return np.exp(input)


@unary(complex=True)
def expm1(input: Array) -> Array:
    """exp(x) - 1, accurate near zero."""
    return np.expm1(input)


@unary(inputs=_POSITIVE, complex=True)
def log(input: Array) -> Array:
    """The natural logarithm."""
    return np.log(input)


@unary(inputs={"input": Real(ANY, low=-1)}, complex=True)
def log1p(input: Array) -> Array:
    """log(1 + x), accurate near zero."""
    # NumPy's complex log1p adds 1 first, and so loses a small real part.
    return special.log1p(input) if np.iscomplexobj(input) else np.log1p(input)


@unary()
def erf(input: Array) -> Array:
    """The error function."""
    return special.erf(input)


@unary()
def erfc(input: Array) -> Array:
    """1 - erf(x), accurate for large x."""
    return special.erfc(input)


@unary()
def sinc(input: Array) -> Array:
    """sin(pi x) / (pi x), and 1 at zero."""
    angle = math.pi * input
    small = np.abs(angle) < _SMALL_ANGLE
    near, far = np.where(small, angle, 0), np.where(small, 1, angle)
    series: Array = 1
    for k in range(_SINC_TERMS - 1, 0, -1):
        series = 1 - series * near * near / (2 * k * (2 * k + 1))
    return np.where(small, series, np.sin(far) / far)


@unary(complex=True)
def sin(input: Array) -> Array:
    """The sine."""
    return np.sin(input)


@unary(complex=True)
def cos(input: Array) -> Array:
    """The cosine."""
    return np.cos(input)


@unary(complex=True)
def tan(input: Array) -> Array:
    """The tangent."""
    return np.tan(input)


@unary(inputs=_COSINES, complex=True)
def asin(input: Array) -> Array:
    """The inverse sine."""
    return np.arcsin(input)


@unary(inputs=_COSINES, complex=True)
def acos(input: Array) -> Array:
    """The inverse cosine."""
    return np.arccos(input)


@unary(complex=True)
def atan(input: Array) -> Array:
    """The inverse tangent."""
    return np.arctan(input)


@unary(complex=True)
def sinh(input: Array) -> Array:
    """The hyperbolic sine."""
    return np.sinh(input)


@unary(complex=True)
def cosh(input: Array) -> Array:
    """The hyperbolic cosine."""
    return np.cosh(input)


@unary(complex=True)
def asinh(input: Array) -> Array:
    """The inverse hyperbolic sine."""
    return np.arcsinh(input)


@unary(inputs={"input": Real(ANY, low=1, closed=True)}, complex=True)
def acosh(input: Array) -> Array:
    """The inverse hyperbolic cosine."""
    return np.arccosh(input)


@unary(inputs={"input": Real(ANY, low=-1, high=1)}, complex=True)
def atanh(input: Array) -> Array:
    """The inverse hyperbolic tangent."""
    return np.arctanh(input)
