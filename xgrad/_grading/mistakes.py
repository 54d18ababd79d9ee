"""The usual mistakes, each as the computation that a layer with it would perform.

A gradient's mistake is written as a forward pass whose true gradient is the wrong one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._dtypes import Array
from .._engine.prepared_task import PreparedTask

# Its arguments are the task, whose arrays are constants, and the spec's, which are traced.
Formula = Callable[[PreparedTask, dict[str, Any]], Any]


def right(prepared: PreparedTask, arguments: dict[str, Any], **changes: Any) -> Any:
    return prepared.task.case.spec.function(**{**arguments, **changes})


@dataclass(frozen=True, eq=False)
class Mistake:
    """A wrong way to write a layer, and the hint for it.

    ``tensors`` are those that the hint may be given for; "grad" stands for all gradients.
    One that depends on how ties are broken is ``untied``: it is tested only without ties.
    """

    tensors: Sequence[str]
    hint: str
    formula: Formula = right
    cotangent: Callable[[Array], Array] = np.asarray
    untied: bool = False


_OUTPUT, _INPUT, _GRADIENTS = ("output",), ("grad:input",), ("grad",)
_PARAMETERS, _STATE = ("grad:weight", "grad:bias"), ("output:running_mean", "output:running_var")


def _changing(**changes: Any) -> Formula:
    return lambda prepared, a: right(prepared, a, **changes)


def _only_sample(index: int) -> Callable[[Array], Array]:
    def kept(cotangent: Array) -> Array:
        result = np.zeros_like(cotangent)
        result[index] = cotangent[index]
        return result

    return kept


_NO_BIAS = Mistake(
    _OUTPUT,
    "{forward} never adds {bias}",
    lambda prepared, a: right(prepared, a, bias=0 * a["bias"]),
)
_ONE_SAMPLE = [
    Mistake(
        _PARAMETERS,
        f"{{tensor}} comes from the {which} sample alone; add up over the batch",
        cotangent=_only_sample(index),
    )
    for which, index in (("last", -1), ("first", 0))
]


def _unstepped(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    """Return the right number of windows, but each one element after the last."""
    *_, height, width = prepared.forward.output_shapes[0]
    return right(prepared, a, stride=1)[..., :height, :width]


_STRIDE = "{method} ignores the stride: window i must start at i * stride"
_STRIDES_AND_PADDING = [
    Mistake(_OUTPUT + _GRADIENTS, _STRIDE, _unstepped),
    Mistake(_OUTPUT, _STRIDE, _changing(stride=1)),
    Mistake(_OUTPUT, "{forward} ignores the padding", _changing(padding=0)),
]


def _windows(prepared: PreparedTask, x: Any, fill: float) -> Any:
    """Return a pooling's windows: two axes of positions, then two within each."""
    params = prepared.task.case.params
    kernel = tuple(np.broadcast_to(params["kernel_size"], 2).tolist())
    pad, step = params["padding"], params["stride"]
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(x, kernel, (2, 3))[:, :, ::step, ::step]


def _routed(choose: Callable[[Array, Array], Array]) -> Formula:
    """Send each window's cotangent to the elements chosen from its maxima and their places."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        x = prepared.arguments["input"]
        values = _windows(prepared, x, -np.inf)
        places = _windows(prepared, np.arange(x.size).reshape(x.shape), -1)
        chosen = choose(values == values.max((4, 5), keepdims=True), places)
        return np.where(chosen, _windows(prepared, a["input"], 0), 0).sum((4, 5))

    return formula


def _last(written: Array, places: Array) -> Array:
    """Mark, among the writes to each place, the one by the last window."""
    order = np.arange(places.size).reshape(places.shape)
    latest = np.full(places.max() + 2, -1)
    np.maximum.at(latest, places[written], order[written])
    return np.asarray(latest[places] == order)


_OVERWRITES = "{backward} overwrites where windows overlap; add to the gradient with +="


def _dividing(hint: str, divisor: Callable[[Any, Any, int], Any]) -> Mistake:
    """Batch norm that divides by a function of the variance, eps and the batch size."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        x, mean, variance, n = a["input"], a["running_mean"], a["running_var"], 0
        if a["training"]:
            mean, variance, n = x.mean(0), x.var(0), len(x)
        return (x - mean) / divisor(variance, a["eps"], n) * a["weight"] + a["bias"]

    return Mistake((*_OUTPUT, "grad:weight"), hint, formula)


def _frozen(*, mean: bool) -> Formula:
    """Batch norm whose batch variance, and perhaps mean, have no gradient."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        if not a["training"]:
            return right(prepared, a)
        x, fixed = a["input"], prepared.arguments["input"]
        centred = x - (fixed if mean else x).mean(0)
        return centred / np.sqrt(fixed.var(0) + a["eps"]) * a["weight"] + a["bias"]

    return formula


_RUNNING = "training mode uses the running statistics; it must use the batch's"


def _with_updated_statistics(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    _, mean, variance = right(prepared, a)
    return right(prepared, a, training=False, running_mean=mean, running_var=variance)


def _untracked(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    return a["input"], a["running_mean"], a["running_var"]


def _tracking(statistic: Callable[[Any, float], Any]) -> Formula:
    """Batch norm whose running variance follows another statistic."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        if not a["training"]:
            return right(prepared, a)
        x, old = a["input"], a["running_var"]
        # A batch without variance leaves the old value's share, under any convention.
        output, mean, kept = right(prepared, a, input=0 * x)
        return output, mean, kept + (1 - kept / old) * statistic(x, a["eps"])

    return formula


def _labelled(logits: Any, a: dict[str, Any]) -> Any:
    return logits[np.arange(len(logits)), a["target"]]


