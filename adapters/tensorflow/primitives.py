"""What ops without a binding are composed from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

_SAME_NAME = """
    negative abs floor sqrt exp expm1 log log1p sigmoid erf erfc sin cos tan sinh cosh tanh equal
    greater greater_equal lgamma digamma erfinv ndtri
"""
_BINARY = ("add", "subtract", "multiply", "divide", "maximum", "minimum")
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")


def _apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """Never give an op one tensor twice.

    Nested forward mode would trace it so, and use that trace for all later operands of the
    shape: https://github.com/tensorflow/tensorflow/issues/127753.
    """
    return lambda a, b: function(a, tf.identity(b) if a is b else b)


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: getattr(tf.math, name) for name in _SAME_NAME.split()},
    **{f"arc{name}": getattr(tf.math, f"a{name}") for name in _INVERSES},
    **{name: _apart(getattr(tf.math, name)) for name in _BINARY},
    **{name: getattr(tf.math.special, f"bessel_{name}") for name in ("i0", "i0e", "i1", "i1e")},
    "power": _apart(tf.pow),
    "where": tf.where,
    "zeros_like": tf.zeros_like,
    "detach": tf.stop_gradient,
    "cast": tf.cast,
    "reshape": tf.reshape,
    "transpose": tf.transpose,
    "concat": tf.concat,
    "matmul": _apart(tf.matmul),
    "sum": lambda x, axes: tf.reduce_sum(x, axes, keepdims=True),
    "max": lambda x: tf.reduce_max(x, -1, keepdims=True),
    "cumsum": lambda x: tf.cumsum(x, -1),
    # The plain forms have sparse gradients, on which forward mode fails.
    "take": lambda x, index: tf.gather_nd(x[None], tf.stack([0 * index, index], 1)),
    "permute": lambda x, order: tf.gather(x[None], order[None], batch_dims=len(x.shape))[0],
    "scatter": tf.math.unsorted_segment_sum,
    "argsort": lambda x: tf.argsort(x, stable=True),
    "solve": tf.linalg.solve,
    "det": tf.linalg.det,
    "logabsdet": lambda x: tf.linalg.slogdet(x).log_abs_determinant,
    "detsign": lambda x: tf.stop_gradient(tf.linalg.slogdet(x).sign),
    "from_pairs": lambda x: tf.complex(*tf.unstack(x, axis=-1)),
    "as_pairs": lambda z: tf.stack([tf.math.real(z), tf.math.imag(z)], -1),
    "cholesky": tf.linalg.cholesky,
}
