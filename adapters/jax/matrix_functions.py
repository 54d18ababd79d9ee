"""Triangular solves and functions of matrices."""

from __future__ import annotations

from jax import lax
from jax import numpy as jnp
from jax.scipy import linalg

from xgrad.adapter import Tensor


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool, unitriangular: bool
) -> Tensor:
    # JAX takes only equal batch axes.
    batch = jnp.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    A, B = (jnp.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (A, B))
    return lax.linalg.triangular_solve(
        A, B, left_side=left, lower=not upper, unit_diagonal=unitriangular
    )


BINDINGS = {
    "solve_triangular": solve_triangular,
    "cholesky_solve": lambda B, L, *, upper: linalg.cho_solve((L, not upper), B),
    "pinv": jnp.linalg.pinv,
    "matrix_exp": linalg.expm,
}
