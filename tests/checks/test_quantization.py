"""float8 and integers: as inputs and outputs, and as steps whose boundaries are ties."""

import functools

import ml_dtypes
import numpy as np
import pytest

import xgrad

torch = pytest.importorskip("torch")
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def ok(fn, reference, *inputs, **options):
    return xgrad.check(fn, *inputs, reference=reference, derivative="none", **options).ok


def truncated(x, dtype):
    bits = 20 if dtype is E4M3 else 21
    return (x.float().view(torch.int32) >> bits << bits).view(torch.float32).to(dtype)


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_a_product_of_float8_inputs_is_as_sharp_as_its_output(dtype):
    def product(a, b):
        return (a.float() @ b.float()).bfloat16()

    inputs = randn(16, 64).to(dtype), randn(64, 32, seed=1).to(dtype)
    assert ok(product, product, *inputs)
    assert ok(product, np.matmul, *inputs)
    assert not ok(lambda a, b: 1.02 * product(a, b), product, *inputs)


def test_scaled_mm_is_followed():
    def scaled(a, b, scale_a, scale_b):
        return torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=torch.bfloat16)

    def plain(a, b, scale_a, scale_b):
        return (a.float() @ b.float() * scale_a * scale_b).bfloat16()

    inputs = randn(16, 32).to(E4M3), randn(16, 32, seed=1).to(E4M3).T, *torch.tensor([0.3, 1.7])
    run = xgrad.check(plain, *inputs, reference=scaled, derivative="none")
    assert run.ok
    assert "sampled" not in str(run)
    assert not ok(lambda a, b, s, t: plain(a, b, s, 1.03 * t), scaled, *inputs)


@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_block_scaled_quantization_may_differ_only_at_its_boundaries(given, dtype):
    def with_scales(round_to):
        def quantize(x):
            blocks = x.float().reshape(len(x), -1, 32)
            scales = blocks.abs().amax(-1, keepdim=True) / torch.finfo(dtype).max
            return round_to(blocks, scales).reshape(x.shape), scales

        return quantize

    reference, x = with_scales(lambda x, s: (x / s).to(dtype)), randn(16, 128).to(given)
    assert ok(with_scales(lambda x, s: (x * (1 / s)).to(dtype)), reference, x)
    assert not ok(with_scales(lambda x, s: truncated(x / s, dtype)), reference, x)


def test_a_kernel_that_skips_the_quantization_fails():
    def fake(x):
        return (x * 3).to(E4M3).float() / 3

    assert ok(fake, fake, randn(8, 64))
    assert not ok(lambda x: x + 0, fake, randn(8, 64))


def test_a_value_on_a_boundary_may_go_either_way():
    x = torch.tensor([0.25, 0.35, 0.45, 1.15, 0.2, 0.71])

    def nudged(by):
        return lambda x: (x * 10 * by).round()

    assert ok(nudged(1 + 2e-7), lambda x: np.round(x * 10), x)
    assert ok(nudged(1 - 2e-7), lambda x: np.round(x * 10), x)
    assert not ok(nudged(1.06), lambda x: np.round(x * 10), x)


def test_int8_products_are_exact():
    a, b = ((40 * randn(32, 32, seed=k)).to(torch.int8) for k in range(2))
    assert ok(torch._int_mm, lambda a, b: a.int() @ b.int(), a, b)
    assert ok(torch._int_mm, lambda a, b: a.astype(np.int32) @ b, a, b)
    assert not ok(lambda a, b: torch._int_mm(a, b).short().int(), torch._int_mm, a, b)


def int8_linear(x, w, divide=torch.div, round=torch.round):
    scale = x.abs().amax(-1, keepdim=True) / 127
    return torch._int_mm(round(divide(x, scale)).clamp(-127, 127).to(torch.int8), w) * scale


def test_an_int8_layer_may_round_its_boundaries_otherwise():
    x, w = (randn(32, 32) * 20).round().clamp(-62, 62) / 10, (40 * randn(32, 16, seed=1)).char()
    x[:, 0] = 25.4  # Half of the values then lie on boundaries.
    other = lambda x, w: int8_linear(x, w, lambda x, s: x * (1 / s) * (1 + 2e-7))  # noqa: E731
    assert not torch.allclose(other(x, w), int8_linear(x, w))
    assert ok(other, int8_linear, x, w)
    assert not ok(lambda x, w: int8_linear(x, w, round=torch.floor), int8_linear, x, w)


