"""The softmax family."""

from .hybrid import F
from .reductions import converting

BINDINGS = {
    "softmax": converting(lambda input, *, dim: F.softmax(input, axis=dim)),
    "log_softmax": converting(lambda input, *, dim: F.log_softmax(input, axis=dim)),
}
