"""TensorFlow's basic ops in NumPy, by their raw names. Each takes the call and its inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from xgrad.adapter import Recording, Tensor

from .interception import Op

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@dataclass(frozen=True)
class Call:
    """One op with its real results, and for each input whether it comes from the function's."""

    recording: Recording
    op: Op
    results: Sequence[Tensor]
    computed: Sequence[bool]

    def __getitem__(self, attr: str) -> Any:
        value = self.op.attrs[attr]
        return value.decode() if isinstance(value, bytes) else value

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.results[0].shape)

    @property
    def channels_first(self) -> bool:
        return bool(self["data_format"].startswith("NC"))


def _unless(condition: object) -> None:
    """Leave an op to TensorFlow in a case that its spelling here does not cover."""
    if condition:
        raise NotImplementedError


def _cast(call: Call, x: Any) -> Any:
    source, target = call.op.inputs[0].dtype, call.results[0].dtype
    if target.is_bool:
        return x != 0
    if target == tf.float64 and not call.computed[0]:
        return call.results[0].numpy()  # In float64, a Python number's rounding to float32 shows.
    if not source.is_floating or source == target or source.size < target.size:
        return x.astype(float)
    if target.size > 1:
        return call.recording.cast(x)
    call.recording.computing_in(source.name if source.size > 1 else "float32")
    return call.recording.quantized(x, target.name)


def _power(call: Call, x: Any, exponent: Any) -> Any:
    is_number = not call.computed[1] and not exponent.shape
    return x ** (float(call.op.inputs[1]) if is_number else exponent)


def _elu(x: Any, alpha: float = 1) -> Any:
    below = np.expm1(np.where(x > 0, 0, x))
    return np.where(x > 0, x, below if alpha == 1 else alpha * below)


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def lowering(call: Call, x: Any, axes: Any) -> Any:
        axes = tuple({int(axis) % x.ndim for axis in axes.ravel()}) if x.ndim else ()
        return reduce(x, axes, keepdims=call["keep_dims"]) if axes else x

    return lowering


def _scan(accumulate: Callable[..., Any], identity: float) -> Callable[..., Any]:
    def lowering(call: Call, x: Any, axis: Any) -> Any:
        step = -1 if call["reverse"] else 1
        x = np.moveaxis(x, int(axis), 0)[::step]
        if call["exclusive"]:
            x = np.concatenate([np.full((1, *x.shape[1:]), identity), x])[:-1]
        return np.moveaxis(accumulate(x, 0)[::step], 0, int(axis))

    return lowering


def _softmax(x: Any) -> Any:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def _log_softmax(x: Any) -> Any:
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _cross_entropy(logits: Any, labels: Any) -> list[Any]:
    """The second result is the gradient."""
    return [-(labels * _log_softmax(logits)).sum(-1), _softmax(logits) - labels]


def _sparse_cross_entropy(logits: Any, labels: Any) -> list[Any]:
    one_hot = labels[:, None] == np.arange(logits.shape[-1])
    return [-_log_softmax(logits)[np.arange(len(labels)), labels], _softmax(logits) - one_hot]


def _product(left: str, right: str) -> Callable[..., Any]:
    """Take the names of the attributes that say whether each operand is transposed."""
    return lambda call, a, b: (a.mT if call[left] else a) @ (b.mT if call[right] else b)


def _bias_add(call: Call, x: Any, bias: Any) -> Any:
    return x + (bias.reshape(-1, *[1] * (x.ndim - 2)) if call.channels_first else bias)


def _select(condition: Any, a: Any, b: Any) -> Any:
    """Unlike SelectV2, Select takes a vector as one condition for each row."""
    return np.where(condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim)), a, b)


def _strided_slice(call: Call, x: Any, begin: Any, end: Any, strides: Any) -> Any:
    def index(k: int) -> Any:
        def has(flag: str) -> bool:
            return bool(call[f"{flag}_mask"] >> k & 1)

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        if has("shrink_axis"):
            return int(begin[k])
        start, stop = None if has("begin") else int(begin[k]), None if has("end") else int(end[k])
        return slice(start, stop, int(strides[k]))

    return x[tuple(map(index, range(len(begin))))]


