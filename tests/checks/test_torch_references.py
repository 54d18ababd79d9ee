"""A reference in PyTorch is captured op by op, and judges as sharply as one in NumPy."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import xgrad

IDS = torch.tensor([3, 0, 3, 5, 1, 2])


def written_in_place(x):
    out = torch.zeros(8, 12, dtype=x.dtype)
    for k, row in enumerate(x):
        out[k + 1, ::2] += row[:6].exp()
    out.T[1].copy_(x[0, :8]).mul_(3)
    return out.relu_()


def branching(x):
    while x.abs().max() > 0.3:
        x = x.sin() / 2
    return x.exp() if x.sum() > 0 else x.cos()


def rotated(x):
    turns = torch.polar(torch.ones(8), torch.arange(8.0))
    pairs = torch.view_as_complex(x.float().reshape(6, 8, 2))
    return torch.view_as_real(pairs * turns.conj()).to(x.dtype)


class HalvedSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, g):
        return g / 2


FUNCTIONS = {
    "decomposed": lambda x: F.gelu(F.layer_norm(x, (16,))) + F.silu(x),
    "views": lambda x: x.T.reshape(4, -1)[1:, ::3].expand(2, 3, 8) * x[0, 4:12].unsqueeze(0),
    "moves": lambda x: F.pad(x[IDS].flip(1).tril(5), (1, 2), "reflect").gather(1, IDS[:, None]),
    "in place": written_in_place,
    "control flow": branching,
    "detached": lambda x: x * x.detach().sum(-1, keepdim=True),
    "own backward": lambda x: HalvedSlope.apply(3 * x) * x,
    "never met": lambda x: torch.lgamma(x.abs() + 3) + torch.digamma(x * x + 2),
    "convolution": lambda x: F.conv2d(x[None], x[:2, :9].reshape(2, 1, 3, 3), padding=1),
    "pooling": lambda x: F.max_pool2d(x[None], (2, 3), 2, 1, ceil_mode=True),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
    "loss": lambda x: F.cross_entropy(x, IDS, reduction="none", label_smoothing=0.1),
    "padding row": lambda x: F.embedding(IDS, x, padding_idx=3),
    "selection": lambda x: x.topk(3).values * x.median(-1, keepdim=True).values,
    "table": lambda x: x * (torch.arange(16.0) * 1000.1).cos().to(x.dtype),
    "complex": rotated,
    "dropout": lambda x: F.dropout(x, 0.3),
}


def with_slope(x, factor):
    x = x.clone()
    if x.requires_grad:
        x.register_hook(lambda g: (g * factor).to(g.dtype))
    return x


def verdicts(run):
    return run.results["verdict"].tolist()


@pytest.fixture(autouse=True)
def _without_explanations(monkeypatch):
    monkeypatch.setattr("xgrad._checks.explanations._MOST_TENSORS", 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_passes_against_itself_and_fails_when_a_little_too_large(name, dtype):
    function, x = FUNCTIONS[name], torch.randn(6, 16).to(dtype)
    options = {"reference": function, "reference_backend": "torch"}
    run = xgrad.check(function, x, **options)
    assert set(verdicts(run)) <= {"agree", "subgradient"}
    assert "sampled" not in str(run)
    factor = 1.1 if dtype is torch.bfloat16 else 1.001
    assert verdicts(xgrad.check(lambda x: factor * function(x), x, **options)) == ["mismatch"] * 2


def test_what_pytorch_does_not_compute_itself_is_sampled():
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.detach().numpy()
            return torch.from_numpy(np.sin(ctx.x))

        @staticmethod
        def backward(ctx, g):
            return g * torch.from_numpy(np.cos(ctx.x))

    x = torch.randn(6, 16)
    run = xgrad.check(torch.sin, x, reference=Sine.apply, reference_backend="torch")
    assert run.ok
    assert "sampled" in str(run)
    assert not xgrad.check(torch.cos, x, reference=Sine.apply, reference_backend="torch").ok


@pytest.mark.parametrize(("share", "verdict"), [(0.5, "subgradient"), (1, "mismatch")])
def test_the_shares_of_a_tie_are_judged(share, verdict):
    def fn(x):
        top = x.detach().amax(-1, keepdim=True)
        return top[:, 0] + ((x - x.detach()) * (x == top) * share).sum(-1)

    x = torch.randn(6, 16)
    x[:, :2] = 5
    assert verdicts(xgrad.check(fn, x, reference=lambda x: torch.amax(x, -1))) == ["agree", verdict]


def test_a_relu_within_rounding_of_its_kink_may_take_either_side():
    def reference(x, a, b):
        return F.relu(x @ a @ b)

    inputs = [torch.randn(shape).bfloat16() for shape in ((128, 16), (16, 16), (16, 256))]
    assert verdicts(xgrad.check(reference, *inputs, reference=reference))[1:] == ["subgradient"] * 3


def test_a_reference_that_overflows_in_the_users_dtype_gives_true_values():
    def length(x):
        return torch.sqrt((x * x).sum())

    x = torch.full((9,), 100.0).half()
    assert xgrad.check(lambda x: length(x.float()).half(), x, reference=length).ok
    run = xgrad.check(length, x, reference=length)
    assert run.results[["verdict", "reason"]].to_numpy().tolist() == [["mismatch", "overflow"]] * 2


def rms_norm(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


def numpy_rms_norm(x, w):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-6) * w


@pytest.mark.parametrize("reference", [rms_norm, numpy_rms_norm])
@pytest.mark.parametrize(("place", "error"), [(..., 0.008), (20, 0.032), ((20, 0), 0.128)])
def test_small_errors_show_in_bfloat16(reference, place, error):
    x, w = torch.randn(64, 256).bfloat16(), (1 + torch.randn(256) / 5).bfloat16()
    factor = torch.ones(x.shape)
    factor[place] += error

    def fused(x, w):
        return rms_norm(with_slope(x.float(), factor), w.float()).bfloat16()

    assert xgrad.check(rms_norm, x, w, reference=reference).ok
    assert verdicts(xgrad.check(fused, x, w, reference=reference)) == ["agree", "mismatch", "agree"]


def test_fused_attention_may_differentiate_from_its_rounded_output():
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v):
            ctx.p = (q.float() @ k.float().T).softmax(-1)
            ctx.save_for_backward(q, k, v, out := (ctx.p @ v.float()).bfloat16())
            return out

        @staticmethod
        def backward(ctx, g):
            q, k, v, out, g = (x.float() for x in (*ctx.saved_tensors, g))
            ds = ctx.p * (g @ v.T - (g * out).sum(-1, keepdim=True))
            return (ds @ k).bfloat16(), (ds.T @ q).bfloat16(), (ctx.p.T @ g).bfloat16()

    inputs = torch.randn(3, 128, 64).bfloat16()
    run = xgrad.check(Fused.apply, *inputs, reference=lambda q, k, v: torch.softmax(q @ k.T, -1) @ v)
    assert verdicts(run) == ["agree"] * 4
