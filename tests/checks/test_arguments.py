"""What check makes of references, backward passes and options that can be read in two ways."""

import numpy as np
import pytest
import torch

import xgrad

X, W = np.random.RandomState(0).standard_normal((2, 4, 4))


@pytest.mark.parametrize("reference", [lambda x: x.var(-1), lambda x: x.transpose(0, 1)])
def test_a_reference_with_two_meanings_needs_its_backend_named(reference):
    x = torch.tensor(X)
    with pytest.raises(xgrad.UsageError, match="reference_backend='torch'"):
        xgrad.check(reference, x, reference=reference)
    assert xgrad.check(reference, x, reference=reference, reference_backend="torch").ok
    assert not xgrad.check(reference, x, reference=reference, reference_backend="numpy").ok


@pytest.mark.parametrize("function", [lambda x: (x @ x).mean(-1), lambda x: (x - x.mean()).sum()])
def test_a_reference_with_one_meaning_does_not(function):
    assert xgrad.check(function, torch.tensor(X), reference=function).ok


@pytest.mark.parametrize("swapped", [False, True])
def test_gradients_in_a_dictionary_are_matched_by_key(swapped):
    def nested(params):
        a, b = params["a"], params["b"]
        return a * b, lambda g: {"b": g * (b if swapped else a), "a": g * (a if swapped else b)}

    def flat(a, b):
        return nested({"a": a, "b": b})

    assert xgrad.check(nested, {"a": X, "b": W}).ok != swapped
    assert xgrad.check(flat, X, W).ok != swapped


def test_a_backward_may_leave_out_the_constants():
    assert xgrad.check(lambda x, w: (x * w, lambda g: (g * x,)), X, W, constant="x").ok
    assert not xgrad.check(lambda x, w: (x * w, lambda g: (g * w,)), X, W, constant="x").ok


def test_a_scalars_gradient_may_be_a_python_number():
    assert xgrad.check(lambda x: (2 * x, lambda g: 2 * float(g)), np.array(0.5)).ok


def test_an_overwritten_input_is_seen_without_a_backward():
    run = xgrad.check(lambda x: np.maximum(x, 0, out=x), X, reference=lambda x: np.maximum(x, 0))
    assert run.results["message"][0].startswith("overwrites its input x; if that is meant")


def test_inference_mode_is_refused():
    with torch.inference_mode(), pytest.raises(xgrad.UsageError, match="inference_mode"):
        xgrad.check(torch.sin, torch.tensor(X))


@pytest.mark.parametrize(
    "options",
    [{"reference": X}, {"approximate": 0.01, "reference": np.sin}, {"loss": None}, {"rate": "1"}],
)
def test_an_option_of_the_wrong_kind_is_named(options):
    with pytest.raises(xgrad.UsageError, match=next(iter(options))):
        xgrad.check(torch.sin, torch.tensor(X), **options)
