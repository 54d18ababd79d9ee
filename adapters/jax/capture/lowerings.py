"""JAX's basic primitives in NumPy, by their names. Each takes the call and its operands.

Each runs twice: on recording arrays, and on plain ones for the value. That is much quicker
than JAX, which compiles every primitive for every shape.
"""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import lax
from jax import numpy as jnp

from xgrad.adapter import Recording

from . import float64
from .values import Value, is_float

_ON_PLAIN: dict[str, Callable[[Any], Any]] = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "floor": np.floor,
    "round": np.rint,
    "trunc": np.trunc,
}
# Half of bfloat16's significant bits. One rounded number in 16 needs no more than these.
_SHORT_BITS = 4


@dataclass(frozen=True)
class Call:
    """One primitive's call. It has no ``recording`` when it runs on plain arrays."""

    primitive: Any
    params: Mapping[str, Any]
    operands: Sequence[Value]
    result: Any  # The type of the first one.
    recording: Recording | None = None

    def __getitem__(self, name: str) -> Any:
        return self.params[name]

    def apply(self, name: str, x: Any) -> Any:
        return self.recording.apply(name, x) if self.recording else _ON_PLAIN[name](x)


def _unless(condition: object) -> None:
    """Leave a primitive to JAX in a case that its spelling here does not cover."""
    if condition:
        raise NotImplementedError


def _convert(call: Call, x: Any) -> Any:
    source, target = call.operands[0], call.result.dtype
    if not is_float(call.result):
        if target.kind == "b" or not is_float(source):
            return x != 0 if target.kind == "b" else x
        return call.apply("trunc", x)
    if target.itemsize == 1 and call.recording and source.dtype != target:
        wide = is_float(source) and source.dtype.itemsize > 1
        call.recording.computing_in(source.dtype.name if wide else "float32")
        return call.recording.quantized(x, target.name)
    if not (call.recording and is_float(source)):
        return x.astype(float)
    # Each 16-bit dtype has values that the other lacks.
    narrows = source.dtype != target and source.dtype.itemsize >= target.itemsize
    # A number in the source stays a number, which a kernel may or may not round.
    is_number = source.is_literal and not source.shape
    return call.recording.cast(x) if narrows and not is_number else x


def _reduce_precision(call: Call, x: Any) -> Any:
    """A checkpoint reduces its values to the precision that they have."""
    own = jnp.finfo(call.result.dtype)
    _unless(call["exponent_bits"] < own.nexp or call["mantissa_bits"] < own.nmant)
    return x


