"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

from jax import lax
from jax import numpy as jnp
from jax.scipy import special

from xgrad.adapter import Tensor

_SAME_NAME = """
    maximum minimum logaddexp hypot abs reciprocal sqrt exp expm1 log log1p sinc sin cos tan
    sinh cosh
"""
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")


def add(input: Tensor, other: Tensor, *, alpha: float) -> Tensor:
    return jnp.add(input, other if alpha == 1 else alpha * other)


def div(input: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode == "floor":
        return jnp.floor_divide(input, other)
    return jnp.trunc(jnp.divide(input, other)) if rounding_mode else jnp.divide(input, other)


def clamp(input: Tensor, *, min: Tensor, max: Tensor) -> Tensor:
    return jnp.clip(input, min, max)


BINDINGS = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(jnp, f"arc{name}") for name in _INVERSES},
    "add": add,
    "mul": jnp.multiply,
    "div": div,
    "pow": jnp.power,
    "xlogy": special.xlogy,
    "clamp": clamp,
    "rsqrt": lax.rsqrt,
    "erf": special.erf,
    "erfc": special.erfc,
}
