"""Matrix products."""

from __future__ import annotations

import numpy as np

import xgrad
from xgrad import Array, Example, Variant, require


@xgrad.spec(
    inputs={"input": "... d", "weight": "o d", "bias": "o"},
    sizes={"d": 7, "o": 5},
    examples=[
        Example("batch", {"input": (3, 100), "weight": (10, 100), "bias": (10,)}),
        Example("row", {"input": (1, 30), "weight": (10, 30), "bias": (10,)}),
    ],
    workloads=[Example("tokens", {"input": (512, 768), "weight": (768, 768), "bias": (768,)})],
    empty=["..."],
    complex=True,
)
def linear(input: Array, weight: Array, bias: Array = None) -> Array:
    """An affine layer."""
    return input @ weight.T if bias is None else input @ weight.T + bias


@xgrad.spec(
    inputs={"input": "... d", "u": "d rank", "v": "rank o", "bias": "o"},
    sizes={"d": 7, "rank": 2, "o": 5},
    examples=[Example("batch", {"input": (3, 100), "u": (100, 2), "v": (2, 10), "bias": (10,)})],
    empty=["..."],
)
def low_rank_affine(input: Array, u: Array, v: Array, bias: Array = None) -> Array:
    """An affine layer whose weight is a product of two thin matrices."""
    return input @ u @ v if bias is None else input @ u @ v + bias


@xgrad.spec(
    inputs={"input": "... d", "weight": "d", "factors": "d rank", "bias": ""},
    sizes={"d": 7, "rank": 3},
    examples=[
        Example("batch", {"input": (5, 100), "weight": (100,), "factors": (100, 2), "bias": ()})
    ],
    empty=["..."],
)
def factorization_machine(input: Array, weight: Array, factors: Array, bias: Array = None) -> Array:
    """A bias, a linear term, and an interaction of low rank for each pair of features."""
    pairs = np.sum((input @ factors) ** 2 - input**2 @ factors**2, -1) / 2
    return input @ weight + pairs if bias is None else input @ weight + pairs + bias


@xgrad.spec(
    inputs={
        "input": ["n d", "b n d", "b 1 n d", "b n d", "d", "d", "*"],
        "other": ["d o", "b d o", "c d o", "d", "b d o", "d", "*"],
    },
    sizes={"n": 4, "d": 7, "o": 5, "b": 2, "c": 3},
    examples=[Example("shared heads", {"input": (2, 3, 4, 7), "other": (2, 1, 7, 5)})],
    empty=["n", "d"],
    complex=True,
)
def matmul(input: Array, other: Array) -> Array:
    """The product of matrices or vectors, whose batch axes broadcast."""
    fit = input.ndim and other.ndim and input.shape[-1] == other.shape[-2:][0]
    require(fit, "the input's rows and the other's columns must be equally long")
    return input @ other


@xgrad.spec(
    inputs={
        "input": ["b n d", "b n d", "n n d", "n d", "*"],
        "other": ["b o d", "d o", "d n", "o", "*"],
    },
    params={"equation": ["bij,bkj->bki", "...j,jk", "iij,ji->i", "ij,k->ki", "ij,ij->"]},
    sizes={"n": 4, "d": 7, "o": 5, "b": 2},
    variants=[
        Variant(
            inputs={"input": "n d n"},
            params={"equation": ["ijk->kj", "iji->j", "i...->..."], "other": [None]},
        )
    ],
    empty=["b"],
)
def einsum(equation: str, input: Array, other: Array = None) -> Array:
    """A sum of products of one or two operands, in Einstein's notation."""
    operands = [input] if other is None else [input, other]
    try:
        np.einsum_path(equation, *[np.broadcast_to(0, x.shape) for x in operands])
        return np.einsum(equation, *operands)
    except ValueError as error:
        require(False, f"the operands do not fit {equation!r}: {error}")


@xgrad.spec(
    inputs={"values": "n c h w", "positions": "n d h w"},
    params={"normalize": [False, True]},
    sizes={"n": 2, "c": 3, "d": 2, "h": 3, "w": 4},
    examples=[
        Example("small", {"values": (1, 2, 5, 5), "positions": (1, 2, 5, 5)}),
        Example(
            "normalized", {"values": (1, 2, 5, 5), "positions": (1, 2, 5, 5)}, {"normalize": True}
        ),
        Example("bilateral", {"values": (1, 1, 20, 20), "positions": (1, 5, 20, 20)}),
    ],
)
def gaussian_filter(values: Array, positions: Array, *, normalize: bool = False) -> Array:
    """Each pixel's sum of all values, weighted by a Gaussian of the distance between positions."""
    points = positions.reshape(*positions.shape[:2], -1)
    gaps = points[..., :, None] - points[..., None, :]
    weights = np.exp(np.sum(gaps * gaps, 1) / -2)
    output = values.reshape(*values.shape[:2], -1) @ weights
    return (output / weights.sum(1, keepdims=True) if normalize else output).reshape(values.shape)
