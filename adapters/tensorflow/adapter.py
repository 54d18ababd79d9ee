"""Tensors, devices, derivatives and compilation in TensorFlow."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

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

from . import mapping
from .phrases import PHRASES
from .primitives import PRIMITIVES
from .randomness import random_state

_REFUSALS = re.compile(
    r"Could not find device for node|No OpKernel was registered|No gradient defined"
    r"|gradient registry has no entry|Gradient explicitly disabled|Detected unsupported operations"
    r"|(do|does) not (yet |currently )?support|not (yet |currently )?supported"
    r"|only supports (dilated rates of 1|equal length strides)"
    r"|not in the list of allowed values|not in list of allowed values"
)
_REFUSED_DTYPE = re.compile(
    r"attr '\w+' of (\w+) is not in the list|Could not find device for node[^\n]*?\bT=DT_(\w+)"
)
_DECORATION = re.compile(r"\{\{[^}]*\}\}|\[Op:.*|All kernels registered.*", re.DOTALL)


def _name(device: str) -> str:
    """Shorten a name such as "/job:localhost/replica:0/task:0/device:GPU:0"."""
    name = ":".join(device.lower().split(":")[-2:])
    return "cpu" if name == "cpu:0" else name


def _dense(gradient: Tensor) -> Tensor:
    return None if gradient is None else tf.convert_to_tensor(gradient)  # From IndexedSlices.


class TensorFlow(Adapter):
    version = tf.__version__
    bindings = bindings_in(__package__)
    primitives = PRIMITIVES
    phrases = PHRASES

    def __init__(self) -> None:
        self._scope = contextlib.ExitStack()

    def configure(self, options: Options) -> dict[str, str]:
        config = tf.config
        config.threading.set_intra_op_parallelism_threads(options.threads)
        config.threading.set_inter_op_parallelism_threads(1)
        config.set_soft_device_placement(False)  # Otherwise a GPU's work may run on the CPU.
        config.experimental.enable_tensor_float_32_execution(options.tf32)
        cpu = config.list_physical_devices("CPU")[0]
        config.set_logical_device_configuration(cpu, [config.LogicalDeviceConfiguration()] * 2)
        for gpu in config.list_physical_devices("GPU"):
            config.experimental.set_memory_growth(gpu, True)
        # oneDNN changes rounding, and which calls are accepted. Its default depends on the CPU.
        return {
            "oneDNN": os.environ.get("TF_ENABLE_ONEDNN_OPTS", "default"),
            "TF32": "on" if options.tf32 else "off",
        }

    @contextlib.contextmanager
    def without_tf32(self) -> Iterator[None]:
        switches = tf.config.experimental
        before = switches.tensor_float_32_execution_enabled()
        switches.enable_tensor_float_32_execution(False)
        try:
            yield
        finally:
            switches.enable_tensor_float_32_execution(before)

    def devices(self) -> dict[str, str]:
        details = map(
            tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU")
        )
        return {
            **{_name(device.name): "" for device in tf.config.list_logical_devices("CPU")},
            **{f"gpu:{k}": gpu.get("device_name", "") for k, gpu in enumerate(details)},
        }

    def select(self, device: str) -> None:
        super().select(device)
        self._scope.close()
        self._scope.enter_context(tf.device("cpu:0" if device == "cpu" else device))

    def seed(self, seed: int) -> None:
        tf.random.set_seed(seed)

    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        with tf.device("cpu:0" if self.device == "cpu" else self.device):
            return tf.identity(array.astype(tf.as_dtype(dtype).as_numpy_dtype))

    def is_tensor(self, value: object) -> bool:
        return bool(tf.is_tensor(value)) and not isinstance(
            value, (tf.SparseTensor, tf.RaggedTensor)
        )

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        array = np.asarray(tensor.numpy() if hasattr(tensor, "numpy") else tensor)
        return array.astype(np.float32) if array.dtype.name.startswith(("bf", "float8")) else array

    def dtype(self, name: str) -> Any:
        return tf.as_dtype(name)

    def dtype_of(self, tensor: Tensor) -> str:
        return str(tf.as_dtype(tensor.dtype).name)

    def device_of(self, tensor: Tensor) -> str:
        # A tensor's `device` is where its op ran; `backing_device` is where its values are.
        return _name(getattr(tensor, "backing_device", "cpu:0"))

    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(primals)
            outputs = function(*primals)

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor | None]:
            gradients = tape.gradient(outputs[:count], list(primals), list(cotangents))
            return [_dense(gradient) for gradient in gradients]

        return outputs, pullback

    def jvp(
        self,
        function: Function,
        primals: Sequence[Tensor],
        tangents: Sequence[Tensor],
        *,
        nested: bool = False,
    ) -> tuple[list[Tensor], list[Tensor | None]]:
        with tf.autodiff.ForwardAccumulator(list(primals), list(tangents)) as accumulator:
            outputs = function(*primals)
        return outputs, [_dense(accumulator.jvp(y)) for y in outputs]

    def compile(self, function: Function) -> Function:
        compiled: Function = tf.function(function, jit_compile=True)
        return compiled

    def vmap(self, function: Function, axes: Sequence[int | None]) -> Function:
        return mapping.vmap(function, axes)

    def synchronize(self, tensors: Sequence[Tensor]) -> None:
        if self.device.startswith("gpu"):
            tf.test.experimental.sync_devices()

    def refusal(self, error: Exception) -> str | None:
        worded = isinstance(error, (tf.errors.OpError, LookupError, ValueError))
        if isinstance(error, tf.errors.UnimplementedError) or (
            worded and _REFUSALS.search(str(error))
        ):
            return _DECORATION.sub("", str(error))
        reason = super().refusal(error)  # AutoGraph puts a traceback before it.
        return reason and reason.rpartition("NotImplementedError: ")[2]

    def refused_dtype(self, error: Exception) -> str | None:
        found = _REFUSED_DTYPE.search(str(error))
        name = found and (found[1] or found[2]).lower()
        return name and {"double": "float64", "float": "float32", "half": "float16"}.get(name, name)

    def copy(self, tensor: Tensor) -> Tensor:
        return tf.convert_to_tensor(tensor)  # A variable's value.

    def random_state(self) -> Callable[[], None]:
        return random_state()

    def capture(
        self,
        function: Function,
        tensors: Sequence[Tensor],
        arrays: Sequence[Any],
        recording: Recording,
    ) -> list[Any]:
        from .capture.recorder import capture

        return capture(function, tensors, arrays, recording)

    def functional(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        if "keras" not in sys.modules or not isinstance(model, sys.modules["keras"].Layer):
            return None
        from .models import functional

        return functional(model)

    def stateful(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        if "keras" not in sys.modules or not isinstance(model, sys.modules["keras"].Layer):
            return None
        from .models import stateful

        return stateful(model)

    def hooking_layers(
        self, model: Any, enter: Callable[[str, str], None], leave: Callable[[Any], None]
    ) -> contextlib.AbstractContextManager[Any]:
        from .capture.layers import hooking_layers

        return hooking_layers(model, enter, leave)

    def watch(self, function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> Watched:
        from .capture.watching import watch

        return watch(function, inputs, watcher)
