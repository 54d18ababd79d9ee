"""Special functions."""

from __future__ import annotations

from jax import numpy as jnp
from jax.scipy import special

from xgrad.adapter import Tensor

# Older releases lack erfcx.
_SAME_NAME = "digamma erfinv erfcx log_ndtr ndtri i0 i0e i1 i1e entr xlog1py"


def logit(input: Tensor, *, eps: float | None) -> Tensor:
    return special.logit(input if eps is None else jnp.clip(input, eps, 1 - eps))


BINDINGS = {
    **{name: getattr(special, name) for name in _SAME_NAME.split() if hasattr(special, name)},
    "lgamma": special.gammaln,
    "logit": logit,
}
