"""Each tensor of a check is held to its own precision, and to the reference's dtype."""

import numpy as np
import pytest
import torch

import xgrad


def rows(run):
    return run.results.set_index("tensor")


def with_log_sum(x):
    return x.softmax(-1), x.float().logsumexp(-1)


def numpy_with_log_sum(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True), x.max(-1) + np.log(e.sum(-1))


@pytest.mark.parametrize("reference", [with_log_sum, numpy_with_log_sum])
def test_a_float32_log_sum_beside_bfloat16_gets_no_last_rounding(reference):
    def rounded(x):
        return x.softmax(-1), x.logsumexp(-1).float()

    x = torch.randn(32, 512).bfloat16()
    assert xgrad.check(with_log_sum, x, reference=reference).ok
    row = rows(xgrad.check(rounded, x, reference=reference)).loc["output:1"]
    assert row["verdict"] == "mismatch"
    assert "precision='bfloat16'" in row["message"]
    assert xgrad.check(rounded, x, reference=reference, precision="bfloat16").ok


def test_a_reference_that_itself_rounds_before_it_widens_allows_that():
    def rounded(x):
        return torch.logsumexp(x, -1).float()

    assert xgrad.check(rounded, torch.randn(32, 512).bfloat16(), reference=rounded).ok


@pytest.mark.parametrize(("factor", "verdict"), [(1, "agree"), (1.004, "mismatch")])
def test_a_float32_gradient_beside_bfloat16_activations(factor, verdict):
    def fn(x, w):
        return (x * (w.detach() + factor * (w - w.detach()))).bfloat16()

    run = xgrad.check(fn, torch.randn(64, 256).bfloat16(), torch.randn(256), reference=np.multiply)
    assert run.results["verdict"].tolist() == ["agree", "agree", verdict]


@pytest.mark.parametrize(("factor", "verdict"), [(1, "agree"), (1.00001, "mismatch")])
def test_a_value_that_no_16_bit_data_reach_keeps_its_budget(factor, verdict):
    run = xgrad.check(
        lambda x, w: (x.exp(), factor * w.exp().cumsum(0)),
        *(torch.randn(64).half(), torch.randn(64)),
        reference=lambda x, w: (np.exp(x), np.cumsum(np.exp(w))),
    )
    assert rows(run).loc["output:1", "verdict"] == verdict


def tf32(x):
    return x + ((x.detach().view(torch.int32) & ~0x1FFF).view(torch.float32) - x.detach())


@pytest.mark.parametrize(
    ("narrow", "name"),
    [(lambda x: x.bfloat16().float(), "bfloat16"), (lambda x: x.half().float(), "float16"), (tf32, "tf32")],
)
def test_errors_of_a_coarser_precision_are_named(narrow, name):
    def fn(a, b):
        return narrow(a) @ narrow(b)

    a, b = torch.randn(2, 32, 32)
    message = rows(xgrad.check(fn, a, b, reference=np.matmul)).loc["output", "message"]
    assert name in message.partition("rounding in")[2].partition(";")[0].split()
    assert xgrad.check(fn, a, b, reference=np.matmul, precision=name).ok


def test_a_factor_of_that_size_is_not_taken_for_rounding():
    run = xgrad.check(lambda x: 1.0003 * x.sin(), torch.randn(256), reference=np.sin)
    assert not run.ok
    assert "precision" not in str(run)


@pytest.mark.parametrize(
    ("fn", "reference", "verdict"),
    [
        (lambda x: x.float().sin(), torch.sin, "mismatch"),
        (lambda x: (x.sum(-1), x.sin()), lambda x: (x.float().sum(-1), torch.sin(x)), "mismatch"),
        (torch.sin, lambda x: x.float().sin(), "imprecise"),
        (torch.sin, lambda x: x.double().sin(), "agree"),
    ],
)
def test_another_dtype_than_the_references_is_reported(fn, reference, verdict):
    row = xgrad.check(fn, torch.randn(8, 64).bfloat16(), reference=reference).results.iloc[0]
    assert (row["verdict"], row["reason"]) == (verdict, "" if verdict == "agree" else "dtype")


def test_a_reference_may_give_a_coarser_dtype_than_its_inputs():
    def narrowed(x):
        return x.exp().bfloat16()

    assert xgrad.check(narrowed, torch.randn(8, 64), reference=narrowed).ok
    assert not xgrad.check(lambda x: 1.02 * narrowed(x), torch.randn(8, 64), reference=narrowed).ok


def test_a_float_mask_gets_no_noise():
    def reference(x, mask):
        return np.exp(x - (1 - mask) * 1e4)

    def fn(x, mask):
        return 1.02 * torch.exp(x - (1 - mask) * 1e4)

    x, mask = torch.randn(8, 64).bfloat16(), (torch.rand(8, 64) > 0.3).bfloat16()
    assert rows(xgrad.check(fn, x, mask, reference=reference)).loc["output", "verdict"] == "mismatch"
