"""A reference in JAX is captured primitive by primitive, and so gets a real rounding budget."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from jax import lax, nn
from jax.scipy import special

import xgrad

IDS = np.array([3, 0, 3, 7])


@pytest.fixture(autouse=True)
def _without_x64():
    with jax.enable_x64(False):
        yield


def randn(*shape, dtype="float32", seed=0):
    return jnp.asarray(np.random.RandomState(seed).randn(*shape).astype(jnp.dtype(dtype)))


def verdicts(result):
    return list(result.results["verdict"])


def captured(fn, *inputs, reference, **options):
    result = xgrad.check(fn, *inputs, reference=reference, **options)
    assert "sampled" not in str(result), str(result)
    return result


def in_float32(function):
    """Return it as a fused kernel, which rounds only its results."""

    def fused(*xs):
        return function(*(x.astype("float32") for x in xs)).astype(xs[0].dtype)

    return fused


def with_gradient_times(factor, function):
    def backward(xs, g):
        wide = in_float32(function)
        _, pullback = jax.vjp(wide, *(x.astype("float32") for x in xs))
        gradients = pullback(g.astype("float32") * factor)
        return tuple(d.astype(x.dtype) for d, x in zip(gradients, xs, strict=True))

    kernel = jax.custom_vjp(in_float32(function))
    kernel.defvjp(lambda *xs: (in_float32(function)(*xs), xs), backward)
    return kernel


def rms_norm(x, w):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * w


def attention(x, y, **options):
    q, k = x.reshape(1, 8, 2, 8), y.reshape(1, 8, 2, 8)
    return nn.dot_product_attention(q, k, k[:, ::-1], **options)


def convolution(x, y):
    return lax.conv(x.reshape(1, 2, 8, 8), y.reshape(4, 2, 4, 4), (2, 2), "SAME")


def recurrence(x, y, reverse=False):
    def step(state, row):
        state = jnp.tanh(state / 2 + row)
        return state, state * y[1]

    return lax.scan(step, y[0], x, reverse=reverse)[1]


# Each takes two arrays of 8 x 16.
FUNCTIONS = {
    "arithmetic": lambda x, y: (x - y) * x / (2 + y**2),
    "powers": lambda x, y: (1 + x * x) ** 0.75 + y**3,
    "trigonometry": lambda x, y: jnp.sin(x) * jnp.arctan2(y, 2.0),
    "relu": lambda x, y: nn.relu(x) * y,
    "softplus": lambda x, y: nn.softplus(x) * y,
    "gelu": lambda x, y: nn.gelu(x) + nn.gelu(y, approximate=False),
    "silu": lambda x, y: nn.silu(x) * y,
    "elu": lambda x, y: nn.elu(x) * y,
    "logaddexp": jnp.logaddexp,
    "clip": lambda x, y: jnp.clip(x, -1, 1) * jnp.abs(y),
    "masks": lambda x, y: jnp.where((x > 0) & ~(y > 1), x, y) + (x < y),
    "rounding": lambda x, y: (jnp.floor(x) + jnp.round(x)) * y,
    "stop_gradient": lambda x, y: x * lax.stop_gradient(x) + y,
    "softmax": lambda x, y: nn.softmax(x) * y,
    "masked_softmax": lambda x, y: nn.softmax(x, where=np.tri(8, 16, 3) > 0) * y,
    "log_softmax": lambda x, y: nn.log_softmax(x) * y,
    "logsumexp": lambda x, y: nn.logsumexp(x, -1) * y[:, 0],
    "attention": attention,
    "causal_attention": lambda x, y: attention(x, y, is_causal=True),
    "rms_norm": lambda x, y: rms_norm(x, y[0]),
    "variance": lambda x, y: x.var(-1) * y.std(-1),
    "norm": lambda x, y: jnp.linalg.norm(x, axis=-1) * y[:, 0],
    "extremes": lambda x, y: x.max(0) * y.min(0),
    "products": lambda x, y: x[:3].prod(0) * jnp.cumprod(y[:3], 0),
    "cumulative": lambda x, y: lax.cumsum(x, 0, reverse=True) + lax.cummax(y, 1),
    "matmul": lambda x, y: x @ y.T,
    "einsum": lambda x, y: jnp.einsum("abc,adc->dab", x.reshape(2, 4, 16), y.reshape(2, 4, 16)),
    "split_and_join": lambda x, y: jnp.stack([*jnp.split(x, 2), y[::2]], 1),
    "pad_and_tile": lambda x, y: jnp.pad(x, 1, constant_values=2) * jnp.tile(y[:5, :9], (2, 2)),
    "gather": lambda x, y: x[IDS] * jnp.take(y, IDS + 2, 0, fill_value=2),
    "scatter": lambda x, y: x.at[IDS].add(y[:4]).at[1].set(y[5]),
    "dynamic_slices": lambda x, y: lax.dynamic_update_slice(
        x, lax.dynamic_slice(y, (7, 1), (2, 4)), (1, 2)
    ),
    "sort": lambda x, y: jnp.sort(x) * y,
    "top_k": lambda x, y: lax.top_k(x, 3)[0] * y[:, :3],
    "argmax": lambda x, y: jnp.take_along_axis(y * x, x.argmax(-1, keepdims=True), -1),
    "max_pool": lambda x, y: lax.reduce_window(x * y, -np.inf, lax.max, (2, 3), (2, 2), "SAME"),
    "convolution": convolution,
    "special": lambda x, y: special.i0e(x) * y,
    "fft": in_float32(lambda x, y: jnp.fft.rfft(x).imag * y[:, :9]),
    "dropout": lambda x, y: x * y * jax.random.bernoulli(jax.random.key(0), 0.75, x.shape),
    "checkpoint": jax.checkpoint(jax.vmap(lambda x, y: jnp.tanh(x) * y)),
    "scan": recurrence,
}


@pytest.mark.parametrize(
    ("name", "dtype"), [*zip(FUNCTIONS, itertools.cycle(["float32", "bfloat16"]))]
)
@pytest.mark.sweep
def test_a_function_passes_against_itself_and_fails_when_too_large(name, dtype):
    function = jax.jit(FUNCTIONS[name])
    inputs = randn(8, 16, dtype=dtype), randn(8, 16, dtype=dtype, seed=1)
    right = captured(function, *inputs, reference=function)
    assert set(verdicts(right)) <= {"agree", "subgradient"}, str(right)
    wrong = captured(lambda *xs: function(*xs) * 1.05, *inputs, reference=function)
    assert "mismatch" in verdicts(wrong)


def halved_until_small(x):
    return lax.while_loop(lambda x: jnp.abs(x).max() > 0.25, lambda x: x / 2, x)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "reference",
    [
        lambda x: lax.cond(x.sum() > 0, jnp.sin, jnp.exp, x),
        lambda x: lax.switch((x.sum() > 0).astype(int), [jnp.exp, jnp.sin], x),
        lambda x: jnp.sin(x) if x.sum() > 0 else jnp.exp(x),
    ],
    ids=["cond", "switch", "if"],
)
def test_the_branch_that_the_values_take_is_followed(reference, sign):
    x = sign * jnp.abs(randn(8, 16))
    taken, other = (jnp.sin, jnp.exp)[::sign]
    assert captured(taken, x, reference=reference).ok
    assert not captured(other, x, reference=reference).ok


@pytest.mark.parametrize("reference", [halved_until_small, jax.vmap(halved_until_small)])
def test_a_while_loop_is_followed_although_jax_cannot_reverse_it(reference):
    x = randn(8, 16)
    factors = reference(x) / x
    assert captured(lambda x: x * factors, x, reference=reference).ok
    assert not captured(lambda x: x * factors * 2, x, reference=reference).ok


@pytest.mark.sweep
def test_a_scan_is_followed_in_reverse():
    def flipped(x, y):
        return recurrence(x[::-1], y)[::-1]

    inputs = randn(8, 16), randn(8, 16, seed=1)
    assert captured(flipped, *inputs, reference=lambda x, y: recurrence(x, y, True)).ok


@pytest.mark.sweep
def test_a_linear_solve_is_captured():
    def solve(a, b):
        return jnp.linalg.solve(a + 6 * np.eye(4, dtype="float32"), b)

    inputs = randn(4, 4), randn(4, 2, seed=1)
    assert captured(solve, *inputs, reference=solve).ok
    assert not captured(with_gradient_times(1.001, solve), *inputs, reference=solve).ok


def test_a_backward_pass_of_its_own_is_the_reference():
    x, reference = randn(8, 16), with_gradient_times(0.5, jnp.tanh)
    assert captured(
        lambda x: (jnp.tanh(x) + lax.stop_gradient(jnp.tanh(x))) / 2, x, reference=reference
    ).ok
    assert verdicts(captured(jnp.tanh, x, reference=reference)) == ["agree", "mismatch"]


def test_ties_may_be_shared_in_any_way_but_not_counted_twice():
    def largest(x):
        return x.max(-1)

    def first(x):
        return jnp.take_along_axis(x, x.argmax(-1, keepdims=True), -1)[:, 0]

    twice = jax.custom_vjp(largest)
    twice.defvjp(lambda x: (largest(x), x), lambda x, g: ((x == largest(x)[:, None]) * g[:, None],))
    x = jnp.tile(randn(8, 8), 2)
    assert captured(first, x, reference=largest).ok
    assert verdicts(captured(twice, x, reference=largest)) == ["agree", "mismatch"]


@pytest.mark.parametrize("function", [nn.softplus, lambda x: jnp.logaddexp(x, -x), nn.logsumexp])
def test_a_smooth_function_has_no_kink_where_jax_spells_it_with_one(function):
    x = jnp.zeros((8, 16))
    assert verdicts(captured(function, x, reference=function)) == ["agree", "agree"]


def test_a_number_that_jit_has_rounded_may_be_used_unrounded():
    def scaled(x):
        return x * 0.13232  # In bfloat16 this is 0.1318.

    x = randn(64, 64, dtype="bfloat16")
    assert captured(in_float32(scaled), x, reference=jax.jit(scaled)).ok


@pytest.mark.parametrize("name", ["log_softmax", "logsumexp", "attention"])
def test_a_softmax_is_recognized_behind_its_guards(name):
    function = jax.jit(FUNCTIONS[name])
    result = captured(function, randn(8, 16), randn(8, 16, seed=1), reference=function)
    assert "saved_log_sum" in " ".join(result.results["algorithms"])


def test_a_value_that_leaves_jax_is_not_taken_for_a_constant():
    def reference(x):
        return jnp.asarray(np.tanh(np.asarray(lax.stop_gradient(x)))) + x

    result = xgrad.check(
        lambda x: lax.stop_gradient(jnp.tanh(x)) + x, randn(8, 16), reference=reference
    )
    assert "not computed by JAX" in " ".join(str(result).split())


@pytest.mark.parametrize("x64", [False, True])
def test_a_port_with_int64_ids_is_judged(x64):
    def port(table, ids, factor=1):
        return torch.softmax(table[ids], -1) * factor

    def reference(table, ids):
        return nn.softmax(table[ids + jnp.zeros_like(ids)])

    inputs = torch.randn(16, 32), torch.arange(8)
    options = {"reference": reference, "reference_backend": "jax"}
    with jax.enable_x64(x64):
        assert captured(port, *inputs, **options).ok
        assert not captured(lambda *xs: port(*xs, 1.001), *inputs, **options).ok


@pytest.mark.parametrize(("padding", "ok"), [((0, 1, 0, 1), True), ((1, 1, 1, 1), False)])
def test_a_port_must_pad_as_jax_does(padding, ok):
    result = captured(
        lambda x, w: F.conv2d(F.pad(x, padding), w, stride=2),
        torch.rand(1, 3, 8, 8),
        torch.randn(16, 3, 3, 3),
        reference=lambda x, w: lax.conv(x, w, (2, 2), "SAME"),
    )
    assert result.ok is ok


@pytest.mark.parametrize(
    ("function", "shapes"), [(rms_norm, [(64, 512), (512,)]), (nn.softmax, [(64, 512)])]
)
def test_a_bfloat16_gradient_that_is_slightly_too_large_fails(function, shapes):
    inputs = [randn(*shape, dtype="bfloat16", seed=k) for k, shape in enumerate(shapes)]
    for honest in (function, jax.jit(with_gradient_times(1, function))):
        result = captured(honest, *inputs, reference=function)
        assert set(verdicts(result)) == {"agree"}, str(result)
    wrong = captured(jax.jit(with_gradient_times(1.016, function)), *inputs, reference=function)
    assert verdicts(wrong)[:2] == ["agree", "mismatch"]


def test_a_reference_with_one_output_that_numpy_could_compute_is_still_jaxs():
    def function(x):
        return jnp.tanh(x), 2 * x

    assert captured(function, randn(8, 16), reference=function).ok
