"""Normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from xgrad.adapter import Tensor

from .channels import channels_first, channels_last
from .layers import call_layer


def _options(input: Tensor, weight: Tensor, bias: Tensor, eps: float) -> dict[str, Any]:
    return {
        "epsilon": eps,
        "scale": weight is not None,
        "center": bias is not None,
        "dtype": input.dtype.name,
    }


def _filled(input: Tensor, *vectors: tuple[Tensor, float]) -> list[Tensor]:
    """Return each channel vector, or its neutral value if it is absent."""
    return [
        tf.constant(neutral, input.dtype, input.shape[1:2]) if vector is None else vector
        for vector, neutral in vectors
    ]


def _fused_batch_norm(
    input: Tensor, vectors: Sequence[Tensor], training: bool, momentum: float, eps: float
) -> list[Tensor]:
    # Its vectors are float32 also for 16-bit inputs.
    output, *state = tf.compat.v1.nn.fused_batch_norm(
        channels_last(input),
        *[tf.cast(vector, tf.float32) for vector in vectors],
        epsilon=eps,
        is_training=training,
        exponential_avg_factor=momentum,
    )
    return [channels_first(output), *(tf.cast(new, input.dtype) for new in state)]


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
    mean, variance = _filled(input, (running_mean, 0), (running_var, 1))
    if len(input.shape) == 4 and input.dtype != tf.float64:  # What the fused kernel is for.
        vectors = [*_filled(input, (weight, 1), (bias, 0)), mean, variance]
        output, *state = _fused_batch_norm(input, vectors, training, momentum, eps)
    else:
        # Keras weights the old value by momentum, and tracks the biased variance.
        layer = keras.layers.BatchNormalization(
            axis=1, momentum=1 - momentum, **_options(input, weight, bias, eps)
        )
        share = 1 - input.shape[1] / math.prod(input.shape) if training else 1
        output, (mean, biased) = call_layer(
            layer, input, [weight, bias], [mean, variance * share], training=training
        )
        state = [mean, biased / share]
    return output if running_mean is None else (output, *state)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor, bias: Tensor, *, eps: float
) -> Tensor:
    layer = keras.layers.GroupNormalization(num_groups, **_options(input, weight, bias, eps))
    return channels_first(call_layer(layer, channels_last(input), [weight, bias])[0])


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
        raise NotImplementedError("Keras's group normalization has no running statistics")
    return group_norm(input, input.shape[1], weight, bias, eps=eps)


def layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor, bias: Tensor, *, eps: float
) -> Tensor:
    layer = keras.layers.LayerNormalization(
        axis=list(range(-len(normalized_shape), 0)), **_options(input, weight, bias, eps)
    )
    return call_layer(layer, input, [weight, bias])[0]


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor, *, eps: float | None
) -> Tensor:
    if eps is None:  # To Keras it means 1e-7 in every dtype.
        eps = float(np.finfo(np.float64 if input.dtype == tf.float64 else np.float32).eps)
    return keras.ops.rms_normalization(input, weight, list(range(-len(normalized_shape), 0)), eps)


def normalize(input: Tensor, *, p: float, dim: Any, eps: float) -> Tensor:
    if p < 1 or not float(p).is_integer() or (p != 2 and not isinstance(dim, int)):
        raise NotImplementedError(
            "Keras takes whole orders from 1, and several axes only for order 2"
        )
    return keras.ops.normalize(input, dim, int(p), eps)


def local_response_norm(input: Tensor, size: int, *, alpha: float, beta: float, k: float) -> Tensor:
    if size % 2 == 0:
        raise NotImplementedError("tf.nn.lrn takes a radius, and so an odd size")
    # It takes four axes, and its alpha goes with the sum.
    x = tf.reshape(input, (*input.shape[:2], math.prod(input.shape[2:]), 1))
    output = tf.nn.lrn(channels_last(x), size // 2, k, alpha / size, beta)
    return tf.reshape(channels_first(output), input.shape)


BINDINGS = {
    "batch_norm": batch_norm,
    "instance_norm": instance_norm,
    "group_norm": group_norm,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "local_response_norm": local_response_norm,
    "normalize": normalize,
}
