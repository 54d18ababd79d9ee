"""The softmax family."""

import tensorflow as tf

from .reductions import along, converting

BINDINGS = {
    "softmax": converting(along(tf.nn.softmax)),
    "log_softmax": converting(along(tf.nn.log_softmax)),
}
