"""Determinants, inverses and factorisations of batches of square matrices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Real, Variant, require

# With this many, the rounding is about that of an SVD.
_REFLECTIONS = 6
_SQUARE = "... n n"
_ONE_MATRIX = Example("one_matrix", {"A": (4, 4)}, loss="random")


def _row_norm(matrices: Array) -> Array:
    """Return each matrix's largest sum of finite magnitudes in a row, or 1 if that is 0."""
    sums = np.where(np.isfinite(matrices), abs(matrices), 0).sum(-1, keepdims=True)
    norm = sums.max(-2, keepdims=True)
    return np.where(norm > 0, norm, 1)


def _worst_condition(names: Mapping[str, Any]) -> float:
    """Return a condition number at which rounding leaves a matrix invertible, or definite."""
    return float(min(100, 0.8 / float(names["finfo"].eps)))


def _in_range(matrices: Array, names: Mapping[str, Any]) -> Array:
    """Scale matrices that would overflow, or lose their structure to underflow, as in float8."""
    finfo, norm = names["finfo"], _row_norm(matrices)
    least = float(finfo.smallest_subnormal) * _worst_condition(names) * matrices.shape[-1]
    return matrices * (np.clip(norm, least, float(finfo.max)) / norm)


def _invertible(matrices: Array, names: Mapping[str, Any]) -> Array:
    """Give a nearly singular matrix dominant elements, off its diagonal so that LU must pivot."""
    condition = np.linalg.cond(np.where(np.isfinite(matrices), matrices, 0))
    dominant = 2 * _row_norm(matrices) * np.roll(np.eye(matrices.shape[-1]), 1, 0)
    regular = np.asarray(condition)[..., None, None] < _worst_condition(names)
    return _in_range(np.where(regular, 0, dominant) + matrices, names)


def _symmetric(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2


def _positive_definite(matrices: Array, names: Mapping[str, Any]) -> Array:
    """Return Gram matrices with a ridge, of about the size of the given ones."""
    rows = matrices / _row_norm(matrices)
    # BLAS would round differently on each machine.
    gram = _symmetric(np.sum(rows[..., :, None, :] * matrices[..., None, :, :], -1))
    ridge = _row_norm(gram) / _worst_condition(names) * np.eye(matrices.shape[-1])
    return _in_range(gram + ridge, names)


def _sum_of_log_pivots(A: Array) -> Array:
    """The determinant through its logarithm. Its gradient is then ``det(A) * inv(A).T``."""
    sign, logarithm = np.linalg.slogdet(A)
    return sign * np.exp(logarithm)


def _after_reflections(A: Array) -> Array:
    """Orthogonal steps on both sides, as in an SVD, spread each rounding over the whole matrix."""
    n = A.shape[-1]
    for step in range(1, _REFLECTIONS + 1):
        v = np.cos(step * np.arange(n))
        mirror = np.eye(n) - 2 * np.outer(v, v) / (v @ v)
        A = mirror @ A @ mirror
    return np.linalg.det(A)


# Orders 2 and 3 often have formulas of their own. At high orders a determinant overflows.
@xgrad.spec(
    inputs={"A": _SQUARE},
    sizes={"n": [4, 1, 2, 3, 10]},
    examples=[_ONE_MATRIX],
    spellings=[_sum_of_log_pivots, _after_reflections],
    empty=["..."],
)
def det(A: Array) -> Array:
    """The determinant. Its gradient is the matrix of cofactors, also where it is zero."""
    return np.linalg.det(A)


@xgrad.spec(
    inputs={"A": Real(_SQUARE, transform=_invertible)},
    sizes={"...": 3, "n": 4},
    outputs=["sign", "logabsdet"],
    examples=[_ONE_MATRIX],
    empty=["..."],
)
def slogdet(A: Array) -> tuple[Array, Array]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return np.linalg.slogdet(A)


@xgrad.spec(
    inputs={"A": Real(_SQUARE, transform=_invertible)},
    sizes={"...": 3, "n": 4},
    examples=[_ONE_MATRIX],
    empty=["..."],
    complex=True,
)
def inv(A: Array) -> Array:
    """The inverse."""
    return np.linalg.inv(A)


_SIDES = "left*n+(1-left)*k left*k+(1-left)*n"  # "n k" if left, else "k n".


@xgrad.spec(
    inputs={
        "A": Real(["... n n", "n n", "b n n", "b 1 n n"], transform=_invertible),
        "B": [f"... {_SIDES}", "n", "b n", f"c {_SIDES}"],
    },
    params={"left": [True, False]},
    sizes={"...": 3, "n": 4, "k": 5, "b": 3, "c": 2},
    variants=[Variant(inputs={"A": Real("b c n n", transform=_invertible), "B": f"b 1 {_SIDES}"})],
    empty=["..."],
    complex=True,
)
def solve(A: Array, B: Array, *, left: bool = True) -> Array:
    """The X with A X = B, or with X A = B if not left. B may hold one vector per matrix."""
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        require(left, "left=False needs B to hold matrices")
        return np.linalg.solve(A, B[..., None])[..., 0]
    return np.linalg.solve(A, B) if left else np.linalg.solve(A.mT, B.mT).mT


@xgrad.spec(
    inputs={"A": Real(_SQUARE, transform=_positive_definite, tangent=_symmetric)},
    params={"upper": [False, True]},
    sizes={"...": 3, "n": 4},
    examples=[_ONE_MATRIX],
    empty=["..."],
)
def cholesky(A: Array, *, upper: bool = False) -> Array:
    """The triangular factor of A's symmetric part, so that its gradient is symmetric."""
    lower = np.linalg.cholesky(_symmetric(A))
    return lower.mT if upper else lower
