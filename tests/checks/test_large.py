"""Large tensors are judged in slices, with the verdicts that they would get in one piece."""

import numpy as np
import pytest

import xgrad
from xgrad._oracle import sliced_reference
from xgrad._program.primitives import compute
from xgrad._program.slicing import slices
from xgrad._program.trace import trace

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def made(monkeypatch):
    """Count small tensors as large, and return the sliced references that are made."""
    monkeypatch.setattr(sliced_reference, "_LARGE", 2**14)
    monkeypatch.setattr(sliced_reference, "_SLICE", 2**12)
    found, start = [], sliced_reference.SlicedReference.__init__

    def watched(self, *args):
        found.append(self)
        start(self, *args)

    monkeypatch.setattr(sliced_reference.SlicedReference, "__init__", watched)
    torch.manual_seed(0)
    return found


def rms_norm(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * (1 + w)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


LABELS = torch.arange(128) * 7 % 256
OPS = {
    "rms_norm": (rms_norm, [(2, 64, 256), (256,)]),
    "layer_norm": (lambda x, w: F.layer_norm(x, (256,)) * w, [(128, 256), (256,)]),
    "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), [(32, 16, 64)]),
    "attention": (attention, [(1, 2, 128, 16)] * 3),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS), [(128, 256)]),
    "swiglu": (lambda x: F.silu(x[:, :128]) * x[:, 128:], [(128, 256)]),
    "linear": (F.linear, [(512, 32), (64, 32), (64,)]),
    "relu": (lambda x, w: F.relu(x * w + 0.1), [(128, 256), (256,)]),
}


def spoiled(fn, spoil, place=0):
    """Return a function whose gradient for one input is changed."""

    def wrong(*inputs):
        inputs = [x.clone() for x in inputs]
        if inputs[place].requires_grad:
            inputs[place].register_hook(lambda g: spoil(g.clone()))
        return fn(*inputs)

    return wrong


def scaled(key, factor):
    def spoil(g):
        g[key] *= factor
        return g

    return spoil


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", OPS)
def test_a_right_kernel_passes_and_a_scaled_gradient_fails(name, dtype, made, monkeypatch):
    monkeypatch.setattr("xgrad._checks.explanations._MOST_TENSORS", 0)
    fn, shapes = OPS[name]
    inputs = [torch.randn(shape).to(dtype) for shape in shapes]
    run = xgrad.check(fn, *inputs, reference=fn)
    assert set(run.results["verdict"]) <= {"agree", "subgradient"}
    assert made
    for place in {0, len(inputs) - 1} if name != "relu" else {0}:
        error = run.results["resolution"][1 + place]
        assert error < (0.06 if dtype is torch.bfloat16 else 1e-4)
        assert not xgrad.check(spoiled(fn, scaled(..., 1 + error), place), *inputs, reference=fn).ok


@pytest.mark.parametrize(
    ("key", "factor", "words"),
    [
        ((slice(64, 96),), 2, "only in rows 64 to 95"),
        ((127,), 1.1, "only in the last row"),
        ((slice(None), 5), 1.015, "[:,5]"),
        ((70, 9), 3, "only in row 70, column 9"),
        (..., 2, "is 2 times the right value"),
    ],
)
def test_a_local_fault_is_found_and_placed(key, factor, words, monkeypatch):
    monkeypatch.setattr(sliced_reference, "_SLICE", 2**9)  # Too few rows for a column's test.
    fn = lambda x: (x.float() * 3).to(x.dtype)  # noqa: E731
    x = torch.randn(128, 256).bfloat16()
    run = xgrad.check(spoiled(fn, scaled(key, factor)), x, reference=fn)
    assert list(run.results["verdict"]) == ["agree", "mismatch"]
    assert words in run.results["message"][1] + run.results["explanation"][1]


def test_a_nan_excuses_only_its_own_row():
    x, w = torch.randn(128, 256), torch.randn(256)
    x[3, 5] = torch.nan
    assert xgrad.check(rms_norm, x, w, reference=rms_norm).ok
    assert not xgrad.check(spoiled(rms_norm, scaled(100, 1.01)), x, w, reference=rms_norm).ok


def test_a_reference_with_its_own_backward_is_followed():
    x, reversed_ = torch.randn(128, 256), spoiled(torch.sin, torch.neg)
    assert xgrad.check(reversed_, x, reference=reversed_).ok
    assert not xgrad.check(torch.sin, x, reference=reversed_).ok


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: np.exp(x) / np.exp(x).sum(), 1),
        (lambda x: np.sqrt((x * x).sum()), 1),
        (lambda x: x @ x.T, 1),
        (lambda x: (x * x).mean() + 1, 1),
        (lambda x: x - x.mean(0), 4),
        (lambda x: (x * x).mean(), 4),
        (lambda x: x[np.arange(16), np.arange(16) % 5] * np.arange(16), 4),
        (lambda x: np.concatenate([x[:, 8:], -x[:, :8]], 1).T, 4),
        (lambda x: np.cumsum(x.reshape(4, 4, 16), 0), 4),
    ],
)
def test_the_slices_of_a_program_add_up_to_it(function, count):
    x = np.random.default_rng(0).standard_normal((16, 16))
    program = trace(function, {"x": x})
    parts, total = slices(program, 64), np.zeros(program.output_shapes[0])
    for part in parts:
        total[part.results[0]] += part.program.run([x[part.inputs[0]]], compute)[0]
    assert len(parts) == count
    np.testing.assert_allclose(total, function(x), 1e-12)


def test_a_long_check_gives_its_verdict_before_the_search(monkeypatch, capsys):
    monkeypatch.setattr("xgrad._status._SECONDS_BETWEEN_LINES", 0)
    xgrad.check(lambda x: 2 * x.sin(), torch.randn(128, 256), reference=np.sin)
    lines = capsys.readouterr().err
    assert "slice 1 of" in lines
    assert "FAILED in output, grad:x; looking for the cause" in lines