def _reduced(losses: Any, a: dict[str, Any]) -> Any:
    return losses if a["reduction"] == "none" else getattr(losses, a["reduction"])()


def _across_the_batch(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    shifted = a["input"] - a["input"].max(0)
    return _reduced(_labelled(np.log(np.exp(shifted).sum(0)) - shifted, a), a)


MISTAKES: dict[str, Sequence[Mistake]] = {
    "conv2d": [
        Mistake(
            _OUTPUT + _GRADIENTS,
            "{tensor} is that of a kernel flipped along both axes. In this layer, "
            "tap (i, j) meets element (i, j) of its window",
            lambda prepared, a: right(prepared, a, weight=a["weight"][..., ::-1, ::-1]),
        ),
        *_STRIDES_AND_PADDING,
        _NO_BIAS,
        *_ONE_SAMPLE,
    ],
    "linear": [_NO_BIAS, *_ONE_SAMPLE],
    "max_pool2d": [
        *_STRIDES_AND_PADDING,
        Mistake(
            _OUTPUT,
            "{forward} ignores the stride, and steps by the kernel's size",
            _changing(stride=None),
        ),
        Mistake(
            _OUTPUT,
            "a window of negative values gives 0; start the maximum from -inf",
            lambda prepared, a: np.maximum(right(prepared, a), 0),
        ),
        Mistake(
            _OUTPUT,
            "the padding is zeros, which beat negative values; pad with -inf",
            lambda prepared, a: _windows(prepared, a["input"], 0).max((4, 5)),
        ),
        Mistake(
            _OUTPUT + _INPUT,
            "{tensor} is that of the window's average, not of its maximum",
            lambda prepared, a: _windows(prepared, a["input"], 0).mean((4, 5)),
        ),
        Mistake(
            _INPUT,
            "every tied maximum gets the window's whole cotangent. Give it to one of them "
            "(argmax), or share it out",
            _routed(lambda maxima, places: maxima),
        ),
        Mistake(_INPUT, _OVERWRITES, _routed(_last), untied=True),
        Mistake(
            _INPUT,
            _OVERWRITES,
            _routed(lambda maxima, places: maxima & _last(places >= 0, places)),
            untied=True,
        ),
    ],
    "relu": [
        Mistake(
            _INPUT,
            "{backward} passes the cotangent on unchanged; it must be zero where the input "
            "was negative",
            lambda prepared, a: a["input"],
        ),
        Mistake(
            _INPUT,
            "{backward} masks by the sign of the cotangent, not of the input",
            lambda prepared, a: a["input"],
            lambda cotangent: np.maximum(cotangent, 0),
        ),
    ],
    "batch_norm": [
        Mistake(
            _OUTPUT,
            "evaluation mode uses the batch's statistics; it must use {running_mean} and "
            "{running_var}",
            lambda prepared, a: (
                (a["input"] - a["input"].mean(0))
                / np.sqrt(a["input"].var(0) + a["eps"])
                * a["weight"]
                + a["bias"]
            ),
        ),
        Mistake(_OUTPUT, _RUNNING, _changing(training=False)),
        Mistake(_OUTPUT, _RUNNING, _with_updated_statistics),
        _dividing(
            "the layer normalizes by the unbiased variance; divide by n, not n - 1",
            lambda var, eps, n: np.sqrt(var * (n / (n - 1) if n else 1) + eps),
        ),
        _dividing(
            "{eps} is added outside the square root; divide by sqrt(variance + eps)",
            lambda var, eps, n: np.sqrt(var) + eps,
        ),
        _dividing(
            "{eps} is not used; divide by sqrt(variance + eps)", lambda var, *_: np.sqrt(var)
        ),
        _dividing(
            "the layer divides by the variance, not by its square root",
            lambda var, eps, n: var + eps,
        ),
        Mistake(
            _OUTPUT + _INPUT,
            "{method} leaves out the factor {weight}",
            lambda prepared, a: right(prepared, a, weight=None),
        ),
        _NO_BIAS,
        Mistake(
            _INPUT,
            "{backward} treats the batch's mean and variance as constants; both depend on the "
            "input, and each adds a term",
            _frozen(mean=True),
        ),
        Mistake(
            _INPUT,
            "{backward} treats the batch's variance as a constant; it depends on the input, "
            "and adds a term",
            _frozen(mean=False),
        ),
        Mistake(_STATE, "{tensor} is never updated", _untracked),
        Mistake(
            _STATE,
            "{tensor} is updated in evaluation mode too; only training may change it",
            _changing(training=True),
        ),
        *(
            Mistake(_STATE[1:], f"{{tensor}} follows {what}", _tracking(statistic))
            for ddof in (0, 1)
            for what, statistic in (
                (
                    "the standard deviation, not the variance",
                    lambda x, eps, ddof=ddof: x.std(0, ddof=ddof),
                ),
                (
                    "variance + eps; {eps} belongs only under the square root",
                    lambda x, eps, ddof=ddof: x.var(0, ddof=ddof) + eps,
                ),
            )
        ),
    ],
    "cross_entropy": [
        *(
            Mistake(
                _OUTPUT,
                f"{{forward}} returns {what}; it should return {{reduction}}",
                _changing(reduction=reduction),
            )
            for reduction, what in (
                ("mean", "the mean of the losses"),
                ("sum", "the sum of the losses"),
                ("none", "one loss per row"),
            )
        ),
        Mistake(
            _OUTPUT,
            "the softmax runs over the batch; it must run over the classes, along axis 1",
            _across_the_batch,
        ),
        Mistake(
            _INPUT,
            "{backward} gives the softmax alone; subtract 1 at each row's label",
            lambda prepared, a: right(prepared, a) + _reduced(_labelled(a["input"], a), a),
        ),
    ],
}
