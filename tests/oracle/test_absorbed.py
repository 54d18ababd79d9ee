"""Ties and overflows that a later step hides."""

import numpy as np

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
