"""Fourier transforms, and the parts of complex numbers."""

from __future__ import annotations

import functools

import tensorflow as tf

from xgrad.adapter import Tensor


def _transform(name: str, input: Tensor, *, n: int | None, dim: int, norm: str | None) -> Tensor:
    """TensorFlow transforms the last axis, scales only the inverse, and converts no input."""
    if input.dtype.size < 4:
        raise NotImplementedError("TensorFlow has no complex numbers with 16-bit parts")
    x, is_inverse = tf.experimental.numpy.swapaxes(input, dim, -1), name.startswith("i")
    n = n or (2 * (x.shape[-1] - 1) if name == "irfft" else x.shape[-1])
    if name != "rfft" and not x.dtype.is_complex:
        x = tf.complex(x, tf.zeros_like(x))
    if name.endswith("rfft"):
        y = getattr(tf.signal, name)(x, [n])
    else:
        margins = [[0, 0]] * (len(x.shape) - 1) + [[0, max(n - x.shape[-1], 0)]]
        y = getattr(tf.signal, name)(tf.pad(x[..., :n], margins))
    power = {"ortho": 0.5, "forward": 1.0}.get(norm or "", 0.0)
    y = y * n ** (power if is_inverse else -power) if power else y
    return tf.experimental.numpy.swapaxes(y, dim, -1)


BINDINGS = {
    **{name: functools.partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")},
    **{name: getattr(tf.math, name) for name in ("conj", "real", "angle")},
}
