"""Losses and penalties.

Keras's loss classes compute in float32, so these call its functions. Its cross-entropy of
probabilities first divides them by their sum, and so is not ``soft_cross_entropy``.
"""

from __future__ import annotations

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from xgrad.adapter import Tensor


def reduced(losses: Tensor, reduction: str, weight: Tensor = None) -> Tensor:
    losses = losses if weight is None else losses * weight
    return losses if reduction == "none" else getattr(keras.ops, reduction)(losses)


def _each(loss: Callable[..., Tensor], input: Tensor, target: Tensor, **options: float) -> Tensor:
    """Keras takes the target first, and reduces the last axis."""
    return loss(target[..., None], input[..., None], **options)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor,
    *,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
) -> Tensor:
    logits = keras.ops.moveaxis(input, min(1, len(input.shape) - 1), -1)
    if target.shape == input.shape:
        if weight is not None:
            raise NotImplementedError("Keras weights samples, not the classes of a soft label")
        shares = keras.ops.moveaxis(target, min(1, len(input.shape) - 1), -1)
        losses = keras.losses.categorical_crossentropy(shares, logits, True, label_smoothing)
        return reduced(losses, reduction)
    kept = target != ignore_index
    labels = tf.where(kept, target, tf.zeros_like(target))  # Labels out of range would raise.
    if not label_smoothing:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    elif weight is None:
        one_hot = tf.one_hot(labels, logits.shape[-1], dtype=input.dtype)
        losses = keras.losses.categorical_crossentropy(one_hot, logits, True, label_smoothing)
    else:
        raise NotImplementedError("Keras weights samples, not the classes of a smoothed label")
    shares = tf.cast(kept, input.dtype)
    shares = shares if weight is None else shares * tf.gather(weight, labels)
    if reduction == "mean":
        return reduced(losses, "mean", shares) / reduced(shares, "mean")
    return reduced(losses, reduction, shares)


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor, *, reduction: str
) -> Tensor:
    return reduced(_each(keras.losses.binary_crossentropy, input, target), reduction, weight)


def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor, *, reduction: str, pos_weight: Tensor
) -> Tensor:
    if pos_weight is None:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(target, input)
    else:
        losses = tf.nn.weighted_cross_entropy_with_logits(target, input, pos_weight)
    return reduced(losses, reduction, weight)


def kl_div(input: Tensor, target: Tensor, *, reduction: str, log_target: bool) -> Tensor:
    # Keras takes probabilities on both sides.
    target = tf.exp(target) if log_target else target
    losses = _each(keras.losses.kl_divergence, tf.exp(input), target)
    if reduction == "batchmean":
        return reduced(losses, "sum") / input.shape[0]
    return reduced(losses, reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    return reduced(_each(keras.losses.mean_absolute_error, input, target), reduction)


def mse_loss(input: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    return reduced(_each(keras.losses.mean_squared_error, input, target), reduction)


def huber_loss(input: Tensor, target: Tensor, *, reduction: str, delta: float) -> Tensor:
    return reduced(_each(keras.losses.huber, input, target, delta=delta), reduction)


def smooth_l1_loss(input: Tensor, target: Tensor, *, reduction: str, beta: float) -> Tensor:
    if not beta:
        return l1_loss(input, target, reduction=reduction)
    return reduced(_each(keras.losses.huber, input, target, delta=beta) / beta, reduction)


def cosine_similarity(x1: Tensor, x2: Tensor, *, dim: int, eps: float) -> Tensor:
    # keras.losses.cosine_similarity is this, negated and with a fixed eps.
    shape = np.broadcast_shapes(tuple(x1.shape), tuple(x2.shape))
    a, b = (keras.ops.normalize(tf.broadcast_to(x, shape), dim, epsilon=eps) for x in (x1, x2))
    return keras.ops.sum(a * b, dim)


BINDINGS = {
    "cross_entropy": cross_entropy,
    "binary_cross_entropy": binary_cross_entropy,
    "binary_cross_entropy_with_logits": binary_cross_entropy_with_logits,
    "kl_div": kl_div,
    "l1_loss": l1_loss,
    "mse_loss": mse_loss,
    "huber_loss": huber_loss,
    "smooth_l1_loss": smooth_l1_loss,
    "cosine_similarity": cosine_similarity,
    "l1_penalty": lambda weight, *, strength: keras.regularizers.L1(strength)(weight),
    # Keras does not halve the sum of squares.
    "l2_penalty": lambda weight, *, strength: keras.regularizers.L2(strength / 2)(weight),
}
