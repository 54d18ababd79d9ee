"""Solves with a triangular matrix, the pseudo-inverse and the exponential."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Real, Variant, detach, require

from .decompositions import without_infinities

# The series of this many terms, for a matrix halved this often, is exact up to this norm.
_TERMS, _SQUARINGS, _LARGEST_NORM = 9, 10, 64
# Generated matrices stay below this, so that their exponentials fit float16.
_GENERATED_NORM = 8
# What kernels take for the generated norms, also in a backward pass.
_PADE_SQUARINGS = 4
_SIDES = "left*n+(1-left)*k left*k+(1-left)*n"  # "n k" if left, else "k n".
_SIZES: dict[str, int | list[int]] = {"...": [2], "n": 4, "k": 3}


def _norm(matrices: Array) -> Array:
    """Return each matrix's largest sum of finite magnitudes in a row or column, or 1 for 0."""
    sizes = np.where(np.isfinite(matrices), abs(matrices), 0)
    norm = np.maximum(sizes.sum(-1).max(-1), sizes.sum(-2).max(-1))[..., None, None]
    return np.where(norm > 0, norm, 1)


def _dominant(matrices: Array, names: Mapping[str, Any]) -> Array:
    """Let the diagonal outweigh the rest. A random triangle is all but singular."""
    norm, eye = _norm(matrices), np.eye(*matrices.shape[-2:])
    if names.get("unitriangular"):
        return matrices / np.maximum(norm, 1)
    largest = float(names["finfo"].max) / 2
    return (matrices + np.copysign(norm, matrices) * eye) * np.minimum(1, largest / norm)


def _factor(matrices: Array, names: Mapping[str, Any]) -> Array:
    positive = np.where(np.eye(matrices.shape[-1], dtype=bool), abs(matrices), matrices)
    return _triangle(_dominant(positive, names), names["upper"])


def _triangle(matrices: Array, upper: bool) -> Array:
    return np.triu(matrices) if upper else np.tril(matrices)


@xgrad.spec(
    inputs={"A": Real("... n n", transform=_dominant), "B": f"... {_SIDES}"},
    params={"upper": [False, True], "left": [True, False], "unitriangular": [False, True]},
    sizes=_SIZES,
    variants=[Variant(inputs={"A": Real("n n", transform=_dominant)})],
)
def solve_triangular(
    A: Array, B: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    """The X with A X = B, or X A = B, for one triangle of A, with or without its diagonal."""
    A = np.where(np.eye(A.shape[-1], dtype=bool), 1, A) if unitriangular else A
    A = _triangle(A, upper)
    return np.linalg.solve(A, B) if left else np.linalg.solve(A.mT, B.mT).mT


@xgrad.spec(
    inputs={"B": "... n k", "L": Real("... n n", transform=_factor)},
    params={"upper": [False, True]},
    sizes=_SIZES,
)
def cholesky_solve(B: Array, L: Array, *, upper: bool = False) -> Array:
    """The X with A X = B, given A's Cholesky factor. Only its triangle is read."""
    lower = np.tril(L.mT if upper else L)
    return np.linalg.solve(lower.mT, np.linalg.solve(lower, B))


def _full_rank_inverse(A: Array) -> Array:
    return np.linalg.inv(A) if A.shape[-2] == A.shape[-1] else _by_normal_equations(A)


def _by_normal_equations(A: Array) -> Array:
    """They square the condition number, as the usual derivative of a pseudo-inverse does."""
    tall = A.shape[-2] > A.shape[-1]
    return np.linalg.solve(A.mT @ A, A.mT) if tall else np.linalg.solve(A @ A.mT, A).mT


def _after_svd(A: Array) -> Array:
    """The inverse of the factors' product. Their own derivatives fail where two values meet."""
    U, S, Vh = np.linalg.svd(detach(A), full_matrices=False)
    return _by_normal_equations((U * S[..., None, :]) @ Vh + (A - detach(A)))


def _require_full_rank(matrices: Array, names: Mapping[str, Any]) -> None:
    """Otherwise the result depends on a cut-off, which each framework puts elsewhere."""
    finite = matrices[np.isfinite(matrices).all((-2, -1))].astype(np.float32)
    ranks = np.linalg.matrix_rank(finite) if finite.size else np.inf
    require(np.all(ranks >= min(matrices.shape[-2:])), "A must have full rank")


@xgrad.spec(
    inputs={
        "A": Real(
            ["... n+k n", "n n+k", "n n"],
            transform=lambda x, names: without_infinities(_dominant(x, names)),
            validate=_require_full_rank,
        )
    },
    sizes={**_SIZES, "k": [2]},
    examples=[
        # A cut-off that is too high drops the smallest singular value.
        Example(
            "graded rows",
            {"A": (4, 4)},
            loss="random",
            prepare=lambda arrays: {"A": arrays["A"] / 4.0 ** np.arange(4)[:, None]},
        )
    ],
    spellings=[_after_svd],
)
def pinv(A: Array) -> Array:
    """The pseudo-inverse of a matrix of full rank."""
    return _full_rank_inverse(A)


def _moderate(matrices: Array, names: Mapping[str, Any]) -> Array:
    return matrices * np.minimum(1, _GENERATED_NORM / _norm(matrices))


def _within_reach(matrices: Array, names: Mapping[str, Any]) -> None:
    require(np.all(_norm(matrices) <= _LARGEST_NORM), f"A's norm may not exceed {_LARGEST_NORM}")


def _less_identity(A: Array, squarings: int) -> Array:
    """Return exp(A / 2^squarings) - I, by its series."""
    small = rest = A / 2**squarings
    for order in range(_TERMS, 1, -1):
        rest = small + small @ rest / order
    return rest


def _quotient_then_squaring(A: Array) -> Array:
    """Pade's method solves for a quotient, and each squaring then doubles its rounding."""
    below, above = (np.eye(A.shape[-1]) + _less_identity(x, _PADE_SQUARINGS + 1) for x in (-A, A))
    power = np.linalg.solve(below, above)
    for _ in range(_PADE_SQUARINGS):
        power = power @ power
    return power


@xgrad.spec(
    inputs={"A": Real("... n n", transform=_moderate, validate=_within_reach)},
    sizes={"...": [2], "n": 4},
    # Kernels choose their method by the norm only for a single matrix.
    variants=[
        Variant(
            inputs={"A": Real("n n", transform=_moderate, validate=_within_reach)},
            families=["small", "large"],
        )
    ],
    spellings=[_quotient_then_squaring],
)
def matrix_exp(A: Array) -> Array:
    """The exponential of a matrix whose rows and columns sum to at most 64 in magnitude."""
    if isinstance(A, np.ndarray):  # A traced matrix has no values to test.
        _within_reach(A, {})
    rest = _less_identity(A, _SQUARINGS)
    for _ in range(_SQUARINGS):
        rest = 2 * rest + rest @ rest
    return np.eye(A.shape[-1]) + rest
