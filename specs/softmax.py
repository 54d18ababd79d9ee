"""The softmax family. A logit of -inf is a mask, and is inside the domain."""

from __future__ import annotations

import numpy as np

import xgrad
from xgrad import Array, Example

from .reductions import MASKED, axes_of

_INPUTS = {"input": ["*", "n d h w", "d"]}
_PARAMS = {"dim": [-1, 0, 1, -2]}
_EXAMPLES = [
    Example("rows", {"input": (3, 10)}, {"dim": 1}),
    Example("channels", {"input": (3, 10, 5, 5)}, {"dim": 1}),
    *MASKED,
]


@xgrad.spec(inputs=_INPUTS, params=_PARAMS, examples=_EXAMPLES)
def softmax(input: Array, *, dim: int) -> Array:
    """Exponentials that sum to one along an axis."""
    exponentials = np.exp(input - input.max(axes_of(input, dim), keepdims=True))
    return exponentials / exponentials.sum(dim, keepdims=True)


@xgrad.spec(inputs=_INPUTS, params=_PARAMS, examples=_EXAMPLES)
def log_softmax(input: Array, *, dim: int) -> Array:
    """The logarithm of softmax."""
    shifted = input - input.max(axes_of(input, dim), keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))
