"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

import math

import keras
import tensorflow as tf

from xgrad.adapter import Tensor

_SAME_NAME = """
    maximum minimum xlogy atan2 abs reciprocal sqrt rsqrt exp expm1 log log1p erf erfc sin cos
    tan asin acos atan sinh cosh asinh acosh atanh
"""


def _is_number(value: Tensor) -> bool:
    return isinstance(value, (int, float))


def add(input: Tensor, other: Tensor, *, alpha: float) -> Tensor:
    return tf.add(input, other if alpha == 1 else alpha * other)


def div(input: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    divide = {None: tf.divide, "floor": tf.math.floordiv, "trunc": tf.truncatediv}[rounding_mode]
    return divide(input, other)


def pow(input: Tensor, exponent: Tensor) -> Tensor:
    if _is_number(input) or _is_number(exponent):
        return input**exponent
    return tf.pow(input, tf.cast(exponent, input.dtype))  # TensorFlow does not promote integers.


def clamp(input: Tensor, *, min: Tensor, max: Tensor) -> Tensor:
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    if not (_is_number(low) or _is_number(high)):  # In one call, the lower bound would win.
        return tf.clip_by_value(tf.clip_by_value(input, low, math.inf), -math.inf, high)
    if _is_number(low) and _is_number(high) and low > high:
        raise NotImplementedError("TensorFlow does not let the upper of two crossed bounds win")
    return tf.clip_by_value(input, low, high)


BINDINGS = {
    **{name: getattr(tf.math, name) for name in _SAME_NAME.split()},
    "add": add,
    "mul": tf.multiply,
    "div": div,
    "pow": pow,
    "clamp": clamp,
    "logaddexp": keras.ops.logaddexp,
    "hypot": keras.ops.hypot,
    "sinc": keras.ops.sinc,
}
