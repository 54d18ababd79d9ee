"""Values that are picked by their rank. TensorFlow has no running maximum."""

from __future__ import annotations

import keras
import tensorflow as tf

from xgrad.adapter import Tensor


def topk(input: Tensor, k: int, *, dim: int, largest: bool, sorted: bool) -> Tensor:
    # TensorFlow takes the largest, along the last axis.
    rows = keras.ops.swapaxes(input, dim, -1)
    best = tf.math.top_k(rows, k).values if largest else -tf.math.top_k(-rows, k).values
    return keras.ops.swapaxes(best, dim, -1)


def kthvalue(input: Tensor, k: int, *, dim: int, keepdim: bool) -> Tensor:
    values = tf.raw_ops.NthElement(input=keras.ops.moveaxis(input, dim, -1), n=k - 1)
    return tf.expand_dims(values, dim) if keepdim else values


def median(input: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    # keras.ops.median averages the two middle values.
    return keras.ops.quantile(input, 0.5, dim, method="lower", keepdims=keepdim)


BINDINGS = {"topk": topk, "kthvalue": kthvalue, "median": median}
