"""Reductions, and scans along one axis."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

import xgrad
from xgrad import Array, Example, Real, Variant, require

Dims: TypeAlias = int | tuple[int, ...] | None

# A product of more factors than this tends to leave the range of float16.
_FACTORS = 8
# This many terms near one half total well over 2,048, where a float16 sum stalls.
_LONG = 8_000


def axes_of(x: Array, dim: Dims) -> tuple[int, ...]:
    """Return the axes that ``dim`` names, counted from the front. None and () name all.

    As in PyTorch, 0 and -1 are also valid for a scalar, and name no axis of it.
    """
    dims = (dim,) if isinstance(dim, int) else tuple(dim or range(x.ndim))
    rank = max(x.ndim, 1)
    for axis in dims:
        require(-rank <= axis < rank, f"the input has no axis {axis}")
    axes = tuple(axis % rank for axis in dims)
    require(len(set(axes)) == len(axes), f"dim={dim} repeats an axis")
    return axes if x.ndim else ()


def along(function: Callable[[Array, int], Array], x: Array, dim: int) -> Array:
    """Apply a function that keeps the shape along one axis. A scalar is a row of one element."""
    require(isinstance(dim, int), "dim must be one axis")
    axes = axes_of(x, dim)
    return function(x, *axes) if axes else function(x[None], 0)[0]


def converted(x: Array, dtype: str | None) -> Array:
    """Convert to a dtype, which a call in ``check`` gives as its framework's own."""
    names = re.findall(r"\bfloat(?:32|64)\b", str(dtype))
    require(dtype is None or bool(names), "dtype must be float32 or float64")
    return x.astype(names[0]) if names else x


def _count(x: Array, dim: Dims) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, dim))


def power_sum(x: Array, p: float, axes: tuple[int, ...], keepdim: bool) -> Array:
    return (x * x if p == 2 else abs(x) ** p).sum(axes, keepdims=keepdim)


def _as_factors(values: Array, names: Mapping[str, Any]) -> Array:
    """Draw many factors towards ±1, so that their product stays as large as that of a few."""
    return np.sign(values) * abs(values) ** min(1, _FACTORS / max(_count(values, names["dim"]), 1))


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


def inner_axes(shapes: Mapping[str, tuple[int, ...]], *more: Dims) -> list[Example]:
    """Return axes that are neither first nor last, counted from either end, for rank 4."""
    return [Example(f"dim={dim}", shapes, {"dim": dim}, loss="random") for dim in (2, -3, *more)]


_RANK_4, _FALLING = (2, 5, 4, 3), (3, 1)
INNER_AXIS = inner_axes({"input": _RANK_4})
_INNER_AXES = inner_axes({"input": _RANK_4}, _FALLING)
_SUMMED = [*long_axis(), *_INNER_AXES]
_SHAPES = ["n d h", "*"]
_INPUTS = {"input": _SHAPES}
_FACTOR_INPUTS = {"input": Real(_SHAPES, transform=_as_factors)}
_KEEPDIM = [False, True]
_REDUCING: dict[str, list[Any]] = {"dim": [-1, 0, (0, -1), None], "keepdim": _KEEPDIM}
_SPREAD = {**_REDUCING, "correction": [1, 0, 2.5]}
_SCANNING = {"dim": [-1, 0, 1]}
# Models name a dtype to compute in, above all for 16-bit inputs.
DTYPES = ["float32", "float64"]
_SCAN_IN_DTYPE = Variant(params={"dim": [-1, 0], "dtype": DTYPES})
_REDUCE_IN_DTYPE = Variant(params={"dim": [-1, None], "keepdim": [False], "dtype": DTYPES})
# The older spelling of correction=0 and correction=1.
_UNBIASED = Variant(params={"dim": [-1, None], "correction": [1], "unbiased": [False, True]})

_reduction = functools.partial(xgrad.spec, inputs=_INPUTS, empty=["n"], scalar=True)


@_reduction(params=_REDUCING, examples=_SUMMED, variants=[_REDUCE_IN_DTYPE], complex=True)
def sum(
    input: Array, *, dim: Dims = None, keepdim: bool = False, dtype: str | None = None
) -> Array:
    """The sum over some axes."""
    return converted(input, dtype).sum(axes_of(input, dim), keepdims=keepdim)


@_reduction(params=_REDUCING, examples=_SUMMED, variants=[_REDUCE_IN_DTYPE], complex=True)
def mean(
    input: Array, *, dim: Dims = None, keepdim: bool = False, dtype: str | None = None
) -> Array:
    """The mean over some axes."""
    return converted(input, dtype).mean(axes_of(input, dim), keepdims=keepdim)


@_reduction(
    inputs=_FACTOR_INPUTS,
    params={"dim": [-1, 0, 1, None], "keepdim": _KEEPDIM},
    examples=INNER_AXIS,
    variants=[_REDUCE_IN_DTYPE],
)
def prod(
    input: Array, *, dim: int | None = None, keepdim: bool = False, dtype: str | None = None
) -> Array:
    """The product along one axis, or of everything."""
    require(dim is not None or not keepdim, "keepdim needs a dim")
    require(dim is None or isinstance(dim, int), "dim must be one axis")
    return converted(input, dtype).prod(axes_of(input, dim), keepdims=keepdim)


