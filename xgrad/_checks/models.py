"""Whole models as functions of their parameters, with a loss and a burn-in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dtypes import DTYPES, Array
from .._errors import UsageError
from .._oracle.judge import values_in
from ..adapter import Adapter, Tensor
from . import frameworks
from .calls import WithState
from .function_under_test import Cotangents, FunctionUnderTest


@dataclass(frozen=True)
class Model:
    """A model's trainable ``parameters`` and its other tensors, the ``state``.

    ``call`` takes the parameters and then the inputs, and returns the result and the new state.
    """

    framework: str
    adapter: Adapter
    parameters: dict[str, Tensor]
    state: Mapping[str, Tensor]
    call: Callable[..., tuple[Any, Mapping[str, Tensor]]]

    def result(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(*args, **kwargs)[0]


def model_of(value: Any, problem: str) -> Model | None:
    """Open a model. If that fails, the error's message starts with ``problem``."""
    if not (framework := frameworks.framework_of(value)):
        return None
    adapter = frameworks.adapter_named(framework)
    try:
        if not (functional := adapter.functional(value)):
            return None
    except ValueError as error:
        raise UsageError(f"{problem}: {error}") from None
    parameters, function = functional
    state, call = adapter.stateful(value) or ({}, lambda *a, **k: (function(*a, **k), {}))
    return Model(framework, adapter, parameters, state, call)


def with_loss(function: Callable[..., Any], loss: Callable[[Any], Any]) -> Callable[..., Any]:
    def whole(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if isinstance(result, WithState):
            return WithState(loss(result.result), result.state)
        return loss(result)

    return whole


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
