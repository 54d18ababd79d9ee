"""Planted faults get their cause, and a fault without a hypothesis gets none."""

import math

import numpy as np
import pytest
from scipy import special

import xgrad

RANDOM = np.random.default_rng(5)
X, W = RANDOM.standard_normal((8, 40)), RANDOM.standard_normal((40, 6))
SQUARE = RANDOM.standard_normal((12, 12))
C = math.sqrt(2 / math.pi)


def causes(function, reference, *inputs, dtype="float64", **options):
    inputs = [x.astype(dtype) for x in inputs]
    results = xgrad.check(function, *inputs, reference=reference, **options).results
    return dict(results.query("explanation != ''")[["tensor", "explanation"]].to_numpy())


def sine_with(change):
    return lambda x: (np.sin(x), lambda g: change(g * np.cos(x), g, x))


def without_tail(gradient, g, x):
    gradient[:, 32:] = 0
    return gradient


@pytest.mark.parametrize(
    ("change", "x", "words"),
    [
        (lambda d, g, x: 2 * d, X, "is 2 times the right value; multiply it by 1/2"),
        (lambda d, g, x: 1.37 * d, X, "is 1.37 times"),
        (lambda d, g, x: -d, X, "wrong sign"),
        (lambda d, g, x: d * 40 / 39, X, "n / (n - 1) times the right value, with n = 40"),
        (lambda d, g, x: d / 320, X, "look for a mean too many"),
        (lambda d, g, x: d.T, SQUARE, "is transposed: axes 0 and 1"),
        (lambda d, g, x: d.T.reshape(d.shape), X, "transposed in memory"),
        (lambda d, g, x: d[:, ::-1], X, "is flipped along axis 1"),
        (without_tail, X, "the last 8 of 40 places along axis 1"),
        (lambda d, g, x: 0 * d, X, "is zero throughout"),
        (lambda d, g, x: np.cos(x), X, "the backward pass ignores its cotangent"),
        (lambda d, g, x: np.clip(d, -1, 1), X, "clamped from below at -1 and from above at 1"),
        (lambda d, g, x: d.astype("float32").astype(float), X, "is rounded to float32"),
    ],
)
def test_a_wrong_gradient_is_explained(change, x, words):
    found = causes(sine_with(change), np.sin, x)
    assert list(found) == ["grad:x"]
    assert words in found["grad:x"]


@pytest.mark.parametrize(
    "change",
    [
        lambda d, g, x: g * np.cos(np.round(x, 2)),
        lambda d, g, x: d + 0.01 * x,
        lambda d, g, x: np.roll(d, 1),
        lambda d, g, x: d * np.linspace(1, 2, 40),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_fault_that_no_hypothesis_predicts_is_unknown(change, dtype):
    def cast(d, g, x):
        return change(d, g, x).astype(dtype)

    assert causes(sine_with(cast), np.sin, X, dtype=dtype) == {"grad:x": "the cause is unknown"}


def test_a_factor_that_fits_only_the_given_inputs_is_not_named():
    scaled = sine_with(lambda d, g, x: d * abs(x).max())
    assert causes(scaled, np.sin, X) == {"grad:x": "the cause is unknown"}


def tanh_gelu(x, c=C):
    return 0.5 * x * (1 + np.tanh(c * (x + 0.044715 * x**3)))


def erf_gelu(x):
    return 0.5 * x * (1 + special.erf(x / math.sqrt(2)))


def rms(x, eps=1e-3):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)


def tf32(x):
    return ((x.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


@pytest.mark.parametrize(
    ("function", "reference", "words"),
    [
        (tanh_gelu, erf_gelu, "the other GELU, the tanh approximation"),
        (erf_gelu, tanh_gelu, "the other GELU, the exact one"),
        (lambda x: tanh_gelu(x, float(np.float32(C))), tanh_gelu, "0.797884561 to float32"),
        (lambda x: x * float(np.float32(1 / 6)), lambda x: x / 6, "1 / 6 to float32"),
        (lambda x: x / (np.sqrt(np.mean(x * x, -1))[:, None] + 1e-3), rms, "epsilon outside"),
        (lambda x: rms(x, 1e-5), rms, "has an epsilon of 1e-05 where the formula has 0.001"),
        (lambda x: x.std(-1, ddof=1) + 1, lambda x: x.std(-1) + 1, "by n - 1 where it should be n"),
        (
            lambda x: np.log(np.maximum(np.exp(-8 * x * x), 1e-7)),
            lambda x: np.log(np.exp(-8 * x * x)),
            "clamps the argument of log at 1e-07",
        ),
    ],
)
def test_another_formula_is_named(function, reference, words):
    assert words in causes(function, reference, X)["output"]


def test_an_ignored_keyword_is_named():
    found = causes(lambda x, eps: rms(x), rms, X, kwargs={"eps": 0.25})
    assert "ignores eps=0.25 and acts as if it were 0.001" in found["output"]


def test_tf32_is_named():
    found = causes(lambda x, w: tf32(x) @ tf32(w), np.matmul, X, W, dtype="float32")
    assert "multiplies matrices in TF32" in found["output"]


def test_a_half_precision_accumulator_is_not_taken_for_a_clamp():
    x = RANDOM.uniform(0.5, 1, (3, 6000))
    found = causes(lambda x: np.cumsum(x, -1)[:, -1], lambda x: x.sum(-1), x, dtype="float16")
    assert "accumulates a sum in float16" in found["output"]


@pytest.mark.parametrize("reference", [lambda x: x.max(-1), lambda x: np.maximum(x[:, 0], x[:, 1])])
def test_a_tie_counted_twice_is_named(reference):
    def largest(x):
        return x.max(-1), lambda g: g[:, None] * (x == x.max(-1, keepdims=True))

    assert "counts a tie twice" in causes(largest, reference, np.round(X).reshape(-1, 2))["grad:x"]


def test_a_missing_term_is_named():
    def norm(x):
        root = np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-3)
        return x / root, lambda g: g / root

    assert "treats sqrt(" in causes(norm, rms, X)["grad:x"]


def test_a_reference_in_a_framework_still_gives_what_the_values_show(needs):
    needs("torch")
    import torch

    found = causes(sine_with(lambda d, g, x: -d), torch.sin, X, reference_backend="torch")
    assert "wrong sign" in found["grad:x"]


@pytest.mark.sweep
def test_compare_check_and_grade_give_one_explanation(write, command):
    kernel = write(
        "kernel.py",
        """
        import numpy as np

        def relu(input):
            return np.maximum(input, 0), lambda g: 3 * g * (input > 0)

        class ReLU:
            def forward(self, x):
                self.x = x
                return relu(x)[0]

            def backward(self, g):
                return relu(self.x)[1](g)
        """,
    )
    text = "grad:input is 3 times the right value; multiply it by 1/3"
    compared = xgrad.compare("relu", impl=f"{kernel}:relu", family="normal")

    def relu(input):
        return np.maximum(input, 0), lambda g: 3 * g * (input > 0)

    checked = xgrad.check(relu, X, reference=lambda x: np.maximum(x, 0))
    command("grade", kernel, "--out", "graded")
    for run in (compared, checked, xgrad.load(kernel.parent / "graded")):
        assert [one[: len(text)] for one in set(run.results["explanation"]) - {""}] == [text]
    assert all(text in " ".join(str(run).split()) for run in (compared, checked))
