"""Tracing of NumPy's products and linear algebra.

Every product becomes the one primitive ``matmul``, of two stacks of matrices.
"""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import Array
from .numpy_reductions import total
from .numpy_shapes import axes_of, broadcast_to, numbered, reshape, take, transpose
from .traced import Traced, Untraceable, builder_of, emit, handles, lift, register, shape_of

Labels = list[str]


def _contract(
    a: Traced, left: Labels, b: Traced, right: Labels, keep: Labels
) -> tuple[Traced, Labels]:
    """Multiply two labelled arrays, summing the labels that are not kept."""
    a, left = _summed(a, left, keep + right)
    b, right = _summed(b, right, keep + left)
    size = dict(zip(left + right, a.shape + b.shape, strict=True))
    batch = [k for k in left if k in right and k in keep]
    inner = [k for k in left if k in right and k not in keep]
    rows, columns = [k for k in left if k not in right], [k for k in right if k not in left]

    def stacked(x: Traced, labels: Labels, *groups: Labels) -> Traced:
        moved = transpose(x, [labels.index(k) for group in groups for k in group])
        return reshape(moved, [math.prod(size[k] for k in group) for group in groups])

    a, b = stacked(a, left, batch, rows, inner), stacked(b, right, batch, inner, columns)
    labels = batch + rows + columns
    return reshape(stacked_matmul(a, b), [size[k] for k in labels]), labels


def stacked_matmul(a: Traced, b: Traced) -> Traced:
    return emit("matmul", [a, b], (*a.shape[:2], b.shape[2]))


def _summed(x: Traced, labels: Labels, keep: Labels) -> tuple[Traced, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in keep]
    return total(x, axes), [label for label in labels if label in keep]


def _expanded(term: str, rank: int) -> Labels:
    """Return a term's labels, with the axes of an ellipsis numbered from the right."""
    before, dots, after = term.partition("...")
    count = rank - len(before) - len(after)
    if count < 0 or (count and not dots):
        raise ValueError(f"einsum term {term!r} does not fit an array of dimension {rank}")
    return [*before, *map(str, reversed(range(count))), *after]


def _normalised(x: Traced, labels: Labels, size: dict[str, int]) -> tuple[Traced, Labels]:
    """Drop the axes that broadcast, and take the diagonal of repeated labels."""
    axes = [(k, n) for k, n in zip(labels, x.shape, strict=True) if n == size[k]]
    x, labels = reshape(x, [n for _, n in axes]), [k for k, _ in axes]
    distinct = list(dict.fromkeys(labels))
    if distinct != labels:
        numbers: list[Any] = [[distinct.index(k) for k in ks] for ks in (labels, distinct)]
        x = take(x, np.einsum(numbered(x), *numbers))
    return x, distinct


def _rearranged(
    equation: str, x: Traced, labels: Labels, wanted: Labels, size: dict[str, int]
) -> Traced:
    """Return the view that NumPy gives for an einsum of one array that sums nothing."""

    def move(plain: Array) -> Array:
        return np.asarray(np.einsum(equation, plain))

    def read() -> Traced:
        diagonal, distinct = _normalised(x, labels, size)
        return transpose(diagonal, [distinct.index(label) for label in wanted])

    def write(new: Traced) -> None:
        x[np.unravel_index(move(numbered(x)), x.shape)] = new

    return x.view(move, read, write)


@handles(np.einsum)
def einsum(equation: Any, *operands: Any, optimize: Any = None) -> Traced:
    if not isinstance(equation, str):
        raise Untraceable("np.einsum without an equation string cannot be traced")
    arrays = [lift(builder_of(*operands), x) for x in operands]
    terms, arrow, result = equation.replace(" ", "").partition("->")
    if (count := terms.count(",") + 1) != len(arrays):
        raise ValueError(f"einsum {equation!r} has {count} terms for {len(arrays)} arrays")
    labelled = [(x, _expanded(t, x.ndim)) for x, t in zip(arrays, terms.split(","), strict=True)]
    size: dict[str, int] = {}
    for x, labels in labelled:
        if len(set(zip(labels, x.shape, strict=True))) > len(set(labels)):
            raise ValueError(f"einsum {equation!r} takes a diagonal of unequal axes, in {x.shape}")
        for label, n in zip(labels, x.shape, strict=True):
            (size[label],) = np.broadcast_shapes((size.get(label, 1),), (n,))
    if not arrow:
        result = "..." + "".join(sorted(k for k in size if terms.count(k) == 1))
    dots = sum(label.isdigit() for label in size)
    wanted = _expanded(result, len(result.replace("...", "")) + (dots if "..." in result else 0))
    if len(size.keys() & wanted) < len(wanted) or (dots and "..." not in result):
        raise ValueError(f"the output of einsum {equation!r} does not fit its operands")
    if len(arrays) == 1 and wanted and len(wanted) == len(size):
        return _rearranged(equation, *labelled[0], wanted, size)
    (x, labels), *rest = (_normalised(x, labels, size) for x, labels in labelled)
    while rest:
        (y, right), *rest = rest
        later = [label for _, ks in rest for label in ks]
        x, labels = _contract(x, labels, y, right, wanted + later)
    x, labels = _summed(x, labels, wanted)
    return transpose(x, [labels.index(label) for label in wanted]).copy()


