"""Matrix products."""

from __future__ import annotations

from jax import numpy as jnp

from xgrad.adapter import Tensor


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return input @ weight.T if bias is None else input @ weight.T + bias


def einsum(equation: str, input: Tensor, other: Tensor) -> Tensor:
    return jnp.einsum(equation, input) if other is None else jnp.einsum(equation, input, other)


BINDINGS = {"linear": linear, "matmul": jnp.matmul, "einsum": einsum}
