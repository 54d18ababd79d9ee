"""Connectionist temporal classification."""

from __future__ import annotations

import tensorflow as tf

from xgrad.adapter import Tensor

from .losses import reduced


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Tensor:
    if zero_infinity:
        raise NotImplementedError("tf.nn.ctc_loss raises for a target that does not fit")
    # Sparse labels select the fused kernel. Their values are the concatenated targets.
    lengths, longest = tf.reshape(target_lengths, [-1]), targets.shape[-1]
    places = tf.where(tf.sequence_mask(lengths, longest))
    values = targets if len(targets.shape) == 1 else tf.gather_nd(targets, places)
    labels = tf.SparseTensor(places, tf.cast(values, "int32"), (lengths.shape[0], longest))
    frames = tf.cast(tf.reshape(input_lengths, [-1]), "int32")
    logits = log_probs if len(log_probs.shape) == 3 else log_probs[:, None]
    losses = tf.nn.ctc_loss(labels, logits, None, frames, blank_index=blank)
    losses = tf.reshape(losses, target_lengths.shape)
    if reduction == "mean":
        losses /= tf.cast(tf.maximum(target_lengths, 1), losses.dtype)
    return reduced(losses, reduction)


BINDINGS = {"ctc_loss": ctc_loss}
