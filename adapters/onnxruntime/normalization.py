"""Normalization. ONNX always takes a scale, and mostly a shift."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from xgrad.adapter import Tensor

from .operators import run
from .primitives import reshape


def _affine(input: Tensor, shape: Sequence[int], weight: Tensor, bias: Tensor) -> list[Tensor]:
    pairs = ((weight, 1), (bias, 0))
    return [np.full(shape, usual, input.dtype) if x is None else x for x, usual in pairs]


def batch_norm(
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    channels = input.shape[1:2]
    var, mean = _affine(input, channels, running_var, running_mean)
    operands = [input, *_affine(input, channels, weight, bias)]
    if not training:
        return run("BatchNormalization", *operands, mean, var, epsilon=float(eps))
    # ONNX's momentum weights the old value, and its running variance is biased.
    options = {"epsilon": float(eps), "momentum": 1.0 - momentum, "training_mode": 1}
    count = math.prod(input.shape) // channels[0]
    if not count and running_mean is not None:
        raise NotImplementedError("ONNX gives an empty batch no statistics")
    bessel = count / max(count - 1, 1)
    biased = (var / bessel).astype(var.dtype)
    y, mean, biased = run("BatchNormalization", *operands, mean, biased, outputs=3, **options)
    return y if running_mean is None else (y, mean, (biased * bessel).astype(var.dtype))


def instance_norm(
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    eps: float,
    **tracking: Any,
) -> Tensor:
    if running_mean is not None:
        raise NotImplementedError("InstanceNormalization keeps no running statistics")
    affine = _affine(input, input.shape[1:2], weight, bias)
    return run("InstanceNormalization", input, *affine, epsilon=float(eps))


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor, bias: Tensor, *, eps: float
) -> Tensor:
    affine = _affine(input, input.shape[1:2], weight, bias)
    options = {"num_groups": num_groups, "epsilon": float(eps), "stash_type": _stash(input)}
    return run("GroupNormalization", input, *affine, **options)


def _stash(input: Tensor) -> int:
    """Return the number of the type that statistics are held in. By default it is float32."""
    return int(TensorProto.DOUBLE if input.dtype == np.float64 else TensorProto.FLOAT)


def layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor, bias: Tensor, *, eps: float
) -> Tensor:
    scale, _ = _affine(input, normalized_shape, weight, bias)
    axis = -len(normalized_shape)
    return run("LayerNormalization", input, scale, bias, axis=axis, epsilon=float(eps))


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor, *, eps: float | None
) -> Tensor:
    scale, _ = _affine(input, normalized_shape, weight, None)
    if eps is None:
        eps = float(np.finfo("float64" if input.dtype == np.float64 else "float32").eps)
    axis = -len(normalized_shape)
    return run("RMSNormalization", input, scale, axis=axis, epsilon=float(eps), opset=23)


def local_response_norm(input: Tensor, size: int, *, alpha: float, beta: float, k: float) -> Tensor:
    if size % 2 == 0:
        raise NotImplementedError("LRN's kernel takes only an odd size")
    images = reshape(input, (*input.shape[:2], math.prod(input.shape[2:]), 1))
    y = run("LRN", images, size=size, alpha=float(alpha), beta=float(beta), bias=float(k))
    return reshape(y, input.shape)


BINDINGS = {
    "batch_norm": batch_norm,
    "instance_norm": instance_norm,
    "group_norm": group_norm,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "local_response_norm": local_response_norm,
}
