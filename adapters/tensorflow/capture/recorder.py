"""Recording a TensorFlow function, op by op, as it runs.

An op is spelt in NumPy if ``lowerings`` knows it. Any other op stays one step, which TensorFlow
computes in float64.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from xgrad.adapter import Function, Recording, Tensor

from .float64 import Float64Op
from .interception import Interceptor, Op
from .lowerings import ELEMENTWISE, LOWERINGS, MOVES, Call

_UNSEEN = "a part of it is not computed by TensorFlow's ops"
# These read only the shape of their operand.
_SHAPES = ("Shape", "ShapeN", "Size", "Rank")
# Their results are constants. A range's length might differ in float64.
_FACTORIES = ("ZerosLike", "OnesLike", "Range")
# With these, values would pass where the recorder cannot follow.
_CONTAINERS = (tf.variant, tf.string)


def _is_float(tensor: Tensor) -> bool:
    return bool(tensor.dtype.is_floating)


def _values(tensor: Tensor) -> Any:
    return np.asarray(tensor.numpy(), np.float64 if _is_float(tensor) else None)


def _as_written(tensor: Tensor) -> Any:
    """Return a constant's values. A Python number such as 0.001 has been rounded to float32."""
    values = _values(tensor)
    if tensor.dtype != tf.float32 or values.shape:
        return values
    short = float(f"{values:.{np.finfo(np.float32).precision}g}")
    return short if np.float32(short) == values else values


