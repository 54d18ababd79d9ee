"""Normalization. Channels are axis 1."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import xgrad
from xgrad import Array, Example, Real, Variant, require

from .reductions import axes_of, long_axis, power_sum, vector_norm
from .windows import padded, per_axis, windows

_EPS = [1e-5, 0.25, 0.1]
_MOMENTUM = [0.1, 0.75, 1.0, 0.0]
_RUNNING = ("running_mean", "running_var")
_FEATURES = ["d", "h d", "c h d"]
_SAMPLES = [f"... {features}" for features in _FEATURES]


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Return the deviations from the mean, the mean, and the biased variance."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return centred, mean, np.mean(centred * centred, axes, keepdims=True)


def _scaled(x: Array, mean_square: Array, eps: float) -> Array:
    return x / np.sqrt(mean_square + eps)


def _standardized(x: Array, axes: tuple[int, ...], eps: float) -> Array:
    centred, _, variance = _moments(x, axes)
    return _scaled(centred, variance, eps)


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _per_channel(x: Array, *vectors: Array) -> list[Array]:
    return [v if v is None else v.reshape(-1, *[1] * (x.ndim - 2)) for v in vectors]


def _tracking(
    x: Array,
    running: tuple[Array, Array],
    axes: tuple[int, ...],
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Array, list[Array]]:
    """Standardize, and return the new running statistics if there are any."""
    state = [old for old in running if old is not None]
    require(len(state) != 1, "running_mean and running_var go together")
    if not x.size:  # An empty batch has no statistics to track.
        return x, state
    if not training:
        require(state, "evaluation needs running_mean and running_var")
        mean, variance = _per_channel(x, *state)
        return _scaled(x - mean, variance, eps), state
    centred, mean, variance = _moments(x, axes)
    count = x.size // mean.size
    require(count > 1, "the input's own statistics need more than one value each")
    unbiased = variance * (count / (count - 1))
    return _scaled(centred, variance, eps), [
        (1 - momentum) * old + momentum * new.mean(0).ravel()
        for old, new in zip(state, (mean, unbiased), strict=False)
    ]


def _example(
    name: str, shape: tuple[int, ...], *vectors: str, family: str = "normal", **params: bool
) -> Example:
    channels = dict.fromkeys(("weight", "bias", *vectors), shape[1:2])
    return Example(name, {"input": shape, **channels}, params, family=family)


@xgrad.spec(
    inputs={
        "input": ["n c h w", "n c", "n c ...", "n c ..."],
        "running_mean": ["c", "c", "c", None],
        "running_var": [*[Real("c", low=0)] * 3, None],
        "weight": "c",
        "bias": "c",
    },
    params={"training": [True, False], "momentum": _MOMENTUM, "eps": _EPS},
    sizes={"n": 4, "c": 3, "h": 5, "w": 2, "...": 6},
    state=_RUNNING,
    examples=[
        _example("training", (3, 100), *_RUNNING, training=True),
        _example("evaluation", (3, 100), *_RUNNING),
        _example("larger batch", (20, 100), *_RUNNING, training=True),
        _example("images", (3, 2, 5, 5), *_RUNNING, training=True),
        _example("images in evaluation", (3, 2, 5, 5), *_RUNNING),
        _example("offset rows", (20, 100), *_RUNNING, family="offset", training=True),
        _example("long columns", (2500, 3), *_RUNNING, family="long", training=True),
    ],
    workloads=[_example("resnet", (4, 64, 56, 56), *_RUNNING, training=True)],
)
def batch_norm(
    input: Array,
    running_mean: Array,
    running_var: Array,
    weight: Array = None,
    bias: Array = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Each channel standardized over the batch; the running variance is unbiased."""
    require(eps >= 0, "eps may not be negative")
    require(eps > 0 or not training, "training needs a positive eps")
    axes = (0, *range(2, input.ndim))
    x, state = _tracking(input, (running_mean, running_var), axes, training, momentum, eps)
    output = _affine(x, *_per_channel(x, weight, bias))
    return (output, *state) if state else output


