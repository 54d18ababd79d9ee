"""Attention, and the position embedding that goes with it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Mask, Real, Variant, require


def _own_keys(mask: Array) -> Array:
    """Mark one key for each query, so that only chosen cases have a query that sees none."""
    queries, keys = mask.shape[-2:]
    return np.arange(keys) == np.arange(queries)[:, None] % keys


def _boolean(mask: Array, names: Mapping[str, Any]) -> Array:
    return mask | _own_keys(mask)


def _additive(mask: Array, names: Mapping[str, Any]) -> Array:
    hidden = np.arange(mask.size).reshape(mask.shape) % 3 == 1
    return np.where(hidden & ~_own_keys(mask), -np.inf, mask)


def _key_padding(mask: Array, names: Mapping[str, Any]) -> Array:
    """Let each item of the batch end at another key."""
    keys = mask.shape[-1]
    lengths = np.maximum(keys - 2 * np.arange(len(mask)) - 1, 1)
    return (np.arange(keys) < lengths[:, None]).reshape(mask.shape)


def _with_blind_query(mask: Array, names: Mapping[str, Any]) -> Array:
    first = np.arange(mask.shape[-2])[:, None] == 0
    return np.where(first, False if mask.dtype == bool else -np.inf, mask)


def _lengths(queries: int, keys: int, batch: int = 1) -> dict[str, tuple[int, ...]]:
    return {
        "query": (batch, 2, queries, 8),
        "key": (batch, 2, keys, 8),
        "value": (batch, 2, keys, 8),
    }


def _left_padded(arrays: dict[str, Array]) -> dict[str, Array]:
    """Hide whole blocks of keys, over which a running maximum is still -inf."""
    mask = arrays["attn_mask"]
    return {"attn_mask": np.where(np.arange(mask.shape[-1]) < 520, -np.inf, mask)}


def _scores(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> tuple[Array, Array]:
    """Return the masked scores, and the values for each head of queries."""
    if is_causal:
        require(attn_mask is None, "is_causal takes the place of attn_mask")
        attn_mask = np.tri(query.shape[-2], key.shape[-2], dtype=bool)
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.mT * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if attn_mask is not None:
        boolean = attn_mask.dtype == bool
        scores = np.where(attn_mask, scores, -np.inf) if boolean else scores + attn_mask
    return _zero_where_blind(scores, None if is_causal else attn_mask), value


def _blind(attn_mask: Array) -> Array:
    """Mark the queries that may see no key."""
    hidden = ~attn_mask if attn_mask.dtype == bool else attn_mask == -np.inf
    return hidden.all(-1, keepdims=True)


def _zero_where_blind(x: Array, attn_mask: Array) -> Array:
    return x if attn_mask is None else np.where(_blind(attn_mask), 0, x)


def _softmax_then_product(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    *,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """A softmax and then a product. As in kernels, the shift has no derivative."""
    scores, value = _scores(query, key, value, attn_mask, is_causal, scale, enable_gqa)
    exponentials = np.exp(scores - np.floor(scores.max(-1, keepdims=True)))
    return _zero_where_blind(exponentials / exponentials.sum(-1, keepdims=True) @ value, attn_mask)


# With enable_gqa, each head of keys serves `extra` more heads of queries.
_QUERY, _KEY = "n h*(1+enable_gqa*extra) l d", "n h s d"
_HEADS = {"query": _QUERY, "key": _KEY, "value": _KEY}
_PLAIN: dict[str, list[Any]] = {"is_causal": [False], "scale": [None], "dropout_p": [0.0]}
_VARIANTS = [
    Variant(inputs={**_HEADS, "attn_mask": mask}, params=_PLAIN, families=["large"])
    for mask in (
        Mask("n 1 1 s", transform=_key_padding),
        Mask("l s", transform=_with_blind_query),
        Real("n 1 l s", transform=_with_blind_query),
    )
] + [
    Variant(inputs={**_HEADS, "value": "n h s e", "attn_mask": [None]}, sizes={"e": 11}),
    Variant(
        inputs={**_HEADS, "query": "h l d", "attn_mask": [None]},
        params={"scale": [None], "enable_gqa": [False]},
    ),
]


@xgrad.spec(
    inputs={
        "query": [*[_QUERY] * 4, "n l d"],
        "key": [*[_KEY] * 4, "n s d"],
        "value": [*[_KEY] * 4, "n s e"],
        "attn_mask": [
            None,
            # Fused kernels take an additive mask only if it needs no gradient.
            Real("l s", transform=_additive, differentiable=False),
            Mask("... l s", transform=_boolean),
            Real("... h*(1+enable_gqa*extra) l s", transform=_additive),
            Real("n l s"),
        ],
    },
    params={"is_causal": [False, True], "scale": [None, 0.25, 0.1], "enable_gqa": [False, True]},
    sizes={"...": [1], "n": 2, "h": 2, "extra": [2], "l": 5, "s": 7, "d": 8, "e": 3},
    examples=[
        Example("more_queries", _lengths(7, 5), {"is_causal": True}, loss="random"),
        Example("causal_blocks", _lengths(65, 65), {"is_causal": True}, loss="random"),
        Example(
            "mask_per_item",
            {**_lengths(5, 7, batch=2), "attn_mask": (2, 1, 5, 7)},
            loss="random",
        ),
        Example(
            "left_padded",
            {**_lengths(3, 600), "attn_mask": (3, 600)},
            loss="random",
            prepare=_left_padded,
        ),
    ],
    workloads=[
        Example(
            "causal", dict.fromkeys(("query", "key", "value"), (1, 8, 256, 64)), {"is_causal": True}
        )
    ],
    spellings=[_softmax_then_product],
    variants=_VARIANTS,
    empty="n",
)
def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    *,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """Values averaged by the softmax of each query's scaled products with the keys.

    A query that may see no key gets zeros.
    """
    require(
        dropout_p == 0, "dropout_p must be 0, since the weights that are dropped cannot be seen"
    )
    scores, value = _scores(query, key, value, attn_mask, is_causal, scale, enable_gqa)
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    # Fused kernels divide last. Their gradient then reads the output, and rounds the more for it.
    return _zero_where_blind(exponentials @ value / exponentials.sum(-1, keepdims=True), attn_mask)


def _sine(signs: Array, names: Mapping[str, Any]) -> Array:
    return np.copysign(np.sqrt(1 - names["cos"] ** 2), signs)


_TABLE = ["l d", "n 1 l d", "l d"]


@xgrad.spec(
    inputs={
        "input": ["... l 2*d", "n h l 2*d", "n h l 2*d+rest"],
        "cos": Real(_TABLE, low=-1, high=1, closed=True, differentiable=False),
        "sin": Real(_TABLE, transform=_sine, differentiable=False),
    },
    params={"interleaved": [False, True]},
    sizes={"...": 3, "n": 2, "h": 3, "l": 5, "d": 4, "rest": [3]},
    empty="n",
)
def rotary_embedding(input: Array, cos: Array, sin: Array, *, interleaved: bool = False) -> Array:
    """Pairs of leading features, each turned by its angle: neighbours, or one from each half."""
    pairs = cos.shape[-1]
    turned, rest = input[..., : 2 * pairs], input[..., 2 * pairs :]
    x, y = (turned[..., ::2], turned[..., 1::2]) if interleaved else np.split(turned, 2, -1)
    output = np.stack([x * cos - y * sin, x * sin + y * cos], -1 if interleaved else -2)
    output = output.reshape(turned.shape)
    return np.concatenate([output, rest], -1) if rest.size else output
