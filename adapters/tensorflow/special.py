"""Special functions. TensorFlow has no erfcx, log_ndtr, logit or entr."""

import tensorflow as tf

_SAME_NAME = "lgamma digamma erfinv ndtri xlog1py"

BINDINGS = {
    **{name: getattr(tf.math, name) for name in _SAME_NAME.split()},
    **{name: getattr(tf.math.special, f"bessel_{name}") for name in ("i0", "i0e", "i1", "i1e")},
}
