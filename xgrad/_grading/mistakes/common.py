"""What a mistake is, and those that several layers share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._dtypes import Array
from ..._engine.prepared_task import PreparedTask

# Its arguments are the task, whose arrays are constants, and the spec's, which are traced.
Formula = Callable[[PreparedTask, dict[str, Any]], Any]


def right(prepared: PreparedTask, arguments: dict[str, Any], **changes: Any) -> Any:
    return prepared.task.case.spec.function(**{**arguments, **changes})


@dataclass(frozen=True, eq=False)
class Mistake:
    """A wrong way to write a layer, and the hint for it.

    ``tensors`` are those that the hint may be given for; "grad" stands for all gradients.
    One that depends on how ties are broken is ``untied``: it is tested only without ties.
    """

    tensors: Sequence[str]
    hint: str
    formula: Formula = right
    cotangent: Callable[[Array], Array] = np.asarray
    untied: bool = False


OUTPUT, INPUT_GRADIENT, GRADIENTS = ("output",), ("grad:input",), ("grad",)
WEIGHT_GRADIENT, BIAS_GRADIENT = ("grad:weight",), ("grad:bias",)


def changing(**changes: Any) -> Formula:
    return lambda prepared, a: right(prepared, a, **changes)


def only(*index: int | slice) -> Callable[[Array], Array]:
    """Return a function that keeps one part of a cotangent, and zeroes the rest."""

    def kept(cotangent: Array) -> Array:
        result = np.zeros_like(cotangent)
        result[index] = cotangent[index]
        return result

    return kept


BIAS_OF_ALL = Mistake(
    BIAS_GRADIENT,
    "{tensor} is the sum of the whole cotangent in every element; do not sum over axis 1",
    lambda prepared, a: right(prepared, a, bias=a["bias"].sum() + 0 * a["bias"]),
)
NO_BIAS = Mistake(
    OUTPUT,
    "{forward} never adds {bias}",
    lambda prepared, a: right(prepared, a, bias=0 * a["bias"]),
)
ONE_SAMPLE = [
    Mistake(
        WEIGHT_GRADIENT + BIAS_GRADIENT,
        f"{{tensor}} comes from the {which} sample alone; add up over the batch",
        cotangent=only(index),
    )
    for which, index in (("last", -1), ("first", 0))
]
