"""Mistakes in convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._dtypes import Array
from ..._engine.prepared_task import PreparedTask
from ..._specs.inputs import require
from ..exercises import sizes
from .common import (
    BIAS_GRADIENT,
    BIAS_OF_ALL,
    GRADIENTS,
    INPUT_GRADIENT,
    NO_BIAS,
    ONE_SAMPLE,
    OUTPUT,
    WEIGHT_GRADIENT,
    Formula,
    Mistake,
    changing,
    only,
    right,
)


def _unstepped(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    """Return the right number of windows, but each one element after the last."""
    *_, height, width = prepared.forward.output_shapes[0]
    return right(prepared, a, stride=1)[..., :height, :width]


_STRIDE = "{method} ignores the stride: window i must start at i * stride"
_STRIDES_AND_PADDING = [
    Mistake(OUTPUT + GRADIENTS, _STRIDE, _unstepped),
    Mistake(OUTPUT, _STRIDE, changing(stride=1)),
    Mistake(OUTPUT, "{forward} ignores the padding", changing(padding=0)),
]


def _windows(prepared: PreparedTask, x: Any, fill: float, stride: int = 0) -> Any:
    """Return a layer's windows: two axes of positions, then two within each."""
    given = sizes(prepared.task.case)
    kernel = tuple(np.broadcast_to(given["kernel_size"], 2).tolist())
    pad, step = given["padding"], stride or given["stride"]
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(x, kernel, (2, 3))[:, :, ::step, ::step]


def _routed(choose: Callable[[Array, Array], Array], stride: int = 0) -> Formula:
    """Send each window's cotangent to the elements chosen from its maxima and their places."""

    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        x = prepared.arguments["input"]
        values = _windows(prepared, x, -np.inf)
        places = _windows(prepared, np.arange(x.size).reshape(x.shape), -1)
        chosen = choose(values == values.max((4, 5), keepdims=True), places)
        windows = _windows(prepared, a["input"], 0, stride)[
            :, :, : places.shape[2], : places.shape[3]
        ]
        return np.where(chosen, windows, 0).sum((4, 5))

    return formula


def _last(written: Array, places: Array) -> Array:
    """Mark, among the writes to each place, the one by the last window."""
    order = np.arange(places.size).reshape(places.shape)
    latest = np.full(places.max() + 2, -1)
    np.maximum.at(latest, places[written], order[written])
    return np.asarray(latest[places] == order)


_OVERWRITES = "{backward} overwrites where windows overlap; add to the gradient with +="


