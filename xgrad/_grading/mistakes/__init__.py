"""The usual mistakes, each as the computation that a layer with it would perform.

A gradient's mistake is written as a forward pass whose true gradient is the wrong one.
"""

from collections.abc import Sequence

from .common import Mistake
from .dense import LINEAR, RELU
from .losses import CROSS_ENTROPY
from .normalization import BATCH_NORM
from .windows import CONVOLUTION, POOLING

__all__ = ["MISTAKES", "Mistake"]

MISTAKES: dict[str, Sequence[Mistake]] = {
    "conv2d": CONVOLUTION,
    "linear": LINEAR,
    "max_pool2d": POOLING,
    "relu": RELU,
    "batch_norm": BATCH_NORM,
    "cross_entropy": CROSS_ENTROPY,
}
