"""The softmax family. A logit of -inf is a mask, and is inside the domain."""

from __future__ import annotations

import functools

import numpy as np

import xgrad
from xgrad import Array, Example, Variant

from .reductions import DTYPES, INNER_AXIS, MASKED, axes_of, converted

_EXAMPLES = [
    Example("rows", {"input": (3, 10)}, {"dim": 1}),
    Example("channels", {"input": (3, 10, 5, 5)}, {"dim": 1}),
    *MASKED,
    INNER_AXIS[0],
]
_normalizing = functools.partial(
    xgrad.spec,
    inputs={"input": ["*", "n d h w", "d"]},
    params={"dim": [-1, 0, 1, -2]},
    examples=_EXAMPLES,
    variants=[Variant(inputs={"input": "*"}, params={"dim": [-1, 0], "dtype": DTYPES})],
    empty=["n"],
    scalar=True,
)


def _shifted(input: Array, dim: int, dtype: str | None) -> tuple[Array, tuple[int, ...]]:
    """Return the logits less their maximum, and the axis."""
    x, axes = converted(input, dtype), axes_of(input, dim)
    return x - x.max(axes, keepdims=True) if x.size else x, axes


@_normalizing()
def softmax(input: Array, *, dim: int, dtype: str | None = None) -> Array:
    """Exponentials that sum to one along an axis."""
    shifted, axes = _shifted(input, dim, dtype)
    exponentials = np.exp(shifted)
    return exponentials / exponentials.sum(axes, keepdims=True)


@_normalizing()
def log_softmax(input: Array, *, dim: int, dtype: str | None = None) -> Array:
    """The logarithm of softmax."""
    shifted, axes = _shifted(input, dim, dtype)
    return shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))
