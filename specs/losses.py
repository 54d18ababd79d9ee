"""Losses and penalties. Classes lie along axis 1, or along the only axis."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import log_expit, xlog1py, xlogy

import xgrad
from xgrad import Array, Example, Index, Real, Variant, require

from .reductions import axes_of, inner_axes

REDUCTIONS = ["mean", "none", "sum"]
_ELEMENTS = ["... d", ""]


def reduced(losses: Array, reduction: str) -> Array:
    require(reduction in REDUCTIONS, f"reduction must be one of {', '.join(REDUCTIONS)}")
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _in_every_reduction(shapes: Mapping[str, tuple[int, ...]]) -> list[Example]:
    return [Example(name, shapes, {"reduction": name}, loss="ones") for name in REDUCTIONS]


def _weighted(losses: Array, weight: Array) -> Array:
    return losses if weight is None else losses * weight


def log_normalized(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _distribution(values: Array, names: Mapping[str, Any]) -> Array:
    """Probabilities along axis 1, which are zero where the values are not positive."""
    shares = np.where((values <= 0).all(1, keepdims=True), 1, np.maximum(values, 0))
    return shares / shares.sum(1, keepdims=True)


# Labels

_LABELLED: dict[str, Any] = {
    "input": ["n c", "n c h w", "n c ...", "c"],
    "target": Index(["n", "n h w", "n ...", ""], below="c", also="ignore_index"),
    "weight": Real("c", low=0, differentiable=False),
}
_LABEL_PARAMS: dict[str, Any] = {"ignore_index": [-100, 0, 2], "reduction": REDUCTIONS}
_ROWS = ["n c", "n c ..."]
_LABEL_SIZES = {"n": 6, "c": 5, "h": 3, "w": 2, "...": 3}


def _labelled_loss(
    log_probs: Array, target: Array, weight: Array, ignored: int, reduction: str, smoothing: float
) -> Array:
    """Classes lie along the last axis. The mean is over the weights of the labels that count."""
    kept = target != ignored
    labels = np.where(kept, target, 0)
    terms = -_weighted(log_probs, weight)
    losses = np.take_along_axis(terms, labels[..., None], -1)[..., 0]
    if smoothing:
        losses = (1 - smoothing) * losses + smoothing * terms.mean(-1)
    losses = np.where(kept, losses, 0)
    if reduction != "mean":
        return reduced(losses, reduction)
    return losses.sum() / np.sum(kept if weight is None else np.where(kept, weight[labels], 0))


def _soft_loss(
    log_probs: Array, target: Array, weight: Array, reduction: str, smoothing: float
) -> Array:
    """Classes lie along the last axis. The mean is over the rows, whatever the weights."""
    if smoothing:
        target = (1 - smoothing) * target + smoothing / target.shape[-1]
    return reduced(-_weighted(log_probs * target, weight).sum(-1), reduction)


def _classes_last(x: Array) -> Array:
    return np.moveaxis(x, min(1, x.ndim - 1), -1)


@xgrad.spec(
    inputs=_LABELLED,
    params={**_LABEL_PARAMS, "label_smoothing": [0.0, 0.1, 1.0]},
    sizes=_LABEL_SIZES,
    examples=[
        Example("rows", {"input": (3, 5), "target": (3,)}, {"reduction": "none"}, loss="ones"),
    ],
    variants=[
        Variant(
            inputs={"input": _ROWS, "target": Real(_ROWS, transform=_distribution)},
            params={"ignore_index": [-100]},
            families=["large"],
        )
    ],
    empty=["n"],
)
def cross_entropy(
    input: Array,
    target: Array,
    weight: Array = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """Cross-entropy of logits against integer labels, or against probabilities of their shape."""
    require(0 <= label_smoothing <= 1, "label_smoothing must lie between 0 and 1")
    log_probs = log_normalized(_classes_last(input), -1)
    if target.shape == input.shape:
        require(ignore_index < 0, "ignore_index needs integer labels")
        return _soft_loss(log_probs, _classes_last(target), weight, reduction, label_smoothing)
    return _labelled_loss(log_probs, target, weight, ignore_index, reduction, label_smoothing)


@xgrad.spec(inputs=_LABELLED, params=_LABEL_PARAMS, sizes=_LABEL_SIZES, empty=["n"])
def nll_loss(
    input: Array,
    target: Array,
    weight: Array = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Array:
    """The negated log-probabilities of integer labels."""
    return _labelled_loss(_classes_last(input), target, weight, ignore_index, reduction, 0)


# Probabilities


@xgrad.spec(
    inputs={
        "input": Real(_ROWS, low=0, transform=_distribution),
        "target": Real(_ROWS, transform=_distribution),
    },
    params={"reduction": REDUCTIONS},
    sizes=_LABEL_SIZES,
    examples=[
        Example("rows", {"input": (3, 10), "target": (3, 10)}, loss="ones"),
        Example("pixels", {"input": (3, 10, 5, 5), "target": (3, 10, 5, 5)}, loss="ones"),
    ],
    empty=["n"],
)
def soft_cross_entropy(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """Cross-entropy of predicted against target probabilities, per row or per pixel."""
    return reduced(-xlogy(target, input).sum(1), reduction)


_BINARY = ["... d", "n c h w", ""]
_BINARY_TARGET = Real(_BINARY, low=0, high=1, closed=True)
_BINARY_WEIGHT = Real(["... d", "c 1 1", ""], low=0, closed=True, differentiable=False)
_BINARY_SIZES = {"n": 2, "c": 3, "h": 3, "w": 2}


def _log_of_complement(
    input: Array, target: Array, weight: Array = None, *, reduction: str = "mean"
) -> Array:
    """The textbook formula, which rounds 1 - p before it takes the logarithm."""
    losses = -(xlogy(target, input) + xlogy(1 - target, 1 - input))
    return reduced(_weighted(losses, weight), reduction)


@xgrad.spec(
    inputs={
        "input": Real(_BINARY, low=0, high=1),
        "target": _BINARY_TARGET,
        "weight": _BINARY_WEIGHT,
    },
    params={"reduction": REDUCTIONS},
    sizes=_BINARY_SIZES,
    examples=[
        Example(
            "column",
            {"input": (20, 1), "target": (20, 1)},
            loss="ones",
            prepare=lambda x: {"target": x["target"].round()},
        )
    ],
    spellings=[_log_of_complement],
    empty=["..."],
)
def binary_cross_entropy(
    input: Array, target: Array, weight: Array = None, *, reduction: str = "mean"
) -> Array:
    """Log loss of probabilities, with no clamp."""
    losses = -(xlogy(target, input) + xlog1py(1 - target, -input))
    return reduced(_weighted(losses, weight), reduction)


@xgrad.spec(
    inputs={
        "input": _BINARY,
        "target": _BINARY_TARGET,
        "weight": _BINARY_WEIGHT,
        "pos_weight": Real(["d", "c 1 1", ""], low=0, differentiable=False),
    },
    params={"reduction": REDUCTIONS},
    sizes=_BINARY_SIZES,
    empty=["..."],
)
def binary_cross_entropy_with_logits(
    input: Array,
    target: Array,
    weight: Array = None,
    *,
    reduction: str = "mean",
    pos_weight: Array = None,
) -> Array:
    """Log loss of logits."""
    losses = -(_weighted(target, pos_weight) * log_expit(input) + (1 - target) * log_expit(-input))
    return reduced(_weighted(losses, weight), reduction)


def _divergence_target(values: Array, names: Mapping[str, Any]) -> Array:
    return log_normalized(values, 1) if names["log_target"] else _distribution(values, names)


def _in_probabilities(input: Array, target: Array, *, reduction: str, log_target: bool) -> Array:
    """Keras and Gluon take the target as probabilities, which are rounded before their log."""
    xgrad.require(log_target, "the target holds probabilities already")
    return kl_div(input, np.exp(target), reduction=reduction)


@xgrad.spec(
    inputs={
        "input": Real(_ROWS, transform=lambda x, names: log_normalized(x, 1)),
        # The slope in a target of zero is infinite, so only the second form has one.
        "target": [
            Real("n c", differentiable=False, transform=_divergence_target),
            Real("n c ...", transform=lambda x, names: _divergence_target(0.1 + abs(x), names)),
        ],
    },
    params={"reduction": [*REDUCTIONS, "batchmean"], "log_target": [False, True]},
    sizes=_LABEL_SIZES,
    spellings=[_in_probabilities],
    empty=["n"],
)
def kl_div(
    input: Array, target: Array, *, reduction: str = "mean", log_target: bool = False
) -> Array:
    """Kullback-Leibler divergence of a target from log-probabilities."""
    if log_target:
        losses = np.exp(target) * (target - input)
    else:
        losses = xlogy(target, target) - target * input
    return losses.sum() / len(input) if reduction == "batchmean" else reduced(losses, reduction)


# Regression

_regression = functools.partial(
    xgrad.spec, inputs={"input": _ELEMENTS, "target": _ELEMENTS}, empty=["..."]
)
_PAIR_EXAMPLES = _in_every_reduction({"input": (3, 2), "target": (3, 2)})


@_regression(params={"reduction": REDUCTIONS}, examples=_PAIR_EXAMPLES)
def l1_loss(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """Absolute error."""
    return reduced(abs(input - target), reduction)


@_regression(params={"reduction": REDUCTIONS}, examples=_PAIR_EXAMPLES)
def mse_loss(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """Squared error."""
    return reduced((input - target) ** 2, reduction)


def _huber(error: Array, delta: float) -> Array:
    slope = np.clip(error, -delta, delta)
    return slope * (error - slope / 2)


@_regression(params={"reduction": REDUCTIONS, "delta": [1.0, 0.1, 2.5]})
def huber_loss(
    input: Array, target: Array, *, reduction: str = "mean", delta: float = 1.0
) -> Array:
    """Half the squared error up to delta, and linear with slope delta beyond."""
    require(delta > 0, "delta must be positive")
    return reduced(_huber(input - target, delta), reduction)


@_regression(params={"reduction": REDUCTIONS, "beta": [1.0, 0.1, 4.0, 0.0]})
def smooth_l1_loss(
    input: Array, target: Array, *, reduction: str = "mean", beta: float = 1.0
) -> Array:
    """Absolute error less beta / 2, rounded off by a parabola up to beta."""
    require(beta >= 0, "beta may not be negative")
    error = input - target
    return reduced(_huber(error, beta) / beta if beta else abs(error), reduction)


@xgrad.spec(
    inputs={"x1": ["n d", "n d ...", "n d", "d"], "x2": ["n d", "n d ...", "1 d", "d"]},
    params={"dim": [1, 0, -1], "eps": [1e-8, 0.25, 0.1]},
    examples=inner_axes({"x1": (2, 5, 4, 3), "x2": (2, 5, 4, 3)}),
    variants=[Variant(inputs={"x1": "n 1 d", "x2": "1 m d"}, params={"dim": [-1], "eps": [1e-8]})],
    empty=["n"],
)
def cosine_similarity(x1: Array, x2: Array, *, dim: int = 1, eps: float = 1e-8) -> Array:
    """The dot product of two vectors, each divided by its norm or, if that is less, eps."""
    require(eps >= 0, "eps may not be negative")
    pair = np.broadcast_arrays(x1, x2)
    axes = axes_of(pair[0], dim)
    a, b = (x / np.sqrt(np.maximum(np.sum(x * x, axes, keepdims=True), eps * eps)) for x in pair)
    return np.sum(a * b, axes)


# Penalties

_PENALTY: dict[str, Any] = {
    "inputs": {"weight": "... d"},
    "params": {"strength": [0.01, 0.25, 3.0]},
    "examples": [Example("matrix", {"weight": (5, 3)}, loss="ones")],
}


@xgrad.spec(**_PENALTY)
def l1_penalty(weight: Array, *, strength: float = 0.01) -> Array:
    """The sum of absolute values, times a strength."""
    require(strength >= 0, "strength may not be negative")
    return strength * abs(weight).sum()


@xgrad.spec(**_PENALTY)
def l2_penalty(weight: Array, *, strength: float = 0.01) -> Array:
    """Half the sum of squares, times a strength."""
    require(strength >= 0, "strength may not be negative")
    return strength / 2 * np.sum(weight * weight)