def _terms(op: Op, result: Tensor) -> int:
    """Estimate how many terms the longest sum in an op has."""
    shapes = [tuple(x.shape) for x in op.inputs if _is_float(x)]
    if op.name in ("Conv2D", "Conv3D"):
        return math.prod(shapes[1][:-1])
    if op.name == "DepthwiseConv2dNative":
        return math.prod(shapes[1][:2])
    if "BackpropInput" in op.name:  # A transposed convolution, whose filter comes first.
        return math.prod(shapes[0][:-2]) * int(shapes[0][-1])
    if "BackpropFilter" in op.name:
        return math.prod(shapes[-1][:-1])
    return max(max(math.prod(shape) // math.prod(result.shape), *shape, 1) for shape in shapes)


class _Recorder(Interceptor):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording
        self._arrays: dict[int, Any] = {}  # Of floats and masks, by their tensors' ids.
        self._computed: set[int] = set()  # The ids of those that come from the inputs.

    def write(self, tensor: Tensor, array: Any) -> None:
        self._arrays[tensor._id] = array
        self._computed.add(tensor._id)

    def is_computed(self, tensor: Tensor) -> bool:
        return tensor._id in self._computed

    def read(self, tensor: Any) -> Any:
        """Return a recorded array, or the values of integers and of a constant mask."""
        tensor = tf.convert_to_tensor(tensor)
        if _is_float(tensor) and not self.is_computed(tensor):
            # The tape knows of a `custom_gradient` around code that is not TensorFlow's.
            if record.should_record_backprop([tensor]):
                raise NotImplementedError(_UNSEEN)
            if tensor._id not in self._arrays:
                self._arrays[tensor._id] = self._recording.constant(_as_written(tensor))
        return self._arrays[tensor._id] if tensor._id in self._arrays else _values(tensor)

    def after(self, op: Op, results: Sequence[Tensor]) -> None:
        if op.name in _SHAPES or not results:
            return
        if op.definition is None:
            raise NotImplementedError("it calls a function that is already traced")
        tensors, is_computed = [*results, *op.inputs], any(map(self.is_computed, op.inputs))
        if any(x.dtype.is_complex for x in tensors):
            raise NotImplementedError("it computes with complex numbers")
        if is_computed and any(y.dtype in _CONTAINERS for y in results):
            raise NotImplementedError(_UNSEEN)
        if is_computed:
            self._computed.update(y._id for y in results if _is_float(y))
            self._recording.has_decisions |= any(y.dtype.is_integer for y in results)
        is_constant = op.is_random or op.name in _FACTORIES
        is_rounded = any(map(_is_float, results)) and any(map(_is_float, op.inputs))
        arrays = (
            self._repeated(op, results) if (is_computed or is_rounded) and not is_constant else []
        )
        for k, y in enumerate(results):
            if k < len(arrays) and arrays[k] is not None:
                array, shape = self._recording.constant(arrays[k]), tuple(y.shape)
                self._arrays[y._id] = array if array.shape == shape else array.reshape(shape)
                self._computed.update([y._id] if is_computed else [])
            elif self.is_computed(y):
                self._arrays[y._id] = self._recording.constant(_values(y))

    def _repeated(self, op: Op, results: Sequence[Tensor]) -> list[Any]:
        """Return the arrays of an op's results. One that is None or missing is a constant."""
        if not any(y.shape.num_elements() and (_is_float(y) or y.dtype.is_bool) for y in results):
            return []
        if not op.inputs[0].shape.num_elements() and op.name in ("Sum", "Prod", "MatMul"):
            return []
        if op.definition.is_stateful or any(x.dtype == tf.resource for x in op.inputs):
            raise NotImplementedError(f"{op.name} cannot be run again")
        arrays = [*map(self.read, op.inputs)]
        if floats := [*filter(_is_float, [*results, *op.inputs])]:
            self._recording.computing_in(floats[0].dtype.name)
        if op.name in LOWERINGS and all(x.shape.num_elements() for x in floats):
            with contextlib.suppress(NotImplementedError):
                call = Call(self._recording, op, results, [*map(self.is_computed, op.inputs)])
                found = LOWERINGS[op.name](call, *op.grouped(arrays).values())
                return found if isinstance(found, list) else [found]
        operands = [array for x, array in zip(op.inputs, arrays, strict=True) if _is_float(x)]
        followed = bool(operands) and all(map(_is_float, results))
        masks = (x for x in op.inputs if not _is_float(x))
        sources = masks if followed else op.inputs
        self._recording.has_decisions |= any(map(self.is_computed, sources))
        step = self._moved if op.name in MOVES else self._opaque
        return [
            step(op, k, y, operands)
            if operands and _is_float(y) and y.shape.num_elements()
            else None
            for k, y in enumerate(results)
        ]

    def _moved(self, op: Op, index: int, result: Tensor, operands: Sequence[Any]) -> Any:
        """Run on numbered elements, a move shows where each one goes. A 0 is filled in."""
        ends = np.cumsum([1, *(x.size for x in operands)])
        numbers = (
            np.arange(a, b).reshape(x.shape)
            for a, b, x in zip(ends, ends[1:], operands, strict=False)
        )
        places = Float64Op(op, index).result(*numbers).astype(np.intp)
        if len(operands) == 1 and places.all():
            return operands[0].ravel()[places - 1]
        return np.concatenate([[0.0], *(x.ravel() for x in operands if x.size)])[places]

    def _opaque(self, op: Op, index: int, result: Tensor, operands: Sequence[Any]) -> Any:
        wide, elementwise = Float64Op(op, index), op.name in ELEMENTWISE
        try:
            is_wide = wide.result(*map(_values, filter(_is_float, op.inputs))).dtype == np.float64
        except (tf.errors.OpError, TypeError, ValueError):
            is_wide = False
        if not is_wide:
            raise NotImplementedError(f"TensorFlow has no {op.name} in float64")
        return self._recording.opaque(
            wide.result,
            wide.gradient,
            operands,
            tuple(result.shape),
            terms=1 if elementwise else _terms(op, result),
            elementwise=elementwise,
        )


def _is_uniform(tensor: Tensor) -> bool:
    values = _values(tensor).ravel()
    return bool((values == values[:1]).all())


def capture(
    function: Function, tensors: Sequence[Tensor], arrays: Sequence[Any], recording: Recording
) -> list[Any]:
    recorder, leaves = _Recorder(recording), [tf.identity(x) for x in tensors]
    for x, array in zip(leaves, arrays, strict=True):
        recorder.write(x, array)
    recording.array_of = recorder.read
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(leaves)
        with recorder.intercepting():
            outputs = [tf.convert_to_tensor(y) for y in function(*leaves)]
        if (
            leaves
            and not any(map(recorder.is_computed, outputs))
            and not all(map(_is_uniform, outputs))
        ):
            raise NotImplementedError(_UNSEEN)
        return [*map(recorder.read, outputs)]
