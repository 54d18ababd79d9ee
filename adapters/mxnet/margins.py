"""Margin losses and likelihoods. Gluon's triplet loss squares its distances, and is another op."""

from __future__ import annotations

import math

from xgrad.adapter import Tensor

from .framework import mx
from .hybrid import F
from .losses import reduced

_gluon = mx.gluon.loss


def _column(x: Tensor) -> Tensor:
    """Gluon gives one loss per row."""
    return F.reshape(x, (-1, 1))


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, *, margin: float, reduction: str
) -> Tensor:
    losses = _gluon.HingeLoss(margin)(_column(input1 - input2), _column(target))
    return reduced(F.reshape(losses, target.shape), reduction)


def soft_margin_loss(input: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    losses = _gluon.LogisticLoss()(_column(input), _column(target))
    return reduced(F.reshape(losses, input.shape), reduction)


def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor, *, reduction: str
) -> Tensor:
    shares = None if weight is None else F.reshape(weight, (1, -1))
    return reduced(_gluon.SigmoidBCELoss()(input, target, shares), reduction)


def poisson_nll_loss(
    input: Tensor, target: Tensor, *, log_input: bool, full: bool, eps: float, reduction: str
) -> Tensor:
    if reduction == "none":
        raise NotImplementedError("Gluon's Poisson loss gives only the mean")
    loss = _gluon.PoissonNLLLoss(from_logits=log_input, compute_full=full)
    return loss(input, target, None, eps) * (math.prod(input.shape) if reduction == "sum" else 1)


BINDINGS = {
    "margin_ranking_loss": margin_ranking_loss,
    "soft_margin_loss": soft_margin_loss,
    "multilabel_soft_margin_loss": multilabel_soft_margin_loss,
    "poisson_nll_loss": poisson_nll_loss,
}
