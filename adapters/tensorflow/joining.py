"""Joining tensors, and moving elements."""

import keras
import tensorflow as tf

BINDINGS = {
    "cat": lambda *tensors, dim: tf.concat([x for x in tensors if x is not None], dim),
    "stack": lambda *tensors, dim: tf.stack([x for x in tensors if x is not None], dim),
    "roll": keras.ops.roll,
    "flip": tf.reverse,
    "tril": lambda input, *, diagonal: keras.ops.tril(input, diagonal),
    "triu": lambda input, *, diagonal: keras.ops.triu(input, diagonal),
}
