"""What a script says in JAX."""

from xgrad.adapter import Phrases

PHRASES = Phrases(
    modules={"jax": "jax", "jax.numpy": "jnp", "jax.scipy.special": "special"},
    devices={"cpu": 'jax.devices("cpu")[{}]', "gpu": 'jax.devices("gpu")[{}]'},
    after='jax.config.update("jax_enable_x64", True)',
    on_gpu='jax.config.update("jax_default_matmul_precision", "highest")',
    tensor="return jax.device_put(np.array(values).astype(dtype), {device})",
    numpy="np.asarray({}).astype(float)",
    vjp="return jax.vjp(lambda *xs: f(*xs)[: len(cotangents)], *xs)[1](cotangents)",
    jvp="return jax.jvp(f, tuple(xs), tuple(tangents))[1]",
    compile="jax.jit({})",
    vmap="return jax.vmap(f, axes)",
)
