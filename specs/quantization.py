"""Fake quantisation. Within its range, the gradient passes straight through the rounding."""

from __future__ import annotations

import numpy as np

import xgrad
from xgrad import Array, detach, require

from .pointwise import ANY, SIZES


@xgrad.spec(
    inputs={"input": ANY},
    params={
        "scale": [0.1, 0.25],
        "zero_point": [0, 3],
        "quant_min": [-8, 0],
        "quant_max": [7, 255],
    },
    sizes=SIZES,
)
def fake_quantize_per_tensor_affine(
    input: Array, scale: float, zero_point: int, quant_min: int, quant_max: int
) -> Array:
    """The nearest multiple of scale whose integer, counted from zero_point, is within a range."""
    require(scale > 0, "scale must be positive")
    require(quant_min <= zero_point <= quant_max, "zero_point must lie within the range")
    steps = np.round(detach(input) / scale)
    kept = np.clip(steps, quant_min - zero_point, quant_max - zero_point)
    return kept * scale + np.where(kept == steps, input - detach(input), 0)