def _slice(call: Call, x: Any, begin: Any, size: Any) -> Any:
    return x[tuple(slice(a, a + n) for a, n in zip(begin.tolist(), call.shape, strict=True))]


def _split(call: Call, x: Any, axis: Any) -> list[Any]:
    ends = np.cumsum([y.shape[int(axis)] for y in call.results])
    return list(np.split(x, ends[:-1].tolist(), int(axis)))


def _gather(call: Call, x: Any, indices: Any, axis: Any) -> Any:
    # On a GPU, an index that is out of range gives zeros.
    _unless(call["batch_dims"] or ((indices < 0) | (indices >= x.shape[int(axis)])).any())
    return np.take(x, indices, int(axis))


def _windows(call: Call, x: Any) -> tuple[Any, Any, tuple[int, ...]]:
    """Return a pooling's windows, which of their places are not padding, and their axes.

    The channels come first, and the axes within a window last.
    """
    count, first = x.ndim - 2, 2 if call.channels_first else 1
    spatial = range(first, first + count)
    sizes, strides = call["ksize"], call["strides"]
    _unless(any(sizes[a] * strides[a] > 1 for a in range(x.ndim) if a not in spatial))
    inside, places = np.True_, np.array(0)
    for k, axis in enumerate(spatial):
        length, starts = x.shape[axis], np.arange(call.shape[axis]) * strides[axis]
        if call["padding"] == "SAME":
            starts -= max(starts[-1] + sizes[axis] - length, 0) // 2
        elif call["padding"] == "EXPLICIT":
            starts -= call["explicit_paddings"][2 * axis]
        shape = [1] * (2 * count)
        shape[k], shape[count + k] = len(starts), sizes[axis]
        along = np.add.outer(starts, np.arange(sizes[axis])).reshape(shape)
        inside = inside & (along >= 0) & (along < length)
        places = places * length + along.clip(0, length - 1)
    x = x if call.channels_first else np.moveaxis(x, -1, 1)
    return x.reshape(*x.shape[:2], -1)[..., places], inside, tuple(range(-count, 0))


def _max_pool(call: Call, x: Any) -> Any:
    windows, inside, axes = _windows(call, x)
    pooled = (windows if inside.all() else np.where(inside, windows, -np.inf)).max(axes)
    return pooled if call.channels_first else np.moveaxis(pooled, 1, -1)


def _average_pool(call: Call, x: Any) -> Any:
    windows, inside, axes = _windows(call, x)
    if inside.all():
        pooled = windows.mean(axes)
    else:
        pooled = np.where(inside, windows, 0).sum(axes) / inside.sum(axes)
    return pooled if call.channels_first else np.moveaxis(pooled, 1, -1)


def _resized(call: Call, x: Any, size: Any) -> Any:
    """These have only float32 results. Resizing an identity matrix gives an axis's weights."""
    rows, columns = (
        call.op.run(tf.eye(n)[None, :, None], tf.constant([m, 1]))[0].numpy()[0, :, 0]
        for n, m in zip(x.shape[1:3], size.tolist(), strict=True)
    )
    return np.einsum("bhwc,ih,jw->bijc", x, rows, columns)


def _top(call: Call, x: Any, k: Any) -> Any:
    _unless(not call["sorted"])
    return -np.sort(-x, -1)[..., : int(k)]


def _numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, *inputs: function(*inputs)


def _primitive(name: str) -> Callable[..., Any]:
    return lambda call, x: call.recording.apply(name, x)