def _round(call: Call, x: Any) -> Any:
    if call["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN:
        return call.apply("round", x)
    return np.where(x < 0, -call.apply("floor", 0.5 - x), call.apply("floor", x + 0.5))


def _select(call: Call, which: Any, first: Any, *others: Any) -> Any:
    for k, case in enumerate(others, 1):
        first = np.where(which if which.dtype == bool else which == k, case, first)
    return first


def _broadcast(call: Call, x: Any) -> Any:
    sizes, shape = dict(zip(call["broadcast_dimensions"], x.shape, strict=True)), call.result.shape
    return np.broadcast_to(x.reshape([sizes.get(a, 1) for a in range(len(shape))]), shape)


def _reshape(call: Call, x: Any) -> Any:
    order = call["dimensions"]
    return (x if order is None else x.transpose(order)).reshape(call.result.shape)


def _slice(call: Call, x: Any) -> Any:
    strides = call["strides"] or [1] * x.ndim
    return x[(*map(slice, call["start_indices"], call["limit_indices"], strides), ...)]


def _dynamic_slice(call: Call, x: Any, *starts: Any) -> Any:
    sizes = np.array(call["slice_sizes"], int)
    first = np.clip(np.array(starts, int), 0, np.array(x.shape, int) - sizes)
    return x[(*map(slice, first.tolist(), (first + sizes).tolist()), ...)]


def _dot(call: Call, a: Any, b: Any) -> Any:
    _unless(not all(is_float(x) or x.dtype.kind in "iu" for x in call.operands))
    summed, batch = call["dimension_numbers"]
    left = list(string.ascii_letters[: a.ndim])
    right = list(string.ascii_letters[a.ndim : a.ndim + b.ndim])
    for i, j in (*zip(*summed, strict=True), *zip(*batch, strict=True)):
        right[j] = left[i]
    free = [k for k in left + right if (k in left) != (k in right)]
    result = [*(left[i] for i in batch[0]), *free]
    if call.operands[1].is_exponential:
        a, left, b, right = b, right, a, left
    if any(x.is_exponential for x in call.operands):
        # xgrad knows attention by weights that come first and are not transposed. So the
        # values are repeated for a group of heads, if its axis stands before the batch's.
        last = max((i for i, k in enumerate(left) if k in right and k in result), default=0)
        groups = {k: a.shape[i] for i, k in enumerate(left[:last]) if k not in right}
        b, right = np.broadcast_to(b, (*groups.values(), *b.shape)), [*groups, *right]
    equation = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
    return np.einsum(equation, a, b, optimize=True)


def _unrounded(call: Call, operand: Value, x: Any) -> Any:
    """Return an operand, but mark a number as inexact if JAX has rounded it to bfloat16.

    Under ``jit``, 0.1 arrives as 0.1001, while a kernel that computes in float32 uses 0.1.
    Whole numbers and short ones, such as 0.75, are taken as written.
    """
    if not (call.recording and operand.is_literal) or operand.shape:
        return x
    number = float(operand.plain) if operand.dtype == jnp.bfloat16 else 0.0
    is_short = number.is_integer() or (math.frexp(number)[0] * 2**_SHORT_BITS).is_integer()
    return x if is_short else call.recording.constant(math.nextafter(number, number * 2))


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    def lowering(call: Call, *arrays: Any) -> Any:
        pairs = zip(call.operands, arrays, strict=True)
        return function(*(_unrounded(call, *pair) for pair in pairs))

    return lowering


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, x: reduce(x, tuple(call["axes"]))


def _cumulative(accumulate: Callable[..., Any]) -> Callable[..., Any]:
    def lowering(call: Call, x: Any) -> Any:
        axis = call["axis"]
        if call["reverse"]:
            return np.flip(accumulate(np.flip(x, axis), axis), axis)
        return accumulate(x, axis)

    return lowering


def _pooling(reduce: Callable[..., Any], identity: float) -> Callable[..., Any]:
    def lowering(call: Call, x: Any) -> Any:
        _unless(any(n != 1 for n in call["base_dilation"]))
        names = ("window_dimensions", "window_strides", "window_dilation", "padding")
        settings = zip(*(call[name] for name in names), strict=True)
        inside, places = np.True_, np.array(0)
        for k, (width, step, gap, (before, _)) in enumerate(settings):
            starts = np.arange(call.result.shape[k]) * step - before
            along, shape = np.add.outer(starts, np.arange(width) * gap), [1] * (2 * x.ndim)
            shape[k], shape[x.ndim + k] = along.shape
            along, length = along.reshape(shape), x.shape[k]
            inside = inside & (along >= 0) & (along < length)
            places = places * length + along.clip(0, length - 1)
        windows = x.ravel()[places]
        windows = windows if inside.all() else np.where(inside, windows, identity)
        return reduce(windows.reshape(*call.result.shape, -1), -1)

    return lowering


def _sort(call: Call, x: Any, *others: Any) -> Any:
    _unless(not is_float(call.operands[0]) or any(map(is_float, call.operands[1:])))
    return [np.sort(x, call["dimension"])]


def _top(call: Call, x: Any) -> Any:
    axis = call.params.get("axis", -1)
    return [np.take(-np.sort(-x, axis), np.arange(call["k"]), axis)]


def _move(call: Call, *arrays: Any) -> Any:
    places = float64.sources(call.primitive, call.params, [x.plain for x in call.operands])
    parts = [x.ravel() for x in arrays if x.dtype.kind not in "iu"]
    if not places.all():
        fill = call["fill_value"]
        parts.append(np.array([np.nan if fill is None else fill], parts[0].dtype))
    flat = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return flat[(places - 1) % flat.size]


def _scatter_add(call: Call, x: Any, indices: Any, updates: Any) -> Any:
    _unless(not is_float(call.result))
    places = float64.targets(call.primitive, call.params, x, indices, updates).ravel()
    total, kept = x.flatten(), np.flatnonzero(places >= 0)
    np.add.at(total, places[kept], updates.ravel()[kept])
    return total.reshape(x.shape)


def _numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, *arrays: function(*arrays)


def _applying(name: str) -> Callable[..., Any]:
    return lambda call, x: call.apply(name, x)


_SAME_NAME = """
    abs sign square sqrt exp exp2 expm1 log log1p logaddexp sin cos tan sinh cosh tanh
"""
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    **{name: getattr(np, f"logical_{name}") for name in ("and", "or", "xor", "not")},
    **dict.fromkeys(("copy", "name", "sharding_constraint"), lambda x: x),
    **dict.fromkeys(("device_put", "optimization_barrier"), lambda *xs: list(xs)),
    "add_any": np.add,
    "neg": np.negative,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "is_finite": np.isfinite,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "one_minus_square": lambda x: 1 - x * x,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
}

