"""Joining tensors, and moving elements."""

from jax import numpy as jnp

BINDINGS = {
    "cat": lambda *tensors, dim: jnp.concatenate([x for x in tensors if x is not None], dim),
    "stack": lambda *tensors, dim: jnp.stack([x for x in tensors if x is not None], dim),
    "roll": jnp.roll,
    "flip": jnp.flip,
    "tril": lambda input, *, diagonal: jnp.tril(input, diagonal),
    "triu": lambda input, *, diagonal: jnp.triu(input, diagonal),
}