_SAME_NAME = """
    Abs Sqrt Square Reciprocal Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Sign Maximum Minimum
    IsNan IsInf IsFinite Greater Less Equal Add
"""
_RESHAPES = "Identity Snapshot EnsureShape CheckNumerics Reshape Squeeze ExpandDims"
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in _SAME_NAME.split()},
    **{
        f"A{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    **{f"Logical{name}": getattr(np, f"logical_{name.lower()}") for name in ("And", "Or", "Not")},
    **dict.fromkeys(_RESHAPES.split(), lambda x, *_: x),
    "IdentityN": list,
    "AddV2": np.add,
    "AddN": lambda xs: functools.reduce(np.add, xs),
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Div": np.divide,
    "DivNoNan": lambda a, b: np.where(b == 0, 0, a / np.where(b == 0, 1, b)),
    "Neg": np.negative,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "SquaredDifference": lambda a, b: np.square(a - b),
    "GreaterEqual": np.greater_equal,
    "LessEqual": np.less_equal,
    "NotEqual": np.not_equal,
    "Select": _select,
    "SelectV2": np.where,
    "ClipByValue": np.clip,
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Elu": _elu,
    "Selu": lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "SparseSoftmaxCrossEntropyWithLogits": _sparse_cross_entropy,
    "L2Loss": lambda x: (x * x).sum() / 2,
    "ReluGrad": lambda g, x: np.where(x > 0, g, 0),
    "TanhGrad": lambda y, g: g * (1 - y * y),
    "SigmoidGrad": lambda y, g: g * y * (1 - y),
    "Transpose": lambda x, order: x.transpose(order.tolist()),
    "ConcatV2": lambda xs, axis: np.concatenate(xs, int(axis)),
    "Tile": lambda x, counts: np.tile(x, counts.tolist()),
    "ReverseV2": lambda x, axes: np.flip(x, tuple(axes.tolist())),
    "Pad": lambda x, widths: np.pad(x, widths.tolist()),
}

# One may give its results in any shape of the right size, and leave out those that are indices.
LOWERINGS: dict[str, Callable[..., Any]] = {
    **{name: _numpy(function) for name, function in _IN_NUMPY.items()},
    **{name: _primitive(name.lower()) for name in ("Sigmoid", "Erf", "Erfc", "Floor", "Round")},
    "Rint": _primitive("round"),
    "Ceil": lambda call, x: -call.recording.apply("floor", -x),
    "Cast": _cast,
    "StopGradient": lambda call, x: x if x.dtype == bool else call.recording.held(x),
    "Pow": _power,
    "LeakyRelu": lambda call, x: np.where(x > 0, x, call["alpha"] * x),
    **{
        name: _reduction(getattr(np, name.lower()))
        for name in ("Sum", "Mean", "Prod", "Max", "Min", "Any", "All")
    },
    "Cumsum": _scan(np.cumsum, 0),
    "Cumprod": _scan(np.cumprod, 1),
    "TopKV2": _top,
    "MatMul": _product("transpose_a", "transpose_b"),
    **{f"BatchMatMul{version}": _product("adj_x", "adj_y") for version in ("", "V2", "V3")},
    "Einsum": lambda call, xs: np.einsum(call["equation"], *xs),
    "BiasAdd": _bias_add,
    "Fill": lambda call, shape, x: np.broadcast_to(x, call.shape),
    "BroadcastTo": lambda call, x, shape: np.broadcast_to(x, call.shape),
    "Pack": lambda call, xs: np.stack(xs, call["axis"]),
    "Unpack": lambda call, x: list(np.moveaxis(x, call["axis"], 0)),
    "Split": lambda call, axis, x: _split(call, x, axis),
    "SplitV": lambda call, x, sizes, axis: _split(call, x, axis),
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "GatherV2": _gather,
    **dict.fromkeys(("MaxPool", "MaxPool3D"), _max_pool),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), _average_pool),
    **dict.fromkeys(("ResizeBilinear", "ResizeBicubic"), _resized),
}

_MOVES = """
    ConcatV2 Split SplitV GatherV2 GatherNd PadV2 MirrorPad Roll ReverseSequence OneHot
    SpaceToBatchND BatchToSpaceND SpaceToDepth DepthToSpace ExtractImagePatches
    ResizeNearestNeighbor MatrixBandPart MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3
    StridedSliceGrad TensorScatterUpdate TensorStridedSliceUpdate DynamicStitch
"""
# Ops that only move elements or fill in zeros, for the cases that have no spelling above.
MOVES = frozenset(_MOVES.split())

_ELEMENTWISE = """
    Lgamma Digamma Polygamma Zeta Igamma Igammac Betainc Erfinv Ndtri BesselI0 BesselI0e BesselI1
    BesselI1e Xlogy Xlog1py Xdivy MulNoNan FloorMod FloorDiv SqrtGrad RsqrtGrad ReciprocalGrad
    Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad
"""
# Ops without a spelling, in which each element depends only on those at its own place.
ELEMENTWISE = frozenset(_ELEMENTWISE.split())
