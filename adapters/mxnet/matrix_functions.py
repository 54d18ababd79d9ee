"""Triangular solves and functions of matrices."""

from __future__ import annotations

from xgrad.adapter import Tensor

from .hybrid import F
from .products import through_numpy


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool, unitriangular: bool
) -> Tensor:
    if unitriangular or A.shape[:-2] != B.shape[:-2]:
        raise NotImplementedError("MXNet's trsm reads the diagonal, and does not broadcast")
    return F.linalg.trsm(A, B, rightside=not left, lower=not upper)


BINDINGS = {
    "solve_triangular": solve_triangular,
    "pinv": lambda A: through_numpy(F.np.linalg.pinv, A),
}