@xgrad.spec(
    inputs={
        "input": ["n c h w", "n c ...", "n c ..."],
        "running_mean": [None, None, "c"],
        "running_var": [None, None, Real("c", low=0)],
        "weight": "c",
        "bias": "c",
    },
    params={"use_input_stats": [True, False], "momentum": _MOMENTUM, "eps": _EPS},
    sizes={"n": 4, "c": 3, "h": 5, "w": 2, "...": 6},
    state=_RUNNING,
)
def instance_norm(
    input: Array,
    running_mean: Array = None,
    running_var: Array = None,
    weight: Array = None,
    bias: Array = None,
    *,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Each channel of each sample standardized; running statistics average the samples."""
    require(input.ndim > 2, "the input needs an axis after its channels")
    axes = tuple(range(2, input.ndim))
    x, state = _tracking(input, (running_mean, running_var), axes, use_input_stats, momentum, eps)
    output = _affine(x, *_per_channel(x, weight, bias))
    return (output, *state) if state else output


@xgrad.spec(
    inputs={
        "input": ["n num_groups*c h w", "n num_groups*c ..."],
        "weight": "num_groups*c",
        "bias": "num_groups*c",
    },
    params={"num_groups": [2, 1, 3], "eps": _EPS},
    sizes={"n": 4, "c": 3, "h": 5, "w": 2, "...": 6},
    empty="n",
)
def group_norm(
    input: Array, num_groups: int, weight: Array = None, bias: Array = None, *, eps: float = 1e-5
) -> Array:
    """Each group of channels of each sample standardized, then a scale and a shift."""
    require(input.size != num_groups, "a group needs more than one value in the batch")
    groups = input.reshape(len(input), num_groups, math.prod(input.shape[1:]) // num_groups)
    x = _standardized(groups, (2,), eps).reshape(input.shape)
    return _affine(x, *_per_channel(x, weight, bias))


def _rsqrt(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array = None,
    bias: Array = None,
    *,
    eps: float | None,
    centre: bool = True,
) -> Array:
    """The norm by rsqrt, whose slope, a power of -1.5, overflows long before a root's does."""
    axes = tuple(range(-len(normalized_shape), 0))
    eps = _epsilon(np.finfo(input.dtype)) if eps is None else eps
    x = input - input.mean(axes, keepdims=True) if centre else input
    return _affine(x * (np.mean(x * x, axes, keepdims=True) + eps) ** -0.5, weight, bias)


def _scaled_before_centring(
    input: Array, normalized_shape: Sequence[int], weight: Array, bias: Array, *, eps: float
) -> Array:
    """A lone element less its mean is exactly zero, but kernels scale the two terms first."""
    require(math.prod(normalized_shape) == 1, "longer rows have rounding of their own")
    scale = 1 / np.sqrt(np.full(input.shape, eps))
    return _affine(input * scale - input * scale, weight, bias)


@xgrad.spec(
    inputs={"input": _SAMPLES, "weight": _FEATURES, "bias": _FEATURES},
    params={"normalized_shape": xgrad.Shape(_FEATURES), "eps": _EPS},
    sizes={"d": 10, "h": 3, "c": [2]},
    workloads=[Example("tokens", {"input": (1024, 768), "weight": (768,), "bias": (768,)})],
    spellings=[_rsqrt, _scaled_before_centring],
    empty="...",
)
def layer_norm(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array = None,
    bias: Array = None,
    *,
    eps: float = 1e-5,
) -> Array:
    """Zero mean and unit variance over the last axes, then a scale and a shift."""
    axes = tuple(range(-len(normalized_shape), 0))
    return _affine(_standardized(input, axes, eps), weight, bias)


def _epsilon(finfo: Any) -> float:
    """Return the epsilon of the dtype that sums are held in."""
    return float(min(finfo.eps, np.finfo(np.float32).eps))


@xgrad.spec(
    inputs={"input": _SAMPLES, "weight": _FEATURES},
    params={"normalized_shape": xgrad.Shape(_FEATURES), "eps": [1e-6, 0.25, 0.1]},
    sizes={"d": 10, "h": 3, "c": [2]},
    spellings=[functools.partial(_rsqrt, centre=False)],
    variants=[Variant(params={"eps": [None]}, families=["small"])],
    implied={"eps": _epsilon},
    empty="...",
)
def rms_norm(
    input: Array, normalized_shape: Sequence[int], weight: Array = None, *, eps: float | None = None
) -> Array:
    """Unit root mean square over the last axes, then a scale."""
    eps = _epsilon(np.finfo(input.dtype)) if eps is None else eps
    axes = tuple(range(-len(normalized_shape), 0))
    return _affine(_scaled(input, np.mean(input * input, axes, keepdims=True), eps), weight, None)


@xgrad.spec(
    inputs={"input": ["n c", "n c h w", "n c ..."], "weight": "c", "bias": "c"},
    sizes={"n": 4, "c": 3, "h": 5, "w": 2, "...": 6},
    examples=[_example("rows", (3, 100)), _example("images", (3, 2, 5, 5))],
    empty="n",
)
def scale_shift(input: Array, weight: Array, bias: Array) -> Array:
    """A scale and a shift for each channel."""
    return _affine(input, *_per_channel(input, weight, bias))


@xgrad.spec(
    inputs={"input": ["*", "n d h"]},
    params={"p": [2.0, 1.0, 3.0, np.inf], "dim": [1, 0, -1, (0, -1)], "eps": [1e-12, 2.0, 0.1]},
    examples=long_axis(),
    variants=[Variant(params={"p": [0.5, 0.0, -1.0], "dim": [1], "eps": [1e-12]})],
    empty="n",
)
def normalize(
    input: Array, *, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12
) -> Array:
    """Vectors divided by their p-norm, or by eps where that is larger."""
    require(eps >= 0, "eps may not be negative")
    axes = axes_of(input, dim)
    if p <= 0:
        return input / np.maximum(vector_norm.function(input, ord=p, dim=dim, keepdim=True), eps)
    if p == np.inf:
        return input / np.maximum(abs(input).max(axes, keepdims=True), eps)
    # Clamped before the root, whose slope at a vector of zeros is infinite.
    total = np.maximum(power_sum(input, p, axes, keepdim=True), eps**p)
    return input / (np.sqrt(total) if p == 2 else total ** (1 / p))


def _local_mean_square(x: Array, size: int) -> Array:
    kernel = per_axis("size", size, 1)
    squares = padded(np.moveaxis(x * x, 1, -1), [(size // 2, (size - 1) // 2)])
    return np.moveaxis(windows(squares, kernel, [1], [1]).mean(-1), -1, 1)


def _exp_of_log(input: Array, size: int, *, alpha: float, beta: float, k: float) -> Array:
    """The power as an exponential, whose error grows with the logarithm."""
    return input * np.exp(-beta * np.log(k + alpha * _local_mean_square(input, size)))


@xgrad.spec(
    inputs={"input": ["n c h w", "n c w"]},
    params={"size": [3, 2, 5], "alpha": [0.5, 1e-4], "beta": [0.75, 0.5, 1.3], "k": [1.0, 2.1]},
    sizes={"n": 2, "c": 6, "h": 3, "w": 4},
    variants=[Variant(params={"alpha": [0.5], "beta": [0.75]}, sizes={"h": 5})],
    spellings=[_exp_of_log],
    empty="n",
)
def local_response_norm(
    input: Array, size: int, *, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Array:
    """Each element divided by a power of the mean square of the channels around it."""
    return input / (k + alpha * _local_mean_square(input, size)) ** beta