# These are also recorded on integers that come from floats, as quantized values do. For any other
# primitive, such integers are constants.
ON_INTEGERS = frozenset(
    {"convert_element_type", "add", "sub", "mul", "neg", "max", "min", "clamp", "reduce_sum"}
    | {"dot_general", "reshape", "transpose", "broadcast_in_dim", "squeeze", "copy"}
)

# One with several results gives a list, and may leave out the last ones if they are indices.
LOWERINGS: dict[str, Callable[..., Any]] = {
    **{name: _numpy(function) for name, function in _IN_NUMPY.items()},
    **{name: _applying(name) for name in ("erf", "erfc", "floor")},
    **dict.fromkeys(("gather", "scatter", "pad", "dynamic_update_slice", "tile"), _move),
    "add": _arithmetic(np.add),
    "sub": _arithmetic(np.subtract),
    "mul": _arithmetic(np.multiply),
    "div": _arithmetic(np.divide),
    "logistic": _applying("sigmoid"),
    "ceil": lambda call, x: -call.apply("floor", -x),
    "round": _round,
    "rem": lambda call, a, b: a - b * call.apply("trunc", a / b),
    "integer_pow": lambda call, x: x ** call["y"],
    "stop_gradient": lambda call, x: call.recording.held(x) if call.recording else x,
    "convert_element_type": _convert,
    "reduce_precision": _reduce_precision,
    "select_n": _select,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": lambda call, x: x.reshape(call.result.shape),
    "transpose": lambda call, x: np.transpose(x, call["permutation"]),
    "rev": lambda call, x: np.flip(x, tuple(call["dimensions"])),
    "concatenate": lambda call, *xs: np.concatenate(xs, call["dimension"]),
    "stack": lambda call, *xs: np.stack(xs, call["axis"]),
    "unstack": lambda call, x: list(np.moveaxis(x, call["axis"], 0)),
    "split": lambda call, x: np.split(x, np.cumsum(call["sizes"])[:-1].tolist(), call["axis"]),
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "scatter-add": _scatter_add,
    "dot_general": _dot,
    "reduce_sum": _reduction(np.sum),
    "reduce_prod": _reduction(np.prod),
    "reduce_max": _reduction(np.max),
    "reduce_min": _reduction(np.min),
    "reduce_or": _reduction(np.any),
    "reduce_and": _reduction(np.all),
    "cumsum": _cumulative(np.cumsum),
    "cumprod": _cumulative(np.cumprod),
    "cummax": _cumulative(np.maximum.accumulate),
    "cummin": _cumulative(lambda x, axis: -np.maximum.accumulate(-x, axis)),
    "cumlogsumexp": _cumulative(np.logaddexp.accumulate),
    "reduce_window_sum": _pooling(np.sum, 0),
    "reduce_window_max": _pooling(np.max, -np.inf),
    "reduce_window_min": _pooling(np.min, np.inf),
    "sort": _sort,
    "top_k": _top,
}
