"""Reductions, and scans along one axis."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

import xgrad
from xgrad import Array, Example, Real, require

Dims: TypeAlias = int | tuple[int, ...] | None

# A product of more factors than this tends to leave the range of float16.
_FACTORS = 8
# This many terms near one half total well over 2,048, where a float16 sum stalls.
_LONG = 8_000


def axes_of(x: Array, dim: Dims) -> tuple[int, ...]:
    """Return the axes that ``dim`` names, counted from the front. None and () name all."""
    dims = (dim,) if isinstance(dim, int) else tuple(dim or range(x.ndim))
    for axis in dims:
        require(-x.ndim <= axis < x.ndim, f"the input has no axis {axis}")
    axes = tuple(axis % x.ndim for axis in dims)
    require(len(set(axes)) == len(axes), f"dim={dim} repeats an axis")
    return axes


def _axis(x: Array, dim: int) -> int:
    require(isinstance(dim, int), "dim must be one axis")
    return axes_of(x, dim)[0]


def _count(x: Array, dim: Dims) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, dim))


def power_sum(x: Array, p: float, axes: tuple[int, ...], keepdim: bool) -> Array:
    return (x * x if p == 2 else abs(x) ** p).sum(axes, keepdims=keepdim)


def _as_factors(values: Array, names: Mapping[str, Any]) -> Array:
    """Draw many factors towards ±1, so that their product stays as large as that of a few."""
    return np.sign(values) * abs(values) ** min(1, _FACTORS / _count(values, names["dim"]))


def _masked(arrays: dict[str, Array]) -> dict[str, Array]:
    """Mask as causal attention does: each row and column keeps a logit, one of each no more."""
    x = arrays["input"]
    return {"input": np.where(np.tri(len(x), dtype=bool), x, -np.inf)}


MASKED = [
    Example(f"masked {name}", {"input": (7, 7)}, {"dim": dim}, loss="random", prepare=_masked)
    for name, dim in (("rows", -1), ("columns", 0))
]


def long_axis(name: str = "input") -> list[Example]:
    """Return long columns and rows, which kernels reduce otherwise than a whole tensor."""
    return [
        Example(label, {name: shape}, {"dim": dim}, family="long", loss="ones")
        for label, shape, dim in (("long columns", (_LONG, 3), 0), ("long rows", (3, _LONG), 1))
    ]


_SHAPES = ["n d h", "*"]
_INPUTS = {"input": _SHAPES}
_FACTOR_INPUTS = {"input": Real(_SHAPES, transform=_as_factors)}
_KEEPDIM = [False, True]
_REDUCING: dict[str, list[Any]] = {"dim": [-1, 0, (0, -1), None], "keepdim": _KEEPDIM}
_SPREAD = {**_REDUCING, "correction": [1, 0, 2.5]}
_SCANNING = {"dim": [-1, 0, 1]}


@xgrad.spec(inputs=_INPUTS, params=_REDUCING, examples=long_axis())
def sum(input: Array, *, dim: Dims = None, keepdim: bool = False) -> Array:
    """The sum over some axes."""
    return input.sum(axes_of(input, dim), keepdims=keepdim)


@xgrad.spec(inputs=_INPUTS, params=_REDUCING, examples=long_axis())
def mean(input: Array, *, dim: Dims = None, keepdim: bool = False) -> Array:
    """The mean over some axes."""
    return input.mean(axes_of(input, dim), keepdims=keepdim)


@xgrad.spec(inputs=_FACTOR_INPUTS, params={"dim": [-1, 0, 1, None], "keepdim": _KEEPDIM})
def prod(input: Array, *, dim: int | None = None, keepdim: bool = False) -> Array:
    """The product along one axis, or of everything."""
    require(dim is not None or not keepdim, "keepdim needs a dim")
    return input.prod(None if dim is None else _axis(input, dim), keepdims=keepdim)


@xgrad.spec(inputs=_INPUTS, params=_REDUCING)
def amax(input: Array, *, dim: Dims = None, keepdim: bool = False) -> Array:
    """The largest value over some axes."""
    return input.max(axes_of(input, dim), keepdims=keepdim)


@xgrad.spec(inputs=_INPUTS, params=_REDUCING)
def amin(input: Array, *, dim: Dims = None, keepdim: bool = False) -> Array:
    """The smallest value over some axes."""
    return input.min(axes_of(input, dim), keepdims=keepdim)


def _variance(x: Array, dim: Dims, correction: float, keepdim: bool) -> Array:
    require(_count(x, dim) > correction, "there must be more values than the correction")
    return x.var(axes_of(x, dim), ddof=correction, keepdims=keepdim)


@xgrad.spec(inputs=_INPUTS, params=_SPREAD, examples=long_axis())
def var(input: Array, *, dim: Dims = None, correction: float = 1, keepdim: bool = False) -> Array:
    """Squared deviations from the mean, summed and divided by their count less a correction."""
    return _variance(input, dim, correction, keepdim)


def _rounded_mean(
    input: Array, *, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> Array:
    """The plain root of the variance, which is not zero for equal values whose mean rounds."""
    return np.sqrt(_variance(input, dim, correction, keepdim))


def _welford(
    input: Array, *, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> Array:
    """Welford's update, in which the rounding of each running mean enters the variance."""
    axes = axes_of(input, dim)
    rows = np.moveaxis(input, axes, range(-len(axes), 0))
    rows = rows.reshape(*rows.shape[: input.ndim - len(axes)], -1)
    means = np.cumsum(rows, -1) / np.arange(1, rows.shape[-1] + 1)
    squares = (rows[..., 1:] - means[..., :-1]) * (rows[..., 1:] - means[..., 1:])
    output = np.sqrt(squares.sum(-1) / (rows.shape[-1] - correction))
    return np.expand_dims(output, axes) if keepdim else output


