import tensorflow as tf
from tensorflow.python.ops.parallel_for import pfor

ORDERS = {"repeats": [0, 0, 0], "reverses": [2, 1, 0], "last": [0, 1, 1]}


def multiply(a, b, fault):
    def rule(inputs):
        a, b = inputs.input(0), inputs.input(1)
        y = a.t * (b.t[0] if fault == "shared" and not b.is_stacked else b.t)
        return pfor.wrap(tf.gather(y, ORDERS.get(fault, [0, 1, 2])), True)

    y = tf.multiply(a, b)
    if not tf.executing_eagerly():
        y.op.pfor_converter = rule
    return y


def product(a, b, *, fault):
    if fault == "loops":
        return a * b + 0 * tf.cast(tf.histogram_fixed_width(a, [0.0, 1.0], 4), a.dtype)
    if fault == "loops_anyway":  # Its rule ignores fallback_to_while_loop.
        return a * b + 0 * tf.reduce_sum(tf.linalg.tensor_diag(a[None]))

    @tf.custom_gradient
    def function(a, b):
        backward = "repeats" if fault == "backward" else "none"
        return multiply(a, b, fault), lambda g: (multiply(g, b, backward), g * a)

    return function(a, b)
