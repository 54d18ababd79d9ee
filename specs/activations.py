"""Activations."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

import xgrad
from xgrad import Array, Example, require

from .pointwise import at, unary
from .reductions import inner_axes

# The constants that make zero mean and unit variance a fixed point of SELU.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _uniform(normal: dict[str, Array]) -> dict[str, Array]:
    """Spread the input evenly over [-5, 5]."""
    return {"input": 10 * special.ndtr(normal["input"]) - 5}


def _on_the_kink(normal: dict[str, Array]) -> dict[str, Array]:
    values = _uniform(normal)["input"]
    values[:, ::2] = 0
    return {"input": values}


_ROWS = Example("rows", {"input": (3, 10)}, prepare=_uniform)
_KINK = Example("kink", {"input": (3, 10)}, family="zeros", prepare=_on_the_kink)


@unary(examples=[_ROWS, _KINK, Example("image", {"input": (1, 3, 32, 32)})])
def relu(input: Array) -> Array:
    """The positive part."""
    return np.maximum(0, input)


@unary(params={"negative_slope": [0.01, 0.25, 0.0, 2.0, -0.5]}, examples=[_ROWS, _KINK])
def leaky_relu(input: Array, *, negative_slope: float = 0.01) -> Array:
    """The identity above zero, and another slope below."""
    return np.where(input > 0, input, negative_slope * input)


@xgrad.spec(
    inputs={"input": ["n c", "n c ...", "*"], "weight": ["c", "c", "1"]},
    sizes={"n": 3, "c": 23, "...": 5, "d": 23},
    empty=["n"],
    scalar=True,
)
def prelu(input: Array, weight: Array) -> Array:
    """Leaky ReLU with a learned slope: one for all elements, or one per channel."""
    slope = weight.reshape(() if weight.size == 1 else (-1, *[1] * (input.ndim - 2)))
    return np.where(input > 0, input, slope * input)


def _exponential_below_zero(x: Array, depth: float, width: float = 1.0) -> Array:
    # The cap keeps the side that is not taken from overflowing.
    return np.where(x > 0, x, depth * np.expm1(np.minimum(x, abs(width)) / width))


@unary(params={"alpha": [1.0, 0.1, 2.0, -0.5]}, examples=[_ROWS, _KINK, at("relu", alpha=0.0)])
def elu(input: Array, *, alpha: float = 1.0) -> Array:
    """The identity above zero, and alpha * (exp(x) - 1) below."""
    return _exponential_below_zero(input, alpha)


@unary()
def selu(input: Array) -> Array:
    """ELU, scaled so that it preserves zero mean and unit variance."""
    return _SELU_SCALE * _exponential_below_zero(input, _SELU_ALPHA)


@unary(params={"alpha": [1.0, 0.1, 2.0]})
def celu(input: Array, *, alpha: float = 1.0) -> Array:
    """ELU with a slope of 1 at zero for every alpha."""
    require(alpha != 0, "alpha may not be zero")
    return _exponential_below_zero(input, alpha, alpha)


@unary(examples=[Example("rows", {"input": (3, 10)})], complex=True)
def sigmoid(input: Array) -> Array:
    """The logistic function."""
    if not np.iscomplexobj(input):
        return special.expit(input)
    # Kernels take the slope as y (1 - y). Near 1 that cancels, as the slope of tanh does.
    return np.where(input.real > 0, (1 + np.tanh(input / 2)) / 2, 1 / (1 + np.exp(-input)))


@unary()
def logsigmoid(input: Array) -> Array:
    """The logarithm of the logistic function."""
    return special.log_expit(input)


@unary(examples=[Example("rows", {"input": (3, 10)})], complex=True)
def tanh(input: Array) -> Array:
    """The hyperbolic tangent."""
    return np.tanh(input)


@unary(params={"approximate": ["none", "tanh"]})
def gelu(input: Array, *, approximate: str = "none") -> Array:
    """The input times the normal distribution function, or its approximation by tanh."""
    require(approximate in ("none", "tanh"), "approximate must be 'none' or 'tanh'")
    if approximate == "none":
        return input * special.ndtr(input)
    return input / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (input + 0.044715 * input**3)))


@unary()
def silu(input: Array) -> Array:
    """The input times its sigmoid; also called swish."""
    return input * special.expit(input)


@unary(
    params={"beta": [1.0, 0.1, 8.0], "threshold": [20.0, 1.0, 500.0]},
    examples=[at("mirrored", beta=-2.0, threshold=1.5)],
)
def softplus(input: Array, *, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x exceeds the threshold."""
    require(beta != 0, "beta may not be zero")
    scaled = beta * input
    return np.where(scaled > threshold, input, np.logaddexp(0, scaled) / beta)


@unary()
def mish(input: Array) -> Array:
    """The input times the tanh of its softplus."""
    return input * np.tanh(np.logaddexp(0, input))


@unary()
def softsign(input: Array) -> Array:
    """x / (1 + |x|)."""
    return input / (1 + np.abs(input))


@xgrad.spec(
    inputs={"input": ["2*n 2*d", "... 2*d", "2*n 2*d ...", "*"]},
    params={"dim": [-1, 0, -2]},
    sizes={"n": [3], "d": 23, "...": 3},
    examples=inner_axes({"input": (3, 2, 4, 5)}),
    empty=["n"],
)
def glu(input: Array, *, dim: int = -1) -> Array:
    """The first half of an axis, times the sigmoid of the second half."""
    require(-input.ndim <= dim < input.ndim, f"the input has no axis {dim}")
    require(input.shape[dim] % 2 == 0, f"the size of axis {dim} must be even")
    values, gates = np.split(input, 2, dim)
    return values * special.expit(gates)


def _ramp(x: Array) -> Array:
    return np.clip(x + 3, 0, 6) / 6


@unary()
def hardsigmoid(input: Array) -> Array:
    """A straight line from 0 at -3 to 1 at 3, and flat beyond."""
    return _ramp(input)


@unary()
def hardswish(input: Array) -> Array:
    """The input times its hard sigmoid."""
    return input * _ramp(input)


@unary(
    params={"min_val": [-1.0, 0.1, 1.0], "max_val": [1.0, 6.0]},
    examples=[
        Example("equal bounds", {"input": (3, 23)}, {"min_val": 1.0}, family="ties"),
        at("relu6", min_val=0.0, max_val=6.0),
        at("up to zero", max_val=0.0),
        at("negative", min_val=-1.5, max_val=-0.25),
    ],
)
def hardtanh(input: Array, *, min_val: float = -1.0, max_val: float = 1.0) -> Array:
    """The identity between two bounds, and flat beyond."""
    require(min_val <= max_val, "min_val may not exceed max_val")
    return np.clip(input, min_val, max_val)
