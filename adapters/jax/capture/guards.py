"""Steps that do nothing for the values at hand.

JAX guards its softmax and log-sum-exp against empty and infinite rows. Without those steps,
xgrad recognizes both, and allows for the other algorithms by which kernels compute them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .values import Value, is_complex

_KEEP_EXPONENTIALS = "reduce_sum div convert_element_type broadcast_in_dim reshape transpose"


def _is_all(x: Value, number: float) -> bool:
    return not x.is_computed and bool(np.all(x.plain == number))


def gives_exponentials(name: str, operands: Sequence[Value]) -> bool:
    """Say whether a step gives exponentials, zeros, or their sums or ratios: nothing negative."""
    if name == "select_n":
        return all(x.is_exponential or _is_all(x, 0) for x in operands[1:])
    keeps = name in _KEEP_EXPONENTIALS.split() and all(x.is_exponential for x in operands)
    return name == "exp" or keeps


def passed_through(name: str, operands: Sequence[Value]) -> Value | None:
    """Return the operand that a step gives unchanged, if the step is only a guard."""
    if name == "abs" and operands[0].is_exponential and not is_complex(operands[0]):
        return operands[0]
    if name == "max":
        a, b = operands
        return b if _is_all(a, -np.inf) else a if _is_all(b, -np.inf) else None
    if name == "select_n":
        which, *cases = operands
        return next((x for k, x in enumerate(cases) if _is_all(which, k)), None)
    return None


def settled_mask(name: str, operands: Sequence[Value]) -> Any:
    """Return the result of a test for infinities or NaN that finds none, and otherwise None."""
    tests_for_nan = name == "ne" and operands[0] is operands[1]
    if (name == "is_finite" or tests_for_nan) and np.isfinite(operands[0].plain).all():
        return np.full(operands[0].shape, not tests_for_nan)
    return None
