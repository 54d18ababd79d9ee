"""Normalization. Channels are axis 1."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

import xgrad
from xgrad import Array, Example, Real, require

from .reductions import axes_of, long_axis, power_sum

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
    require(eps >= 0, "eps may not be negative")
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
)
def group_norm(
    input: Array, num_groups: int, weight: Array = None, bias: Array = None, *, eps: float = 1e-5
) -> Array:
    """Each group of channels of each sample standardized, then a scale and a shift."""
    require(input.size > num_groups, "a group needs more than one value in the batch")
    x = _standardized(input.reshape(len(input), num_groups, -1), (2,), eps).reshape(input.shape)
    return _affine(x, *_per_channel(x, weight, bias))


def _rsqrt(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array = None,
    bias: Array = None,
    *,
    eps: float,
    centre: bool = True,
) -> Array:
    """The norm by rsqrt, whose slope, a power of -1.5, overflows long before a root's does."""
    axes = tuple(range(-len(normalized_shape), 0))
    x = input - input.mean(axes, keepdims=True) if centre else input
    return _affine(x * (np.mean(x * x, axes, keepdims=True) + eps) ** -0.5, weight, bias)


@xgrad.spec(
    inputs={"input": _SAMPLES, "weight": _FEATURES, "bias": _FEATURES},
    params={"normalized_shape": xgrad.Shape(_FEATURES), "eps": _EPS},
    sizes={"d": 10, "h": 3, "c": [2]},
    workloads=[Example("tokens", {"input": (1024, 768), "weight": (768,), "bias": (768,)})],
    spellings=[_rsqrt],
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


# eps has no default: the usual one is the dtype's own epsilon, and a spec has no dtype.
@xgrad.spec(
    inputs={"input": _SAMPLES, "weight": _FEATURES},
    params={"normalized_shape": xgrad.Shape(_FEATURES), "eps": [1e-6, 0.25, 0.1]},
    sizes={"d": 10, "h": 3, "c": [2]},
    spellings=[functools.partial(_rsqrt, centre=False)],
)
def rms_norm(
    input: Array, normalized_shape: Sequence[int], weight: Array = None, *, eps: float
) -> Array:
    """Unit root mean square over the last axes, then a scale."""
    axes = tuple(range(-len(normalized_shape), 0))
    return _affine(_scaled(input, np.mean(input * input, axes, keepdims=True), eps), weight, None)


@xgrad.spec(
    inputs={"input": ["n c", "n c h w", "n c ..."], "weight": "c", "bias": "c"},
    sizes={"n": 4, "c": 3, "h": 5, "w": 2, "...": 6},
    examples=[_example("rows", (3, 100)), _example("images", (3, 2, 5, 5))],
)
def scale_shift(input: Array, weight: Array, bias: Array) -> Array:
    """A scale and a shift for each channel."""
    return _affine(input, *_per_channel(input, weight, bias))


@xgrad.spec(
    inputs={"input": ["*", "n d h"]},
    params={"p": [2.0, 1.0, 3.0, np.inf], "dim": [1, 0, -1, (0, -1)], "eps": [1e-12, 2.0, 0.1]},
    examples=long_axis(),
)
def normalize(
    input: Array, *, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12
) -> Array:
    """Vectors divided by their p-norm, or by eps where that is larger."""
    require(p > 0 and eps >= 0, "p must be positive, and eps may not be negative")
    axes = axes_of(input, dim)
    if p == np.inf:
        return input / np.maximum(abs(input).max(axes, keepdims=True), eps)
    # Clamped before the root, whose slope at a vector of zeros is infinite.
    total = np.maximum(power_sum(input, p, axes, keepdim=True), eps**p)
    return input / (np.sqrt(total) if p == 2 else total ** (1 / p))
