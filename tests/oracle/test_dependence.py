"""A NaN, an infinity or an overflow excuses only the elements that depend on it."""

import runpy

import numpy as np
import pytest

import xgrad
from xgrad._dtypes import BFLOAT16, FLOAT32, FLOAT64
from xgrad._modes import Derivative
from xgrad._oracle.judge import judge_values
from xgrad._oracle.problem import Problem
from xgrad._oracle.traced_reference import TracedReference
from xgrad._program.trace import trace
from xgrad._tensors import TensorId

NAN = np.nan


def reference_of(function, x, *spellings, dtype=FLOAT32, **options):
    """Judge a function's output, and its gradient under a cotangent of ones."""
    x = dtype.round(x)
    forward, *others = (trace(f, {"x": x}) for f in (function, *spellings))
    problem = Problem(
        inputs=[x],
        names=["x"],
        dtype=dtype,
        outputs=[TensorId("output")],
        output_shapes=forward.output_shapes,
        derivative=Derivative.REVERSE,
        wrt=[0],
        cotangents=[np.ones(forward.output_shapes[0])],
        generated=True,
        **options,
    )
    return TracedReference(problem, forward, {str(k): one for k, one in enumerate(others)})


def judged(reference, values, k=0):
    return judge_values(reference, {k: np.asarray(values, float)})[k]


def relu(x):
    return np.maximum(x, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.tanh(x) + 1,
        lambda x: x.sum(1),
        lambda x: x.cumsum(-1),
        lambda x: x.max(-2),
        lambda x: x @ x.mT,
        lambda x: np.concatenate([x[:, ::-1], x[:, [1, 1]]], 1),
        lambda x: np.where(np.tri(3, k=-1, dtype=bool), 0, x),
        lambda x: np.linalg.det(x),  # noqa: PLW0108
        lambda x: np.linalg.solve(np.tri(3) + np.eye(3)[::-1] / 3, x),
    ],
)
def test_the_marked_elements_are_those_that_an_input_moves(function):
    x = np.random.RandomState(0).standard_normal((2, 3, 3))
    far, has_nonfinite_inputs = x.copy(), x.copy()
    far[1, 1, 0], has_nonfinite_inputs[1, 1, 0] = 100, np.inf
    marks = reference_of(function, has_nonfinite_inputs, has_nonfinite_inputs=True).nonfinite_marks[
        0
    ]
    np.testing.assert_array_equal(marks > 0, function(far) != function(x))


@pytest.mark.parametrize("has_nonfinite_inputs", [False, True])
def test_a_nan_may_sort_first_but_only_in_its_own_row(has_nonfinite_inputs):
    reference = reference_of(
        lambda x: np.sort(x, -1),
        [[2, NAN, 1], [6, 5, 4]],
        has_nonfinite_inputs=has_nonfinite_inputs,
    )
    assert judged(reference, [[NAN, 1, 2], [4, 5, 6]]).verdict == "nonfinite"
    assert judged(reference, [[NAN, 1, 2], [5, 4, 6]]).verdict == "mismatch"


@pytest.mark.parametrize("has_nonfinite_inputs", [False, True])
def test_a_kink_beside_a_nan_is_judged_as_a_kink(has_nonfinite_inputs):
    reference = reference_of(relu, [NAN, 0, 2], has_nonfinite_inputs=has_nonfinite_inputs)
    slope = reference.values[1][0]
    assert judged(reference, [slope, 0.5, 1], 1).verdict == "subgradient"
    assert judged(reference, [1 - slope, 0.5, 1], 1).verdict == "nonfinite"
    assert judged(reference, [slope, 2, 1], 1).verdict == "mismatch"


