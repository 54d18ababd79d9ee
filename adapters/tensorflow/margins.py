"""Likelihoods and distances. Keras's hinge losses have a fixed margin, and are other ops."""

from __future__ import annotations

from collections.abc import Callable

import keras
import tensorflow as tf

from xgrad.adapter import Tensor

from .losses import reduced


def poisson_nll_loss(
    input: Tensor, target: Tensor, *, log_input: bool, full: bool, eps: float, reduction: str
) -> Tensor:
    if not log_input:
        raise NotImplementedError("Keras's Poisson loss of a rate has a fixed eps")
    return reduced(tf.nn.log_poisson_loss(target, input, full), reduction)


def cdist(x1: Tensor, x2: Tensor, *, p: float, compute_mode: str = "") -> Tensor:
    if p != 2:
        raise NotImplementedError("Keras's cdist is Euclidean")
    return keras.ops.cdist(x1, x2)


BINDINGS: dict[str, Callable[..., Tensor]] = {"poisson_nll_loss": poisson_nll_loss}
if hasattr(keras.ops, "cdist"):  # Older releases lack it.
    BINDINGS["cdist"] = cdist
