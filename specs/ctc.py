"""Connectionist temporal classification."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Index, Real, require

from .losses import REDUCTIONS, log_normalized, reduced

LogSum = Callable[[Array, Array, Array, Array], Array]


def _without_blanks(labels: Array, names: Mapping[str, Any]) -> Array:
    return np.where(labels == names["blank"], (labels + 1) % names["c"], labels)


def _alignable(lengths: Array, names: Mapping[str, Any]) -> Array:
    """Shorten the targets that do not fit their frames, unless zero_infinity allows them."""
    repeats = np.diff(names["targets"], prepend=-1) == 0  # Each needs a blank before it.
    fitting = np.sum(np.cumsum(1 + repeats, -1) <= names["input_lengths"][:, None], -1)
    return lengths if names["zero_infinity"] else np.minimum(lengths, fitting)


def _log_sum(a: Array, has_a: Array, b: Array, has_b: Array) -> Array:
    """Add probabilities in log space. A mask stands for -inf, whose slopes would be NaN."""
    return np.where(has_a & has_b, np.logaddexp(a, b), np.where(has_a, a, b))


def _rounded_log_sum(a: Array, has_a: Array, b: Array, has_b: Array) -> Array:
    """The same, with the rounding of a sum also where there is only one term."""
    return np.logaddexp(np.where(has_b & ~has_a, -np.inf, a), np.where(has_b, b, -np.inf))


def _likelihood(
    scores: Array, targets: Array, frames: Array, lengths: Array, blank: int, add: LogSum
) -> tuple[Array, Array]:
    """Return the log-sum of each target's alignments, and whether it has any."""
    labels = np.full((len(targets), 2 * targets.shape[1] + 1), blank)
    labels[:, 1::2] = targets
    states = np.broadcast_to(np.arange(labels.shape[1]), labels.shape)
    moves = {1: states >= 1, 2: (states >= 2) & (labels != np.roll(labels, 2, 1))}
    emissions = np.take_along_axis(scores, labels[None], -1)
    alpha, reached = np.zeros_like(emissions[0]), states == 0
    for frame, emission in enumerate(emissions):
        total, open_ = alpha, reached
        for step, allowed in moves.items():
            arrives = allowed & np.roll(reached, step, 1)
            total, open_ = add(total, open_, np.roll(alpha, step, 1), arrives), open_ | arrives
        running = frame < frames[:, None]
        alpha = np.where(running, total + emission, alpha)
        reached = np.where(running, open_, reached)
    rows = np.arange(len(targets))
    last_blank, last_label = (rows, 2 * lengths), (rows, 2 * lengths - 1)
    on_blank, on_label = reached[last_blank], reached[last_label] & (lengths > 0)
    return add(alpha[last_blank], on_blank, alpha[last_label], on_label), on_blank | on_label


def _batch_loss(
    losses: Array, possible: Array, lengths: Array, reduction: str, zero_infinity: bool
) -> Array:
    losses = np.where(possible, losses, 0 if zero_infinity else np.inf)
    return reduced(losses / np.maximum(lengths, 1) if reduction == "mean" else losses, reduction)


def _forward_backward(
    log_probs: Array,
    targets: Array,
    input_lengths: Array,
    target_lengths: Array,
    *,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Array:
    """The loss as Graves's algorithm rounds it, whose gradient is a softmax less a posterior.

    The posterior is the exponential of a difference of log-sums, so its error grows with
    the loss and does not cancel against the softmax.
    """
    running = np.arange(len(log_probs))[:, None] < input_lengths
    normalizer = np.where(running, np.log(np.exp(log_probs).sum(-1)), 0).sum(0)
    likelihood, possible = _likelihood(
        log_probs, targets, input_lengths, target_lengths, blank, _rounded_log_sum
    )
    return _batch_loss(normalizer - likelihood, possible, target_lengths, reduction, zero_infinity)


@xgrad.spec(
    inputs={
        "log_probs": Real(["t n c", "t m c"], transform=lambda x, names: log_normalized(x, -1)),
        "targets": Index(["n s", "m s"], below="c", transform=_without_blanks),
        "input_lengths": Index(["n", "m"], low=1, below="t+1", also="t"),
        "target_lengths": [
            Index("n", low=1, below="s+1", also="s", transform=_alignable),
            # Empty targets have a form of their own, since one can spoil its whole batch.
            Index("m", below="s+1", also=0, transform=_alignable),
        ],
    },
    params={"blank": [0, 3, 1], "reduction": REDUCTIONS, "zero_infinity": [False, True]},
    sizes={"t": [7, 16], "n": 5, "m": 3, "c": 4, "s": [3, 6]},
    spellings=[_forward_backward],
)
def ctc_loss(
    log_probs: Array,
    targets: Array,
    input_lengths: Array,
    target_lengths: Array,
    *,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Array:
    """Connectionist temporal classification, differentiated through a log-softmax.

    Normalizing log-probabilities again leaves them as they are, and makes the gradient
    the one that every kernel gives: that of the logits.
    """
    classes = log_probs.shape[-1]
    require(classes > 1 and 0 <= blank < classes, "the classes must hold the blank and a label")
    likelihood, possible = _likelihood(
        log_normalized(log_probs, -1), targets, input_lengths, target_lengths, blank, _log_sum
    )
    return _batch_loss(-likelihood, possible, target_lengths, reduction, zero_infinity)
