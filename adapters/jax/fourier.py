"""Fourier transforms, and the parts of complex numbers."""

from __future__ import annotations

import functools

from jax import numpy as jnp

from xgrad.adapter import Tensor


def _transform(name: str, input: Tensor, *, n: int | None, dim: int, norm: str | None) -> Tensor:
    if input.dtype.itemsize < 4:
        raise NotImplementedError("JAX has no complex numbers with 16-bit parts")
    return getattr(jnp.fft, name)(input, n, dim, norm)


BINDINGS = {
    **{name: functools.partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")},
    **{name: getattr(jnp, name) for name in ("conj", "real", "angle")},
}