def test_only_a_generated_nan_may_spread():
    generated, own = (
        reference_of(relu, [NAN, 1], has_nonfinite_inputs=has_nonfinite_inputs)
        for has_nonfinite_inputs in (True, False)
    )
    spread = judged(generated, [0, NAN])
    assert spread.verdict == "nonfinite"
    assert "spreads" in spread.message
    assert "element [1]" in spread.message
    assert judged(generated, [NAN, 3]).verdict == "mismatch"
    assert judged(own, [NAN, NAN]).verdict == "mismatch"


def test_a_nan_may_go_where_another_listed_algorithm_takes_it():
    reference = reference_of(lambda x: 2 * x, [[NAN, 1], [2, 3]], lambda x: x @ (2 * np.eye(2)))
    assert judged(reference, [[NAN, NAN], [4, 6]]).verdict == "nonfinite"
    assert judged(reference, [[NAN, 7], [4, 6]]).verdict == "mismatch"
    assert judged(reference, [[NAN, 2], [NAN, 6]]).verdict == "mismatch"


def test_a_nan_that_the_spec_leaves_out_excuses_nothing():
    reference = reference_of(lambda x: np.where(np.isnan(x), 0, x).sum(), [NAN, 1, 2])
    verdicts = [judged(reference, total).verdict for total in (3, 4, NAN)]
    assert verdicts == ["agree", "mismatch", "mismatch"]


def test_a_mask_beside_a_nan_stays_an_ordinary_input():
    reference = reference_of(lambda x: np.exp(x), [NAN, -np.inf])  # noqa: PLW0108
    assert judged(reference, [NAN, NAN]).verdict == "mismatch"


def test_a_nan_does_not_make_a_pass_of_a_case_in_which_zeros_would_pass():
    x = 1000 + 4 * np.random.RandomState(0).standard_normal((2, 16))
    x[0, 0] = NAN
    reference = reference_of(lambda x: x - x.mean(-1, keepdims=True), x, dtype=BFLOAT16)
    assert judged(reference, reference.values[0] * 0).verdict == "inconclusive"


def test_an_overflow_in_the_reference_excuses_only_what_depends_on_it():
    reference = reference_of(lambda x: 1 / (1 + np.exp(x)), [20000, 0])
    assert judged(reference, [0.25, 0.5]).verdict == "inconclusive"
    assert judged(reference, [0, 0.75]).verdict == "mismatch"


def test_a_gradient_may_be_lost_with_an_output_that_overflows_in_the_reference():
    reference = reference_of(lambda x: np.linalg.det(x), 1e160 * np.eye(2), dtype=FLOAT64)  # noqa: PLW0108
    assert reference.count_undecidable()
    assert judged(reference, np.full((2, 2), NAN), 1).verdict == "overflow"


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("np.tanh(x)", "agree"),
        ("7 * x + 1", "mismatch"),
        ("np.nan_to_num(np.tanh(x))", "nonfinite"),
        ("np.tanh(x) + 0 * x.sum()", "mismatch"),
    ],
)
def test_check_and_compare_agree_on_a_users_nan(write, body, verdict):
    source = f"import numpy as np\ndef f(x):\n    return {body}, lambda g: g / np.cosh(x) ** 2\n"
    kernel, x = write("kernel.py", source), np.array([0.5, NAN, -1, 2])
    run = xgrad.compare("tanh", backend="numpy", impl=f"{kernel}:f", inputs={"input": x})
    checked = xgrad.check(runpy.run_path(str(kernel))["f"], x, reference=np.tanh)
    for rows in (run.results.query("backend == 'f'"), checked.results):
        assert set(rows.query("tensor == 'output'")["verdict"]) == {verdict}


def test_raising_on_a_users_nan_is_an_error(write):
    kernel = write("kernel.py", "import numpy\ndef f(x):\n    return numpy.asarray_chkfinite(x)\n")
    run = xgrad.compare(
        "tanh", backend="numpy", impl=f"{kernel}:f", inputs={"input": np.array([1, NAN])}
    )
    assert set(run.results.query("backend == 'f'")["verdict"]) == {"error"}
