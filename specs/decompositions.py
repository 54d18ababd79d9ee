"""Decompositions. Their factors are not unique, so only what all right answers share is judged."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Real, Variant, detach, require

# Values must differ by this share of the largest, or their vectors have no usable derivative.
_LEAST_GAP = 0.02


def _symmetric(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2


def _require_symmetry(matrices: Array, names: Mapping[str, Any]) -> None:
    """Some frameworks read one triangle, and others the mean of both."""
    require(np.array_equal(matrices, matrices.mT, equal_nan=True), "A must be symmetric")


def _separated(
    values: Callable[[Array], Array], matrices: Array, names: Mapping[str, Any]
) -> Array:
    """Add a steep diagonal to each matrix whose values, or zero, lie too close together."""
    finite = np.where(np.isfinite(matrices), matrices, 0)
    size = abs(finite).max((-2, -1), keepdims=True)
    unit = np.clip(np.where(size > 0, size, 1), float(names["finfo"].tiny) * 1e3, None)
    found = values(finite / unit)
    points = np.sort(np.concatenate([found, 0 * found[..., :1]], -1))
    is_apart = np.diff(points).min(-1) > _LEAST_GAP * abs(points).max(-1) / points.shape[-1]
    m, n = matrices.shape[-2:]
    steps = np.eye(m, n) * (1 + np.arange(n)) * unit
    return np.where(is_apart[..., None, None], matrices, matrices / (2 * max(m, n)) + steps)


def _with_distinct_eigenvalues(matrices: Array, names: Mapping[str, Any]) -> Array:
    return _separated(np.linalg.eigvalsh, _symmetric(matrices), names)


def _with_distinct_singular_values(matrices: Array, names: Mapping[str, Any]) -> Array:
    return _separated(lambda a: np.linalg.svd(a, compute_uv=False), matrices, names)


def without_infinities(matrices: Array, names: Mapping[str, Any] | None = None) -> Array:
    """LAPACK's SVD may never return for a matrix with an infinity, but it stops at a NaN."""
    return np.where(np.isinf(matrices), np.nan, matrices)


def _for_svd(matrices: Array, names: Mapping[str, Any]) -> Array:
    return without_infinities(_with_distinct_singular_values(matrices, names))


def _with_independent_columns(matrices: Array, names: Mapping[str, Any]) -> Array:
    """A wide matrix's Q comes from its first columns alone."""
    k = min(matrices.shape[-2:])
    first = _with_distinct_singular_values(matrices[..., :k], names)
    return np.concatenate([first, matrices[..., k:]], -1)


_SIZES = {"...": [2], "m": [4, 1, 7], "n": [4, 3, 1]}
_BATCH = {"A": (16, 64, 64)}
_WORKLOADS = [Example("batch", _BATCH)]


@xgrad.spec(
    inputs={
        "A": Real(
            "... n n",
            transform=_with_distinct_eigenvalues,
            tangent=_symmetric,
            validate=_require_symmetry,
        )
    },
    sizes={"...": [2], "n": [4, 1, 2, 9]},
    workloads=_WORKLOADS,
    invariants=lambda w, V: (w, (V * w[..., None, :]) @ V.mT, V.mT @ V),
    outputs=["eigenvalues", "product", "orthogonality"],
)
def eigh(A: Array) -> tuple[Array, Array]:
    """The ascending eigenvalues of A's symmetric part, and its eigenvectors as columns."""
    return np.linalg.eigh(_symmetric(A))


def _completed(columns: Array) -> Array:
    """Add orthonormal columns until the matrix is square. Any will do, so they have no slope."""
    *batch, m, k = columns.shape
    if m == k:
        return columns
    square = np.concatenate([detach(columns), np.zeros((*batch, m, m - k))], -1)
    return np.concatenate([columns, np.linalg.qr(square).Q[..., k:]], -1)


def _of_svd(U: Array, S: Array, Vh: Array) -> tuple[Array, ...]:
    k = S.shape[-1]
    grams = (U.mT @ U, Vh @ Vh.mT)
    product = (U[..., :k] * S[..., None, :]) @ Vh[..., :k, :]
    return S, product, *(gram if gram.shape[-1] == k else detach(gram) for gram in grams)


@xgrad.spec(
    inputs={"A": Real("... m n", transform=_for_svd)},
    params={"full_matrices": [False]},
    sizes=_SIZES,
    workloads=[Example("batch", _BATCH, {"full_matrices": False})],
    # JAX and TensorFlow do not differentiate the full factors of every shape.
    variants=[
        Variant(
            inputs={"A": Real(["... m+2 m", "m m+1"], differentiable=False, transform=_for_svd)},
            params={"full_matrices": [True]},
        )
    ],
    invariants=_of_svd,
    outputs=["singular_values", "product", "left_orthogonality", "right_orthogonality"],
)
def svd(A: Array, *, full_matrices: bool = True) -> tuple[Array, Array, Array]:
    """The singular value decomposition, with descending values."""
    U, S, Vh = np.linalg.svd(without_infinities(A), full_matrices=False)
    return (_completed(U), S, _completed(Vh.mT).mT) if full_matrices else (U, S, Vh)


@xgrad.spec(
    inputs={"A": Real("... m n", transform=_with_independent_columns)},
    params={"mode": ["reduced"]},
    sizes=_SIZES,
    workloads=_WORKLOADS,
    invariants=lambda Q, R: (Q @ R, Q.mT @ Q, R * R),
    outputs=["product", "orthogonality", "squares_of_R"],
)
def qr(A: Array, *, mode: str = "reduced") -> tuple[Array, Array]:
    """Orthonormal columns times an upper triangular matrix."""
    return np.linalg.qr(A, mode)  # type: ignore[call-overload,no-any-return]
