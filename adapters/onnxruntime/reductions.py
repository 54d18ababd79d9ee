"""Reductions, scans, the softmax family and losses."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from xgrad.adapter import Tensor

from .operators import integers, run
from .primitives import cast, reshape

_NORMS = {1: "ReduceL1", 2: "ReduceL2"}


def _along_axes(op: Callable[[Tensor], Tensor], input: Tensor, dtype: str | None) -> Tensor:
    """PyTorch lets a scalar have an axis 0, and ONNX does not."""
    x = cast(input, dtype) if dtype else input
    return op(x) if x.ndim else reshape(op(reshape(x, (1,))), ())


def reduce(op: str, input: Tensor, *, dim: Any, keepdim: bool, dtype: str | None = None) -> Tensor:
    axes = integers([dim] if isinstance(dim, int) else dim or [])
    return _along_axes(lambda x: run(op, x, axes, keepdims=int(keepdim)), input, dtype)


def vector_norm(x: Tensor, *, ord: float, **options: Any) -> Tensor:
    if ord not in _NORMS:
        raise NotImplementedError("ONNX has norms only of the orders 1 and 2")
    return reduce(_NORMS[int(ord)], x, **options)


def scan(op: str, opset: int, input: Tensor, *, dim: int, dtype: str | None = None) -> Tensor:
    return _along_axes(lambda x: run(op, x, integers(dim), opset=opset), input, dtype)


def softmax(op: str, input: Tensor, *, dim: int, dtype: str | None = None) -> Tensor:
    return _along_axes(partial(run, op, axis=dim), input, dtype)


def class_loss(
    op: str,
    input: Tensor,
    target: Tensor,
    weight: Tensor,
    *,
    label_smoothing: float = 0,
    **options: Any,
) -> Tensor:
    if label_smoothing or target.dtype.kind != "i":
        raise NotImplementedError(f"{op} takes only class indices, with no smoothing")
    if input.ndim > 1:
        return run(op, input, target, weight, **options)
    batch = reshape(input, (1, math.prod(input.shape))), reshape(target, (1,))
    return reshape(run(op, *batch, weight, **options), ())


BINDINGS: dict[str, Callable[..., Any]] = {
    "sum": partial(reduce, "ReduceSum"),
    "mean": partial(reduce, "ReduceMean"),
    "prod": partial(reduce, "ReduceProd"),
    "amax": partial(reduce, "ReduceMax"),
    "amin": partial(reduce, "ReduceMin"),
    "logsumexp": partial(reduce, "ReduceLogSumExp"),
    "vector_norm": vector_norm,
    "cumsum": partial(scan, "CumSum", 21),
    "cumprod": partial(scan, "CumProd", 26),
    "softmax": partial(softmax, "Softmax"),
    "log_softmax": partial(softmax, "LogSoftmax"),
    "cross_entropy": partial(class_loss, "SoftmaxCrossEntropyLoss"),
    "nll_loss": partial(class_loss, "NegativeLogLikelihoodLoss"),
}
