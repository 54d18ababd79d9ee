"""What ops without a binding are composed from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jax import lax, nn
from jax import numpy as jnp
from jax.scipy import special

_SAME_NAME = """
    add subtract multiply divide power negative abs floor maximum minimum sqrt exp expm1 log
    log1p logaddexp sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh
    arctanh equal greater greater_equal where zeros_like reshape transpose matmul take argsort
"""
_SPECIAL = ("digamma", "erfinv", "ndtri", "erfcx", "i0", "i0e", "i1", "i1e")

PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    "sigmoid": nn.sigmoid,
    "erf": special.erf,
    "erfc": special.erfc,
    "detach": lax.stop_gradient,
    **{name: getattr(special, name) for name in _SPECIAL if hasattr(special, name)},
    "lgamma": special.gammaln,
    "cast": lambda x, dtype: x.astype(dtype),
    "concat": jnp.concatenate,
    "sum": lambda x, axes: x.sum(axes, keepdims=True),
    "max": lambda x: x.max(-1, keepdims=True),
    "cumsum": lambda x: x.cumsum(-1),
    "scatter": lambda x, index, size: jnp.zeros(size, x.dtype).at[index].add(x),
    "permute": lambda x, order: jnp.take_along_axis(x, order, -1),
    "solve": jnp.linalg.solve,
    "det": jnp.linalg.det,
    "logabsdet": lambda x: jnp.linalg.slogdet(x)[1],
    "detsign": lambda x: jnp.linalg.slogdet(x)[0],
    # JAX's gradient of a complex input is the conjugate of PyTorch's and TensorFlow's. That of
    # its two parts is the same in all three.
    "from_pairs": lambda x: lax.complex(x[..., 0], x[..., 1]),
    "as_pairs": lambda z: jnp.stack([jnp.real(z), jnp.imag(z)], -1),
    "cholesky": jnp.linalg.cholesky,
}
