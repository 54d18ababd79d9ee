"""Running one primitive in float64: as an opaque step, or to see where it moves elements."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr

from xgrad.adapter import Recording

from .values import Value, is_complex, is_float

# A scatter holds a program for one dtype, which its public function writes anew.
_SCATTERS = {
    "scatter": lax.scatter,
    "scatter-add": lax.scatter_add,
    "scatter-sub": lax.scatter_sub,
    "scatter-mul": lax.scatter_mul,
    "scatter-min": lax.scatter_min,
    "scatter-max": lax.scatter_max,
}
_SCATTER_OPTIONS = ("dimension_numbers", "indices_are_sorted", "unique_indices", "mode")
_ELEMENTWISE = """
    cbrt erf_inv lgamma digamma polygamma igamma igammac zeta bessel_i0e bessel_i1e
    regularized_incomplete_beta nextafter reduce_precision
"""


@contextlib.contextmanager
def _in_x64() -> Iterator[None]:
    with jax.enable_x64(True), jax.core.eval_context():
        yield


def _wide(param: Any) -> Any:
    if isinstance(param, np.dtype) and jnp.issubdtype(param, jnp.inexact):
        return np.dtype(np.complex128 if param.kind == "c" else np.float64)
    return param


def _bound(primitive: Any, params: Mapping[str, Any]) -> Callable[..., Any]:
    """Return the primitive with its parameters, as a function that takes float64."""
    if scatter := _SCATTERS.get(primitive.name):
        if primitive.name == "scatter" and params["update_jaxpr"] is not None:
            raise NotImplementedError("it scatters with a function of its own")
        return functools.partial(scatter, **{k: params[k] for k in _SCATTER_OPTIONS})
    if any(isinstance(param, Jaxpr | ClosedJaxpr) for param in params.values()):
        raise NotImplementedError(f"JAX's {primitive.name} cannot be opened")
    return functools.partial(primitive.bind, **{k: _wide(v) for k, v in params.items()})


def _terms(name: str, params: Mapping[str, Any], operands: Sequence[Value], size: int) -> int:
    """Return about how many terms the longest sum in a primitive has."""
    if name == "conv_general_dilated":
        kernel, output_features = operands[1], params["dimension_numbers"].rhs_spec[0]
        return max(int(kernel.size // kernel.shape[output_features]), 1)
    return int(max(max(x.size // size, *x.shape, 1) for x in operands))


def opaque(
    recording: Recording,
    primitive: Any,
    params: Mapping[str, Any],
    operands: Sequence[Value],
    position: int,
) -> Any:
    """Record the float result at a position as one step, which JAX computes and differentiates."""
    bound, name = _bound(primitive, params), primitive.name
    floats = {k: x for k, x in enumerate(operands) if is_float(x)}
    are_pairs = {k: is_complex(x) for k, x in floats.items()}
    others = [None if k in floats else x.plain for k, x in enumerate(operands)]

    def result(*arrays: Any) -> Any:
        args = list(others)
        for (k, is_pair), x in zip(are_pairs.items(), arrays, strict=True):
            args[k] = lax.complex(x[..., 0], x[..., 1]) if is_pair else x
        y = bound(*args)[position] if primitive.multiple_results else bound(*args)
        return jnp.stack([y.real, y.imag], -1) if is_complex(y) else y

    def gradient(k: int, cotangent: Any, *arrays: Any) -> Any:
        _, pullback = jax.vjp(lambda x: result(*arrays[:k], x, *arrays[k + 1 :]), arrays[k])
        return pullback(cotangent)[0]

    def on_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
        return _in_x64()(lambda *args: np.array(function(*args)))

    arrays = [x.array for x in floats.values()]
    with _in_x64():
        y = jax.eval_shape(result, *(jax.ShapeDtypeStruct(x.shape, np.float64) for x in arrays))
    if y.dtype != np.float64:
        raise NotImplementedError(f"JAX's {name} does not run in float64")
    elementwise = name in _ELEMENTWISE.split()
    return recording.opaque(
        on_numpy(jax.jit(result)),
        on_numpy(jax.jit(gradient, static_argnums=0)),
        arrays,
        y.shape,
        terms=1 if elementwise else _terms(name, params, [*floats.values()], y.size),
        elementwise=elementwise,
    )


def sources(primitive: Any, params: Mapping[str, Any], operands: Sequence[Any]) -> Any:
    """Return where each element of a move's result comes from, by moving numbers.

    The elements of all operands but the indices count from 1. A 0 is filled in.
    """
    numbered, start = [], 1.0
    for x in operands:
        is_index = x.dtype.kind in "iu"
        numbered.append(x if is_index else start + np.arange(x.size).reshape(x.shape))
        start += 0 if is_index else x.size
    filled = {**params, "fill_value": 0} if "fill_value" in params else params
    with _in_x64():
        return np.asarray(_bound(primitive, filled)(*numbered)).astype(np.intp)


def targets(primitive: Any, params: Mapping[str, Any], x: Any, indices: Any, updates: Any) -> Any:
    """Return the element of ``x`` to which a scatter adds each update, or -1 if it drops it."""
    numbers = np.arange(1.0, math.prod(x.shape) + 1).reshape(x.shape)
    added = functools.partial(_bound(primitive, params), numbers, indices)
    with _in_x64():
        (found,) = jax.vjp(added, np.zeros(updates.shape))[1](numbers)
    return np.asarray(found).astype(np.intp) - 1
