"""What a script says in TensorFlow."""

from xgrad.adapter import Phrases

PHRASES = Phrases(
    modules={"tensorflow": "tf", "keras": "keras"},
    devices={"cpu": '"cpu:{}"', "gpu": '"gpu:{}"'},
    on_gpu="tf.config.experimental.enable_tensor_float_32_execution(False)",
    tensor="""
        with tf.device({device}):
            return tf.identity(np.array(values).astype(tf.as_dtype(dtype).as_numpy_dtype))
    """,
    numpy="np.asarray({}).astype(float)",
    vjp="""
        with tf.GradientTape() as tape:
            tape.watch(xs)
            ys = f(*xs)[: len(cotangents)]
        return [tf.convert_to_tensor(g) for g in tape.gradient(ys, list(xs), cotangents, "zero")]
    """,
    jvp="""
        with tf.autodiff.ForwardAccumulator(list(xs), tangents) as accumulator:
            ys = f(*xs)
        return [accumulator.jvp(y, "zero") for y in ys]
    """,
    compile="tf.function({}, jit_compile=True)",
    vmap="""
        return lambda *xs: tf.vectorized_map(
            lambda member: f(*(member.get(k, x) for k, x in enumerate(xs))),
            {k: x for k, x in enumerate(xs) if axes[k] is not None},
        )
    """,
    seed="tf.random.set_seed({})",
)
