"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import log_expit

import xgrad
from xgrad import Array, Index, Real, Variant, require

from .distances import norms
from .losses import REDUCTIONS, reduced

# What PyTorch adds to each squared norm of cosine_embedding_loss.
_SQUARE_FLOOR = float(np.float32(1e-12))
_CLASSES = {"n": 4, "c": 5}
_CLASS_WEIGHT = Real("c", low=0, differentiable=False)


def _signs(shape: str) -> Real:
    return Real(shape, differentiable=False, transform=lambda x, _: np.where(x < 0, -1.0, 1.0))


def _hinge(x: Array) -> Array:
    return np.maximum(x, 0)


@xgrad.spec(
    inputs={"input1": "n", "input2": "n", "target": _signs("n")},
    params={"margin": [0.0, 0.7], "reduction": REDUCTIONS},
    sizes={"n": 23},
)
def margin_ranking_loss(
    input1: Array, input2: Array, target: Array, *, margin: float = 0.0, reduction: str = "mean"
) -> Array:
    """How far input1 falls short of leading by a margin, or of trailing where the target is -1."""
    return reduced(_hinge(margin - target * (input1 - input2)), reduction)


@xgrad.spec(
    inputs={"input": "... d", "target": _signs("... d")},
    params={"margin": [1.0, 0.1], "reduction": REDUCTIONS},
    sizes={"...": [3], "d": 23},
)
def hinge_embedding_loss(
    input: Array, target: Array, *, margin: float = 1.0, reduction: str = "mean"
) -> Array:
    """A distance where the target is 1, and its shortfall from a margin where it is -1."""
    losses = np.where(target == -1, 0, input) + np.where(target == 1, 0, _hinge(margin - input))
    return reduced(losses, reduction)


@xgrad.spec(
    inputs={"input": "... d", "target": _signs("... d")},
    params={"reduction": REDUCTIONS},
    sizes={"...": [3], "d": 23},
)
def soft_margin_loss(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """The logistic loss of logits, against targets of 1 and -1."""
    return reduced(-log_expit(target * input), reduction)


@xgrad.spec(
    inputs={
        "input": "n c",
        "target": Real("n c", low=0, high=1, closed=True, differentiable=False),
        "weight": _CLASS_WEIGHT,
    },
    params={"reduction": REDUCTIONS},
    sizes=_CLASSES,
)
def multilabel_soft_margin_loss(
    input: Array, target: Array, weight: Array = None, *, reduction: str = "mean"
) -> Array:
    """The log loss of logits, averaged over the classes of each row."""
    losses = -(target * log_expit(input) + (1 - target) * log_expit(-input))
    return reduced(np.mean(losses if weight is None else losses * weight, -1), reduction)


@xgrad.spec(
    inputs={"input": "n c", "target": Index("n", below="c"), "weight": _CLASS_WEIGHT},
    params={"p": [1, 2], "margin": [1.0, 0.1], "reduction": REDUCTIONS},
    sizes=_CLASSES,
    variants=[Variant(inputs={"input": "c", "target": Index("", below="c")})],
)
def multi_margin_loss(
    input: Array,
    target: Array,
    *,
    p: int = 1,
    margin: float = 1.0,
    weight: Array = None,
    reduction: str = "mean",
) -> Array:
    """How far the label's score falls short of leading each other by a margin, per class."""
    require(p in (1, 2), "p must be 1 or 2")
    rows, labels = np.atleast_2d(input), target.reshape(-1, 1)
    shortfalls = _hinge(margin - np.take_along_axis(rows, labels, 1) + rows) ** p
    losses = np.where(np.arange(rows.shape[1]) == labels, 0, shortfalls).mean(1)
    losses = losses if weight is None else losses * weight[labels[:, 0]]
    return reduced(losses.reshape(target.shape), reduction)


def _label_lists(target: Array, names: Mapping[str, Any]) -> Array:
    """Give each row distinct labels, and end its list early."""
    labels = np.argsort(target, -1, kind="stable")
    return np.where(np.arange(names["c"]) == (target[..., :1] + 1) % names["c"], -1, labels)


@xgrad.spec(
    inputs={"input": "n c", "target": Index("n c", low=-1, below="c", transform=_label_lists)},
    params={"reduction": REDUCTIONS},
    sizes=_CLASSES,
)
def multilabel_margin_loss(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """The same for several labels in each row, which are listed up to the first -1."""
    rows, lists = np.atleast_2d(input), np.atleast_2d(target)
    listed, is_label = np.logical_and.accumulate(lists >= 0, 1), np.zeros(lists.shape, bool)
    is_label[np.nonzero(listed)[0], lists[listed]] = True
    shortfalls = _hinge(1 - np.take_along_axis(rows, lists, 1)[:, :, None] + rows[:, None])
    of_labels = np.where(is_label[:, None], 0, shortfalls)
    losses = np.where(listed[:, :, None], of_labels, 0).sum((1, 2))
    return reduced(losses.reshape(input.shape[:-1]) / rows.shape[1], reduction)


@xgrad.spec(
    inputs={"input1": "n d", "input2": "n d", "target": _signs("n")},
    params={"margin": [0.0, -0.3], "reduction": REDUCTIONS},
    sizes={"n": 6, "d": 5},
)
def cosine_embedding_loss(
    input1: Array, input2: Array, target: Array, *, margin: float = 0.0, reduction: str = "mean"
) -> Array:
    """1 - cosine where the target is 1, and the cosine's excess over a margin where it is -1."""
    left, right = (np.sum(x * x, -1) + _SQUARE_FLOOR for x in (input1, input2))
    cosine = np.sum(input1 * input2, -1) / np.sqrt(left * right)
    return reduced(np.where(target == 1, 1 - cosine, _hinge(cosine - margin)), reduction)


@xgrad.spec(
    inputs=dict.fromkeys(("anchor", "positive", "negative"), "n d"),
    params={
        "margin": [1.0, 0.3],
        "p": [2.0, 3.0],
        "eps": [1e-6, 0.25],
        "swap": [False, True],
        "reduction": REDUCTIONS,
    },
    sizes={"n": 6, "d": 5},
)
def triplet_margin_loss(
    anchor: Array,
    positive: Array,
    negative: Array,
    *,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Array:
    """How far a negative falls short of being a margin further away than a positive."""
    require(margin > 0, "margin must be positive")
    near, far = (norms(anchor - x + eps, p) for x in (positive, negative))
    far = np.minimum(far, norms(positive - negative + eps, p)) if swap else far
    return reduced(_hinge(margin + near - far), reduction)
