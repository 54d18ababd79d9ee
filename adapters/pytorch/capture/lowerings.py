"""PyTorch's basic ops in NumPy, by their ATen names. Each takes the call and its arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from xgrad.adapter import Recording, Tensor, per_axis


@dataclass(frozen=True)
class Call:
    """One op's arguments as arrays, with the real ``tensors`` and ``results`` beside them."""

    recording: Recording
    op: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    tensors: Sequence[Any]
    results: Sequence[Tensor]

    def named(self, name: str, default: Any = None) -> Any:
        names = (argument.name for argument in self.op._schema.arguments)
        return {**dict(zip(names, self.args, strict=False)), **self.kwargs}.get(name, default)

    @property
    def is_finite(self) -> bool:
        return bool(self.results[0].isfinite().all())


def _unless(condition: object) -> None:
    """Leave an op to its decomposition in a case that its spelling here does not cover."""
    if condition:
        raise NotImplementedError


def _axes(x: Any, dim: int | Sequence[int] | None) -> tuple[int, ...] | None:
    return None if dim is None or dim == [] or not x.ndim else tuple(np.atleast_1d(dim).tolist())


def _times(factor: Any, x: Any) -> Any:
    return x if factor == 1 else factor * x


def _number(call: Call, x: Any) -> Any:
    """Return an operand as floats, since NumPy adds and multiplies masks as truth values."""
    return x if call.results[0].dtype is torch.bool else call.recording.constant(x).astype(float)


def _converted(call: Call, x: Any, source: Any) -> Any:
    result = call.results[0]
    if not result.is_floating_point():
        if result.dtype is torch.bool:
            return x != 0
        return np.broadcast_to(call.recording.apply("trunc", _number(call, x)), tuple(result.shape))
    # Each 16-bit dtype has values that the other lacks.
    dtype = getattr(source, "dtype", None)
    narrows = dtype != result.dtype and getattr(source, "itemsize", 8) >= result.itemsize
    x = np.broadcast_to(_number(call, x), tuple(result.shape))
    if narrows and result.itemsize == 1:
        return _quantized(call, x, source)
    return call.recording.cast(x) if narrows else x


def _quantized(call: Call, x: Any, source: Any) -> Any:
    dtype = call.results[0].dtype
    computed_in = getattr(source, "dtype", None)
    wide = computed_in is not None and computed_in.is_floating_point and computed_in.itemsize > 1
    call.recording.computing_in(str(computed_in).removeprefix("torch.") if wide else "float32")
    largest = torch.finfo(dtype).max
    # Some releases give the largest value for one beyond it, where others give NaN.
    if torch.tensor(2 * largest).to(dtype).item() == largest:
        x = np.where(call.recording.held(abs(x)) > 1.02 * largest, np.clip(x, -largest, largest), x)
    return call.recording.quantized(x, str(dtype).removeprefix("torch."))


