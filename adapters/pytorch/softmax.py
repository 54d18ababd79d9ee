"""The softmax family."""

from torch.nn import functional as F

from .reductions import with_dtype

BINDINGS = {"softmax": with_dtype(F.softmax), "log_softmax": with_dtype(F.log_softmax)}
