"""Functions with PyTorch's own signatures and results."""

import pytest

import xgrad

RIGHT = """
import torch

topk, kthvalue, cummax, cummin, cat, stack = (
    torch.topk, torch.kthvalue, torch.cummax, torch.cummin, torch.cat, torch.stack
)

def median(input, dim=None, keepdim=False):
    return torch.median(input) if dim is None else torch.median(input, dim, keepdim)

def index_put(input, indices, values, accumulate=False):
    return torch.index_put(input, indices, values, accumulate)

def topk_routing(logits, k, renormalize=True):
    weights, experts = logits.softmax(-1).topk(k)
    return (weights / weights.sum(-1, keepdim=True) if renormalize else weights), experts

def adamw_step(p, g, m, v, step, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
    m.mul_(betas[0]).add_(g, alpha=1 - betas[0])
    v.mul_(betas[1]).addcmul_(g, g, value=1 - betas[1])
    size = v.sqrt() / (1 - betas[1] ** step) ** 0.5 + eps
    p.mul_(1 - lr * weight_decay).addcdiv_(m, size, value=-lr / (1 - betas[0] ** step))

def svd(A, full_matrices=True):
    U, S, Vh = torch.linalg.svd(A, full_matrices)
    return -U, S, -Vh
"""
WRONG = """
import torch

def topk(input, k, **options):
    values, indices = torch.topk(input, k, **options)
    return values, indices.flip(options.get("dim", -1))

def cummax(input, dim):
    values, indices = torch.cummax(input, dim)
    return values, indices + 1

def kthvalue(input, k, **options):
    values, indices = torch.kthvalue(input, k, **options)
    return values, indices.float()

def rfft(input, **options):
    return torch.view_as_real(torch.fft.rfft(input, **options))

def svd(A, full_matrices=True):
    return torch.linalg.svd(A, False)

def pinv(A):
    return torch.linalg.pinv(A, rtol=0.1)

def cdist(a, b, p=2.0):
    if p != 2:
        raise NotImplementedError
    return (a.square().sum(-1, True) + b.square().sum(-1, True).mT - 2 * a @ b.mT).sqrt()
"""


def rows(path, **options):
    run = xgrad.compare(impl=str(path), dtype="float32", **options)
    return run.results[run.results["backend"] == path.stem]


@pytest.fixture(autouse=True)
def _torch(needs):
    needs("torch")


def test_right_ones_are_judged_and_pass(write):
    found = rows(write("right.py", RIGHT), family=["normal", "ties"])
    assert found["op"].nunique() == 11
    assert set(found["verdict"]) <= {"agree", "subgradient"}


@pytest.mark.sweep
def test_a_router_may_take_the_softmax_first_or_last(write):
    last = """
        import torch

        def topk_routing(logits, k, renormalize=True):
            best, experts = logits.topk(k)
            return best.softmax(-1) if renormalize else logits.softmax(-1).gather(-1, experts)
    """
    for path in (write("first.py", RIGHT), write("last.py", last)):
        assert xgrad.compare("topk_routing", impl=f"{path}:topk_routing").ok


@pytest.mark.sweep
def test_wrong_ones_fail(write):
    found = rows(write("wrong.py", WRONG), family="normal").query("verdict == 'mismatch'")
    messages = found.groupby("op")["message"].agg(" ".join)
    assert "its indices select other values" in messages["topk"]
    assert "its indices are wrong: one lies after its own place" in messages["cummax"]
    assert "its indices are float32, not integers" in messages["kthvalue"]
    assert "has dtype float32, not complex64" in messages["rfft"]
    assert "has shape" in messages["svd"]
    assert "beyond budget" in messages["pinv"]
    assert "got nan" in messages["cdist"]


@pytest.mark.sweep
@pytest.mark.parametrize(("source", "verdict"), [(RIGHT, "agree"), (WRONG, "mismatch")])
def test_indices_are_judged_under_the_map(write, source, verdict):
    path = write("mine.py", source)
    options = {"dtype": "float32", "family": "normal", "mode": "vmap", "params": {"k": 3}}
    found = xgrad.compare("topk", impl=f"mine={path}:topk", **options).results
    assert set(found.query("backend == 'mine' and tensor == 'output'")["verdict"]) == {verdict}
