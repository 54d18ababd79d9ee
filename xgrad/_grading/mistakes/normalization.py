"""Mistakes in batch normalization."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._dtypes import Array
from ..._engine.prepared_task import PreparedTask
from .common import (
    BIAS_GRADIENT,
    BIAS_OF_ALL,
    INPUT_GRADIENT,
    NO_BIAS,
    ONE_SAMPLE,
    OUTPUT,
    WEIGHT_GRADIENT,
    Formula,
    Mistake,
    changing,
    right,
)

_STATE = ("output:running_mean", "output:running_var")


def _dividing(hint: str, divisor: Callable[[Any, Any, int], Any]) -> Mistake:
    """Batch norm that divides by a function of the variance, eps and the batch size."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        x, mean, variance, n = a["input"], a["running_mean"], a["running_var"], 0
        if a["training"]:
            mean, variance, n = x.mean(0), x.var(0), len(x)
        return (x - mean) / divisor(variance, a["eps"], n) * a["weight"] + a["bias"]

    return Mistake((*OUTPUT, "grad:weight"), hint, formula)


def _frozen(*, mean: bool) -> Formula:
    """Batch norm whose batch variance, and perhaps mean, have no gradient."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        if not a["training"]:
            return right(prepared, a)
        x, fixed = a["input"], prepared.arguments["input"]
        centred = x - (fixed if mean else x).mean(0)
        return centred / np.sqrt(fixed.var(0) + a["eps"]) * a["weight"] + a["bias"]

    return formula


_RUNNING = "training mode uses the running statistics; it must use the batch's"


def _with_updated_statistics(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    _, mean, variance = right(prepared, a)
    return right(prepared, a, training=False, running_mean=mean, running_var=variance)


def _untracked(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    return a["input"], a["running_mean"], a["running_var"]


def _tracking(statistic: Callable[[Any, float], Any]) -> Formula:
    """Batch norm whose running variance follows another statistic."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        if not a["training"]:
            return right(prepared, a)
        x, old = a["input"], a["running_var"]
        # A batch without variance leaves the old value's share, under any convention.
        output, mean, kept = right(prepared, a, input=0 * x)
        return output, mean, kept + (1 - kept / old) * statistic(x, a["eps"])

    return formula


def _over(axis: int | None) -> Formula:
    """Batch norm whose statistics run along another axis."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        if not a["training"]:
            return right(prepared, a)
        mean, variance = (f(a["input"], axis, keepdims=True) for f in (np.mean, np.var))
        return (a["input"] - mean) / np.sqrt(variance + a["eps"]) * a["weight"] + a["bias"]

    return formula


def _replacing(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    x = a["input"]
    return (x, x.mean(0), x.var(0)) if a["training"] else right(prepared, a)


@dataclass(frozen=True)
class _Statistics:
    """A case's arrays as constants: the batch's statistics, and the running ones."""

    x: Array
    eps: float
    old_mean: Array
    old_variance: Array
    new_mean: Array
    new_variance: Array

    @staticmethod
    def of(prepared: PreparedTask) -> _Statistics:
        a = prepared.arguments
        _, *updated = prepared.reference.values[: prepared.problem.primal]
        return _Statistics(a["input"], a["eps"], a["running_mean"], a["running_var"], *updated)

    def deviation(self, variance: Array | None = None) -> Array:
        return np.sqrt((self.x.var(0) if variance is None else variance) + self.eps)


def _backward_dividing(hint: str, divisor: Callable[[_Statistics], Any]) -> Mistake:
    """The input's gradient, divided by something other than the batch's deviation."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        if not a["training"]:
            return right(prepared, a)
        its = _Statistics.of(prepared)
        return right(prepared, a)[0] * (its.deviation() / divisor(its))

    return Mistake(
        INPUT_GRADIENT, f"{{backward}} {hint}; divide by the batch's sqrt(variance + eps)", formula
    )


def _weighted(what: str, factor: Callable[[_Statistics], Any]) -> Mistake:
    """The weight's gradient, taken with something other than the normalized input."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        return (
            factor(_Statistics.of(prepared)) * a["weight"] if a["training"] else right(prepared, a)
        )

    hint = f"{{tensor}} multiplies the cotangent by {what}; use the batch's normalized input"
    return Mistake(WEIGHT_GRADIENT, hint, formula)


def _without_mean_term(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    if not a["training"]:
        return right(prepared, a)
    centred = a["input"] - prepared.arguments["input"].mean(0)
    return centred / np.sqrt(a["input"].var(0) + a["eps"]) * a["weight"] + a["bias"]


def _summing(*, mean: bool, variance: bool) -> Formula:
    """The input's gradient, with the mean's or the variance's term not divided by n."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        if not a["training"]:
            return right(prepared, a)
        direct, extra = _frozen(mean=True)(prepared, a), len(a["input"]) - 1
        of_mean = _frozen(mean=False)(prepared, a) - direct
        of_variance = _without_mean_term(prepared, a) - direct
        return right(prepared, a)[0] + extra * (mean * of_mean + variance * of_variance)

    return formula


