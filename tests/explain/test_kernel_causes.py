"""The causes of what real kernels get wrong, with PyTorch references."""

import math

import pytest

import xgrad

torch = pytest.importorskip("torch")
F = torch.nn.functional


def causes(kernel, reference, *shapes, dtype=torch.bfloat16, scale=1):
    torch.manual_seed(0)
    inputs = [(scale * torch.randn(shape)).to(dtype) for shape in shapes]

    def in_float32(x, *others):
        return kernel(x.float(), *(one.float() for one in others)).to(dtype)

    run = xgrad.check(in_float32, *inputs, reference=reference)
    assert not run.ok
    return dict(zip(run.results["tensor"], run.results["explanation"], strict=True))


def rms_norm(x, eps=1e-6, terms=None, rows=...):
    squares = (x * x)[:, :terms].sum(-1, keepdim=True)[rows]
    return x * torch.rsqrt(squares / x.shape[-1] + eps)


def attention(q, k, v, diagonal=0, scale=0.25):
    seen = torch.ones(len(q), len(k), dtype=torch.bool).tril(diagonal)
    return (q @ k.T * scale).masked_fill(~seen, -math.inf).softmax(-1) @ v


def in_blocks(a, b):
    total = 0
    for left, right in zip(a.split(32, 1), b.split(32), strict=True):
        total = (total + left @ right).bfloat16().float()
    return total


QKV = [(24, 16)] * 3
FAULTS = {
    "last 20 of the 148 terms": (lambda x: rms_norm(x, terms=128), rms_norm, [(8, 148)]),
    "the last row takes sum(x * x) from the row before it": (
        lambda x: rms_norm(x, rows=[0, 1, 2, 3, 4, 4]),
        rms_norm,
        [(6, 8)],
    ),
    "an epsilon of 0.01": (lambda x: rms_norm(x / 10, 1e-2), lambda x: rms_norm(x / 10), [(8, 32)]),
    "mask off by one: its edge lies one place later": (
        lambda q, k, v: attention(q, k, v, diagonal=1),
        attention,
        QKV,
    ),
    "leaves out the mask": (lambda q, k, v: attention(q, k, v, diagonal=99), attention, QKV),
    "applies a causal mask": (attention, lambda q, k, v: (q @ k.T / 4).softmax(-1) @ v, QKV),
    "0.0625, its square,": (lambda q, k, v: attention(q, k, v, scale=1 / 16), attention, QKV),
    "log2(e) times that": (lambda q, k, v: attention(q, k, v, scale=0.25 * 1.4427), attention, QKV),
    "to bfloat16 after each block of 32": (in_blocks, torch.matmul, [(16, 8192), (8192, 16)]),
    "does not add tanh(x)": (lambda x: x.sin(), lambda x: x.sin() + x.tanh(), [(8, 8)]),
    "pads one more at the start of axes 2 and 3": (
        lambda x, w: F.conv2d(F.pad(x, (1, 1, 1, 1)), w, stride=2),
        lambda x, w: F.conv2d(F.pad(x, (0, 1, 0, 1)), w, stride=2),
        [(1, 2, 8, 8), (3, 2, 3, 3)],
    ),
    "only in rows 16 to 23": (
        lambda x: x.sin() + (torch.arange(64)[:, None] // 8 == 2) * x.cos(),
        torch.sin,
        [(64, 16)],
    ),
    "only in the last 4 columns": (
        lambda x: x.sin() + (torch.arange(36) >= 32) * x.cos(),
        torch.sin,
        [(16, 36)],
    ),
}


@pytest.mark.parametrize("words", FAULTS)
def test_the_cause_is_named(words):
    kernel, reference, shapes = FAULTS[words]
    assert words in causes(kernel, reference, *shapes)["output"]


def test_the_other_gelu_is_named():
    found = causes(lambda x: F.gelu(x, approximate="tanh"), F.gelu, (8, 32), dtype=torch.float32)
    assert "tanh approximation" in found["output"]


def test_the_op_that_makes_a_nan_is_named_and_a_masks_infinity_is_not():
    def kernel(x):
        return x.masked_fill(x > 1e4, -math.inf).tanh() + 0 * (200 * x).exp()

    assert (
        "first arises in exp (test_kernel_causes.py" in causes(kernel, torch.tanh, (8, 8))["output"]
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_that_is_none_of_them_gets_no_cause(seed):
    faults = [
        lambda x: rms_norm(x) + 0.2 * x.sin(),
        lambda x: rms_norm(x + 0.3),
        lambda x: x / (x.abs().mean(-1, keepdim=True) + 1e-6),
        lambda x: rms_norm(x) * (1 + 0.1 * x.flip(0)),
    ]
    assert causes(faults[seed], rms_norm, (8, 148))["output"] == "the cause is unknown"
