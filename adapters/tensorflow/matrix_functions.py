"""Triangular solves and functions of matrices."""

from __future__ import annotations

import tensorflow as tf

from xgrad.adapter import Tensor

_transposed = tf.linalg.matrix_transpose


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool, unitriangular: bool
) -> Tensor:
    if unitriangular:  # TensorFlow always reads the diagonal.
        A = tf.linalg.set_diag(A, tf.ones(A.shape[:-1], A.dtype))
    if left:
        return tf.linalg.triangular_solve(A, B, lower=not upper)
    return _transposed(tf.linalg.triangular_solve(A, _transposed(B), not upper, adjoint=True))


def cholesky_solve(B: Tensor, L: Tensor, *, upper: bool) -> Tensor:
    return tf.linalg.cholesky_solve(_transposed(L) if upper else L, B)


BINDINGS = {
    "solve_triangular": solve_triangular,
    "cholesky_solve": cholesky_solve,
    "pinv": tf.linalg.pinv,
    "matrix_exp": tf.linalg.expm,
}
