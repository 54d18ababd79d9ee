"""The softmax family."""

from jax import nn

from .reductions import along, converting

BINDINGS = {
    "softmax": converting(along(nn.softmax)),
    "log_softmax": converting(along(nn.log_softmax)),
}
