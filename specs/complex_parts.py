"""Between complex numbers and their parts."""

from __future__ import annotations

import numpy as np

from xgrad import Array, Real

from .pointwise import LEFT, RIGHT, binary, unary


@unary(complex=True)
def conj(input: Array) -> Array:
    """The complex conjugate."""
    return np.conj(input)


@unary(complex=True)
def real(input: Array) -> Array:
    """The real part."""
    return np.real(input)


@unary(complex=True)
def angle(input: Array) -> Array:
    """The argument, from -pi to pi."""
    return np.angle(input)


@binary(inputs={"abs": Real(LEFT, low=0), "angle": RIGHT})
def polar(abs: Array, angle: Array) -> Array:
    """The complex number with a magnitude and an argument."""
    return abs * np.cos(angle) + 1j * (abs * np.sin(angle))
