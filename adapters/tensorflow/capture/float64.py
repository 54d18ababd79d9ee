"""An op that TensorFlow computes and differentiates itself, on float64 NumPy arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from xgrad.adapter import Tensor

from .interception import Op, in_xla


class _OnArrays:
    """A function of tensors, called on arrays. XLA runs it if TensorFlow has no kernel for it."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function, self._is_compiled = function, False

    def __call__(self, *arrays: Any) -> NDArray[Any]:
        tensors = [tf.constant(np.asarray(x, np.float64)) for x in arrays]
        try:
            return np.asarray(self._function(*tensors).numpy())
        except tf.errors.OpError:
            if self._is_compiled:
                raise
        self._function, self._is_compiled = in_xla(self._function), True
        return self(*arrays)


class Float64Op:
    """One result of an op, as a function of the op's float inputs."""

    def __init__(self, op: Op, index: int) -> None:
        types = [attr.name for attr in op.definition.attr if attr.type == "type"]
        floats = [k for k in types if k in op.attrs and tf.as_dtype(op.attrs[k]).is_floating]
        self._op = replace(
            op,
            inputs=[None if x.dtype.is_floating else x for x in op.inputs],
            attrs={**op.attrs, **dict.fromkeys(floats, tf.float64)},
        )
        self._index, self._pullbacks = index, dict[int, _OnArrays]()
        self.result = _OnArrays(self._result)

    def _result(self, *floats: Tensor) -> Tensor:
        rest = iter(floats)
        return self._op.run(*(next(rest) if x is None else x for x in self._op.inputs))[self._index]

    def _pullback(self, position: int, cotangent: Tensor, *floats: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch(floats[position])
            y = self._result(*floats)
        return tf.convert_to_tensor(tape.gradient(y, floats[position], cotangent, "zero"))

    def gradient(self, position: int, cotangent: Any, *arrays: Any) -> NDArray[Any]:
        if position not in self._pullbacks:
            self._pullbacks[position] = _OnArrays(functools.partial(self._pullback, position))
        return self._pullbacks[position](cotangent, *arrays)
