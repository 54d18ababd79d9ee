"""Distances between vectors, which lie along the last axis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Real, Variant, require

_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)


def _root(squares: Array) -> Array:
    """At zero the chain rule gives 0 times infinity; the usual slope is 0."""
    return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))


def norms(x: Array, p: float) -> Array:
    if abs(p) == np.inf:
        return (np.max if p > 0 else np.min)(abs(x), -1)
    if p in (0, 1):
        return (abs(x) if p else np.where(x == 0, 0.0, 1.0)).sum(-1)
    return _root((x * x).sum(-1)) if p == 2 else (abs(x) ** p).sum(-1) ** (1 / p)


@xgrad.spec(
    inputs={"x1": "n d", "x2": "n d"},
    params={"p": [2.0, 3.0], "eps": [1e-6, 0.25], "keepdim": [False, True]},
    variants=[Variant(inputs={"x2": "d"}, params={"p": [1.0, np.inf]}, families=["ties"])],
)
def pairwise_distance(
    x1: Array, x2: Array, *, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Array:
    """The norm of x1 - x2 + eps, for each pair of vectors."""
    distances = norms(x1 - x2 + eps, p)
    return distances[..., None] if keepdim else distances


def _by_products(x1: Array, x2: Array, *, p: float, compute_mode: str = _MODES[0]) -> Array:
    """Squared norms less twice the products, which cancel for points that are close."""
    require(p == 2 and compute_mode != _MODES[2], "only Euclidean distances are products")
    left, right = (np.sum(x * x, -1, keepdims=True) for x in (x1, x2))
    return _root(abs(left - 2 * (x1 @ x2.mT) + right.mT))


def _beside_x1(values: Array, names: Mapping[str, Any]) -> Array:
    """Return points so close that in float32 their squared distance may come out negative."""
    return names["x1"] * (1 + np.copysign(max(1e-5, 4 * float(names["finfo"].eps)), values))


@xgrad.spec(
    inputs={"x1": "... n d", "x2": "... m d"},
    params={"p": [2.0, 1.0, 3.0]},
    sizes={"...": [2], "n": 4, "m": 5, "d": 3},
    variants=[
        Variant(inputs={"x2": "m d"}, params={"p": [np.inf, 1.5]}, families=["ties"]),
        Variant(params={"p": [2.0], "compute_mode": _MODES[1:]}, families=["offset"]),
        # From 26 rows on, PyTorch uses products. They decide a distance this short, and its slope.
        Variant(
            inputs={
                "x1": Real("30 8", differentiable=False),
                "x2": Real("30 8", differentiable=False, transform=_beside_x1),
            },
            params={"p": [2.0]},
        ),
    ],
    workloads=[Example("points", {"x1": (2, 128, 32), "x2": (2, 128, 32)})],
    spellings=[_by_products],
)
def cdist(x1: Array, x2: Array, *, p: float = 2.0, compute_mode: str = _MODES[0]) -> Array:
    """The distance of each row of x1 from each row of x2."""
    require(p >= 0, "p may not be negative")
    require(compute_mode in _MODES, f"compute_mode must be one of {', '.join(_MODES)}")
    return norms(x1[..., :, None, :] - x2[..., None, :, :], p)
