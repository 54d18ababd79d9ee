"""Decompositions."""

from __future__ import annotations

import tensorflow as tf

from xgrad.adapter import Tensor


def eigh(A: Tensor) -> tuple[Tensor, Tensor]:
    # TensorFlow puts the whole gradient into the lower triangle, which is all that it reads.
    values, vectors = tf.linalg.eigh((A + tf.linalg.matrix_transpose(A)) / 2)
    return values, vectors


def svd(A: Tensor, *, full_matrices: bool) -> tuple[Tensor, Tensor, Tensor]:
    values, left, right = tf.linalg.svd(A, full_matrices)
    return left, values, tf.linalg.matrix_transpose(right)


BINDINGS = {"eigh": eigh, "svd": svd, "qr": lambda A, *, mode: tf.linalg.qr(A, mode == "complete")}
