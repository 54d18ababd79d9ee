"""Faults that resemble a usual one get their own cause or none, in one piece and in slices."""

import numpy as np
import pytest

import xgrad
from xgrad._explain.places import place_of
from xgrad._oracle import sliced_reference
from xgrad._oracle.budget import SIGMAS
from xgrad._oracle.judgement import Comparison

torch = pytest.importorskip("torch")
UNKNOWN = "the cause is unknown"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def sliced(monkeypatch):
    """Count small tensors as large."""
    monkeypatch.setattr(sliced_reference, "_LARGE", 2**14)
    monkeypatch.setattr(sliced_reference, "_SLICE", 2**12)


def said(kernel, reference, *inputs, column="explanation", **options):
    run = xgrad.check(kernel, *inputs, reference=reference, **options)
    assert not run.ok
    return dict(zip(run.results["tensor"], run.results[column], strict=True))


def of_output(kernel, reference, *inputs, **options):
    return said(kernel, reference, *inputs, derivative="none", **options)["output"]


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_wrong_sum_over_slices_is_explained(sliced, framework):
    if framework == "jax":
        jax = pytest.importorskip("jax")
        tensor, held = jax.numpy.asarray, jax.lax.stop_gradient
    else:
        tensor, held = torch.as_tensor, torch.detach
    x, w = (tensor(torch.randn(shape).numpy()) for shape in [(256, 64), (64, 64)])
    early = tensor(np.arange(256, dtype=np.float32)[:, None] < 250)

    def product(x, w):
        return x @ w

    def loses_rows(x, w):
        return (x * early) @ w + (x * ~early) @ held(w)

    assert "is 2 times" in said(lambda x, w: x @ (2 * w - held(w)), product, x, w)["grad:w"]
    assert said(loses_rows, product, x, w)["grad:w"] == UNKNOWN
    assert "last 16 of the 64" in said(lambda x, w: x[:, :48] @ w[:48], product, x, w)["output"]


@pytest.mark.parametrize("kept", [slice(None, -1), slice(1, None)])
def test_a_mean_that_loses_a_row_has_no_factor(sliced, kept):
    x = 1 + torch.randn(64, 256) / 1000
    found = of_output(lambda x: x[kept].sum() / x.numel(), torch.mean, x)
    assert found == UNKNOWN


def test_a_mean_with_the_wrong_divisor_has_its_factor(sliced):
    x = torch.rand(64, 256)
    assert "n / (n - 1)" in of_output(lambda x: x.mean(1).sum() / 63, torch.mean, x)


@pytest.mark.parametrize("kept", [slice(32, None), slice(0, None, 2), slice(1, None, 2)])
def test_a_sum_that_loses_half_its_rows_has_no_factor_and_no_lost_tail(kept):
    x = (1 + torch.rand(64, 64)).bfloat16()
    assert of_output(lambda x: x[kept].sum(), torch.sum, x) == UNKNOWN


def in_int8(x, rounded=torch.round):
    scale = x.float().abs().amax(-1, keepdim=True) / 127
    return (rounded(x.float() / scale) * scale).to(x.dtype)


@pytest.mark.parametrize(("cut", "words"), [("floor", "down"), ("trunc", "toward zero")])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_direction_of_a_rounding_is_named(cut, words, dtype):
    x = torch.randn(16, 256).to(getattr(torch, dtype))
    found = of_output(lambda x: in_int8(x, getattr(torch, cut)), in_int8, x)
    assert f"127) {words}; round to the nearest" in found


def test_a_step_after_a_rounding_is_still_named():
    x, b = torch.randn(8, 32), torch.randn(32)
    assert "does not add b" in of_output(lambda x, b: in_int8(x), lambda x, b: in_int8(x) + b, x, b)


@pytest.mark.parametrize("seed", [0, 3])
def test_no_step_within_a_rounding_is_blamed(seed):
    def in_blocks(x, rounded=torch.floor):
        scale = torch.exp2(rounded(torch.log2(x.abs().amax(-1, keepdim=True))) - 8)
        return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale

    torch.manual_seed(seed)
    x = torch.randn(128, 32)
    assert of_output(lambda x: in_blocks(x, torch.ceil), in_blocks, x) == UNKNOWN


@pytest.mark.parametrize(("gain", "words"), [(1.3, UNKNOWN), (1.5, "3/2 times")])
def test_a_usual_factor_is_named_only_if_it_is_the_fitted_one(gain, words):
    def kernel(a, b):
        return gain * a.to(torch.float8_e4m3fn).float() @ b.to(torch.float8_e4m3fn).float()

    a, b = torch.randn(32, 50), torch.randn(50, 32)
    assert words in of_output(kernel, torch.matmul, a, b, precision="float8_e4m3fn")


def place(true, errors, expected=None):
    """Locate errors that come on top of rounding with a sigma of 1."""
    actual = true + errors + np.random.RandomState(0).standard_normal(true.shape) / 2
    expected = true if expected is None else expected
    budget = np.full(true.shape, float(SIGMAS))
    return place_of(Comparison(actual, expected, budget, abs(actual - expected)), true)


def test_a_place_is_named_only_if_the_other_elements_lack_its_fault():
    true, row = 10 * np.random.RandomState(1).standard_normal((16, 64)), np.arange(16)[:, None] == 6
    true *= np.where(row, 20, 1)
    assert place(true, 0.08 * true * row) == "row 6"
    assert place(true, 0.08 * true) == ""
    assert place(true, np.where(row, 3.3, 1.4) * np.sign(np.sin(np.arange(64)))) == ""
    # Ties take up the error in all the other rows.
    assert place(true, 50.0, expected=true + 50 * ~row) == ""


@pytest.mark.parametrize("rows", [slice(0, 16), slice(64, 256)])
def test_errors_in_some_rows_suggest_no_precision(sliced, rows):
    def kernel(x):
        y = x.tanh()
        y[rows] = y[rows].bfloat16().float()
        return y

    x = torch.randn(256, 64)
    assert "precision=" not in of_output(kernel, torch.tanh, x, column="message")
    rows = slice(None)
    assert "precision='bfloat16'" in of_output(kernel, torch.tanh, x, column="message")


def test_a_softmax_row_that_is_padded_with_zeros_is_named():
    def kernel(x):
        return torch.nn.functional.pad(x, (0, 56)).softmax(-1)[:, :200]

    found = of_output(kernel, lambda x: x.softmax(-1), torch.randn(16, 200).bfloat16())
    assert "pads a row of 200 to 256 with 0" in found


def test_an_overflow_in_one_slice_gets_its_op(sliced):
    def kernel(x):
        terms = (x + 200 * (torch.arange(256)[:, None] == 100)).exp()
        return terms / terms.sum(-1, keepdim=True)

    found = of_output(kernel, lambda x: x.softmax(-1), torch.randn(256, 64))
    assert "first arises in exp" in found


def test_a_reference_with_an_empty_constant_is_explained_too():
    def reference(x):
        return torch.addmm(x, torch.zeros(4, 0), torch.zeros(0, 6)).sin()

    run = xgrad.check(lambda x: 2 * x.sin(), torch.randn(4, 6), reference=reference)
    assert "2 times the right value" in run.results["explanation"][0]
