"""Verify the held-out labels without xgrad: ``python benchmarks/labels.py``.

JAX runs and differentiates each reference in float64. An op's error is its largest in any
output or gradient, relative to that tensor's largest true value, in roundoffs of its dtype.
A faulty op must be far off, and much further than its twin.
"""

import sys
from unittest import mock

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import tensorflow as tf
import torch
from corpus import held_out, parts

ROUNDOFF = {"float64": 2.0**-53, "float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
# Roundoffs allowed to a correct op. Those named are ill-conditioned, as their cases say.
LIMIT = 64
LIMITS = {"kernel_logdet_f32": 4096, "log_beta_f64": 4096, "sampler_corners_f32": 256}


def is_float(tensor):
    return "float" in str(tensor.dtype)


def wide(tensor):
    if isinstance(tensor, torch.Tensor):
        tensor = tensor.detach().double() if is_float(tensor) else tensor
    return np.asarray(tensor).astype("float64") if is_float(tensor) else np.asarray(tensor)


def cotangent(shape):
    """Multiples of 1/16, which every dtype holds exactly."""
    return np.asarray(np.random.default_rng(1).integers(8, 32, shape) / 16 * signs(shape))


def signs(shape):
    return np.random.default_rng(2).choice([-1, 1], shape)


def own_results(framework, fn, inputs):
    """Return the outputs, and then the gradients of the floats, which come first."""
    floats = [x for x in inputs if is_float(x)]

    def function(*xs):
        result = fn(*xs, *inputs[len(floats) :])
        return list(result) if isinstance(result, (tuple, list)) else [result]

    if framework == "torch":
        outs = function(*(x.requires_grad_() for x in floats))
        seeds = [torch.tensor(cotangent(tuple(y.shape))).to(y.dtype) for y in outs]
        gradients = torch.autograd.grad(outs, floats, seeds)
    elif framework == "jax":
        outs, pullback = jax.vjp(function, *floats)
        gradients = pullback([jnp.asarray(cotangent(y.shape), y.dtype) for y in outs])
    else:
        with tf.GradientTape() as tape:
            tape.watch(floats)
            outs = function(*floats)
        seeds = [tf.cast(cotangent(tuple(y.shape)), y.dtype) for y in outs]
        gradients = map(tf.convert_to_tensor, tape.gradient(outs, floats, seeds))
    return [wide(t) for t in (*outs, *gradients)]


def true_results(reference, inputs):
    arrays = [wide(x) for x in inputs]
    swaps = {"np": jnp, "special": jax.scipy.special, "erf": jax.scipy.special.erf}
    with (
        jax.enable_x64(True),
        mock.patch.dict(reference.__globals__, swaps),
        mock.patch.object(parts, "np", jnp),
    ):
        results = own_results("jax", reference, arrays)
    plain = reference(*arrays)
    for y, result in zip(plain if isinstance(plain, tuple) else [plain], results, strict=False):
        np.testing.assert_allclose(y, result, rtol=1e-8, atol=1e-12)
    return results


def error(case, truth, **options):
    fn, inputs, _ = case["make"](**options)
    pairs = zip(own_results(case["framework"], fn, inputs), truth, strict=True)
    worst = np.max([np.abs(got - true).max() / np.abs(true).max() for got, true in pairs])
    return worst / ROUNDOFF[case["make"].keywords["dtype"]]


def main():
    doubtful = 0
    print(f"{'case':28}{'correct':>10}{'faulty':>10}")
    for case in held_out.CASES:
        _, inputs, reference = case["make"]()
        truth = true_results(reference, inputs)
        correct = error(case, truth, fault=None)
        holds = correct <= LIMITS.get(case["id"], LIMIT)
        line = f"{case['id']:28}{correct:10.3g}"
        if case["faulty"]:
            faulty = error(case, truth)
            holds &= faulty > 16 * max(correct, 1)
            line += f"{faulty:10.3g}"
        print(line if holds else f"{line}  doubtful", flush=True)
        doubtful += not holds
    return bool(doubtful)


if __name__ == "__main__":
    sys.exit(main())
