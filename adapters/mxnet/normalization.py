"""Normalization. MXNet's ops always take a weight and a bias."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xgrad.adapter import Tensor

from .framework import mx
from .hybrid import F
from .reductions import axes_of
from .training import updated


def _vectors(size: int, dtype: Any, *pairs: tuple[Tensor, float]) -> list[Tensor]:
    """Return each tensor as a vector in a dtype, or its neutral value if it is absent."""
    return [
        mx.nd.full(size, neutral, dtype=dtype)
        if x is None
        else F.cast(F.reshape(x, (size,)), dtype)
        for x, neutral in pairs
    ]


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
    def op(*operands: Tensor) -> list[Tensor]:
        # MXNet weights the old value by momentum, and by default overwrites gamma with 1.
        options = {"fix_gamma": False, "use_global_stats": not training}
        with mx.autograd.train_mode():
            return [F.BatchNorm(*operands, momentum=1 - momentum, eps=eps, **options)]

    channels = input.shape[1]
    dtype = np.promote_types(input.dtype, np.float32)  # Also for a float16 input.
    gamma, beta = _vectors(channels, dtype, (weight, 1), (bias, 0))
    if not training and input.dtype == dtype:
        return op(input, gamma, beta, running_mean, running_var)
    if not training and isinstance(input, mx.sym.Symbol):
        raise NotImplementedError("a graph takes running statistics only as float32 variables")
    mean, variance = _vectors(channels, dtype, (running_mean, 0), (running_var, 1))
    if not training:
        return op(input, gamma, beta, mean, variance)
    (output,) = op(input, gamma, beta, *_vectors(channels, dtype, (None, 0), (None, 1)))
    if running_mean is None:
        return output
    share = 1 - channels / math.prod(input.shape)  # MXNet tracks the biased variance.
    operands = [input, gamma, beta, mean, variance * share]
    return output, updated(op, operands, 3), updated(op, operands, 4, 1 / share)


def instance_norm(
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    if running_mean is not None:
        raise NotImplementedError("MXNet's InstanceNorm has no running statistics")
    if input.dtype != np.float32:
        raise NotImplementedError("MXNet's InstanceNorm takes only float32")
    vectors = _vectors(input.shape[1], input.dtype, (weight, 1), (bias, 0))
    return F.InstanceNorm(input, *vectors, eps=eps)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor, bias: Tensor, *, eps: float
) -> Tensor:
    if input.ndim == 2:  # GroupNorm needs a spatial axis.
        wide = group_norm(F.expand_dims(input, 2), num_groups, weight, bias, eps=eps)
        return F.reshape(wide, input.shape)
    # GroupNorm's own weight and bias are per group, not per channel.
    neutral = _vectors(num_groups, input.dtype, (None, 1), (None, 0))
    x = F.GroupNorm(input, *neutral, num_groups=num_groups, eps=eps)
    shape = (1, -1, *[1] * (input.ndim - 2))
    x = x if weight is None else F.broadcast_mul(x, F.reshape(weight, shape))
    return x if bias is None else F.broadcast_add(x, F.reshape(bias, shape))


def layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor, bias: Tensor, *, eps: float
) -> Tensor:
    size = math.prod(normalized_shape)  # LayerNorm takes one axis.
    vectors = _vectors(size, input.dtype, (weight, 1), (bias, 0))
    return F.reshape(F.LayerNorm(F.reshape(input, (-1, size)), *vectors, eps=eps), input.shape)


def normalize(input: Tensor, *, p: float, dim: Any, eps: float) -> Tensor:
    axis, *others = axes_of(input, dim)
    if p != 2 or others:
        raise NotImplementedError("MXNet's L2Normalization takes the order 2 along one axis")
    # It works along the second of three axes, and its eps goes with the squared norm.
    x = F.reshape(input, (math.prod(input.shape[:axis]), input.shape[axis], -1))
    return F.reshape(F.L2Normalization(x, mode="channel", eps=eps**2), input.shape)


def local_response_norm(input: Tensor, size: int, *, alpha: float, beta: float, k: float) -> Tensor:
    if size % 2 == 0 or input.dtype != np.float32:
        raise NotImplementedError("MXNet's LRN takes only an odd size, and float32")
    x = F.reshape(input, (*input.shape[:2], -1, 1))  # It takes four axes.
    return F.reshape(F.LRN(x, alpha=alpha, beta=beta, knorm=k, nsize=size), input.shape)


BINDINGS = {
    "batch_norm": batch_norm,
    "instance_norm": instance_norm,
    "group_norm": group_norm,
    "layer_norm": layer_norm,
    "local_response_norm": local_response_norm,
    "normalize": normalize,
}
