"""A softmax in Pallas, with its `jax.numpy` reference as a spec.

    python examples/pallas_softmax.py
    xgrad compare --spec examples/pallas_softmax.py --impl examples/pallas_softmax.py:fused_softmax

On a CPU, Pallas interprets the kernels.
"""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

import xgrad


@xgrad.spec(inputs={"x": "rows width"})
def my_softmax(x):
    return jax.nn.softmax(x.astype(jnp.float32)).astype(x.dtype)


def forward_kernel(x_ref, y_ref):
    x = x_ref[...].astype(jnp.float32)
    e = jnp.exp(x - x.max())
    y_ref[...] = (e / e.sum()).astype(y_ref.dtype)


def backward_kernel(y_ref, g_ref, dx_ref):
    y, g = y_ref[...].astype(jnp.float32), g_ref[...].astype(jnp.float32)
    dx_ref[...] = (y * (g - (y * g).sum())).astype(dx_ref.dtype)


def by_rows(kernel, *arrays):
    """Run a kernel once for each row."""
    rows, width = arrays[0].shape
    row = pl.BlockSpec((1, width), lambda i: (i, 0))
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((rows, width), arrays[0].dtype),
        grid=(rows,),
        in_specs=[row] * len(arrays),
        out_specs=row,
        interpret=jax.default_backend() == "cpu",
    )(*arrays)


@jax.custom_vjp
def softmax(x):
    return by_rows(forward_kernel, x)


softmax.defvjp(lambda x: (softmax(x),) * 2, lambda y, g: (by_rows(backward_kernel, y, g),))
fused_softmax = jax.jit(softmax)

if __name__ == "__main__":
    x = jax.random.normal(jax.random.key(0), (4, 128), jnp.bfloat16)
    run = xgrad.check(fused_softmax, x, reference=my_softmax, family="all")
    print(run)
    raise SystemExit(not run.ok)
