"""Publicly reported defects of the frameworks, each with its right value.

They reproduce on PyTorch 2.13.0, TensorFlow 2.22.0 and JAX 0.10.2. The tests also hold once a
framework is fixed: xgrad must flag a case exactly when the framework's result is wrong. That
they are defects is a model's judgement; not all are confirmed upstream.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch
import torch.nn.functional as F

import xgrad

FLAGGED = {"mismatch", "imprecise", "overflow", "nonfinite"}
# A result is wrong if it is further off than this, relative to the largest right value.
TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}


@dataclass(frozen=True)
class Report:
    """``right`` is the output or, with ``gradient``, that of its sum for the first input."""

    url: str
    fn: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: list[Any]
    right: Any
    gradient: bool = False
    dtype: str = "float32"


def norm(x, p=2.0):
    top = np.abs(x).max(axis=-1)
    return top * ((np.abs(x) / top[..., None]) ** p).sum(axis=-1) ** (1.0 / p)


def softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    return np.exp(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def standardize(x, axis, eps):
    centred = x - x.mean(axis=axis, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis=axis, keepdims=True) + eps)


def attention_to_ones(q):
    return softmax(q @ np.ones_like(q).swapaxes(-1, -2) / math.sqrt(2.0)) @ np.ones_like(q)


@tf.function(jit_compile=True)
def compiled_batch_norm(x):
    return tf.compat.v1.nn.fused_batch_norm(x, tf.ones(1), tf.zeros(1), epsilon=1e-3)[0]


REPORTS = {
    "torch-pairwise-distance-large-p": Report(
        "https://github.com/pytorch/pytorch/issues/184036",
        lambda a, b: F.pairwise_distance(a, b, p=64.0, eps=0.0),
        lambda a, b: norm(a - b, 64.0),
        inputs=[[[5, 1]], [[-1, 3]]],
        right=[6],
    ),
    "torch-cosine-similarity-huge": Report(
        "https://github.com/pytorch/pytorch/issues/51912",
        lambda a, b: F.cosine_similarity(a, b, dim=0),
        lambda a, b: (a / norm(a)) @ (b / norm(b)),
        inputs=[[3e20, 4e20], [1, 0]],
        right=0.6,
    ),
    "torch-softplus-high-threshold": Report(
        "https://github.com/pytorch/pytorch/issues/171249",
        lambda x: F.softplus(x, beta=50.0, threshold=500.0),
        lambda x: np.logaddexp(0.0, 50.0 * x) / 50.0,
        inputs=[[0.25, 3.0]],
        right=[0.25000007, 3],
    ),
    "torch-det-singular-grad": Report(
        "https://github.com/pytorch/pytorch/issues/104675",
        torch.linalg.det,
        lambda a: a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0],
        inputs=[[[1, 2], [2, 4]]],
        right=[[4, -2], [-2, 1]],
        gradient=True,
        dtype="float64",
    ),
    "torch-sdpa-nan-swallowed": Report(
        "https://github.com/pytorch/pytorch/issues/141128",
        lambda q: F.scaled_dot_product_attention(q, torch.ones_like(q), torch.ones_like(q)),
        attention_to_ones,
        inputs=[np.full((1, 1, 2, 2), np.nan)],
        right=np.full((1, 1, 2, 2), np.nan),
    ),
    "torch-renorm-maxnorm-zero": Report(
        "https://github.com/pytorch/pytorch/issues/80804",
        lambda x: torch.renorm(x, 2, 0, 0.0),
        np.zeros_like,
        inputs=[[[0, 0], [3, 4]]],
        right=[[0, 0], [0, 0]],
        gradient=True,
    ),
    "torch-clamp-equal-bounds": Report(
        "https://github.com/pytorch/pytorch/issues/94204",
        lambda x: torch.clamp(x, 2.5, 2.5),
        lambda x: np.full_like(x, 2.5),
        inputs=[[2.5, 4]],
        right=[0, 0],
        gradient=True,
    ),
    "jax-asinh-grad-huge": Report(
        "https://github.com/jax-ml/jax/issues/40634",
        jnp.arcsinh,
        np.arcsinh,
        inputs=[[5e20]],
        right=[2e-21],
        gradient=True,
    ),
    "jax-ldexp-zero-grad": Report(
        "https://github.com/jax-ml/jax/issues/37992",
        lambda x: jnp.ldexp(x, 3),
        lambda x: 8.0 * x,
        inputs=[[0]],
        right=[8],
        gradient=True,
    ),
    "jax-standardize-offset": Report(
        "https://github.com/jax-ml/jax/issues/37281",
        jax.nn.standardize,
        lambda x: standardize(x, -1, 1e-5),
        inputs=[[10000, 10001, 10002, 10005]],
        right=[-1.0690434, -0.53452172, 0, 1.6035652],
    ),
    "jax-scaled-softmax-jit": Report(
        "https://github.com/jax-ml/jax/issues/38609",
        jax.jit(lambda x: jax.nn.softmax(x * 0.3)),
        lambda x: softmax(x * 0.3),
        inputs=[[[1e11, 3e11, 2e11], [7e11, 5e11, 1e11]]],
        right=[[0, 1, 0], [1, 0, 0]],
    ),
    "jax-std-overflow": Report(
        "https://github.com/jax-ml/jax/issues/37993",
        jnp.std,
        np.std,
        inputs=[[-3e20, 3e20]],
        right=3e20,
    ),
    "tf-mean-half-count": Report(
        "https://github.com/tensorflow/tensorflow/issues/115732",
        tf.reduce_mean,
        np.mean,
        inputs=[np.full(70000, 2.0**-6)],
        right=0.015625,
        dtype="float16",
    ),
    "tf-sum-half": Report(
        "https://github.com/tensorflow/tensorflow/pull/124049",
        lambda x: tf.reduce_sum(x, axis=0),
        lambda x: x.sum(axis=0),
        inputs=[np.ones((5000, 3))],
        right=[5000, 5000, 5000],
        dtype="float16",
    ),
    "tf-cumsum-bf16": Report(
        "https://github.com/tensorflow/tensorflow/issues/115731",
        tf.math.cumsum,
        np.cumsum,
        inputs=[np.ones(512)],
        right=np.arange(1, 513),
        dtype="bfloat16",
    ),
    "tf-fused-batch-norm-xla": Report(
        "https://github.com/tensorflow/tensorflow/issues/118701",
        compiled_batch_norm,
        lambda x: standardize(x, (0, 1, 2), 1e-3),
        inputs=[np.reshape([10000, 10001, 10002, 10005], (1, 2, 2, 1))],
        right=np.reshape([-1.0688923, -0.53444614, 0, 1.6033384], (1, 2, 2, 1)),
    ),
    "tf-norm-tiny-grad": Report(
        "https://github.com/tensorflow/tensorflow/issues/12071",
        tf.norm,
        norm,
        inputs=[[3e-24, 4e-24]],
        right=[0.6, 0.8],
        gradient=True,
    ),
}


def in_torch(report, arrays):
    """Return the inputs as tensors, the output, and the gradient of its sum."""
    inputs = [torch.tensor(x, dtype=getattr(torch, report.dtype)) for x in arrays]
    output = report.fn(inputs[0].requires_grad_(), *inputs[1:])
    return inputs, output.detach(), torch.autograd.grad(output.sum(), inputs[0])[0]


def in_jax(report, arrays):
    inputs = [jnp.asarray(x, report.dtype) for x in arrays]
    output, pullback = jax.vjp(report.fn, *inputs)
    return inputs, output, pullback(jnp.ones_like(output))[0]


def in_tensorflow(report, arrays):
    inputs = [tf.cast(x, report.dtype) for x in arrays]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = report.fn(*inputs)
    return inputs, output, tape.gradient(output, inputs[0])


RUNNERS = {"torch": in_torch, "jax": in_jax, "tf": in_tensorflow}


def differenced(reference, x, *others):
    gradient, step = np.zeros(x.shape), 1e-6 * (np.abs(x).max() or 1)
    for at in np.ndindex(x.shape):
        move = np.zeros(x.shape)
        move[at] = step
        change = reference(x + move, *others) - reference(x - move, *others)
        gradient[at] = np.sum(change) / (2 * step)
    return gradient


def is_close(values, right, tolerance):
    values, right = (np.asarray(x).astype(np.float64) for x in (values, right))
    limit = tolerance * np.abs(np.nan_to_num(right)).max()
    return values.shape == right.shape and np.allclose(values, right, 0, limit, equal_nan=True)


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.sweep
def test_a_report_is_flagged_exactly_when_the_framework_is_wrong(name):
    report = REPORTS[name]
    arrays = [np.array(x, np.float64) for x in report.inputs]
    true = differenced(report.reference, *arrays) if report.gradient else report.reference(*arrays)
    assert is_close(true, report.right, 1e-7)

    inputs, output, gradient = RUNNERS[name.partition("-")[0]](report, arrays)
    got = gradient if report.gradient else output
    wrong = not is_close(got, report.right, TOLERANCE[report.dtype])
    run = xgrad.check(report.fn, *inputs, reference=report.reference)
    verdict = run.results["verdict"].iloc[1 if report.gradient else 0]
    assert (verdict in FLAGGED) == wrong, f"{report.url}\n{run}"


@pytest.mark.sweep
def test_the_drift_of_a_long_float32_norm_is_below_the_stated_resolution():
    """https://github.com/pytorch/pytorch/issues/68326

    PyTorch gives 204.34. Summing term by term may lose that much, so it passes.
    """
    x, right = torch.full((2**22,), 0.1), 204.8
    assert is_close(norm(x.double().numpy()), right, 1e-7)
    error = abs(torch.linalg.vector_norm(x).item() - right) / right
    run = xgrad.check(torch.linalg.vector_norm, x, reference=norm)
    output = run.results.set_index("tensor").loc["output"]
    assert output["verdict"] == "agree"
    assert error < output["resolution"] < 1