@xgrad.spec(
    inputs=_INPUTS, params=_SPREAD, examples=long_axis(), spellings=[_rounded_mean, _welford]
)
def std(input: Array, *, dim: Dims = None, correction: float = 1, keepdim: bool = False) -> Array:
    """The square root of var."""
    # Equal values have no spread, and no slope here, even where their mean is rounded.
    axes = axes_of(input, dim)
    varies = input.max(axes, keepdims=keepdim) != input.min(axes, keepdims=keepdim)
    return np.sqrt(_variance(input, dim, correction, keepdim) * varies)


@xgrad.spec(
    inputs=_INPUTS,
    params={"dim": [-1, 0, (0, -1)], "keepdim": _KEEPDIM},
    examples=[*MASKED, *long_axis()],
)
def logsumexp(input: Array, *, dim: int | tuple[int, ...], keepdim: bool = False) -> Array:
    """The logarithm of a sum of exponentials. A value of -inf is a mask."""
    axes = axes_of(input, dim)
    output = np.logaddexp.reduce(input, axes, keepdims=True)
    return output if keepdim else output.squeeze(axes)


@xgrad.spec(
    inputs={"x": _SHAPES},
    params={"ord": [2, 1, np.inf, -np.inf, 3, 0.5], **_REDUCING},
    examples=[
        Example("count", {"x": (4, 7)}, {"ord": 0, "dim": -1}, family="zeros"),
        Example("harmonic", {"x": (4, 7)}, {"ord": -1, "dim": -1}),
        *long_axis("x"),
    ],
)
def vector_norm(x: Array, *, ord: float = 2, dim: Dims = None, keepdim: bool = False) -> Array:
    """The norm of any order over some axes; order 0 counts what is not zero."""
    axes = axes_of(x, dim)
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdim)
    if ord == 0:
        return np.where(x == 0, 0.0, 1.0).sum(axes, keepdims=keepdim)
    if ord >= 1 and ord != 2:
        return power_sum(x, ord, axes, keepdim) ** (1 / ord)
    # At a vector of zeros the chain rule gives 0 times infinity; the usual slope is 0.
    zeros = (x != 0).sum(axes, keepdims=True) == 0
    total = power_sum(np.where(zeros, 1, x), ord, axes, keepdim=True)
    output = np.where(zeros, 0, np.sqrt(total) if ord == 2 else total ** (1 / ord))
    return output if keepdim else output.squeeze(axes)


@xgrad.spec(inputs=_INPUTS, params=_SCANNING)
def cumsum(input: Array, *, dim: int) -> Array:
    """Running sums along an axis."""
    return np.cumsum(input, _axis(input, dim))


@xgrad.spec(inputs=_FACTOR_INPUTS, params=_SCANNING)
def cumprod(input: Array, *, dim: int) -> Array:
    """Running products along an axis."""
    return np.cumprod(input, _axis(input, dim))


@xgrad.spec(inputs=_INPUTS, params=_SCANNING, examples=MASKED[:1])
def logcumsumexp(input: Array, *, dim: int) -> Array:
    """The logarithms of running sums of exponentials along an axis."""
    return np.logaddexp.accumulate(input, _axis(input, dim))