def test_jax_quantizes_too():
    jnp = pytest.importorskip("jax.numpy")

    def layer(x, w, round=jnp.round):
        q = jnp.clip(round(x * 20), -127, 127).astype(jnp.int8)
        product = jnp.matmul(q, w, preferred_element_type=jnp.int32)
        return product / 20, (x * 3).astype(jnp.float8_e4m3fn)

    inputs = jnp.asarray(randn(8, 32).numpy()), jnp.asarray((40 * randn(32, 8)).char().numpy())
    run = xgrad.check(layer, *inputs, reference=layer, derivative="none")
    assert run.ok
    assert "sampled" not in str(run)
    assert not ok(lambda x, w: layer(x, w, jnp.floor), layer, *inputs)


def test_a_function_that_computes_in_float8_declares_that():
    def low(x):
        scale = x.abs().amax() / 448
        return (x / scale).to(E4M3).float() * scale

    def product(a, b):
        return low(a) @ low(b)

    inputs = 1000 * randn(32, 64), randn(64, 32, seed=1)
    assert not ok(product, np.matmul, *inputs)
    assert ok(product, np.matmul, *inputs, precision=E4M3)
    assert not ok(lambda a, b: 1.3 * product(a, b), np.matmul, *inputs, precision="float8_e4m3fn")


@xgrad.spec(inputs={"x": "n d"})
def quantized(x):
    return (x * 3).astype(ml_dtypes.float8_e4m3fn).astype(x.dtype) + (x * 5).round().astype(np.int8)


@xgrad.spec(inputs={"x": "n d", "values": "n d"}, sizes={"d": [7]})
def routed(x, values):
    top = np.argsort(-x, -1)[:, :2]
    gates = np.zeros_like(x)
    np.put_along_axis(gates, top, np.take_along_axis(x, top, -1), -1)
    return gates, np.take_along_axis(values, x.argmax(-1)[:, None], -1)


@pytest.mark.parametrize("spec", [quantized, routed])
def test_numpy_specs_may_cast_round_and_select(spec):
    assert xgrad.compare(spec, backend="numpy", family="normal", derivative="none").ok
    run = xgrad.compare(spec, backend="torch", family=["normal", "large"], dtype="float32")
    assert run.ok, str(run)
    assert set(run.results.query("backend == 'torch'")["verdict"]) <= {"agree", "subgradient"}


def test_compare_takes_float8_but_all_means_the_usual_four():
    options = {"backend": "numpy", "family": "normal", "derivative": "none"}
    assert xgrad.compare("tanh", dtype="float8_e5m2", **options).ok
    assert xgrad.compare("tanh", dtype="all", **options).results["dtype"].nunique() == 4


def w8a8(x, w, round=torch.round, gain=1, dtype=torch.float32):
    scale = x.to(dtype).abs().amax(-1, keepdim=True) / 127
    return (round(x.to(dtype) / scale).float() @ w.float() * scale * gain).to(x.dtype)


ACTIVATIONS, WEIGHTS = randn(16, 256).bfloat16(), (40 * randn(256, 24, seed=1)).char()


@pytest.mark.parametrize("fault", [torch.trunc, torch.floor, torch.clone])
def test_bfloat16_activations_are_quantized_as_precisely_as_in_the_reference(fault):
    def reference(x, w):
        return w8a8(x, w, lambda y: (y / 4).round() * 4)

    def kernel(x, w):
        return w8a8(x, w, lambda y: fault(y / 4) * 4)

    assert ok(reference, reference, ACTIVATIONS, WEIGHTS)
    assert not ok(kernel, reference, ACTIVATIONS, WEIGHTS)


def test_a_kernel_may_quantize_in_bfloat16_if_that_is_stated_or_the_reference_does():
    narrow = functools.partial(w8a8, dtype=torch.bfloat16)
    assert ok(narrow, w8a8, ACTIVATIONS, WEIGHTS, precision="bfloat16")
    assert ok(w8a8, narrow, ACTIVATIONS, WEIGHTS)


def test_ties_do_not_excuse_a_wrong_factor():
    kernel = functools.partial(w8a8, gain=1.03)
    assert not ok(kernel, w8a8, ACTIVATIONS, WEIGHTS)
    assert not ok(kernel, w8a8, ACTIVATIONS, WEIGHTS, precision="bfloat16")


def test_a_pass_claims_no_resolution_where_most_values_are_ties():
    for dtype, is_sure in (torch.float32, True), (torch.bfloat16, False):
        layer = functools.partial(w8a8, dtype=dtype)
        run = xgrad.check(layer, ACTIVATIONS, WEIGHTS, reference=layer, derivative="none")
        assert run.ok
        assert ("rules out" in str(run)) == is_sure
