"""The array that a captured function sees: its value, with the recorded array beside it."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax import numpy as jnp


def is_complex(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.complexfloating))


def is_float(x: Any) -> bool:
    """Say whether an array, or its type, is of real or complex floats."""
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def is_key(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jax.dtypes.prng_key))


def widened(x: Any) -> Any:
    """Return floats in NumPy's float64, and complex numbers as pairs along a last axis."""
    if is_key(x):
        return x
    x = np.asarray(x)
    if is_complex(x):
        return np.stack([x.real, x.imag], -1).astype(np.float64)
    return x.astype(np.float64) if is_float(x) else x


class Value(jax.core.Tracer):  # type: ignore[misc]
    """An operand or result. As a tracer, it cannot leave JAX unnoticed and return as a constant.

    Attributes:
        plain: Its elements in its own dtype. They decide indices and branches.
        array: What stands for it in the recording. Most integers stand for themselves.
        is_computed: Whether it depends on the inputs.
        is_literal: Whether it is a constant that no step has made.
        is_exponential: Whether it consists of exponentials, or of their sums or ratios.
    """

    def __init__(self, trace: Any, aval: Any, plain: Any, array: Any, is_computed: bool) -> None:
        super().__init__(trace, aval)
        self.plain, self.array, self.is_computed = plain, array, is_computed
        self.is_literal = self.is_exponential = False

    def to_concrete_value(self) -> Any:
        """Let a Python ``if`` look at the value."""
        return self.plain

    def _released(self) -> Any:
        if self.is_computed and is_float(self):
            raise NotImplementedError("a part of it is not computed by JAX's primitives")
        return self.plain

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._released(), dtype)

    def __float__(self) -> float:
        return float(self._released())

    def item(self, *index: int) -> Any:
        return self._released().item(*index)

    def tolist(self) -> Any:
        return self._released().tolist()

    def block_until_ready(self) -> Value:
        return self
