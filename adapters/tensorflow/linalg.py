"""Linear algebra."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from xgrad.adapter import Tensor

_transposed = tf.linalg.matrix_transpose


def solve(A: Tensor, B: Tensor, *, left: bool) -> Tensor:
    # TensorFlow takes only matrices, with equal batch axes.
    if len(B.shape) == 1 or B.shape == A.shape[:-1]:
        return solve(A, B[..., None], left=left)[..., 0]
    batch = np.broadcast_shapes(tuple(A.shape[:-2]), tuple(B.shape[:-2]))
    A, B = (tf.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (A, B))
    if left:
        return tf.linalg.solve(A, B)
    return _transposed(tf.linalg.solve(tf.math.conj(A), _transposed(B), adjoint=True))


def cholesky(A: Tensor, *, upper: bool) -> Tensor:
    # TensorFlow reads the lower triangle, but gives the gradient of the symmetric part.
    lower = tf.linalg.cholesky(A)
    return _transposed(lower) if upper else lower


BINDINGS = {
    "det": tf.linalg.det,
    "slogdet": tf.linalg.slogdet,
    "inv": tf.linalg.inv,
    "solve": solve,
    "cholesky": cholesky,
}
