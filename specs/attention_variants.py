"""Attention with capped scores, or within a window. Heads of keys may be shared."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, require

_SIZES: dict[str, int | list[int]] = {"n": [2], "h": [2], "shared": [1, 3], "l": 7, "s": 5, "d": 8}
_QUERY = "n h*shared l d"
_BLOCKS = dict.fromkeys(("query", "key", "value"), (1, 2, 65, 8))
_LAYER = dict.fromkeys(("query", "key", "value"), (1, 8, 256, 64))


def _for_each_head(x: Array, query: Array) -> Array:
    return np.repeat(x, query.shape[-3] // x.shape[-3], -3)


def _scores(query: Array, key: Array, scale: float | None) -> Array:
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    return query @ _for_each_head(key, query).mT * scale


def _capped(query: Array, key: Array, softcap: float, is_causal: bool, scale: Any) -> Array:
    require(softcap > 0, "softcap must be positive")
    scores = softcap * np.tanh(_scores(query, key, scale) / softcap)
    return np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf) if is_causal else scores


def _windowed(query: Array, key: Array, window_size: tuple[int, int], scale: Any) -> Array:
    (left, right), scores = window_size, _scores(query, key, scale)
    require(min(left, right) >= 0, "window_size may not be negative")
    ahead = np.arange(key.shape[-2]) - np.arange(query.shape[-2])[:, None]
    return np.where((-left <= ahead) & (ahead <= right), scores, -np.inf)


def _averaged(scores: Array, value: Array) -> Array:
    """Divide last, as fused kernels do."""
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    return exponentials @ _for_each_head(value, scores) / exponentials.sum(-1, keepdims=True)


def _softmax_then_product(scores_of: Callable[..., Array], value: Array, **others: Any) -> Array:
    """A softmax and then a product. As in kernels, the shift has no derivative."""
    scores = scores_of(**others)
    exponentials = np.exp(scores - np.floor(scores.max(-1, keepdims=True)))
    return exponentials / exponentials.sum(-1, keepdims=True) @ _for_each_head(value, scores)


@xgrad.spec(
    inputs={"query": _QUERY, "key": "n h s d", "value": "n h s d"},
    params={"softcap": [1.5, 50.0], "is_causal": [False, True], "scale": [None, 0.1]},
    sizes=_SIZES,
    examples=[
        Example("causal_blocks", _BLOCKS, {"is_causal": True}, loss="random"),
        Example(
            "more_keys", {**_BLOCKS, "query": (1, 2, 5, 8)}, {"is_causal": True}, loss="random"
        ),
    ],
    workloads=[Example("causal", _LAYER, {"softcap": 50.0, "is_causal": True})],
    spellings=[functools.partial(_softmax_then_product, _capped)],
)
def softcap_attention(
    query: Array,
    key: Array,
    value: Array,
    *,
    softcap: float,
    is_causal: bool = False,
    scale: float | None = None,
) -> Array:
    """Attention whose scaled scores pass through softcap * tanh(score / softcap)."""
    return _averaged(_capped(query, key, softcap, is_causal, scale), value)


@xgrad.spec(
    inputs={"query": _QUERY, "key": "n h l d", "value": "n h l d"},
    params={"window_size": [(2, 0), (1, 3)], "scale": [None, 0.1]},
    sizes={k: size for k, size in _SIZES.items() if k != "s"},
    examples=[Example("blocks", _BLOCKS, {"window_size": (20, 0)}, loss="random")],
    workloads=[Example("causal", _LAYER, {"window_size": (63, 0)})],
    spellings=[functools.partial(_softmax_then_product, _windowed)],
)
def sliding_window_attention(
    query: Array,
    key: Array,
    value: Array,
    *,
    window_size: tuple[int, int],
    scale: float | None = None,
) -> Array:
    """Attention to a query's own position, and to (left, right) positions beside it."""
    return _averaged(_windowed(query, key, window_size, scale), value)
