"""Ties and overflows that a later step hides."""

import numpy as np
import pytest

import xgrad


def test_a_tie_that_a_large_term_makes_may_be_split(needs):
    needs("torch")

    @xgrad.spec(inputs={"a": "5", "b": "5"})
    def shifted_minimum(a, b):
        return np.minimum(a + 1, b + 1)

    inputs = {"a": np.arange(5) * 1e-30, "b": np.arange(5, 10) * 1e-30}
    run = xgrad.compare(shifted_minimum, backend="torch", dtype="float32", inputs=inputs)
    assert set(run.results["verdict"]) == {"agree", "subgradient"}


def test_each_sum_that_overflows_both_ways_may_take_either_sign():
    options = {"backend": "numpy", "dtype": "float32", "family": "huge", "derivative": "none"}
    verdicts = set(xgrad.compare("softcap_attention", **options).results["verdict"])
    assert "overflow" in verdicts
    assert "mismatch" not in verdicts


def test_an_element_whose_probes_all_overflow_keeps_a_budget():
    """At 1e19, a running log-sum is a running maximum. The first logit gets all the cotangents."""
    torch = pytest.importorskip("torch")
    random = torch.manual_seed(0)
    x = (1e19 * (1 + torch.rand(64, 7, generator=random))).sort(descending=True).values
    weights = torch.randn(64, 7, generator=random)
    weights -= weights.mean(-1, keepdim=True)
    run = xgrad.check(
        lambda x, w: (x.cummax(-1).values * w).sum(-1),
        x,
        weights,
        reference=lambda x, w: (np.logaddexp.accumulate(x, -1) * w).sum(-1),
    )
    assert set(run.results["verdict"]) <= {"agree", "inconclusive"}
