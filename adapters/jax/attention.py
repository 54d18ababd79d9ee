"""Attention."""

from __future__ import annotations

from typing import Any

from jax import nn
from jax import numpy as jnp

from xgrad.adapter import Tensor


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
    if not hasattr(nn, "dot_product_attention"):
        raise NotImplementedError("this release of JAX has no dot_product_attention")
    if value.shape != key.shape:
        raise NotImplementedError("dot_product_attention needs values as wide as the keys")
    if query.ndim < key.ndim:  # It does not broadcast a batch.
        query = jnp.broadcast_to(query, (len(key), *query.shape))
    # JAX has positions before heads, groups heads unasked, and calls an additive mask a bias.
    operands = [x.swapaxes(-3, -2) for x in (query, key, value)]
    options: dict[str, Any] = {"scale": scale, "is_causal": is_causal}
    if attn_mask is None:
        return nn.dot_product_attention(*operands, **options).swapaxes(-3, -2)
    # A query that may see no key would get the values' mean, or under a bias NaN.
    kind, hidden = ("mask", False) if attn_mask.dtype == bool else ("bias", -jnp.inf)
    blind = (attn_mask == hidden).all(-1, keepdims=True)
    mask = attn_mask if kind == "mask" else jnp.where(blind, 0, attn_mask)
    output = nn.dot_product_attention(*operands, **(options | {kind: mask}))
    return jnp.where(blind, 0, output.swapaxes(-3, -2))


BINDINGS = {"scaled_dot_product_attention": scaled_dot_product_attention}
