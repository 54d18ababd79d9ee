"""The two halves of a mixture of experts: routing tokens, and one product per expert."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Index, require

from .selection import at_distinct


def _softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def _shares(weights: Array, renormalize: bool) -> Array:
    return weights / weights.sum(-1, keepdims=True) if renormalize else weights


def _softmax_of_best(logits: Array, *, k: int, renormalize: bool) -> Array:
    """Renormalised weights are the softmax of the best logits alone."""
    require(renormalize, "the weights need all the logits")
    return _softmax(-np.sort(-logits)[..., :k])


def _weights_of(indices: Array, logits: Array, *, k: int, renormalize: bool) -> Array:
    return _shares(at_distinct(indices, _softmax(logits), dim=-1), renormalize)


@xgrad.spec(
    inputs={"logits": "n e"},
    params={"k": [2, 3], "renormalize": [True, False]},
    sizes={"n": 5, "e": 8},
    spellings=[_softmax_of_best],
    selected=_weights_of,
)
def topk_routing(logits: Array, *, k: int, renormalize: bool = True) -> Array:
    """The softmax weights of each token's k best experts, best first."""
    require(0 < k <= logits.shape[-1], "k must lie between 1 and the number of experts")
    return _shares(-np.sort(-_softmax(logits))[..., :k], renormalize)


def _ends(offs: Array, names: Mapping[str, Any]) -> Array:
    return np.append(np.sort(offs[:-1]), names["m"])


@xgrad.spec(
    # PyTorch's kernel needs rows of a multiple of 16 bytes.
    inputs={
        "mat_a": "m 8*k",
        "mat_b": "groups 8*k 8*n",
        "offs": Index("groups", below="m+1", transform=_ends),
    },
    sizes={"m": 11, "k": 2, "n": 3, "groups": [4, 1]},
    examples=[
        Example(
            "idle experts",
            {"mat_a": (9, 8), "mat_b": (4, 8, 16)},
            prepare=lambda _: {"offs": np.array([0, 4, 4, 9])},
        )
    ],
)
def grouped_mm(mat_a: Array, mat_b: Array, *, offs: Array) -> Array:
    """Each group of rows times its own matrix. offs holds where the groups end."""
    starts = np.append(0, offs[:-1])
    require(np.all(starts <= offs) and offs[-1] == len(mat_a), "offs must rise to the row count")
    groups = zip(starts, offs, mat_b, strict=True)
    return np.concatenate([mat_a[start:end] @ b for start, end, b in groups if start < end])
