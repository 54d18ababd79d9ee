"""Dropout."""

from __future__ import annotations

import numpy as np

import xgrad
from xgrad import Array, Example


def _product_with_mask(input: Array, *, p: float, training: bool, kept: Array) -> Array:
    """Dropout as a product with the mask, which keeps a NaN even where it is dropped."""
    xgrad.require(training and p < 1, "there is no mask to multiply by")
    return input * (kept / (1 - p))


@xgrad.spec(
    inputs={"input": "...", "kept": xgrad.Mask("...", drawn="1 - p * training")},
    params={"p": [0.5, 0.1, 0.75, 0.0, 1.0], "training": [True, False]},
    examples=[Example("rows", {"input": (3, 100)})],
    spellings=[_product_with_mask],
    empty=["..."],
    scalar=True,
)
def dropout(input: Array, *, p: float = 0.5, training: bool = True, kept: Array) -> Array:
    """Inverted dropout, judged on the mask that each framework draws."""
    xgrad.require(0 <= p <= 1, "p must lie from 0 to 1")
    if not training:
        return input
    return input * 0 if p == 1 else np.where(kept, input / (1 - p), 0)
