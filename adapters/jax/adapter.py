"""Tensors, devices, derivatives and compilation in JAX."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp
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

from . import contexts
from .phrases import PHRASES
from .primitives import PRIMITIVES

_REFUSALS = (
    "can't apply forward-mode autodiff (jvp) to a custom_vjp function",
    "Reverse-mode differentiation does not work for lax.while_loop",
    "callbacks do not support JVP",
    "cannot be differentiated. You can use `jax.custom_jvp`",  # A call through the FFI.
)
_REFUSED_DTYPE = re.compile(r"\.dtype=(\w+) is not supported")
_NEED_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)
# Each compiled program keeps memory maps, of which Linux allows a process 65,530.
_MOST_MAPS, _CALLS_PER_LOOK = 30_000, 25


def _is_crowded() -> bool:
    maps = Path("/proc/self/maps")
    return maps.exists() and maps.read_bytes().count(b"\n") > _MOST_MAPS


def _name(device: Any) -> str:
    if device.platform != "cpu":
        return f"gpu:{device.id}"
    return f"cpu:{device.id}" if device.id else "cpu"


class Jax(Adapter):
    version = jax.__version__
    bindings = bindings_in(__package__)
    primitives = PRIMITIVES
    phrases = PHRASES
    maps_any_axis = True
    _calls, _shares_context, _refuses_float64 = 0, False, False

    def configure(self, options: Options) -> dict[str, str]:
        if "JAX_ENABLE_X64" not in os.environ:  # Without it, float64 silently becomes float32.
            jax.config.update("jax_enable_x64", True)
        self._refuses_float64 = not jax.config.jax_enable_x64
        if not options.tf32 and jax.config.jax_default_matmul_precision is None:
            jax.config.update("jax_default_matmul_precision", "highest")  # A GPU would use TF32.
        counted = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
        if jax.config.values.get("jax_num_cpu_devices", 0) < 0 and not counted:
            jax.config.update("jax_num_cpu_devices", 2)
        if options.cache and not jax.config.jax_compilation_cache_dir:
            # Even eager JAX compiles each primitive for each shape.
            jax.config.update("jax_compilation_cache_dir", options.cache)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        self._shares_context = contexts.share()
        precision = jax.config.jax_default_matmul_precision or "default"
        return {
            "x64": "off" if self._refuses_float64 else "on",
            "TF32": "off" if precision in ("highest", "float32") else "on",
            "matmul precision": precision,
        }

    def without_tf32(self) -> contextlib.AbstractContextManager[Any]:
        precision = jax.config.jax_default_matmul_precision or "highest"
        context: contextlib.AbstractContextManager[Any] = jax.default_matmul_precision(precision)
        return context

    def _devices(self) -> dict[str, Any]:
        try:
            cpus = jax.devices("cpu")
        except RuntimeError:  # JAX_PLATFORMS leaves them out.
            cpus = []
        return {_name(device): device for device in (*cpus, *jax.devices())}

    def devices(self) -> dict[str, str]:
        return {k: "" if d.platform == "cpu" else d.device_kind for k, d in self._devices().items()}

    def select(self, device: str) -> None:
        super().select(device)
        jax.config.update("jax_default_device", self._devices()[device])
        self._calls += 1
        if self._calls % _CALLS_PER_LOOK == 0 and _is_crowded():
            jax.clear_caches()

    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        if dtype == "float64" and self._refuses_float64:
            raise NotImplementedError("JAX_ENABLE_X64 turns float64 off")
        return jax.device_put(array.astype(jnp.dtype(dtype)), self._devices().get(self.device))

    def dtype(self, name: str) -> Any:
        return jnp.dtype(name)

    def dtype_of(self, tensor: Tensor) -> str:
        return str(tensor.dtype)  # A random key's is not one of NumPy's.

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        array = np.asarray(tensor)
        return array.astype(np.float32) if array.dtype.name.startswith(("bf", "float8")) else array

    def device_of(self, tensor: Tensor) -> str:
        return ", ".join(map(_name, tensor.devices())) if hasattr(tensor, "devices") else "cpu"

    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        def split(*xs: Tensor) -> tuple[list[Tensor], list[Tensor]]:
            outputs = function(*xs)
            return outputs[:count], outputs[count:]

        outputs, pullback, others = jax.vjp(split, *primals, has_aux=True)
        return [*outputs, *others], lambda cotangents: pullback(list(cotangents))

    def jvp(
        self,
        function: Function,
        primals: Sequence[Tensor],
        tangents: Sequence[Tensor],
        *,
        nested: bool = False,
    ) -> tuple[list[Tensor], list[Tensor | None]]:
        outputs, rates = jax.jvp(function, tuple(primals), tuple(tangents))
        return list(outputs), list(rates)

    def compile(self, function: Function) -> Function:
        compiled: Function = jax.jit(function)
        return compiled

    def vmap(self, function: Function, axes: Sequence[int | None]) -> Function:
        batched = jax.vmap(function, list(axes))

        def call(*tensors: Tensor) -> list[Tensor]:
            try:
                return list(batched(*tensors))
            except _NEED_VALUES as error:
                raise NotImplementedError("the map cannot read a tensor's values") from error

        return call

    def synchronize(self, tensors: Sequence[Tensor]) -> None:
        jax.block_until_ready(tensors)

    def refusal(self, error: Exception) -> str | None:
        if any(words in str(error) for words in _REFUSALS) or self.refused_dtype(error):
            return str(error)
        return super().refusal(error)

    def refused_dtype(self, error: Exception) -> str | None:
        found = _REFUSED_DTYPE.search(str(error)) if isinstance(error, TypeError) else None
        return found[1] if found else None

    def adopt(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self._shares_context:  # A user's kernel may load dialects of its own.
            self._shares_context = False
            contexts.stop_sharing()
        return function

    def capture(
        self,
        function: Function,
        tensors: Sequence[Tensor],
        arrays: Sequence[Any],
        recording: Recording,
    ) -> list[Any]:
        from .capture.recorder import capture  # It needs parts of JAX that are not public.

        return capture(function, tensors, arrays, recording)

    def watch(self, function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> Watched:
        from .watching import watch

        return watch(function, inputs, watcher)

    def origin_of_nonfinite(self, call: Callable[[], Tensor]) -> str:
        has_nan = np.isnan(self.numpy(call())).any()
        try:
            with (jax.debug_nans if has_nan else jax.debug_infs)(True):
                call()
        except FloatingPointError as error:
            found = re.search(r"encountered in (\w+)", str(error))
            return found[1] if found else ""
        return ""

    def allowing(self, dtype: str) -> contextlib.AbstractContextManager[Any]:
        if dtype != "float64":
            return contextlib.nullcontext()
        home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
        context: contextlib.AbstractContextManager[Any] = home.enable_x64(True)
        return context
