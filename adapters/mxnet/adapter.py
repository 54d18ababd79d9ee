"""Tensors, devices, derivatives and hybridization in MXNet."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xgrad.adapter import Adapter, Function, Options, Pullback, Tensor, bindings_in

from . import models
from .framework import mx
from .phrases import PHRASES
from .primitives import PRIMITIVES
from .training import hybridized_for_training

_REFUSALS = re.compile(
    r"FP16 gemm on cpu not implemented|only supported by CuDNN|is non-differentiable"
    r"|only supports? 32-bit and 64-bit floating point|This operation does not support float16"
    r"|does not support higher order|float16 is unsupported|only supports float32/float64 for CPU"
    r"|Other DTypes are not supported|because it is unreachable from the outputs"
)
_UNREACHED = re.compile(r"not in a computational graph|no inputs in computation graph")
_PLACE = re.compile(r"^.*?\S+\.(?:cc|h|cu)(?:\", line |:)\d+:?\s*|^MXNetError:\s*")


class MXNet(Adapter):
    version = mx.__version__
    bindings = bindings_in(__package__)
    primitives = PRIMITIVES
    phrases = PHRASES
    has_scalars = compiles_derivatives = False
    freezes_inputs = False  # FullyConnected gives its bias no gradient if its weight has none.

    def configure(self, options: Options) -> dict[str, str]:
        built = mx.runtime.Features().is_enabled("MKLDNN")
        return {
            "oneDNN": "on" if built and os.environ.get("MXNET_MKLDNN_ENABLED") != "0" else "off",
            "engine": os.environ.get("MXNET_ENGINE_TYPE", "default"),
            "NumPy": np.__version__,
        }

    def devices(self) -> dict[str, str]:
        return {"cpu": "", "cpu:1": "", **{f"gpu:{k}": "" for k in range(mx.context.num_gpus())}}

    def select(self, device: str) -> None:
        super().select(device)
        mx.Context._default_ctx.value = self._context()

    def _context(self) -> Any:
        kind, _, number = self.device.partition(":")
        return mx.Context(kind, int(number or 0))

    def seed(self, seed: int) -> None:
        mx.random.seed(seed)

    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        if dtype.startswith(("bfloat16", "float8")):
            raise NotImplementedError(f"MXNet makes no arrays of {dtype}")
        if not array.size:
            raise NotImplementedError("MXNet's nd arrays cannot be empty")
        return mx.nd.array(np.atleast_1d(array).astype(dtype, order="C"), self._context(), dtype)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, mx.nd.NDArray)

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        return np.asarray(tensor.asnumpy())

    def device_of(self, tensor: Tensor) -> str:
        name = f"{tensor.context.device_type}:{tensor.context.device_id}"
        return "cpu" if name == "cpu:0" else name

    def forward(self, function: Function, tensors: Sequence[Tensor]) -> list[Tensor]:
        with mx.autograd.train_mode():  # As under vjp, since batch norm and dropout ask.
            return function(*tensors)

    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        if not nested:
            for x in primals:
                x.attach_grad()
        with mx.autograd.record():
            outputs = function(*primals)

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor | None]:
            ends = outputs[:count]
            if nested:
                return list(mx.autograd.grad(ends, primals, list(cotangents), create_graph=True))
            try:
                mx.autograd.backward(ends, list(cotangents))
            except mx.MXNetError as error:
                if not _UNREACHED.search(str(error)):
                    raise
                return [None] * len(primals)
            return [x.grad for x in primals]

        return outputs, pullback

    def compile(self, function: Function) -> Function:
        return hybridized_for_training(function)

    def synchronize(self, tensors: Sequence[Tensor]) -> None:
        mx.nd.waitall()  # The threaded engine raises only here, and only once.

    def refusal(self, error: Exception) -> str | None:
        for line in str(error).splitlines():
            if isinstance(error, mx.MXNetError) and _REFUSALS.search(line):
                return _PLACE.sub("", line)
        return super().refusal(error)

    def is_fatal(self, error: BaseException) -> bool:
        # oneDNN's queue keeps the primitive that failed, and every later op runs it again.
        return "could not execute a primitive" in str(error) or super().is_fatal(error)

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.copy()

    def functional(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        return models.functional(model) if isinstance(model, mx.gluon.Block) else None

    def stateful(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        return models.stateful(model) if isinstance(model, mx.gluon.Block) else None
