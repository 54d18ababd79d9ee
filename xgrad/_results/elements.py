"""The key ``elements`` of a known finding: where its defect strikes, and what it gives there."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._dtypes import Array
from .._errors import UsageError, choose
from .._expressions import ArrayExpression
from .._oracle.budget import ELEMENT_LIMIT, SIGMAS, difference
from .._oracle.evaluation import finite
from .._oracle.judgement import Comparison
from .._oracle.problem import Problem
from .._specs.registry import catalogue

Axes = int | Sequence[int] | None

# With fewer elements, a tensor may be a multiple of another by chance.
_FEWEST_TO_FIT = 4


@dataclass(frozen=True, eq=False)
class JudgedTensor:
    """Tensor ``k`` of a problem as it was judged, with the op's ``arguments``."""

    comparison: Comparison
    problem: Problem
    k: int
    arguments: Mapping[str, Any]

    @cached_property
    def wrong(self) -> Array:
        """Mark the elements to be explained: those that would fail the tensor by themselves.

        If only an average fails, they are those beyond their budgets, or else the worst one.
        """
        comparison = self.comparison
        errors = comparison.errors
        if comparison.decisive is not None:
            errors = np.where(comparison.decisive, errors, 0)
        wrong = np.array(errors > ELEMENT_LIMIT * comparison.budget)
        if not wrong.any():
            wrong = np.array(errors > comparison.budget)
        if not wrong.any():
            wrong[comparison.worst] = True
        return wrong

    @cached_property
    def _names(self) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            return {**self.arguments, **{name: value(self) for name, value in _NAMES.items()}}

    def meeting(self, text: str) -> Array:
        """Mark the elements that meet a condition."""
        shape = self.wrong.shape
        try:
            return np.broadcast_to(
                np.asarray(_condition(text).evaluate(self, self._names), bool), shape
            )
        except (NameError, TypeError, LookupError, ValueError, ArithmeticError):
            # The condition names what this case lacks, or is undefined for its shapes.
            return np.zeros(shape, bool)

    def gives(self, value: Array) -> Array:
        """Mark where the result is that value, up to its budget and the value's own rounding."""
        allowed = self.comparison.budget + SIGMAS * self.problem.dtype.roundoff * abs(finite(value))
        return np.asarray(difference(self.comparison.actual, np.asarray(value)) <= allowed)

    def rescaled(self) -> bool:
        """Say whether the whole result is just a multiple of the truth, such as 0 or -2 times."""
        got, true, budget = self.comparison.actual, self.comparison.expected, self.comparison.budget
        telling = np.isfinite(true) & (abs(true) > budget)
        if np.count_nonzero(telling) < _FEWEST_TO_FIT:
            return False
        factor = float(np.median(got[telling] / true[telling]))
        fits = abs(got - factor * true) <= max(1, abs(factor)) * budget
        return math.isfinite(factor) and bool(fits[np.isfinite(true)].all())

    def singular(self, matrices: Array) -> Array:
        """Mark the elements that belong to a matrix that is singular, up to rounding."""
        lengths = np.linalg.svd(finite(matrices), compute_uv=False)[..., None]
        least = SIGMAS * self.problem.dtype.accumulator.roundoff * lengths[..., :1, :]
        return self.reduced(np.logical_or, lengths <= least, (-2, -1))

    def count(self, values: Array, axes: Axes = ()) -> Array:
        return self.reduced(np.add, np.ones_like(values, int), axes)

    def reduced(self, reduction: np.ufunc, values: Array, axes: Axes) -> Array:
        """Reduce along some axes, and then over whatever the tensor's own shape has no room for."""
        shape = self.wrong.shape
        along = tuple(axes) if isinstance(axes, Sequence) else axes
        values = np.asarray(reduction.reduce(np.atleast_1d(values), along, keepdims=True))
        if values.size == math.prod(shape):
            return values.reshape(shape)
        sizes = (1,) * (values.ndim - len(shape)) + shape[max(0, len(shape) - values.ndim) :]
        extra = tuple(axis for axis, size in enumerate(sizes) if size != values.shape[axis])
        values = np.asarray(reduction.reduce(values, extra, keepdims=True))
        return values.reshape(values.shape[max(0, values.ndim - len(shape)) :])


def _reduction(ufunc: np.ufunc) -> Callable[..., Array]:
    return lambda tensor, values, axes=(): tensor.reduced(ufunc, values, axes)


def _unary(ufunc: np.ufunc) -> Callable[..., Array]:
    return lambda _, values: ufunc(values)


def _binary(ufunc: np.ufunc) -> Callable[..., Array]:
    return lambda _, values, others: ufunc(values, others)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": _unary(np.absolute),
    **{f.__name__: _unary(f) for f in (np.exp, np.log, np.sqrt, np.isnan, np.isinf, np.isfinite)},
    "min": _binary(np.minimum),
    "max": _binary(np.maximum),
    "somewhere": _reduction(np.logical_or),
    "total": _reduction(np.add),
    "highest": _reduction(np.fmax),
    "count": JudgedTensor.count,
    "singular": JudgedTensor.singular,
    "gives": JudgedTensor.gives,
    "rescaled": JudgedTensor.rescaled,
}
_NAMES: dict[str, Callable[[JudgedTensor], Any]] = {
    "got": lambda t: t.comparison.actual,
    "expected": lambda t: t.comparison.expected,
    "error": lambda t: t.comparison.errors,
    "budget": lambda t: t.comparison.budget,
    # The value whose one rounding has this budget. Unlike the true value, it does not cancel.
    "magnitude": lambda t: t.comparison.budget / (SIGMAS * t.problem.stored_in(t.k).noise),
    "cotangent": lambda t: next(iter(t.problem.cotangents), None),
    "tangent": lambda t: next(iter(t.problem.tangents), None),
    "seed": lambda t: next(iter([*t.problem.cotangents, *t.problem.tangents]), None),
    "roundoff": lambda t: t.problem.dtype.roundoff,
    "underflow": lambda t: t.problem.dtype.tiny,
    "overflow": lambda t: t.problem.dtype.largest,
}


@functools.cache
def _condition(text: str) -> ArrayExpression:
    return ArrayExpression(text, _FUNCTIONS)


def check_condition(text: str, ops: Sequence[str]) -> None:
    """Raise if a condition cannot be read, or names something that none of its ops has."""
    names = _condition(text).variables
    if not all(op in catalogue() for op in ops):  # Any name may be an argument of a user's op.
        return
    arguments = (name for op in ops for name in catalogue()[op].signature.parameters)
    choices = dict.fromkeys((*_NAMES, *arguments))
    for name in names:
        if (meant := choose("name", name, choices)) != name:
            raise UsageError(f"unknown name {name!r}. Did you mean {meant!r}?")
