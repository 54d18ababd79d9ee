import jax
import numpy as np


def multiply(a, b, fault):
    function = jax.custom_batching.custom_vmap(lambda a, b: a * b)

    @function.def_vmap
    def _(size, is_mapped, a, b):
        y = a * (b[0] if fault == "shared" and not is_mapped[1] else b)
        order = {"repeats": [0, 0, 0], "reverses": [2, 1, 0], "last": [0, 1, 1]}
        return y[np.array(order.get(fault, [0, 1, 2]))], True

    return function(a, b)


def product(a, b, *, fault):
    function = jax.custom_vjp(lambda a, b: multiply(a, b, fault))
    backward = "repeats" if fault == "backward" else "none"
    function.defvjp(
        lambda a, b: (multiply(a, b, fault), (a, b)),
        lambda saved, g: (multiply(g, saved[1], backward), g * saved[0]),
    )
    return function(a, b)
