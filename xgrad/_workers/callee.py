"""The op of a call as a function of its tensors: a binding, a program or a user's function."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from .._dtypes import complex_name, is_real, shape_text
from .._program.graph import Program
from .._reasons import Reason
from ..adapter import Adapter, Function, Tensor
from .composition import Composition
from .dropins import arguments_for, in_sequences
from .failures import Malformed
from .messages import Call
from .pickling import unpickled

_DTYPE = re.compile(r"(complex|b?float)\d+")


def _is_complex(value: Any) -> bool:
    return "complex" in str(getattr(value, "dtype", ""))


def _check_complex(call: Call, outputs: Sequence[Tensor]) -> None:
    """Once a complex output is pairs, nothing tells it from a real one of that shape."""
    for k, y in enumerate(outputs[: call.differentiated]):
        real = call.dtype_of_output(k)
        due = complex_name(real) if k in call.complex_outputs else real
        found = _DTYPE.search(str(getattr(y, "dtype", "")))
        if found and found[0] != due and "complex" in found[0] + due:
            raise Malformed(Reason.DTYPE, found[0], due)


def _check_results(invariants: Program, results: Sequence[Tensor]) -> None:
    """Invariants can be computed only from results of the op's own shapes."""
    shapes = [invariants.nodes[at].shape for at in invariants.inputs]
    if len(results) != len(shapes):
        raise Malformed(Reason.OUTPUT_COUNT, str(len(results)), str(len(shapes)))
    for y, shape in zip(results, shapes, strict=True):
        if (its := tuple(getattr(y, "shape", shape))) != shape:
            raise Malformed(Reason.SHAPE, shape_text(its), shape_text(shape))


def _converted(adapter: Adapter, primitive: str, x: Tensor) -> Tensor:
    """The framework differentiates this step too, which undoes its way to conjugate gradients."""
    if primitive not in adapter.primitives:
        raise NotImplementedError("it has no complex numbers")
    return adapter.primitives[primitive](x)


def callee(
    adapter: Adapter,
    call: Call,
    implementation: Callable[..., Any] | None,
    *,
    indices: bool = False,
) -> Function:
    """Return the op as a function of its tensors, which gives a list of tensors.

    Those are its outputs, or else the ``indices`` that a user's function adds to them, if any.
    """
    names = list(call.arrays)
    if call.program:
        dtype = call.dtype_of_output(0)
        composed = Composition(adapter, dtype).function(call.program, call.dtype)
        reals = [k for k, array in enumerate(call.arrays.values()) if is_real(array)]
        return lambda *tensors: composed(*[tensors[k] for k in reals])
    target = implementation or (
        unpickled(call.function) if call.function else adapter.bindings[call.op]
    )
    by_position = list(call.positional)
    keywords = [k for k in call.arguments if k not in call.positional]
    sequences = call.sequences if implementation else {}
    if implementation:
        positional = [*in_sequences({k: call.arguments[k] for k in by_position}, sequences)]
        arguments = in_sequences(call.arguments, sequences)
        by_position, keywords = arguments_for(target, arguments, positional, call.defaults)
    others = {k: v for k, v in call.arguments.items() if k not in names}
    if implementation and call.converts:
        others["dtype"] = adapter.dtype(others["dtype"])
    state, differentiated = list(call.state), call.differentiated
    composition = Composition(adapter, call.dtype)
    invariants = composition.function(call.invariants, call.dtype) if call.invariants else None

    def function(*tensors: Tensor) -> list[Tensor]:
        values = {**others, **dict(zip(names, tensors, strict=True))}
        values |= {k: adapter.writable(values[k]) for k in call.in_place if k in names}
        values |= {k: _converted(adapter, "from_pairs", values[k]) for k in call.complex}
        given = in_sequences(values, sequences) if sequences else values
        result = target(*[given[k] for k in by_position], **{k: given[k] for k in keywords})
        outputs = list(result) if isinstance(result, (tuple, list)) else [result]
        if result is None and not differentiated:  # It has only its state to update.
            outputs = []
        has_indices = call.selects and len(outputs) == len(call.shapes) + 1
        if indices:
            return outputs[-1:] if has_indices else []
        outputs = outputs[:-1] if has_indices else outputs
        if implementation and (call.complex or call.complex_outputs):
            _check_complex(call, outputs)
        outputs = [_converted(adapter, "as_pairs", y) if _is_complex(y) else y for y in outputs]
        if implementation and call.invariants:
            _check_results(call.invariants, outputs)
        outputs = invariants(*outputs) if invariants else outputs
        if len(outputs) == differentiated:  # The state was updated in place.
            outputs += [values[k] for k in state]
        return outputs

    return function
