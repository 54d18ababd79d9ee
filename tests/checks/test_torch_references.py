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
    run = xgrad.check(
        Fused.apply, *inputs, reference=lambda q, k, v: torch.softmax(q @ k.T, -1) @ v
    )
    assert verdicts(run) == ["agree"] * 4


def test_an_op_with_no_float64_kernel_excuses_nothing():
    lstm = torch.nn.LSTM(4, 4).requires_grad_(False)

    def function(x, factor=1):
        return factor * lstm(x)[0], x.sin()

    x = torch.randn(5, 2, 4)
    assert xgrad.check(function, x, reference=function).ok
    assert not xgrad.check(lambda x: function(x, -5), x, reference=function).ok


def test_a_wider_kernel_may_pick_other_indices_than_its_reference():
    def routed(x, w, experts):
        shares, chosen = (x @ w).softmax(-1).topk(2)
        return (shares[..., None] * experts[chosen]).sum(1)

    def wide(*xs, factor=1):
        return (factor * routed(*(x.double() for x in xs))).bfloat16()

    inputs = [x.bfloat16() for x in (torch.randn(256, 32), torch.randn(32, 16) / 10, torch.eye(16))]
    assert xgrad.check(wide, *inputs, reference=routed).ok
    assert xgrad.check(routed, *inputs, reference=routed).ok
    assert not xgrad.check(lambda *xs: wide(*xs, factor=1.05), *inputs, reference=routed).ok


@pytest.mark.parametrize("fill", [-1e9, torch.finfo(torch.float32).min])
def test_rows_that_a_finite_mask_hides_throughout(fill):
    hidden = torch.ones(32, 32).triu(1).bool() | (torch.arange(32) < 4)

    def attention(q, k, v):
        return (q @ k.mT / 4 + hidden * fill).softmax(-1) @ v

    def wrong(q, k, v):
        return attention(q, torch.cat([k[:-1], k[-1:].detach()]), v)

    inputs = torch.randn(3, 32, 16)
    assert set(verdicts(xgrad.check(attention, *inputs, reference=attention))) == {"agree"}
    if fill < -1e30:  # A smaller one is absorbed in float32 only, so those rows have two answers.
        assert not xgrad.check(wrong, *inputs, reference=attention).ok


def test_a_reference_may_write_into_its_copy_of_an_input():
    assert xgrad.check(torch.relu, torch.randn(8, 8), reference=torch.nn.ReLU(inplace=True)).ok


@pytest.mark.parametrize(("row", "ok"), [(3, True), (4, False)])
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_an_input_that_the_reference_updates_is_judged(backend, row, ok):
    def store(cache, key, row=3):
        cache[row] = key
        return 2 * key

    inputs, options = (torch.randn(8, 16), torch.randn(16)), {"reference_backend": backend}
    run = xgrad.check(
        lambda cache, key: store(cache, key, row),
        *inputs,
        reference=store,
        in_place="cache",
        **options,
    )
    assert run.ok == ok
    assert "output:cache" in set(run.results["tensor"])


@pytest.mark.parametrize("seed", range(4))
def test_the_resolution_of_a_small_tensor_is_true(seed):
    def softmax(x, factor=1):
        return with_slope(x.double(), factor).softmax(-1).bfloat16()

    torch.manual_seed(seed)
    x, options = torch.randn(4, 32).bfloat16(), {"reference": lambda x: torch.softmax(x, -1)}
    resolution = xgrad.check(softmax, x, **options).results["resolution"][1]
    assert not xgrad.check(lambda x: softmax(x, 1 + resolution), x, **options).ok


@pytest.mark.parametrize(
    ("fn", "reference"),
    [
        (lambda x: x.relu() >= 0, lambda x: x > 0),
        (lambda x: (30 * x).round().int() + 1, lambda x: (30 * x).round().int()),
    ],
)
def test_rounding_excuses_no_coherent_error_in_exact_outputs(fn, reference):
    x = torch.randn(16, 64).relu().bfloat16()
    assert xgrad.check(reference, x, reference=reference).ok
    assert not xgrad.check(fn, x, reference=reference).ok


@pytest.mark.parametrize("spread", [0, 2])
def test_tied_elements_may_be_sorted_in_any_order(spread):
    x = (spread * torch.randn(8, 64, generator=torch.Generator().manual_seed(0))).round() + 0.5
    shuffle = torch.randperm(64, generator=torch.Generator().manual_seed(1))

    def reference(x):
        return x.topk(4).values

    def kernel(x):
        return x[:, shuffle].sort(descending=True).values[:, :4]

    def every_tied_gets_it(x):
        top = reference(x.detach())
        return top + ((x - x.detach())[:, None] * (x[:, None] == top[..., None])).sum(-1)

    run = xgrad.check(kernel, x, reference=reference)
    assert list(run.results["verdict"]) == ["agree", "subgradient"]
    assert not xgrad.check(every_tied_gets_it, x, reference=reference).ok