def _overwriting(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    """A convolution in which each element of the input serves only its last window."""
    x = prepared.arguments["input"]
    places = _windows(prepared, np.arange(x.size).reshape(x.shape), -1)
    kept = np.where(_last(places >= 0, places), _windows(prepared, a["input"], 0), 0)
    return np.einsum("ncyxij,ocij->noyx", kept, a["weight"])


def _one_channel(index: int) -> Formula:
    def formula(prepared: PreparedTask, a: dict[str, Any]) -> Any:
        chosen = np.eye(a["weight"].shape[1])[index, :, None, None]
        return right(prepared, a, weight=a["weight"] * chosen)

    return formula


def _transposed_kernel(prepared: PreparedTask, a: dict[str, Any]) -> Any:
    require(a["weight"].shape[2] == a["weight"].shape[3], "only a square kernel would fit")
    return right(prepared, a, weight=a["weight"].swapaxes(2, 3))


def _bias_in_sum(axes: slice) -> Formula:
    """Add the bias to each term of the sum over some of the weight's axes."""
    return lambda prepared, a: right(
        prepared, a, bias=a["bias"] * math.prod(a["weight"].shape[axes])
    )


def _corner(maxima: Array, places: Array) -> Array:
    corner = np.zeros(maxima.shape[4:], bool)
    corner[0, 0] = True
    return np.broadcast_to(corner, maxima.shape)


def _swapped(maxima: Array, places: Array) -> Array:
    require(maxima.shape[4] == maxima.shape[5], "only in a square window would the place exist")
    return maxima.swapaxes(4, 5)


_ALL = slice(None)
CONVOLUTION = [
    Mistake(
        OUTPUT + GRADIENTS,
        "{tensor} is that of a kernel flipped along both axes. In this layer, "
        "tap (i, j) meets element (i, j) of its window",
        lambda prepared, a: right(prepared, a, weight=a["weight"][..., ::-1, ::-1]),
    ),
    *_STRIDES_AND_PADDING,
    NO_BIAS,
    *ONE_SAMPLE,
    BIAS_OF_ALL,
    Mistake(
        OUTPUT + GRADIENTS,
        "{tensor} is that of a kernel whose rows and columns are swapped",
        _transposed_kernel,
    ),
    Mistake(
        OUTPUT,
        "{forward} adds {bias} once for each input channel; add it once, after the sum",
        _bias_in_sum(slice(1, 2)),
    ),
    Mistake(
        OUTPUT,
        "{forward} adds {bias} to every product; add it once, after the sum",
        _bias_in_sum(slice(1, 4)),
    ),
    *(
        Mistake(
            OUTPUT,
            f"{{forward}} uses the {which} input channel alone; add up over the channels",
            _one_channel(index),
        )
        for which, index in (("last", -1), ("first", 0))
    ),
    Mistake(INPUT_GRADIENT, _OVERWRITES, _overwriting),
    Mistake(
        INPUT_GRADIENT,
        "{backward} overwrites the input's gradient for each filter and window; add to it with +=",
        _overwriting,
        only(_ALL, -1),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{tensor} comes from the last filter alone; add up over the filters",
        cotangent=only(_ALL, -1),
    ),
    *(
        Mistake(
            WEIGHT_GRADIENT + BIAS_GRADIENT,
            f"{{tensor}} comes from the last window{whose} alone; add up over all windows with +=",
            cotangent=only(samples, _ALL, -1, -1),
        )
        for whose, samples in (("", _ALL), (" of the last sample", -1))
    ),
]
POOLING = [
    *_STRIDES_AND_PADDING,
    Mistake(
        OUTPUT,
        "{forward} ignores the stride, and steps by the kernel's size",
        changing(stride=None),
    ),
    Mistake(
        OUTPUT,
        "a window of negative values gives 0; start the maximum from -inf",
        lambda prepared, a: np.maximum(right(prepared, a), 0),
    ),
    Mistake(
        OUTPUT,
        "the padding is zeros, which beat negative values; pad with -inf",
        lambda prepared, a: _windows(prepared, a["input"], 0).max((4, 5)),
    ),
    Mistake(
        OUTPUT + INPUT_GRADIENT,
        "{tensor} is that of the window's average, not of its maximum",
        lambda prepared, a: _windows(prepared, a["input"], 0).mean((4, 5)),
    ),
    Mistake(
        INPUT_GRADIENT,
        "every tied maximum gets the window's whole cotangent. Give it to one of them "
        "(argmax), or share it out",
        _routed(lambda maxima, places: maxima),
    ),
    Mistake(INPUT_GRADIENT, _STRIDE, _routed(lambda maxima, places: maxima, 1), untied=True),
    Mistake(INPUT_GRADIENT, _OVERWRITES, _routed(_last), untied=True),
    Mistake(
        INPUT_GRADIENT,
        _OVERWRITES,
        _routed(lambda maxima, places: maxima & _last(places >= 0, places)),
        untied=True,
    ),
    Mistake(
        OUTPUT + INPUT_GRADIENT,
        "{tensor} is that of the window's minimum, not of its maximum",
        lambda prepared, a: -right(prepared, a, input=-a["input"]),
    ),
    Mistake(
        OUTPUT,
        "the maximum also runs over the channels; pool each channel by itself",
        lambda prepared, a: 0 * (y := right(prepared, a)) + y.max(1, keepdims=True),
    ),
    Mistake(
        OUTPUT,
        "the maximum also runs over the batch; pool each sample by itself",
        lambda prepared, a: 0 * (y := right(prepared, a)) + y.max(0, keepdims=True),
    ),
    Mistake(
        INPUT_GRADIENT,
        "every element of a window gets its cotangent; only the maximum may",
        _routed(lambda maxima, places: np.ones_like(maxima)),
    ),
    Mistake(
        INPUT_GRADIENT,
        "the cotangent goes to each window's top left element; it must go to the maximum",
        _routed(_corner),
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} swaps the row and the column of the maximum within its window",
        _routed(_swapped),
        untied=True,
    ),
    Mistake(
        INPUT_GRADIENT,
        "{backward} multiplies the cotangent by the maximum's value; pass it on unchanged",
        lambda prepared, a: right(prepared, a) * right(prepared, prepared.arguments),
    ),
]
