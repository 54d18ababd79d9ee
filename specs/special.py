"""The special functions of statistics: gamma, the normal distribution's, Bessel and entropy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from xgrad import Array, Real, require

from .pointwise import ANY, binary, unary

# Every dtype holds the sixteenths down to -8.
_LOWEST, _GAP = 8, 1 / 16


def _between_poles(values: Array, names: Mapping[str, Any]) -> Array:
    """Keep values away from zero and the negative integers, also once they are rounded."""
    whole, fraction = np.divmod(abs(values) % _LOWEST, 1)
    return np.where(values <= 0, -whole - np.clip(fraction, _GAP, 1 - _GAP), values)


_NO_POLES = {"input": Real(ANY, transform=_between_poles)}
_PROBABILITIES = {"input": Real(ANY, low=0, high=1)}


@unary(inputs=_NO_POLES)
def lgamma(input: Array) -> Array:
    """The logarithm of the gamma function's magnitude."""
    return special.gammaln(input)


@unary(inputs=_NO_POLES)
def digamma(input: Array) -> Array:
    """The derivative of lgamma."""
    return special.digamma(input)


@unary(inputs={"input": Real(ANY, low=-1, high=1)})
def erfinv(input: Array) -> Array:
    """The inverse of erf."""
    return special.erfinv(input)


@unary()
def erfcx(input: Array) -> Array:
    """exp(x^2) * erfc(x), which stays in range in the upper tail."""
    return special.erfcx(input)


@unary()
def log_ndtr(input: Array) -> Array:
    """The logarithm of the normal distribution function."""
    return special.log_ndtr(input)


@unary(inputs=_PROBABILITIES)
def ndtri(input: Array) -> Array:
    """The inverse of the normal distribution function; also called probit."""
    return special.ndtri(input)


@unary(inputs=_PROBABILITIES, params={"eps": [None, 0.1]})
def logit(input: Array, *, eps: float | None = None) -> Array:
    """The inverse of the sigmoid, of an input that is first kept eps away from 0 and 1."""
    require(eps is None or eps <= 0.5, "eps may not exceed one half")
    return special.logit(input if eps is None else np.clip(input, eps, 1 - eps))


@unary()
def i0(input: Array) -> Array:
    """The modified Bessel function of the first kind, of order 0."""
    return special.i0(input)


@unary()
def i0e(input: Array) -> Array:
    """exp(-|x|) * i0(x)."""
    return special.i0e(input)


@unary()
def i1(input: Array) -> Array:
    """The modified Bessel function of the first kind, of order 1."""
    return special.i1(input)


@unary()
def i1e(input: Array) -> Array:
    """exp(-|x|) * i1(x)."""
    return special.i1e(input)


@unary(inputs={"input": Real(ANY, low=0)})
def entr(input: Array) -> Array:
    """-x * log(x), which is 0 at 0 and -inf below."""
    return np.where(input < 0, -np.inf, -special.xlogy(input, input))


@binary(inputs={"input": ["... d", "*"], "other": Real(["d", "*"], low=-1)})
def xlog1py(input: Array, other: Array) -> Array:
    """x * log(1 + y), which is 0 where x is 0."""
    return special.xlog1py(input, other)
