"""Attention."""

from __future__ import annotations

import math

import tensorflow as tf
from keras import ops

from xgrad.adapter import Tensor


def _swapped(x: Tensor) -> Tensor:
    """Keras needs a batch axis, and has positions before heads."""
    return tf.transpose(x if len(x.shape) == 4 else x[None], (0, 2, 1, 3))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    *,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    if len(query.shape) < len(key.shape):  # It does not broadcast a batch.
        query = tf.broadcast_to(query, (key.shape[0], *query.shape))

    def attended(**mask: Tensor) -> Tensor:
        # Keras groups heads unasked, and calls an additive mask a bias.
        operands = [_swapped(x) for x in (query, key, value)]
        output = ops.dot_product_attention(*operands, **mask, scale=scale, is_causal=is_causal)
        return _swapped(output) if len(query.shape) == 4 else _swapped(output)[0]

    if attn_mask is None:
        return attended()
    # A query that may see no key would get the values' mean, or under a bias NaN.
    zero = tf.zeros((), query.dtype)
    if attn_mask.dtype == tf.bool:
        return tf.where(tf.reduce_any(attn_mask, -1, True), attended(mask=attn_mask), zero)
    blind = tf.reduce_all(attn_mask == -math.inf, -1, True)
    return tf.where(blind, zero, attended(bias=tf.where(blind, zero, attn_mask)))


BINDINGS = {"scaled_dot_product_attention": scaled_dot_product_attention}
