"""What an adapter needs to turn a framework's function into a program, op by op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._dtypes import DTYPES, Array, Shape
from .graph import Builder
from .quantization import floor, nearest, quantized, truncated
from .rewrite import held
from .traced import Traced, emit, lift

_JUMPS = {"floor": floor, "round": nearest, "trunc": truncated}


class Recording:
    """A program that an adapter is writing down.

    The adapter repeats each op of its framework in NumPy, on arrays that record what is done
    with them. An op that it cannot spell in NumPy becomes ``opaque``. Every method returns such
    an array.

    Attributes:
        has_decisions: The adapter sets it when an op gives integers or Python numbers that depend
            on computed floats. They enter the program as constants.
        array_of: The adapter sets it to a function that gives, at any time during the capture,
            the array of one of the framework's float tensors.
    """

    array_of: Callable[[Any], Any]

    def __init__(self, builder: Builder, *, with_dtypes: bool = True) -> None:
        self._builder, self._with_dtypes = builder, with_dtypes
        self.has_decisions = False

    def chosen(self, scores: Array, indices: Array, axis: int) -> Array:
        """Return the indices that a selection of the top scores is to go on with."""
        return indices

    def computing_in(self, dtype: str) -> None:
        """Say in which dtype the framework computes the steps that follow."""
        self._builder.dtype = dtype if self._with_dtypes else ""

    def constant(self, values: Any) -> Any:
        """Return values that do not depend on the inputs, so that steps on them are recorded."""
        return lift(self._builder, values)

    def cast(self, x: Any) -> Any:
        """Round to the dtype that was last given to ``computing_in``."""
        return emit("cast", [self.constant(x)], np.shape(x)) if self._builder.dtype else x

    def apply(self, name: str, x: Any) -> Any:
        """Apply "sigmoid", "erf", "erfc", "floor", "round" or "trunc" to each element.

        The last three jump, so a value within rounding of a jump may take either side.
        """
        x = self.constant(x)
        return _JUMPS[name](x) if name in _JUMPS else emit(name, [x], x.shape)

    def quantized(self, x: Any, dtype: str) -> Any:
        """Convert to a float8 dtype. Unlike a ``cast``, that is a part of the true value."""
        if dtype not in DTYPES:
            raise NotImplementedError(f"it converts to {dtype}")
        return quantized(self.constant(x), dtype)

    def held(self, x: Any) -> Any:
        """Return the same values with no derivative."""
        return held(self.constant(x))

    def opaque(
        self,
        function: Callable[..., Array],
        gradient: Callable[..., Array] | None,
        operands: Sequence[Any],
        shape: Shape,
        *,
        terms: int = 1,
        elementwise: bool = False,
    ) -> Any:
        """Record one step that the framework computes itself, on float64 NumPy arrays.

        Args:
            function: Takes the operands, and returns the result.
            gradient: Takes an operand's position, the result's cotangent and the operands, and
                returns that operand's cotangent. With None, the result has no derivative.
            operands: The float arrays that the result depends on.
            shape: The result's shape.
            terms: About how many terms the longest sum in the op has.
            elementwise: Whether each element depends only on those at its own place.
        """
        arrays: list[Traced] = [self.constant(x) for x in operands]
        gradients = [gradient and functools.partial(gradient, k) for k in range(len(arrays))]
        attrs = {"function": function, "gradients": gradients}
        return emit("opaque", arrays, shape, **attrs, terms=terms, elementwise=elementwise)
