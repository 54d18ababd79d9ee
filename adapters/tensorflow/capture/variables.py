"""The variables that a call uses, found by their handles, and put back afterwards."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops

from xgrad.adapter import Tensor

from ..randomness import random_state
from .interception import Op, replaced

_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape")


@dataclass
class Variable:
    """A variable with its value before the call. A read is shared until a write, so it is cheap."""

    handle: Tensor
    before: Tensor
    may_change: bool = False

    def new_value(self) -> Tensor | None:
        """Return its value, if that has changed."""
        if not self.may_change:
            return None
        now = tf.raw_ops.ReadVariableOp(resource=self.handle, dtype=self.before.dtype)
        same = tf.io.serialize_tensor(now) == tf.io.serialize_tensor(self.before)  # NaNs too.
        return None if same else now


def _value(handle: Tensor) -> Tensor | None:
    """Read a resource, unless it is no variable or is only now being made."""
    described = resource_variable_ops.get_eager_safe_handle_data(handle).shape_and_type
    if not described or not tf.raw_ops.VarIsInitializedOp(resource=handle):
        return None
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=described[0].dtype)


class Variables:
    """The variables that some ops have used.

    Attributes:
        frozen: The ids of the handles of those that Keras does not train.
    """

    def __init__(self) -> None:
        self.frozen: set[int] = set()
        self._found: dict[int, Variable] = {}

    def note(self, op: Op, handle: Tensor) -> Variable | None:
        """Save the value behind one of an op's inputs, before the op runs."""
        if handle._id not in self._found:
            if (value := _value(handle)) is None:
                return None
            self._found[handle._id] = Variable(handle, value)
        variable = self._found[handle._id]
        variable.may_change |= op.name not in _READS
        return variable

    def noting_frozen(self) -> contextlib.AbstractContextManager[None]:
        """Freezing a Keras layer leaves the TensorFlow variables within its own trainable."""
        module = sys.modules.get("keras.src.backend.common.variables")
        if module is None:
            return contextlib.nullcontext()
        read = module.Variable.value.fget

        def value(variable: Any) -> Any:
            if not variable.trainable and isinstance(variable._value, tf.Variable):
                self.frozen.add(variable._value.handle._id)
            return read(variable)

        return replaced(module.Variable, "value", property(value))

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Afterwards, put back the variables and TensorFlow's random numbers."""
        rewind = random_state()
        try:
            yield
        finally:
            for variable in self._found.values():
                if variable.may_change:
                    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=variable.before)
            rewind()
