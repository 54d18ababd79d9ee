"""Connectionist temporal classification."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Index, Real, Variant, require

from .losses import REDUCTIONS, log_normalized, reduced

LogSum = Callable[[Array, Array, Array, Array], Array]


def _without_blanks(labels: Array, names: Mapping[str, Any]) -> Array:
    return np.where(labels == names["blank"], (labels + 1) % names["c"], labels)


def _alignable(lengths: Array, names: Mapping[str, Any]) -> Array:
    """Shorten the targets that do not fit their frames, unless zero_infinity allows them."""
    repeats = np.diff(names["targets"], prepend=-1) == 0  # Each needs a blank before it.
    fitting = np.sum(np.cumsum(1 + repeats, -1) <= names["input_lengths"][:, None], -1)
    return lengths if names["zero_infinity"] else np.minimum(lengths, fitting)


def _partition(lengths: Array, names: Mapping[str, Any]) -> Array:
    """Make the lengths total the concatenated targets', with a label moved between neighbours."""
    moved = np.arange(1, len(lengths)) % 2
    return names["s"] + np.append(0, moved) - np.append(moved, 0)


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


def _padded_batch(
    log_probs: Array, targets: Array, input_lengths: Array, target_lengths: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the arguments with a batch axis, and with one row for each target."""
    frames, lengths = np.atleast_1d(input_lengths), np.atleast_1d(target_lengths)
    if targets.ndim == 1:
        require(lengths.sum() == len(targets), "concatenated targets must total target_lengths")
        places = (np.cumsum(lengths) - lengths)[:, None] + np.arange(lengths.max())
        targets = targets[np.minimum(places, len(targets) - 1)]
    return log_probs if log_probs.ndim == 3 else log_probs[:, None], targets, frames, lengths


def _batch_loss(
    losses: Array, possible: Array, lengths: Array, reduction: str, zero_infinity: bool
) -> Array:
    possible, lengths = possible.reshape(losses.shape), lengths.reshape(losses.shape)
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
    scores, rows, frames, lengths = _padded_batch(log_probs, targets, input_lengths, target_lengths)
    running = np.arange(len(scores))[:, None] < frames
    normalizer = np.where(running, np.log(np.exp(scores).sum(-1)), 0).sum(0)
    likelihood, possible = _likelihood(scores, rows, frames, lengths, blank, _rounded_log_sum)
    losses = (normalizer - likelihood).reshape(log_probs.shape[1:-1])
    return _batch_loss(losses, possible, lengths, reduction, zero_infinity)


def _log_probs(pattern: str | list[str]) -> Real:
    return Real(pattern, transform=lambda x, names: log_normalized(x, -1))


# Eight frames hold any four labels.
_ROOMY = {"t": [16], "s": [3]}
_CONCATENATED = Variant(
    inputs={
        "log_probs": _log_probs("t n c"),
        "targets": Index("n*s", below="c", transform=_without_blanks),
        "input_lengths": Index("n", low=8, below="t+1"),
        "target_lengths": Index("n", below="n*s+1", transform=_partition),
    },
    sizes=_ROOMY,
)
# Most of these targets do not fit their frames.
_CROWDED = Variant(params={"blank": [0], "zero_infinity": [True]}, sizes={"t": [4], "s": [6]})
_UNBATCHED = Variant(
    inputs={
        "log_probs": _log_probs("t c"),
        "targets": Index("s", below="c", transform=_without_blanks),
        "input_lengths": Index("", low=8, below="t+1"),
        "target_lengths": Index("", low="s", below="s+1"),
    },
    params={"zero_infinity": [False]},
    sizes=_ROOMY,
)


@xgrad.spec(
    inputs={
        "log_probs": _log_probs(["t n c", "t m c"]),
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
    variants=[_CONCATENATED, _UNBATCHED, _CROWDED],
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
    scores, rows, frames, lengths = _padded_batch(log_probs, targets, input_lengths, target_lengths)
    likelihood, possible = _likelihood(
        log_normalized(scores, -1), rows, frames, lengths, blank, _log_sum
    )
    losses = -likelihood.reshape(log_probs.shape[1:-1])
    return _batch_loss(losses, possible, lengths, reduction, zero_infinity)
