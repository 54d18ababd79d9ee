"""Elementwise functions and activations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xgrad.adapter import Tensor

from .operators import like, run
from .primitives import reshape

_CAPITALIZED = """
    abs acos acosh asin asinh atan atanh cos cosh erf exp log mish reciprocal relu selu sigmoid
    sin sinh softsign sqrt tan tanh
"""


def _binary(op: str, input: Tensor, other: Tensor) -> Tensor:
    return run(op, like(input, other), like(other, input))


def add(input: Tensor, other: Tensor, *, alpha: float) -> Tensor:
    if alpha != 1:
        raise NotImplementedError("Add does not scale an operand")
    return _binary("Add", input, other)


def div(input: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode:
        raise NotImplementedError("Div does not round floats")
    return _binary("Div", input, other)


def clamp(input: Tensor, *, min: Tensor, max: Tensor) -> Tensor:
    if any(getattr(bound, "ndim", 0) for bound in (min, max)):
        raise NotImplementedError("Clip takes only scalar bounds")
    return run("Clip", input, like(min, input), like(max, input))


def softplus(input: Tensor, *, beta: float, threshold: float) -> Tensor:
    # Beyond the default threshold, float32 cannot tell softplus from its input.
    if beta != 1 or threshold < 20:
        raise NotImplementedError("Softplus has no beta and no threshold")
    return run("Softplus", input)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    # PRelu broadcasts its slopes from the last axis.
    shape = (-1, *[1] * (input.ndim - 2)) if input.ndim else ()
    return run("PRelu", input, reshape(weight, shape))


def dropout(input: Tensor, *, p: float, training: bool) -> Tensor:
    if p == 1:
        raise NotImplementedError("Dropout's ratio must be below 1")
    return run("Dropout", input, np.array(p, np.float64), np.array(training))


BINDINGS: dict[str, Callable[..., Any]] = {
    **{name: partial(run, name.capitalize()) for name in _CAPITALIZED.split()},
    "add": add,
    "div": div,
    "mul": partial(_binary, "Mul"),
    "pow": partial(_binary, "Pow"),
    "maximum": partial(_binary, "Max"),
    "minimum": partial(_binary, "Min"),
    "where": lambda condition, a, b: run("Where", condition, like(a, b), like(b, a)),
    "clamp": clamp,
    "hardtanh": lambda input, *, min_val, max_val: clamp(input, min=min_val, max=max_val),
    "hardsigmoid": partial(run, "HardSigmoid", alpha=1 / 6),
    "hardswish": partial(run, "HardSwish"),
    "elu": lambda input, *, alpha: run("Elu", input, alpha=float(alpha)),
    "celu": lambda input, *, alpha: run("Celu", input, alpha=float(alpha)),
    "leaky_relu": lambda x, *, negative_slope: run("LeakyRelu", x, alpha=float(negative_slope)),
    "gelu": partial(run, "Gelu"),
    "silu": partial(run, "Swish", opset=24),
    "softplus": softplus,
    "prelu": prelu,
    "dropout": dropout,
}
