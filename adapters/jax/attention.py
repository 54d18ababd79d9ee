"""Attention."""

from __future__ import annotations

from jax import nn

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
    # JAX has positions before heads, groups heads unasked, and calls an additive mask a bias.
    operands = [x.swapaxes(-3, -2) for x in (query, key, value)]
    kind = "mask" if attn_mask is None or attn_mask.dtype == bool else "bias"
    output = nn.dot_product_attention(
        *operands, **{kind: attn_mask}, scale=scale, is_causal=is_causal
    )
    return output.swapaxes(-3, -2)


BINDINGS = {"scaled_dot_product_attention": scaled_dot_product_attention}
