"""Triangular solves and functions of matrices."""

from __future__ import annotations

import torch
from torch import linalg

from xgrad.adapter import Tensor


def cholesky_solve(B: Tensor, L: Tensor, *, upper: bool) -> Tensor:
    # PyTorch reads one triangle, but gives the gradient of a full factor.
    return torch.cholesky_solve(B, L.triu() if upper else L.tril(), upper)


BINDINGS = {
    **{name: getattr(linalg, name) for name in ("solve_triangular", "pinv", "matrix_exp")},
    "cholesky_solve": cholesky_solve,
}
