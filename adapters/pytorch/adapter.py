"""Tensors, devices, derivatives and compilation in PyTorch."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad

from xgrad import UsageError
from xgrad.adapter import (
    Adapter,
    Function,
    Options,
    Pullback,
    Recording,
    Tensor,
    Watched,
    Watcher,
    bindings_in,
)

from . import mapping, models, tf32
from .phrases import PHRASES
from .primitives import PRIMITIVES

_REFUSALS = re.compile(
    r"not implemented for '\w+'|derivative for .* is not implemented"
    r"|does not currently support double backward|Low precision dtypes not supported"
    r"|marked with @once_differentiable|Double backward is unsupported"
    r"|strides should be multiple of 16 bytes|Invalid strides/sizes"  # grouped_mm's layouts.
    r"|expected a tensor with 2 or more dimensions of float, double"
    r"|(Unsupported dtype|FFT doesn't support tensors of type:) (Half|BFloat16)"
    r"|Expected both inputs to be Half, Float or Double tensors but got BFloat16 and BFloat16"
)
# A function that takes gradients inside, or a compiled one that would be compiled again.
_RULED_OUT = re.compile(
    r"(does not|doesn't) require grad|retain_grad on Tensor that has requires_grad=False"
    r"|Detected recompile|recompile_limit|cache_size_limit"
)
_DTYPES = {"Double": "float64", "Float": "float32", "Half": "float16"}


def _traceable_vjp(
    function: Function, primals: Sequence[Tensor], count: int
) -> tuple[list[Tensor], Pullback]:
    """Dynamo and vmap follow torch.func, but not torch.autograd.grad."""

    def split(*xs: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        outputs = function(*xs)
        return [y for y in outputs[:count] if y.is_floating_point()], outputs

    _, pullback, outputs = torch.func.vjp(split, *primals, has_aux=True)
    live = [k for k, y in enumerate(outputs[:count]) if y.is_floating_point()]
    return outputs, lambda seeds: pullback([seeds[k] for k in live])


@contextlib.contextmanager
def _filling_memory() -> Iterator[None]:
    """The deterministic mode fills what ``empty`` returns. Its public switch imports Inductor."""
    settings: Any = torch.utils.deterministic
    mode, fills = torch.are_deterministic_algorithms_enabled(), settings.fill_uninitialized_memory
    warns = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    settings.fill_uninitialized_memory = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch._C._set_deterministic_algorithms(mode, warn_only=warns)
        settings.fill_uninitialized_memory = fills


class PyTorch(Adapter):
    version = str(torch.__version__)
    bindings = bindings_in(__package__)
    primitives = PRIMITIVES
    phrases = PHRASES
    maps_any_axis = True
    shadows_numpy = True  # Such as var, which divides by n - 1.
    has_strides = True
    _is_mapping = False

    def configure(self, options: Options) -> dict[str, str]:
        torch.set_num_threads(options.threads)
        tf32.allow(options.tf32)
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        return {
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "oneDNN": "on" if torch.backends.mkldnn.is_available() else "off",
            "TF32": "on" if options.tf32 else "off",
            "Triton's tl.dot": os.environ[tf32.TRITON],
        }

    def without_tf32(self) -> contextlib.AbstractContextManager[Any]:
        return tf32.forbidden()

    def devices(self) -> dict[str, str]:
        gpus = range(torch.cuda.device_count())
        return {"cpu": "", **{f"gpu:{k}": torch.cuda.get_device_name(k) for k in gpus}}

    def select(self, device: str) -> None:
        super().select(device)
        if device != "cpu":
            torch.cuda.set_device(device.replace("gpu", "cuda"))

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        place = {"dtype": getattr(torch, dtype), "device": self.device.replace("gpu", "cuda")}
        if array.flags.c_contiguous:
            return torch.tensor(array, **place)
        # A conversion would close the gaps, so convert the memory and then view it again.
        steps = [stride // array.itemsize for stride in array.strides]
        length = 1 + sum((n - 1) * step for n, step in zip(array.shape, steps, strict=True))
        memory = np.lib.stride_tricks.as_strided(array, (length,), (array.itemsize,))
        return torch.tensor(memory, **place).as_strided(array.shape, steps)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        tensor = tensor.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
            tensor = tensor.float()
        return np.asarray(tensor.numpy(force=True))  # A derivative of zero may have no storage.

    def dtype(self, name: str) -> Any:
        return getattr(torch, name)

    def dtype_of(self, tensor: Tensor) -> str:
        return str(tensor.dtype).removeprefix("torch.")

    def device_of(self, tensor: Tensor) -> str:
        return str(tensor.device).replace("cuda", "gpu")

    def forward(self, function: Function, tensors: Sequence[Tensor]) -> list[Tensor]:
        with torch.no_grad():  # The function may hold parameters of its own.
            return function(*tensors)

    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        if torch.compiler.is_compiling() or self._is_mapping:
            return _traceable_vjp(function, primals, count)
        if torch.is_inference_mode_enabled():
            raise UsageError("there are no gradients under torch.inference_mode; call outside it")
        leaves = list(primals) if nested else [x.detach().requires_grad_() for x in primals]
        with torch.enable_grad():
            outputs = function(*leaves)

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor | None]:
            live = [k for k in range(len(cotangents)) if outputs[k].requires_grad]
            if not live:
                return [None] * len(leaves)
            ends, seeds = [outputs[k] for k in live], [cotangents[k] for k in live]
            return list(
                torch.autograd.grad(ends, leaves, seeds, create_graph=nested, allow_unused=True)
            )

        return outputs, pullback

    def jvp(
        self,
        function: Function,
        primals: Sequence[Tensor],
        tangents: Sequence[Tensor],
        *,
        nested: bool = False,
    ) -> tuple[list[Tensor], list[Tensor | None]]:
        # A tangent is written with its primal's strides, which must then not overlap.
        primals = [x.contiguous() if 0 in x.stride() else x for x in primals]
        # Dual tensors have one level, but torch.func refuses older custom ops.
        if nested or self._is_mapping:
            outputs, rates = torch.func.jvp(function, tuple(primals), tuple(tangents))
            return list(outputs), list(rates)
        with forward_ad.dual_level():
            duals = function(*map(forward_ad.make_dual, primals, tangents))
            pairs = [forward_ad.unpack_dual(y) for y in duals]
        return [pair.primal for pair in pairs], [pair.tangent for pair in pairs]

    def compile(self, function: Function) -> Function:
        # Dynamo gives up on a function after 8 shapes, and only fullgraph makes that an error.
        torch.compiler.reset()
        compiled: Function = torch.compile(function, fullgraph=True, dynamic=False)
        return compiled

    def vmap(self, function: Function, axes: Sequence[int | None]) -> Function:
        def member(*tensors: Tensor) -> list[Tensor]:
            self._is_mapping = True
            try:
                return function(*tensors)
            finally:
                self._is_mapping = False

        return mapping.vmap(member, axes)

    def synchronize(self, tensors: Sequence[Tensor]) -> None:
        devices = {x.device for x in tensors if isinstance(x, torch.Tensor)}
        for device in (one for one in devices if one.type not in ("cpu", "meta")):
            # Apple's GPUs have one queue, so their function takes no device.
            getattr(torch, device.type).synchronize(*[] if device.type == "mps" else [device])

    def refusal(self, error: Exception) -> str | None:
        if "implement either the backward or vjp" in str(error):  # A gradient is missing.
            return None
        if isinstance(error, RuntimeError) and _REFUSALS.search(str(error)):
            return str(error)
        if type(error).__module__ == "torch._dynamo.exc" and type(error).__name__ == "Unsupported":
            return f"torch.compile cannot trace it: {str(error).splitlines()[0]}"
        return super().refusal(error)

    def refused_dtype(self, error: Exception) -> str | None:
        found = re.search(r"not implemented for '(\w+)'", str(error))
        return _DTYPES.get(found[1], found[1].lower()) if found else None

    def writable(self, tensor: Tensor) -> Tensor:
        """Autograd refuses a write into a leaf. A clone would close the gaps in its memory."""
        if tensor.is_contiguous() or 0 in tensor.stride():
            return tensor.clone()
        return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)

    def surely_equal(self, tensor: Tensor, other: Tensor) -> bool:
        forms = {(x.dtype, x.device, x.layout) for x in (tensor, other)}
        comparable = len(forms) == 1 and tensor.layout is torch.strided and tensor.itemsize > 1
        return comparable and torch.equal(tensor, other)

    def filling_memory(self) -> contextlib.AbstractContextManager[Any]:
        return _filling_memory()

    def without_compiling(self) -> contextlib.AbstractContextManager[Any]:
        if "torch._dynamo" not in sys.modules or not hasattr(torch.compiler, "set_stance"):
            return contextlib.nullcontext()
        context: contextlib.AbstractContextManager[Any]
        context = torch.compiler.set_stance("fail_on_recompile")
        return context

    def rules_out_call(self, error: Exception) -> bool:
        limit = type(error).__name__ == "FailOnRecompileLimitHit"
        return limit or (isinstance(error, RuntimeError) and bool(_RULED_OUT.search(str(error))))

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.clone()

    def random_state(self) -> Callable[[], None]:
        cpu = torch.get_rng_state()
        gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []

        def restore() -> None:
            torch.set_rng_state(cpu)
            torch.cuda.set_rng_state_all(gpus)

        return restore

    def capture(
        self,
        function: Function,
        tensors: Sequence[Tensor],
        arrays: Sequence[Any],
        recording: Recording,
    ) -> list[Any]:
        from .capture.recorder import capture  # Its imports are slow, and workers need none.

        return capture(function, tensors, arrays, recording)

    def hooking_layers(
        self, model: Any, enter: Callable[[str, str], None], leave: Callable[[Any], None]
    ) -> contextlib.AbstractContextManager[Any]:
        from .watching import hooking_layers

        return hooking_layers(model, enter, leave)

    def outside_inference(self) -> contextlib.AbstractContextManager[Any]:
        context: contextlib.AbstractContextManager[Any] = torch.inference_mode(False)
        return context

    def as_state(self, lent: Tensor, own: Tensor) -> Tensor:
        """A buffer may be written, and batch norm refuses one that asks for a gradient."""
        return lent if isinstance(own, torch.nn.Parameter) else lent.detach().clone()

    def watch(self, function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> Watched:
        from .watching import watch

        return watch(function, inputs, watcher)

    def origin_of_nonfinite(self, call: Callable[[], Tensor]) -> str:
        from .nonfinite import origin

        return origin(call)

    def functional(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        return models.functional(model) if isinstance(model, torch.nn.Module) else None

    def stateful(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        return models.stateful(model) if isinstance(model, torch.nn.Module) else None
