"""The primitives eigh, svd and qr. Each gives all its factors as the rows of one matrix.

That matrix has k columns, where k is the smaller size. eigh gives the eigenvalues and then V, svd
the singular values, U and V, and qr, of a matrix that is not wide, Q and R.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import Array
from .graph import Node

# Values that differ by less than this share of the largest coincide. Their vectors have no slope.
_COINCIDING = 1e-12


def _eigh(a: Array) -> list[Array]:
    values, vectors = np.linalg.eigh((a + np.swapaxes(a, -1, -2)) / 2)
    return [values[..., None, :], vectors]


def _svd(a: Array) -> list[Array]:
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    return [values[..., None, :], u, np.swapaxes(vh, -1, -2)]


def _stacked(factors: Callable[[Array], Any]) -> Callable[..., Array]:
    """A matrix with a NaN or an infinity gives NaN, where NumPy fails the whole batch."""

    def primitive(node: Node, a: Array) -> Array:
        wide = np.asarray(a, np.float64)
        is_finite = np.isfinite(wide).all((-2, -1), keepdims=True)
        rows = np.concatenate(factors(np.where(is_finite, wide, 0)), -2)
        return np.asarray(np.where(is_finite, rows, np.nan), a.dtype)

    return primitive


DECOMPOSITIONS = {"eigh": _stacked(_eigh), "svd": _stacked(_svd), "qr": _stacked(np.linalg.qr)}


def orthonormal_rows(node: Node, height: int) -> slice:
    """Return the rows that hold orthonormal columns, for an operand of some height."""
    return slice(height) if node.op == "qr" else slice(1, None)


def _inverse_gaps(values: Any) -> Any:
    """Return ``1 / (values[j] - values[i])`` off the diagonal, for values in a row."""
    eye, gaps = np.eye(values.shape[-1]), values - values.mT
    coincide = (abs(gaps) <= _COINCIDING * abs(values).max(-1, keepdims=True)) & (eye == 0)
    return np.where(coincide, np.nan, 1 - eye) / np.where(eye == 0, gaps, 1)


def _eigh_rule(g: Any, y: Any, a: Any) -> Any:
    values, v = y[..., :1, :], y[..., 1:, :]
    inner = v.mT @ g[..., 1:, :]
    middle = (inner - inner.mT) / 2 * _inverse_gaps(values) + g[..., :1, :] * np.eye(a.shape[-1])
    return v @ middle @ v.mT


def _svd_rule(g: Any, y: Any, a: Any) -> Any:
    (m, n), s = a.shape[-2:], y[..., :1, :]
    (u, v), (gu, gv) = ((x[..., 1 : 1 + m, :], x[..., 1 + m :, :]) for x in (y, g))
    left, right, eye = u.mT @ gu, v.mT @ gv, np.eye(s.shape[-1])
    turned = (left - left.mT) * s + s.mT * (right - right.mT)
    found = u @ (turned * _inverse_gaps(s * s) + g[..., :1, :] * eye) @ v.mT
    if m > n:
        return found + (gu - u @ left) / s @ v.mT
    return found + u @ ((gv - v @ right) / s).mT if m < n else found


def _qr_rule(g: Any, y: Any, a: Any) -> Any:
    m, n = a.shape[-2:]
    (q, r), (gq, gr) = ((x[..., :m, :], x[..., m:, :]) for x in (y, g))
    lower = (r @ gr.mT - gq.mT @ q) * (np.tri(n) - np.eye(n) / 2)
    return np.linalg.solve(r, (gq + q @ (lower + lower.mT)).mT).mT


DECOMPOSITION_RULES = {"eigh": (_eigh_rule,), "svd": (_svd_rule,), "qr": (_qr_rule,)}
