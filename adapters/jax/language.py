"""The ops of language models that JAX has as one call."""

from __future__ import annotations

from jax import lax, nn
from jax import numpy as jnp

from xgrad.adapter import Tensor


def sliding_window_attention(
    query: Tensor, key: Tensor, value: Tensor, *, window_size: tuple[int, int], scale: float | None
) -> Tensor:
    if not hasattr(nn, "dot_product_attention"):
        raise NotImplementedError("this release of JAX has no dot_product_attention")
    # JAX has positions before heads.
    operands = [x.swapaxes(-3, -2) for x in (query, key, value)]
    output = nn.dot_product_attention(*operands, scale=scale, local_window_size=window_size)
    return output.swapaxes(-3, -2)


def grouped_mm(mat_a: Tensor, mat_b: Tensor, *, offs: Tensor) -> Tensor:
    # JAX takes the groups' sizes.
    return lax.ragged_dot(mat_a, mat_b, jnp.diff(offs, prepend=0).astype("int32"))


BINDINGS = {"sliding_window_attention": sliding_window_attention, "grouped_mm": grouped_mm}