@_reduction(params=_REDUCING, examples=_INNER_AXES)
def amax(input: Array, *, dim: Dims = None, keepdim: bool = False) -> Array:
    """The largest value over some axes."""
    return input.max(axes_of(input, dim), keepdims=keepdim)


@_reduction(params=_REDUCING, examples=_INNER_AXES)
def amin(input: Array, *, dim: Dims = None, keepdim: bool = False) -> Array:
    """The smallest value over some axes."""
    return input.min(axes_of(input, dim), keepdims=keepdim)


def _correction(correction: float | None, unbiased: bool | None) -> float:
    if unbiased is None:
        return 1 if correction is None else correction
    require(correction in (1, None), "give correction or unbiased, not both")
    return int(unbiased)


def _variance(x: Array, dim: Dims, correction: float, keepdim: bool) -> Array:
    enough = _count(x, dim) > correction or not x.size
    require(enough, "there must be more values than the correction")
    return x.var(axes_of(x, dim), ddof=correction, keepdims=keepdim)


@_reduction(params=_SPREAD, examples=_SUMMED, variants=[_UNBIASED])
def var(
    input: Array,
    *,
    dim: Dims = None,
    correction: float | None = 1,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> Array:
    """Squared deviations from the mean, summed and divided by their count less a correction."""
    return _variance(input, dim, _correction(correction, unbiased), keepdim)


def _rounded_mean(input: Array, **options: Any) -> Array:
    """The plain root of the variance, which is not zero for equal values whose mean rounds."""
    return np.sqrt(var(input, **options))


def _welford(
    input: Array, *, dim: Dims, correction: float | None, keepdim: bool, unbiased: bool | None
) -> Array:
    """Welford's update, in which the rounding of each running mean enters the variance."""
    require(input.size > 1, "there is nothing to update")
    axes = axes_of(input, dim)
    rows = np.moveaxis(input, axes, range(-len(axes), 0))
    rows = rows.reshape(*rows.shape[: input.ndim - len(axes)], -1)
    means = np.cumsum(rows, -1) / np.arange(1, rows.shape[-1] + 1)
    squares = (rows[..., 1:] - means[..., :-1]) * (rows[..., 1:] - means[..., 1:])
    output = np.sqrt(squares.sum(-1) / (rows.shape[-1] - _correction(correction, unbiased)))
    return np.expand_dims(output, axes) if keepdim else output


@_reduction(
    params=_SPREAD, examples=_SUMMED, spellings=[_rounded_mean, _welford], variants=[_UNBIASED]
)
def std(
    input: Array,
    *,
    dim: Dims = None,
    correction: float | None = 1,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> Array:
    """The square root of var."""
    variance = _variance(input, dim, _correction(correction, unbiased), keepdim)
    if not input.size:
        return variance
    # Equal values have no spread, and no slope here, even where their mean is rounded.
    axes = axes_of(input, dim)
    varies = input.max(axes, keepdims=keepdim) != input.min(axes, keepdims=keepdim)
    return np.sqrt(variance * varies)


@_reduction(
    params={"dim": [-1, 0, (0, -1)], "keepdim": _KEEPDIM},
    examples=[*MASKED, *_SUMMED],
)
def logsumexp(input: Array, *, dim: int | tuple[int, ...], keepdim: bool = False) -> Array:
    """The logarithm of a sum of exponentials. A value of -inf is a mask."""
    axes = axes_of(input, dim)
    output = np.logaddexp.reduce(input, axes, keepdims=True)
    return output if keepdim else output.squeeze(axes)


@_reduction(
    inputs={"x": _SHAPES},
    params={"ord": [2, 1, np.inf, -np.inf, 3, 0.5], **_REDUCING},
    examples=[
        Example("count", {"x": (4, 7)}, {"ord": 0, "dim": -1}, family="zeros"),
        Example("harmonic", {"x": (4, 7)}, {"ord": -1, "dim": -1}),
        *long_axis("x"),
        *inner_axes({"x": _RANK_4}, _FALLING),
    ],
    # PyTorch refuses a dtype that is narrower than the input's.
    variants=[Variant(params={**_REDUCE_IN_DTYPE.params, "ord": [2, 1], "dtype": ["float64"]})],
)
def vector_norm(
    x: Array, *, ord: float = 2, dim: Dims = None, keepdim: bool = False, dtype: str | None = None
) -> Array:
    """The norm of any order over some axes; order 0 counts what is not zero."""
    x, axes = converted(x, dtype), axes_of(x, dim)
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


@_reduction(params=_SCANNING, examples=INNER_AXIS, variants=[_SCAN_IN_DTYPE], complex=True)
def cumsum(input: Array, *, dim: int, dtype: str | None = None) -> Array:
    """Running sums along an axis."""
    return along(np.cumsum, converted(input, dtype), dim)


@_reduction(inputs=_FACTOR_INPUTS, params=_SCANNING, examples=INNER_AXIS, variants=[_SCAN_IN_DTYPE])
def cumprod(input: Array, *, dim: int, dtype: str | None = None) -> Array:
    """Running products along an axis."""
    return along(np.cumprod, converted(input, dtype), dim)


@_reduction(params=_SCANNING, examples=[MASKED[0], *INNER_AXIS])
def logcumsumexp(input: Array, *, dim: int) -> Array:
    """The logarithms of running sums of exponentials along an axis."""
    return along(np.logaddexp.accumulate, input, dim)
