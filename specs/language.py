"""The steps of a transformer that kernels fuse: gates, residual norms and the last layer."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

import xgrad
from xgrad import Array, Example, Index, Real, require

from .activations import gelu
from .losses import REDUCTIONS, cross_entropy
from .normalization import layer_norm, rms_norm
from .pointwise import SIZES

_GATED: dict[str, Any] = {"inputs": {"gate": "... d", "up": "... d"}, "sizes": SIZES}
_RESIDUAL: dict[str, Any] = {
    "params": {"eps": [1e-6, 0.25]},
    "sizes": {"...": [3], "d": 10},
    "outputs": ["output", "residual"],
}


@xgrad.spec(**_GATED)
def swiglu(gate: Array, up: Array) -> Array:
    """The SiLU of a gate, times a second projection."""
    return gate * special.expit(gate) * up


@xgrad.spec(**_GATED, params={"approximate": ["none", "tanh"]})
def geglu(gate: Array, up: Array, *, approximate: str = "none") -> Array:
    """The GELU of a gate, times a second projection."""
    return gelu(gate, approximate=approximate) * up


@xgrad.spec(inputs={"input": "... d", "residual": "... d", "weight": "d"}, **_RESIDUAL)
def add_rms_norm(
    input: Array, residual: Array, weight: Array, *, eps: float = 1e-6
) -> tuple[Array, Array]:
    """The RMS norm of a sum, and that sum as the next residual."""
    total = input + residual
    return rms_norm(total, weight.shape, weight, eps=eps), total


@xgrad.spec(inputs={"input": "... d", "residual": "... d", "weight": "d", "bias": "d"}, **_RESIDUAL)
def add_layer_norm(
    input: Array, residual: Array, weight: Array, bias: Array = None, *, eps: float = 1e-5
) -> tuple[Array, Array]:
    """The layer norm of a sum, and that sum as the next residual."""
    total = input + residual
    return layer_norm(total, weight.shape, weight, bias, eps=eps), total


@xgrad.spec(
    inputs={
        "input": "n d",
        "linear_weight": "c d",
        "target": Index("n", below="c", also="-100 if ignore_index is None else ignore_index"),
        "linear_bias": "c",
        "weight": Real("c", low=0, differentiable=False),
    },
    params={"reduction": REDUCTIONS, "ignore_index": [None, 2], "label_smoothing": [0.0, 0.1]},
    sizes={"n": 6, "d": 4, "c": 5},
    workloads=[Example("vocabulary", {"input": (256, 128), "linear_weight": (4096, 128)})],
)
def linear_cross_entropy(
    input: Array,
    linear_weight: Array,
    target: Array,
    *,
    linear_bias: Array = None,
    weight: Array = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Array:
    """The cross-entropy of a linear layer's logits, which a fused kernel never stores."""
    require(input.ndim in (1, 2), "the input is one row of features, or a batch of rows")
    logits = np.tensordot(input, linear_weight, (-1, -1))
    return cross_entropy(
        logits if linear_bias is None else logits + linear_bias,
        target,
        weight,
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )
