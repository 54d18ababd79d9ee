"""JAX's defaults. It has no layers, so no batch norm, pooling or losses."""

import jax
from jax import lax, nn
from jax import numpy as jnp
from readings import SPREAD, epsilon, report

pair, ramp, kernel = jnp.array([-1.0, 1.0]), jnp.arange(1.0, 6), jnp.array([[[1.0, 10, 100]]])

report(
    layer_norm_eps=epsilon(nn.standardize(SPREAD * pair)[1]),
    var=jnp.var(pair),
    same=lax.conv(ramp[None, None, :4], kernel[..., :2], (1,), "SAME"),
    same_strided=lax.conv(ramp[None, None, :4], kernel, (2,), "SAME"),
    nearest=jax.image.resize(ramp, (3,), "nearest"),
    linear=jax.image.resize(jnp.array([0.0, 3]), (4,), "linear"),
    leaky=nn.leaky_relu(-1.0),
    elu=nn.elu(-100.0),
    gelu=nn.gelu(-3.0),
    hard_sigmoid=nn.hard_sigmoid(1.0),
)