def _require_same(a: Sequence[int], b: Sequence[int]) -> None:
    if tuple(a) != tuple(b):
        raise ValueError(f"cannot multiply along axes of sizes {tuple(a)} and {tuple(b)}")


@handles(np.matmul)
def matmul(a: Any, b: Any) -> Traced:
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        raise ValueError("matmul does not take scalars")
    _require_same(left[-1:], right[-2:][:1])
    i, j = "i" if len(left) > 1 else "", "j" if len(right) > 1 else ""
    return einsum(f"...{i}k,...k{j}->...{i}{j}", a, b)


@handles(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, (int, np.integer)) else axes
    ours, theirs = axes_of(a, pairs[0]), axes_of(b, pairs[1])
    _require_same([shape_of(a)[k] for k in ours], [shape_of(b)[k] for k in theirs])
    left = list(string.ascii_lowercase[: len(shape_of(a))])
    right = list(string.ascii_uppercase[: len(shape_of(b))])
    for k, m in zip(ours, theirs, strict=True):
        right[m] = left[k]
    result = [k for k in left + right if (k in left) != (k in right)]
    return einsum(f"{''.join(left)},{''.join(right)}->{''.join(result)}", a, b)


@handles(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if not shape_of(a) or not shape_of(b):
        return np.multiply(a, b)
    return tensordot(a, b, (-1, max(len(shape_of(b)) - 2, 0)))


@handles(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1)) if shape_of(a) and shape_of(b) else np.multiply(a, b)


@handles(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if len(axes_of(x, axis)) > 1 and ord not in (None, "fro"):
        raise Untraceable(f"the matrix norm of order {ord!r} cannot be traced")
    if ord in (None, "fro", 2):
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return (x != 0).sum(axis, keepdims=keepdims)
    return (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


def _square(a: Any) -> tuple[int, ...]:
    shape = shape_of(a)
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"expected square matrices, not shape {shape}")
    return shape


@handles(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    if len(shape_of(b)) == 1:
        return solve(a, np.expand_dims(b, 1))[..., 0]
    _require_same(_square(a)[-1:], shape_of(b)[-2:-1])
    builder, batch = builder_of(a, b), np.broadcast_shapes(shape_of(a)[:-2], shape_of(b)[:-2])
    a, b = (broadcast_to(lift(builder, x), batch + shape_of(x)[-2:]) for x in (a, b))
    return emit("solve", [a, b], b.shape)


def _per_matrix(op: str, a: Traced) -> Traced:
    return emit(op, [a], _square(a)[:-2])


class _SignedLog(NamedTuple):
    sign: Traced
    logabsdet: Traced


class _Eigenpairs(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class _Singular(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class _QR(NamedTuple):
    Q: Any
    R: Any


@handles(np.linalg.eigh)
def _eigh(a: Traced, UPLO: str = "L") -> _Eigenpairs:
    *batch, n, _ = _square(a)
    half = np.tri(n) if UPLO == "L" else np.tri(n).T
    rows = emit("eigh", [np.where(half > 0, a, a.mT)], (*batch, 1 + n, n))
    return _Eigenpairs(rows[..., 0, :], rows[..., 1:, :])


@handles(np.linalg.svd)
def _svd(a: Traced, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    *batch, m, n = a.shape
    if compute_uv and full_matrices and m != n:
        raise Untraceable("the extra columns of a full SVD cannot be traced")
    rows = emit("svd", [a], (*batch, 1 + m + n, min(m, n)))
    values = rows[..., 0, :]
    factors = _Singular(rows[..., 1 : 1 + m, :], values, rows[..., 1 + m :, :].mT)
    return factors if compute_uv else values


@handles(np.linalg.qr)
def _qr(a: Traced, mode: str = "reduced") -> _QR:
    *batch, m, n = a.shape
    if mode != "reduced" and (mode != "complete" or m > n):
        raise Untraceable(f"a QR decomposition with mode={mode!r} cannot be traced")
    k = min(m, n)
    rows = emit("qr", [a[..., :k]], (*batch, m + k, k))
    q, r = rows[..., :m, :], np.where(np.tri(k).T > 0, rows[..., m:, :], 0)
    return _QR(q, np.concatenate([r, q.mT @ a[..., k:]], -1) if n > m else r)


@handles(np.linalg.slogdet)
def _slogdet(a: Traced) -> _SignedLog:
    return _SignedLog(_per_matrix("detsign", a), _per_matrix("logabsdet", a))


register(
    {
        np.vdot: lambda a, b: tensordot(np.ravel(a), np.ravel(b), 1),
        np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
        np.trace: lambda x, offset=0, axis1=0, axis2=1: x.diagonal(offset, axis1, axis2).sum(-1),
        np.linalg.inv: lambda a: solve(a, np.eye(_square(a)[-1])),
        np.linalg.det: lambda a: _per_matrix("det", a),
        np.linalg.cholesky: lambda a: emit("cholesky", [a], _square(a)),
    }
)
