"""Losses. Gluon's blocks take arrays and symbols alike, and give one loss per row."""

from __future__ import annotations

from collections.abc import Callable

from xgrad.adapter import Tensor

from .framework import mx
from .hybrid import F

_gluon = mx.gluon.loss


def reduced(losses: Tensor, reduction: str, weight: Tensor = None) -> Tensor:
    losses = losses if weight is None else F.broadcast_mul(losses, weight)
    return losses if reduction == "none" else getattr(F, reduction)(losses)


def _each(loss: Callable[..., Tensor], input: Tensor, *others: Tensor) -> Tensor:
    """Give each element a row of its own."""
    columns = [x if x is None else F.reshape(x, (-1, 1)) for x in (input, *others)]
    return F.reshape(loss(*columns), input.shape)


def _rows(input: Tensor) -> Tensor:
    """Return one row of classes for each label."""
    if input.ndim > 2:
        input = F.transpose(input, (0, *range(2, input.ndim), 1))
    return F.reshape(input, (-1, input.shape[-1]))


def _labelled(
    losses: Tensor, target: Tensor, weight: Tensor, ignore_index: int, reduction: str
) -> Tensor:
    """Weight the rows' losses. MXNet clips a label that is out of range."""
    losses = F.reshape(losses, target.shape)
    shares = F.cast(target != ignore_index, dtype=losses.dtype)
    shares = F.stop_gradient(shares if weight is None else shares * F.take(weight, target))
    if reduction == "mean":
        return reduced(losses, "sum", shares) / F.sum(shares)
    return reduced(losses, reduction, shares)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor,
    *,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
) -> Tensor:
    if target.shape == input.shape and target.dtype == input.dtype:
        if weight is not None:
            raise NotImplementedError("Gluon weights samples, not the classes of a soft label")
        shares = _rows(target)
        shares = (1 - label_smoothing) * shares + label_smoothing / shares.shape[1]
        losses = _gluon.SoftmaxCELoss(sparse_label=False)(_rows(input), shares)
        return reduced(F.reshape(losses, (-1, *input.shape[2:])), reduction)
    logits, labels = _rows(input), F.reshape(target, (-1,))
    if label_smoothing:
        if weight is not None:
            raise NotImplementedError("Gluon weights samples, not the classes of a smoothed label")
        classes = logits.shape[1]
        rest = label_smoothing / classes
        labels = F.one_hot(labels, classes, 1 - label_smoothing + rest, rest, dtype=input.dtype)
    losses = _gluon.SoftmaxCELoss(sparse_label=not label_smoothing)(logits, labels)
    return _labelled(losses, target, weight, ignore_index, reduction)


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor, *, ignore_index: int, reduction: str
) -> Tensor:
    # To Gluon, "logits" are log-probabilities.
    losses = _gluon.SoftmaxCELoss(from_logits=True)(_rows(input), F.reshape(target, (-1,)))
    return _labelled(losses, target, weight, ignore_index, reduction)


def soft_cross_entropy(input: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    loss = _gluon.SoftmaxCELoss(sparse_label=False, from_logits=True)
    losses = loss(F.log(_rows(input)), _rows(target))
    return reduced(F.reshape(losses, (input.shape[0], *input.shape[2:])), reduction)


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor, *, reduction: str
) -> Tensor:
    losses = _each(_gluon.SigmoidBCELoss(from_sigmoid=True), input, target)
    return reduced(losses, reduction, weight)


def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor, *, reduction: str, pos_weight: Tensor
) -> Tensor:
    if pos_weight is not None:
        pos_weight = F.broadcast_add(pos_weight, F.zeros(input.shape, dtype=input.dtype))
    losses = _each(_gluon.SigmoidBCELoss(), input, target, None, pos_weight)
    return reduced(losses, reduction, weight)


def kl_div(input: Tensor, target: Tensor, *, reduction: str, log_target: bool) -> Tensor:
    # Gluon takes the target as probabilities.
    losses = _each(_gluon.KLDivLoss(), input, F.exp(target) if log_target else target)
    if reduction == "batchmean":
        return reduced(losses, "sum") / input.shape[0]
    return reduced(losses, reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    return reduced(_each(_gluon.L1Loss(), input, target), reduction)


def mse_loss(input: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    # L2Loss halves the square.
    return reduced(_each(_gluon.L2Loss(weight=2.0), input, target), reduction)


def huber_loss(input: Tensor, target: Tensor, *, reduction: str, delta: float) -> Tensor:
    # HuberLoss has slope 1 beyond rho.
    return reduced(_each(_gluon.HuberLoss(rho=delta, weight=delta), input, target), reduction)


def smooth_l1_loss(input: Tensor, target: Tensor, *, reduction: str, beta: float) -> Tensor:
    if not beta:
        return l1_loss(input, target, reduction=reduction)
    # The parabola ends at 1 / scalar^2.
    return reduced(F.smooth_l1(input - target, scalar=beta**-0.5), reduction)


BINDINGS = {
    "cross_entropy": cross_entropy,
    "nll_loss": nll_loss,
    "soft_cross_entropy": soft_cross_entropy,
    "binary_cross_entropy": binary_cross_entropy,
    "binary_cross_entropy_with_logits": binary_cross_entropy_with_logits,
    "kl_div": kl_div,
    "l1_loss": l1_loss,
    "mse_loss": mse_loss,
    "huber_loss": huber_loss,
    "smooth_l1_loss": smooth_l1_loss,
}
