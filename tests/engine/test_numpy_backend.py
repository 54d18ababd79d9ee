"""The numpy backend tests the reference itself."""

import numpy as np
import pytest

import xgrad
from xgrad._program.rules import RULES


@xgrad.spec(inputs={"x": "n d"})
def rectified_sine(x):
    return np.maximum(np.sin(x), 0)


@pytest.mark.parametrize("derivative", ["reverse", "forward", "second"])
def test_differences_confirm_right_rules_and_catch_a_wrong_one(monkeypatch, derivative):
    def verdicts():
        options = {"family": ["normal", "zeros"], "dtype": "float64", "derivative": derivative}
        results = xgrad.compare(rectified_sine, backend="numpy", **options).results
        return set(results.query("tensor != 'output'")["verdict"])

    assert verdicts() == {"agree"}
    name = "cos" if derivative == "second" else "sin"
    (rule,) = RULES[name]
    monkeypatch.setitem(RULES, name, (lambda *operands: 1.0005 * rule(*operands),))
    assert verdicts() == {"mismatch"}


def test_a_spec_that_is_not_a_function_of_its_inputs_is_refused():
    noisy = xgrad.spec(inputs={"x": "n"}, name="noisy")(lambda x: x + np.random.rand())
    with pytest.raises(xgrad.UsageError, match="may not draw random numbers"):
        xgrad.compare(noisy, backend="numpy")


def test_steps_that_span_many_periods_decide_nothing():
    results = xgrad.compare("sin", backend="numpy", family="huge", dtype="all").results
    assert "mismatch" not in set(results["verdict"])


def test_steps_that_are_lost_in_huge_inputs_decide_nothing():
    run = xgrad.compare("sin", backend="numpy", family="huge", dtype="float64", derivative="all")
    assert "mismatch" not in set(run.results["verdict"])


def test_noise_that_dwarfs_a_half_precision_tensor_does_not_stop_the_run():
    results = xgrad.compare("logsigmoid", backend="numpy", family="huge", dtype="bfloat16").results
    assert "mismatch" not in set(results["verdict"])


def test_a_slope_that_is_only_rounding_is_no_mismatch():
    spread = xgrad.spec(inputs={"x": "n d"}, name="spread")(lambda x: x.var(-1))
    results = xgrad.compare(spread, backend="numpy", family="constant", dtype="float64").results
    assert set(results["verdict"]) <= {"agree", "inconclusive"}


def test_masked_terms_of_a_log_sum_have_every_derivative():
    @xgrad.spec(inputs={"x": "n 4"})
    def masked(x):
        return np.logaddexp.reduce(np.where([0, 0, 1, 1], x, -np.inf), -1)

    options = {"family": "normal", "dtype": "float64", "derivative": "all"}
    assert set(xgrad.compare(masked, backend="numpy", **options).results["verdict"]) == {"agree"}


def test_a_tie_in_a_huge_log_sum_is_shared_out():
    x = np.array([[3e19, 3e19, -1e19, 2e19]] * 4)
    run = xgrad.compare(
        "logsumexp", backend="numpy", dtype="float64", inputs={"input": x}, params={"dim": -1}
    )
    assert set(run.results["verdict"]) == {"agree"}


def test_differences_do_not_judge_a_soft_tie_among_huge_inputs():
    x = np.array([[3e19, 3e19, -1e19, 2e19]] * 4)
    run = xgrad.compare("log_softmax", backend="numpy", inputs={"input": x}, params={"dim": -1})
    assert set(run.results.query("tensor == 'grad:input'")["verdict"]) == {"inconclusive"}
