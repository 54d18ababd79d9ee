"""Mistakes in the linear layer and in ReLU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._dtypes import Array
from ..._engine.prepared_task import PreparedTask
from ..._specs.inputs import require
from .common import (
    BIAS_OF_ALL,
    INPUT_GRADIENT,
    NO_BIAS,
    ONE_SAMPLE,
    OUTPUT,
    Formula,
    Mistake,
    right,
)


def _transposed_weight(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    require(len(set(a["weight"].shape)) == 1, "only a square weight would fit")
    return right(prepared, a, weight=a["weight"].T)


def _with_slopes(slopes: Callable[[Array], Array]) -> Formula:
    """Multiply the cotangent by a function of the input."""
    return lambda prepared, a: a["input"] * slopes(prepared.arguments["input"])


LINEAR = [
    NO_BIAS,
    *ONE_SAMPLE,
    BIAS_OF_ALL,
    Mistake(OUTPUT, "{forward} multiplies by the transpose of {weight}", _transposed_weight),
    Mistake(
        INPUT_GRADIENT,
        "{backward} does not transpose {weight}, which only a square one hides",
        _transposed_weight,
    ),
    Mistake(
        OUTPUT,
        "{forward} subtracts {bias}; it must be added",
        lambda prepared, a: right(prepared, a, bias=-a["bias"]),
    ),
]
RELU = [
    Mistake(
        INPUT_GRADIENT,
        "{backward} passes the cotangent on unchanged; it must be zero where the input "
        "was negative",
        lambda prepared, a: a["input"],
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} masks by the sign of the cotangent, not of the input",
        lambda prepared, a: a["input"],
        lambda cotangent: np.maximum(cotangent, 0),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} has its mask the wrong way round; keep the cotangent of positive inputs",
        _with_slopes(lambda x: 1.0 * (x < 0)),
        untied=True,
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} multiplies by the output; the slope is 1 where the input was positive",
        _with_slopes(lambda x: np.maximum(x, 0)),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} multiplies by the sign of the input; the slope is 0 where that was negative",
        _with_slopes(np.sign),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} lets 1% of the cotangent through for negative inputs, as a leaky ReLU does",
        _with_slopes(lambda x: np.where(x > 0, 1, 0.01)),
        untied=True,
    ),
    *(
        Mistake(
            OUTPUT, f"{{forward}} returns {what}; it should return np.maximum(input, 0)", formula
        )
        for what, formula in (
            ("the absolute value", lambda prepared, a: abs(a["input"])),
            ("np.max(input, 0), the maximum over the batch", lambda prepared, a: a["input"].max(0)),
            ("np.minimum(input, 0)", lambda prepared, a: np.minimum(a["input"], 0)),
            ("the mask input > 0", lambda prepared, a: np.where(a["input"] > 0, 1.0, 0.0)),
        )
    ),
]
