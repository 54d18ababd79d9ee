"""Tensors and refusals in ONNX Runtime, on its CPU provider."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from xgrad.adapter import Adapter, Function, Options, Pullback, Tensor, bindings_in

from .operators import SETTINGS
from .phrases import PHRASES
from .primitives import PRIMITIVES

_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)")
_NO_SUCH_TYPE = re.compile(r"Type 'tensor\((\w+)\)' of input parameter .* of operator \((\w+)\)")
_REFUSALS = re.compile(
    r"\w+ data type is not supported with .*|\w+ operator does not support double"
    r"|Batch size must be greater than 0|NOT_IMPLEMENTED.*|.*official released onnx opset.*"
)
_FATAL_MESSAGES_ONLY = 4


class OnnxRuntime(Adapter):
    version = onnxruntime.__version__
    bindings = bindings_in(__package__)
    primitives = PRIMITIVES
    phrases = PHRASES
    has_autograd = False

    def configure(self, options: Options) -> dict[str, str]:
        onnxruntime.set_default_logger_severity(_FATAL_MESSAGES_ONLY)  # Errors are also raised.
        SETTINGS["sess_options"] = session = onnxruntime.SessionOptions()
        session.intra_op_num_threads = options.threads
        session.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return {"onnx": onnx.__version__}

    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        if dtype not in np.sctypeDict:  # From 1.19 on, importing onnx adds the narrow floats.
            raise NotImplementedError(f"this release of onnx has no {dtype} arrays")
        return np.array(array, order="C").astype(dtype)

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        array = np.asarray(tensor)
        return array.astype(np.float32) if array.dtype.name.startswith(("bf", "float8")) else array

    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        raise NotImplementedError("ONNX Runtime computes outputs only")

    def refusal(self, error: Exception) -> str | None:
        if found := _NO_KERNEL.search(str(error)):
            return f"{found[1]} has no kernel for this dtype"
        if found := _NO_SUCH_TYPE.search(str(error)):
            return f"ONNX's {found[2]} takes no {found[1]}"
        found = _REFUSALS.search(str(error))
        return found[0] if found else super().refusal(error)
