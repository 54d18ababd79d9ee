"""Recording a JAX function, primitive by primitive, as it runs.

A primitive that holds a program is opened. Another is spelt in NumPy if ``lowerings`` knows it,
or else stays one step, which JAX computes in float64. Integers are constants, unless
they are converted from floats and then used as numbers.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp
from jax._src import core
from jax.extend.core import Primitive

from xgrad.adapter import Function, Recording, Tensor

from . import float64, guards
from .control_flow import OPENED
from .lowerings import LOWERINGS, ON_INTEGERS, Call
from .values import Value, is_complex, is_float, is_key, widened

# A loop is recorded in full. Beyond this many steps, judging it would take minutes.
_MOST_STEPS = 20_000
_JAX_SOURCE = jax.__path__[0]

# JAX spells this with a maximum and an absolute value, whose kinks cancel.
_LOGADDEXP = Primitive("logaddexp")
_LOGADDEXP.def_impl(jnp.logaddexp)
_LOGADDEXP.def_abstract_eval(lambda a, b: a if a.size >= b.size and a.ndim >= b.ndim else b)


def _is_logaddexp(function: Any, args: Sequence[Any]) -> bool:
    origin = function.debug_info.func_src_info
    is_real = not any(is_complex(jax.typeof(x)) for x in args)
    return bool(origin.startswith(f"logaddexp at {_JAX_SOURCE}")) and is_real


def _is_integer(x: Any) -> bool:
    return not is_key(x) and x.dtype.kind in "iu"


def _listed(primitive: Any, results: Any) -> list[Any]:
    return list(results) if primitive.multiple_results else [results]


class _Recorder(core.Trace):  # type: ignore[misc]
    """Takes every primitive that is bound. Within its methods, JAX runs as it does untraced."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording, self._steps = recording, 0

    def _computing_in(self, x: Any) -> None:
        self._recording.computing_in(jnp.finfo(x.dtype).dtype.name)

    def read(self, x: Any) -> Value:
        """Return an operand as a value. What was made elsewhere is a constant."""
        if isinstance(x, Value):
            return x
        aval = jax.typeof(x)
        plain = array = x if is_key(aval) else np.asarray(x, aval.dtype)
        if is_float(aval):
            self._computing_in(aval)
            array = self._recording.constant(widened(np.asarray(x)))
        value = Value(self, aval, plain, array, is_computed=False)
        value.is_literal = True
        return value

    def stage_value(self, value: Any) -> Any:
        if isinstance(value, Value):
            return value
        with core.eval_context():
            return core.eval_trace.stage_value(value)

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any, /) -> Any:
        with core.set_current_trace(self):
            return function.call_wrapped(*args)

    def process_custom_jvp_call(
        self, primitive: Any, function: Any, jvp: Any, args: Any, /, **_: Any
    ) -> Any:
        if _is_logaddexp(function, args):
            return [self.process_primitive(_LOGADDEXP, args, {})]
        return self.process_call(primitive, function, args, {})

    def process_custom_vjp_call(
        self, primitive: Any, function: Any, forward: Any, backward: Any, args: Any, /, **_: Any
    ) -> Any:
        return self.process_call(primitive, function, args, {})

    def process_primitive(self, primitive: Any, args: Any, params: Mapping[str, Any], /) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise NotImplementedError(f"it takes more than {_MOST_STEPS:,} steps")
        avals = [*map(jax.typeof, args)]
        is_computed = any(isinstance(x, Value) and x.is_computed for x in args)
        is_drawn = not is_computed and any(map(is_key, avals))  # Random numbers are constants.
        if primitive.name in OPENED and not is_drawn:
            with core.set_current_trace(self):
                return OPENED[primitive.name](*args, **params)
        types = _listed(primitive, primitive.abstract_eval(*avals, **params)[0])
        if not all(isinstance(aval, core.ShapedArray) for aval in (*avals, *types)):
            raise NotImplementedError(f"JAX's {primitive.name} works on more than arrays")
        if primitive.name == "bitcast_convert_type" and is_computed:
            raise NotImplementedError("it reads the bits of floats")
        values = [x for x in args if isinstance(x, Value) and x.is_computed]
        counts = primitive.name in ON_INTEGERS and any(x.dtype != bool for x in values)
        if not counts:
            self._recording.has_decisions |= is_computed and any(
                map(_is_integer, [*types, *values])
            )
            args = [x.plain if isinstance(x, Value) and _is_integer(x) else x for x in args]
            is_computed = any(isinstance(x, Value) and x.is_computed for x in args)
        has_floats = any((is_float(y) or counts) and y.size for y in types)
        has_masks = is_computed and any(y.dtype == bool and y.size for y in types)
        if is_drawn or not (has_floats or has_masks):
            if not types:  # Such as a print, which the plain run has made.
                return []
            return primitive.bind(*(x.plain if isinstance(x, Value) else x for x in args), **params)
        results = self._recorded(Call(primitive, params, [*map(self.read, args)], types[0]), types)
        return results if primitive.multiple_results else results[0]

    def _recorded(self, call: Call, types: Sequence[Any]) -> list[Any]:
        name, operands = call.primitive.name, call.operands
        if (mask := guards.settled_mask(name, operands)) is not None:
            return [jax.device_put(mask)]
        same = guards.passed_through(name, operands) if is_float(call.result) else None
        if same is not None and same.shape == call.result.shape:
            return [same]
        if floats := [*filter(is_float, [*types, *operands])]:
            self._computing_in(floats[0])
        elif _is_integer(call.result):
            self._recording.computing_in("")
        arrays, plain = self._spelt(call, types) or self._opaque(call, types)
        is_computed, results = any(x.is_computed for x in operands), []
        for aval, y, array in zip(types, plain, arrays, strict=True):
            followed = aval.dtype == bool or name in ON_INTEGERS
            if array is None or not (is_float(aval) or (is_computed and followed)):
                results.append(jax.device_put(y) if isinstance(y, np.ndarray) else y)
                continue
            y = Value(self, aval, np.asarray(y), self._recording.constant(array), is_computed)
            y.is_exponential = guards.gives_exponentials(name, operands)
            results.append(y)
        return results

    def _spelt(self, call: Call, types: Sequence[Any]) -> tuple[list[Any], list[Any]] | None:
        """Return the recorded arrays and the values, if NumPy has a spelling for this call."""
        lowering, operands = LOWERINGS.get(call.primitive.name), call.operands
        if not lowering or any(is_complex(x) or not x.size for x in (*operands, *types)):
            return None
        with contextlib.suppress(NotImplementedError):
            recorded = replace(call, recording=self._recording)
            arrays = _listed(call.primitive, lowering(recorded, *(x.array for x in operands)))
            missing = len(types) - len(arrays)
            if missing or any(map(_is_integer, operands if "dot" in call.primitive.name else ())):
                return arrays + [None] * missing, self._in_jax(call)  # NumPy sums int8 in int8.
            wide = _listed(call.primitive, lowering(call, *(widened(x.plain) for x in operands)))
            return arrays, [np.asarray(y).astype(t.dtype) for y, t in zip(wide, types, strict=True)]
        return None

    def _opaque(self, call: Call, types: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Return the recorded arrays, with None for a constant, and the values."""
        takes_floats = any(map(is_float, call.operands))
        arrays = [
            float64.opaque(self._recording, call.primitive, call.params, call.operands, k)
            if takes_floats and is_float(y) and y.size
            else None
            for k, y in enumerate(types)
        ]
        return arrays, self._in_jax(call)

    def _in_jax(self, call: Call) -> list[Any]:
        results = call.primitive.bind(*(x.plain for x in call.operands), **call.params)
        return _listed(call.primitive, results)


def capture(
    function: Function, tensors: Sequence[Tensor], arrays: Sequence[Any], recording: Recording
) -> list[Any]:
    recorder = _Recorder(recording)
    inputs = [
        Value(recorder, jax.typeof(x), np.asarray(x), array, is_computed=True)
        for x, array in zip(tensors, arrays, strict=True)
    ]
    with core.set_current_trace(recorder):
        outputs = function(*inputs)
    return [recorder.read(y).array for y in outputs]
