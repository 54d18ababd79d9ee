"""What courses teach in more than one way: conventions, and other valid algorithms."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dtypes import Array
from .._modes import NUMPY
from .._specs.formulas import Formula
from .._specs.registry import catalogue
from .._specs.spec import Spec


@dataclass(frozen=True)
class Convention:
    """How batch norm updates its running statistics. The default is the spec's."""

    weights_old: bool = False
    biased: bool = False

    def share(self, momentum: float) -> float:
        """Return the weight of the batch's statistic."""
        return 1 - momentum if self.weights_old else momentum

    def notes(self, momentum: float) -> dict[str, str]:
        """Return a note on the convention for each tensor that shows it."""
        weighted = "old" if self.weights_old else "new"
        return {
            "output:running_mean": "momentum weights the old and the new value alike"
            if momentum == 1 - momentum
            else f"momentum weights the {weighted} value",
            "output:running_var": f"the running variance is {'' if self.biased else 'un'}biased",
        }

    def applied(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def batch_norm(*, momentum: float, **arguments: Any) -> tuple[Array, Array, Array]:
            share, n = self.share(momentum), len(arguments["input"])
            output, mean, variance = function(momentum=share, **arguments)
            if self.biased and arguments["training"]:
                kept = (1 - share) * arguments["running_var"]
                variance = kept + (variance - kept) * ((n - 1) / n)
            return output, mean, variance

        return batch_norm


CONVENTIONS = tuple(Convention(old, biased) for old in (False, True) for biased in (False, True))


def _one_pass_variance(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Array, Array, Array]:
    mean, variance, n = running_mean, running_var, len(input)
    if training:
        mean = input.mean(0)
        variance = (input * input).mean(0) - mean * mean
        running_mean = (1 - momentum) * running_mean + momentum * mean
        running_var = (1 - momentum) * running_var + momentum * variance * (n / (n - 1))
    return (input - mean) / np.sqrt(variance + eps) * weight + bias, running_mean, running_var


def _log_sum_exp(input: Any, target: Array, *, reduction: str, **_: Any) -> Any:
    """Cross-entropy that adds the largest logit back, and so rounds the loss at that size."""
    top = input.max(1, keepdims=True)
    total = top + np.log(np.exp(input - top).sum(1, keepdims=True))
    losses = (total - input)[np.arange(len(target)), target]
    return losses if reduction == "none" else getattr(losses, reduction)()


_SPELLINGS: dict[str, Callable[..., Any]] = {
    "batch_norm": _one_pass_variance,
    "cross_entropy": _log_sum_exp,
}


def spec_for(op: str, convention: Convention | None) -> Spec:
    """Return an op's spec under a convention. Its budget also covers textbook algorithms."""
    spec = copy.copy(catalogue()[op])
    if op in _SPELLINGS:
        spec.spellings = (*spec.spellings, _SPELLINGS[op])
    if convention:
        spec.function = convention.applied(spec.function)
        spec.spellings = tuple(map(convention.applied, spec.spellings))
    spec.formula = Formula(spec, NUMPY)
    return spec
