"""Running one ONNX operator as a graph of one node. Tensors are NumPy arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from xgrad.adapter import Tensor

# The newest versions that onnxruntime 1.18 reads. A later operator names its own opset.
_OPSET, _IR_VERSION = 21, 10
# Each session has threads of its own.
_MOST_SESSIONS = 64
_MOST_AXES = 8
# The adapter puts its options here. A script's sessions have the default ones.
SETTINGS: dict[str, Any] = {}

# The dtype and the shape of each input, or None for one that is left out.
Types = Sequence[tuple[str, Sequence[int | None]] | None]


@functools.lru_cache(_MOST_SESSIONS)
def _session(op: str, types: Types, count: int, opset: int, attributes: Any) -> Any:
    """NumPy cannot hand bfloat16 over, so the graph takes and gives it as float32."""
    inputs, operands, casts = [], [], []
    for k, described in enumerate(types):
        if not described:
            operands.append("")
            continue
        (dtype, shape), name = described, f"x{k}"
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(_handed_as(dtype)))
        inputs.append(helper.make_tensor_value_info(name, kind, list(shape)))
        if dtype == "bfloat16":
            casts.append(helper.make_node("Cast", [name], [f"narrow{k}"], to=TensorProto.BFLOAT16))
        operands.append(f"narrow{k}" if dtype == "bfloat16" else name)
    results = [f"y{k}" for k in range(count)]
    nodes = [*casts, helper.make_node(op, operands, results, **dict(attributes))]
    if casts:
        nodes.append(helper.make_node("Cast", ["y0"], ["wide"], to=TensorProto.FLOAT))
        results[0] = "wide"
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph(nodes, op, inputs, outputs)
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"], **SETTINGS
    )


def _handed_as(dtype: str) -> str:
    if dtype.startswith("float8"):
        raise NotImplementedError("ONNX has float8 only for casts and quantization")
    return "float32" if dtype == "bfloat16" else dtype


def _declared_shape(x: Tensor) -> tuple[int | None, ...]:
    """Leave sizes open, so that cases share a session. A list of sizes must state its length."""
    is_list = x.dtype == np.int64 and x.ndim == 1 and x.shape[0] <= _MOST_AXES
    return tuple(x.shape) if is_list else (None,) * x.ndim


def run(op: str, *inputs: Tensor, **attributes: Any) -> Any:
    """Return an operator's first output, or a list of its first ``outputs=N``.

    All other keywords but ``opset`` are its attributes, and are left out if they are None.
    """
    outputs, opset = attributes.pop("outputs", 1), attributes.pop("opset", _OPSET)
    while inputs[-1] is None:  # As exporters do.
        inputs = inputs[:-1]
    types = tuple(None if x is None else (x.dtype.name, _declared_shape(x)) for x in inputs)
    stated = tuple(
        (name, tuple(value) if isinstance(value, list) else value)
        for name, value in attributes.items()
        if value is not None
    )
    session = _session(op, types, outputs, opset, stated)
    given = {f"x{k}": x for k, x in enumerate(inputs) if x is not None}
    narrow = {k: x.astype("float32") for k, x in given.items() if x.dtype.name == "bfloat16"}
    first, *others = session.run(None, {**given, **narrow})
    first = first.astype("bfloat16") if narrow else first
    return [first, *others] if others else first


def integers(values: int | Sequence[int]) -> Tensor:
    """ONNX takes axes, shapes and widths as tensors."""
    return np.array(values, np.int64)


def like(value: Tensor | float | None, other: Tensor) -> Tensor:
    """Make a number a tensor of another's dtype."""
    return np.array(value).astype(other.dtype) if isinstance(value, (int, float)) else value