def _divide(call: Call, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    return _ROUNDED[rounding_mode](call, a / b) if rounding_mode else a / b


def _floor(call: Call, x: Any) -> Any:
    return call.recording.apply("floor", x)


_ROUNDED: dict[str, Callable[[Call, Any], Any]] = {
    "floor": _floor,
    "ceil": lambda call, x: -_floor(call, -x),
    "trunc": lambda call, x: call.recording.apply("trunc", x),
}


def _round(call: Call, x: Any, decimals: int = 0) -> Any:
    _unless(decimals)
    return call.recording.apply("round", x)


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def lowering(
        call: Call, x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None
    ) -> Any:
        _unless(not x.size)
        return reduce(_number(call, x), _axes(x, dim), keepdims=keepdim)

    return lowering


def _extreme(reduce: Callable[..., Any], pair: Callable[..., Any]) -> Callable[..., Any]:
    """``max`` and ``min`` take an axis or another tensor."""

    def lowering(call: Call, x: Any, other: Any = None, keepdim: bool = False, **_: Any) -> Any:
        is_tensor = hasattr(other, "shape")
        return pair(x, other) if is_tensor else _reduction(reduce)(call, x, other, keepdim)

    return lowering


def _scan(accumulate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, x, dim, dtype=None: accumulate(np.atleast_1d(_number(call, x)), dim)


def _variance(
    call: Call, x: Any, dim: Any = None, *, correction: Any = 1, keepdim: bool = False
) -> Any:
    _unless(not x.size)
    return np.var(x, _axes(x, dim), ddof=1 if correction is None else correction, keepdims=keepdim)


def _softmax(x: Any, axis: int) -> Any:
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def _guarded_softmax(x: Any, axis: int) -> Any:
    """Give zeros for a row that is masked throughout."""
    empty = x.max(axis, keepdims=True) == -np.inf
    return np.where(empty, 0, _softmax(np.where(empty, 0, x), axis))


def _safe_softmax(call: Call, x: Any, dim: int, dtype: Any = None) -> Any:
    has_empty_rows = bool((call.results[0].sum(dim) == 0).any())
    return (_guarded_softmax if has_empty_rows else _softmax)(np.atleast_1d(x), dim)


def _log_softmax(call: Call, x: Any, dim: int, half_to_float: bool) -> Any:
    shifted = (x := np.atleast_1d(x)) - x.max(dim, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


def _logsumexp(call: Call, x: Any, dim: Any, keepdim: bool = False) -> Any:
    _unless(not call.is_finite)
    top = x.max(axes := _axes(x, dim), keepdims=True)
    return top + np.log(np.exp(x - top).sum(axes, keepdims=True))


def _attention(call: Call, query: Any, key: Any, value: Any, *_: Any, **__: Any) -> Any:
    _unless(call.named("dropout_p"))
    if (groups := query.shape[-3] // key.shape[-3]) > 1:
        key, value = np.repeat(key, groups, -3), np.repeat(value, groups, -3)
    scale = call.named("scale")
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if (mask := call.named("attn_mask", call.named("attn_bias"))) is not None:
        scores = scores + mask
    if call.named("is_causal"):
        scores = np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf)
    has_empty_rows = mask is not None and bool((call.results[0] == 0).all(-1).any())
    return (_guarded_softmax if has_empty_rows else _softmax)(scores, -1) @ value


def _add_product(call: Call, bias: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    _unless(not a.size)
    return _times(alpha, a @ b) + _times(beta, bias) if beta else _times(alpha, a @ b)


def _product(call: Call, a: Any, b: Any) -> Any:
    return _add_product(call, None, a, b, 0)


def _grouped_product(call: Call, a: Any, b: Any, offs: Any = None, *_: Any, **__: Any) -> Any:
    """Each group of rows, up to its offset, has a matrix of its own. Later rows are not written."""
    _unless(call.named("bias") is not None or offs is None or (a.ndim, b.ndim) != (2, 3))
    groups = zip([0, *offs], offs, strict=False)
    parts = [a[start:end] @ b[k] for k, (start, end) in enumerate(groups) if end > start]
    return np.concatenate([*parts, np.zeros((len(a) - offs[-1], b.shape[-1]))])


def _scaled_product(
    call: Call, a: Any, b: Any, scale_a: Any, scale_b: Any, *_: Any, **__: Any
) -> Any:
    """Each scale is for the whole matrix, or for each row of ``a`` and each column of ``b``."""
    by_lines = scale_a.size in (1, a.shape[0]) and scale_b.size in (1, b.shape[1])
    _unless(not by_lines or call.named("scale_result") is not None)
    if is_float8 := call.results[0].itemsize == 1:
        call.recording.computing_in("float32")
    product = a @ b * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)
    product = product if call.named("bias") is None else product + call.named("bias")
    return _quantized(call, product, None) if is_float8 else product


def _max_pool(axes: int) -> Callable[..., Any]:
    def lowering(
        call: Call,
        x: Any,
        size: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> Any:
        settings = (per_axis(one, axes) for one in (size, stride or size, padding, dilation))
        counts, inside, places = call.results[0].shape[-axes:], np.True_, np.array(0)
        for k, (width, step, pad, gap) in enumerate(zip(*settings, strict=True)):
            along = np.add.outer(np.arange(counts[k]) * step - pad, np.arange(width) * gap)
            shape, length = [1] * (2 * axes), x.shape[k - axes]
            shape[k], shape[axes + k] = along.shape
            along = along.reshape(shape)
            inside = inside & (along >= 0) & (along < length)
            places = places * length + along.clip(0, length - 1)
        windows = x.reshape(*x.shape[:-axes], -1)[..., places]
        return np.where(inside, windows, -np.inf).max(tuple(range(-axes, 0)))

    return lowering


def _sorted(call: Call, x: Any, *_: Any, **__: Any) -> Any:
    x, axis = np.atleast_1d(x), call.named("dim", -1)
    return -np.sort(-x, axis) if call.named("descending") else np.sort(x, axis)


def _top(
    call: Call, x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    _unless(not sorted)
    x = np.atleast_1d(x)
    return np.take(-np.sort(-x, dim) if largest else np.sort(x, dim), np.arange(k), dim)


def _kth(call: Call, x: Any, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return np.take(np.sort(np.atleast_1d(x), dim), [k - 1], dim)


def _median(call: Call, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    _unless(not call.is_finite)
    x, dim = (x.ravel(), 0) if dim is None or not x.ndim else (x, dim)
    return _kth(call, x, (x.shape[dim] + 1) // 2, dim)


def _embedding(
    call: Call,
    table: Any,
    ids: Any,
    padding_idx: int = -1,
    by_frequency: bool = False,
    sparse: bool = False,
) -> Any:
    rows = table[ids]
    is_padding = (ids == padding_idx)[..., None]
    return np.where(is_padding, call.recording.held(rows), rows) if is_padding.any() else rows


def _dropout(call: Call, x: Any, p: float, train: bool | None) -> Any:
    kept = call.results[1].cpu().numpy()
    return x if train is False else np.where(kept, x / ((1 - p) or 1), 0)


def _numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, *args, **kwargs: function(*args, **kwargs)


def _primitive(name: str) -> Callable[..., Any]:
    return lambda call, x: call.recording.apply(name, x)


_SAME_NAME = """
    abs sqrt reciprocal exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan sinh cosh tanh
    sign maximum minimum isnan isinf logical_and logical_or logical_xor logical_not where
"""
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    **{f"bitwise_{name}": getattr(np, f"logical_{name}") for name in ("and", "or", "xor", "not")},
    "neg": np.negative,
    "sgn": np.sign,
    "pow": np.power,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "relu": lambda x: np.maximum(x, 0),
    "clamp": lambda x, min=None, max=None: np.clip(x, min, max),
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "clone": lambda x, memory_format=None: x,
    "masked_fill": lambda x, mask, value: np.where(mask, value, x),
    "cat": lambda xs, dim=0: np.concatenate([x for x in xs if x.size], dim),
    "stack": lambda xs, dim=0: np.stack(xs, dim),
    "_softmax": lambda x, dim, half_to_float: _softmax(np.atleast_1d(x), dim),
}
_ATTENTIONS = (
    "flash_attention_for_cpu",
    "flash_attention",
    "efficient_attention",
    "cudnn_attention",
)

# One may give its results in any shape of the right size, and leave out those that are indices.
LOWERINGS: dict[str, Callable[..., Any]] = {
    **{name: _numpy(function) for name, function in _IN_NUMPY.items()},
    **{name: _primitive(name) for name in ("sigmoid", "erf", "erfc")},
    **_ROUNDED,
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "_int_mm"), _product),
    "_grouped_mm": _grouped_product,
    "_scaled_mm": _scaled_product,
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), _add_product),
    **{f"_scaled_dot_product_{name}": _attention for name in _ATTENTIONS},
    "add": lambda call, a, b, alpha=1: _number(call, a) + _times(alpha, b),
    "sub": lambda call, a, b, alpha=1: _number(call, a) - _times(alpha, b),
    "rsub": lambda call, a, b, alpha=1: b - _times(alpha, _number(call, a)),
    "mul": lambda call, a, b: _number(call, a) * b,
    "div": _divide,
    "round": _round,
    "_to_copy": lambda call, x, **_: _converted(call, x, call.tensors[0]),
    "copy": lambda call, _, x, non_blocking=False: _converted(call, x, call.tensors[1]),
    "fill": lambda call, _, x: _converted(call, x, call.tensors[1]),
    "zero": lambda call, x: np.zeros(x.shape, x.dtype),
    "sum": _reduction(np.sum),
    "mean": _reduction(np.mean),
    "prod": _reduction(np.prod),
    "amax": _reduction(np.max),
    "amin": _reduction(np.min),
    "max": _extreme(np.max, np.maximum),
    "min": _extreme(np.min, np.minimum),
    "var": _variance,
    "var_mean": lambda call, x, dim=None, **kwargs: (
        _variance(call, x, dim, **kwargs),
        x.mean(_axes(x, dim)),
    ),
    "cumsum": _scan(np.cumsum),
    "cumprod": _scan(np.cumprod),
    "cummax": _scan(np.maximum.accumulate),
    "cummin": _scan(lambda x, axis: -np.maximum.accumulate(-x, axis)),
    "logcumsumexp": _scan(np.logaddexp.accumulate),
    "logsumexp": _logsumexp,
    "_log_softmax": _log_softmax,
    "_safe_softmax": _safe_softmax,
    "max_pool2d_with_indices": _max_pool(2),
    "max_pool3d_with_indices": _max_pool(3),
    "sort": _sorted,
    "topk": _top,
    "kthvalue": _kth,
    "median": _median,
    "embedding": _embedding,
    "native_dropout": _dropout,
}

# These are also recorded on integers that come from floats, as quantized values do. For any other
# op, such integers are constants.
ON_INTEGERS = frozenset(
    {
        "_to_copy",
        "copy",
        "clone",
        "add",
        "sub",
        "mul",
        "neg",
        "clamp",
        "sum",
        "mm",
        "bmm",
        "_int_mm",
    }
)

_ALWAYS_MOVE = """
    index _unsafe_index index_select gather take masked_select flip roll repeat tril triu im2col
    index_copy masked_scatter slice_scatter select_scatter diagonal_scatter diag_embed
    slice_backward select_backward diagonal_backward pixel_shuffle pixel_unshuffle channel_shuffle
"""

# Ops that only move elements or fill in zeros, each with the condition under which it does.
MOVES: dict[str, Callable[[Call], bool]] = {
    **dict.fromkeys(_ALWAYS_MOVE.split(), lambda call: True),
    **{
        f"{kind}{n}d": lambda call: True
        for kind in ("reflection_pad", "replication_pad", "upsample_nearest")
        for n in (1, 2, 3)
    },
    "constant_pad_nd": lambda call: not call.named("value"),
    "index_put": lambda call: not call.named("accumulate"),
    "scatter": lambda call: call.named("src") is not None and not call.named("reduce"),
}