def _unweighted(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    """Batch norm that adds the whole of the batch's statistics to the old value's share."""
    if not a["training"]:
        return right(prepared, a)
    output, mean, variance = right(prepared, a, input=0 * a["input"])
    return output, mean + a["input"].mean(0), variance + a["input"].var(0)


_RUNNING_DEVIATION = "divides by the running deviation, from {running_var}"
_RUNNING_INPUT = "the input normalized by the running statistics"
BATCH_NORM = [
    Mistake(
        OUTPUT,
        "evaluation mode uses the batch's statistics; it must use {running_mean} and {running_var}",
        lambda prepared, a: (
            (a["input"] - a["input"].mean(0)) / np.sqrt(a["input"].var(0) + a["eps"]) * a["weight"]
            + a["bias"]
        ),
    ),
    Mistake(OUTPUT, _RUNNING, changing(training=False)),
    Mistake(OUTPUT, _RUNNING, _with_updated_statistics),
    _dividing(
        "the layer normalizes by the unbiased variance; divide by n, not n - 1",
        lambda var, eps, n: np.sqrt(var * (n / (n - 1) if n else 1) + eps),
    ),
    _dividing(
        "{eps} is added outside the square root; divide by sqrt(variance + eps)",
        lambda var, eps, n: np.sqrt(var) + eps,
    ),
    _dividing("{eps} is not used; divide by sqrt(variance + eps)", lambda var, *_: np.sqrt(var)),
    _dividing(
        "the layer divides by the variance, not by its square root",
        lambda var, eps, n: var + eps,
    ),
    Mistake(
        OUTPUT + INPUT_GRADIENT,
        "{method} leaves out the factor {weight}",
        lambda prepared, a: right(prepared, a, weight=None),
    ),
    NO_BIAS,
    Mistake(
        INPUT_GRADIENT,
        "{backward} treats the batch's mean and variance as constants; both depend on the "
        "input, and each adds a term",
        _frozen(mean=True),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} treats the batch's variance as a constant; it depends on the input, "
        "and adds a term",
        _frozen(mean=False),
    ),
    Mistake(_STATE, "{tensor} is never updated", _untracked),
    *(
        Mistake(_STATE[1:], f"{{tensor}} follows {what}", _tracking(statistic))
        for ddof in (0, 1)
        for what, statistic in (
            (
                "the standard deviation, not the variance",
                lambda x, eps, ddof=ddof: x.std(0, ddof=ddof),
            ),
            (
                "variance + eps; {eps} belongs only under the square root",
                lambda x, eps, ddof=ddof: x.var(0, ddof=ddof) + eps,
            ),
        )
    ),
    Mistake(
        _STATE,
        "{tensor} is replaced by the batch's value; blend the two with {momentum}",
        _replacing,
    ),
    Mistake(
        _STATE, "{tensor} adds the batch's value whole; the two weights must total 1", _unweighted
    ),
    Mistake(
        WEIGHT_GRADIENT + BIAS_GRADIENT,
        "{tensor} is taken from the cotangent times {weight}; only the input's has that factor",
        lambda prepared, a: right(prepared, a)[0] * prepared.arguments["weight"],
    ),
    *(
        Mistake(
            INPUT_GRADIENT,
            "{backward} sums over the batch where it must average; divide each sum by n",
            _summing(mean=mean, variance=variance),
        )
        for mean, variance in ((True, True), (True, False), (False, True))
    ),
    *ONE_SAMPLE,
    BIAS_OF_ALL,
    Mistake(
        OUTPUT,
        "the statistics run over each row's features; they must run over the batch, along axis 0",
        _over(1),
    ),
    Mistake(
        OUTPUT,
        "the statistics run over the whole input; each feature has its own, along axis 0",
        _over(None),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} treats the batch's mean as a constant; it depends on the input, "
        "and adds a term",
        _without_mean_term,
    ),
    _backward_dividing(_RUNNING_DEVIATION, lambda its: its.deviation(its.new_variance)),
    _backward_dividing(_RUNNING_DEVIATION, lambda its: its.deviation(its.old_variance)),
    _backward_dividing("divides by the variance", lambda its: its.deviation() ** 2),
    _backward_dividing("leaves out {eps}", lambda its: its.x.std(0)),
    _backward_dividing("multiplies by the deviation", lambda its: 1 / its.deviation()),
    _backward_dividing("leaves out the deviation", lambda its: 1),
    _weighted("the raw input", lambda its: its.x),
    _weighted("the centred input", lambda its: its.x - its.x.mean(0)),
    _weighted(_RUNNING_INPUT, lambda its: (its.x - its.new_mean) / its.deviation(its.new_variance)),
    _weighted(_RUNNING_INPUT, lambda its: (its.x - its.old_mean) / its.deviation(its.old_variance)),
]
