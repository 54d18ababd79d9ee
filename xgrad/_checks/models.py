"""Whole models as functions of their parameters, with a loss and a burn-in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._dtypes import DTYPES, Array
from .._errors import UsageError
from .._oracle.judge import values_in
from .function_under_test import Cotangents, FunctionUnderTest


def with_loss(function: Callable[..., Any], loss: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: loss(function(*args, **kwargs))


def burnt_in(
    tested: FunctionUnderTest, parameters: int, cotangents: Cotangents, steps: int, rate: float
) -> Sequence[Array]:
    """Take steps of gradient descent on the first few inputs, and return all inputs."""
    inputs, slots = list(tested.inputs), list(tested.slots.values())
    for _ in range(steps):
        problem, observation = tested.run(inputs, cotangents)
        found = values_in(problem, observation)
        for k in range(parameters):
            if (gradient := found.get(problem.primal + k)) is not None:
                inputs[k] = DTYPES[slots[k].dtype].round(inputs[k] - rate * gradient)
    if any(not np.isfinite(x).all() for x in inputs[:parameters]) and steps:
        raise UsageError(
            "the burn-in made a parameter infinite or NaN; lower rate=, or check without it"
        )
    return inputs
