"""Mistakes in the cross-entropy of a softmax."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._dtypes import Array
from ..._engine.prepared_task import PreparedTask
from .common import INPUT_GRADIENT, OUTPUT, Formula, Mistake, changing, right


def _labelled(logits: Any, a: dict[str, Any]) -> Any:
    return logits[np.arange(len(logits)), a["target"]]


def _reduced(losses: Any, a: dict[str, Any]) -> Any:
    return losses if a["reduction"] == "none" else getattr(losses, a["reduction"])()


def _across_the_batch(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    shifted = a["input"] - a["input"].max(0)
    return _reduced(_labelled(np.log(np.exp(shifted).sum(0)) - shifted, a), a)


def _softmax(logits: Any, axis: int | None = 1) -> Any:
    exps = np.exp(logits - logits.max(axis, keepdims=True))
    return exps / exps.sum(axis, keepdims=True)


def _losses(of_logits: Callable[[Any], Any]) -> Formula:
    """Take each row's loss from its label's place in a function of the logits."""
    return lambda prepared, a: _reduced(_labelled(of_logits(a["input"]), a), a)


def _with_slopes(slopes: Callable[[Array, Array], Array]) -> Formula:
    """Multiply each row's cotangent by a function of the logits and the one-hot labels."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        logits = prepared.arguments["input"]
        one_hot = np.eye(logits.shape[1])[a["target"]]
        return _reduced((a["input"] * slopes(logits, one_hot)).sum(1), a)

    return formula


CROSS_ENTROPY = [
    *(
        Mistake(
            OUTPUT,
            f"{{forward}} returns {what}; it should return {{reduction}}",
            changing(reduction=reduction),
        )
        for reduction, what in (
            ("mean", "the mean of the losses"),
            ("sum", "the sum of the losses"),
            ("none", "one loss per row"),
        )
    ),
    Mistake(
        OUTPUT,
        "the softmax runs over the batch; it must run over the classes, along axis 1",
        _across_the_batch,
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} gives the softmax alone; subtract 1 at each row's label",
        lambda prepared, a: right(prepared, a) + _reduced(_labelled(a["input"], a), a),
    ),
    Mistake(
        OUTPUT,
        "the softmax divides by the sum over the whole batch; sum each row, along axis 1",
        _losses(lambda logits: -np.log(_softmax(logits, None))),
    ),
    Mistake(
        OUTPUT,
        "{forward} leaves out the logarithm of the label's probability",
        _losses(lambda logits: -_softmax(logits)),
    ),
    Mistake(
        OUTPUT,
        "{forward} leaves out the softmax; its input holds logits, not log-probabilities",
        _losses(np.negative),
    ),
    Mistake(
        OUTPUT + INPUT_GRADIENT,
        "{tensor} is that of a softmax that is taken twice",
        _losses(lambda logits: -np.log(_softmax(_softmax(logits)))),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} subtracts the one-hot labels from the logits; subtract them from the softmax",
        _with_slopes(np.subtract),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} subtracts 1 in the whole column of each label; "
        "index with [arange(n), labels], not [:, labels]",
        _with_slopes(lambda logits, one_hot: _softmax(logits) - one_hot.max(0)),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} gives a gradient to each row's label alone; "
        "every other class gets its probability",
        _with_slopes(lambda logits, one_hot: (_softmax(logits) - 1) * one_hot),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} stops at the probabilities; "
        "it must also go back through the softmax, which gives softmax - one_hot",
        _with_slopes(lambda logits, one_hot: -one_hot / _softmax(logits)),
    ),
]
