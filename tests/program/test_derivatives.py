"""Derivatives of whole programs: compositions, branches and singular points."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from xgrad._modes import Derivative
from xgrad._program.derivatives import differentiate, pull_back
from xgrad._program.graph import BRANCHES, Builder
from xgrad._program.primitives import PRIMITIVES, compute
from xgrad._program.rules import RULES
from xgrad._program.traced import lift

# Each makes a 3x4 array of moderate size from one or two earlier ones.
STEPS = [
    "{0} + {1}",
    "{0} - {1}[0]",
    "np.tanh({0}) * {1}",
    "{0} / (1 + {1} ** 2)",
    "np.sin({0})",
    "np.logaddexp({0}, {1})",
    "special.erf({0})",
    "np.maximum({0}, {1} + 0.123)",
    "np.where(p > 0.5, {0}, {1})",
    "{0} - np.max({1} + p, axis=1, keepdims=True)",
    "{0} - np.mean({1}, axis=0)",
    "np.cumsum({0}, 1) / 2",
    "{0}[::-1, [0, 0, 3, 1]]",
    "{0}.T.reshape(3, 4)",
    "np.concatenate([{0}[:, 1:], {1}[:, :1]], 1)",
    "np.tanh({0} @ {1}.T) @ {0} / 3",
    "np.linalg.solve({0} @ {0}.T + np.eye(3), {1})",
]


@st.composite
def compositions(draw):
    names, lines = ["a", "b"], []
    for k in range(draw(st.integers(2, 8))):
        operands = names[-1], draw(st.sampled_from(names))
        lines.append(f"y{k} = " + draw(st.sampled_from(STEPS)).format(*operands))
        names.append(f"y{k}")
    return "; ".join([*lines, f"{names[-1]}, {draw(st.sampled_from(names))}"])


@pytest.mark.filterwarnings("ignore:Output seems independent of input")
@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(source=compositions())
def test_a_random_composition_agrees_with_numpy_and_autograd(phrase, source):
    function = phrase(source)
    function.assert_traces_as_numpy()
    function.assert_agrees_with_autograd()


def test_a_rule_that_is_slightly_wrong_is_caught(phrase, monkeypatch):
    monkeypatch.setitem(RULES, "sin", (lambda g, y, x: 1.0005 * g * np.cos(x),))
    with pytest.raises(AssertionError):
        phrase("np.sin(a)").assert_agrees_with_differences()
    with pytest.raises(AssertionError):
        phrase("np.sin(a)").assert_agrees_with_autograd()


def test_only_steps_and_leaves_have_no_rule():
    steps = {*BRANCHES, "equal", "floor", "spacing", "detsign"}
    any_operands = {"concat", "opaque"}  # Their rules are made for each operand.
    assert PRIMITIVES.keys() - RULES.keys() == {
        *steps,
        *any_operands,
        "input",
        "constant",
        "frozen",
    }


@pytest.mark.parametrize(
    "branch",
    [
        "np.sqrt(x)",
        "1 / x",
        "np.log(np.sqrt(x))",
        "x * np.log(x)",
        "x ** x",
        "special.xlogy(np.sqrt(x), x)",
        "np.exp(np.exp(-x))",
    ],
)
def test_a_branch_that_is_not_taken_may_be_undefined(phrase, branch):
    source = f"np.sin(np.where(x > 0.1, {branch}, x * x))"
    phrase(source, x=[-9, -1, 0, 0.5, 2]).assert_agrees_with_differences()


@pytest.mark.parametrize(
    ("source", "x"),
    [
        ("x.prod(1)", [[0, 2, 3], [0, 0, 3], [0, 0, 0]]),
        ("x.cumprod()", [2, 0, 3, 0, 5]),
        ("np.linalg.det(x)", [[1, 2, 3], [2, 4, 6], [1, 0, 1]]),
        ("np.linalg.det(x)", np.zeros((2, 2))),
        ("np.logaddexp.reduce(np.where([0, 0, 1, 1], x, -np.inf))", [1, 2, 3, 4]),
        ("y = np.where([0, 1, 1], x, -np.inf); y = np.exp(y - y.max()); y / y.sum()", [1, 2, 3]),
    ],
)
def test_zeros_and_masked_terms_leave_a_smooth_function_smooth(phrase, source, x):
    phrase(source, x=x).assert_agrees_with_differences()


@pytest.mark.parametrize("derivative", [one for one in Derivative if one is not Derivative.NONE])
@pytest.mark.parametrize("kink", ["abs(a)", "np.maximum(a, b)", "np.minimum(a, 0)", "a.max(1)"])
def test_all_derivatives_of_a_kink_share_one_choice(phrase, kink, derivative):
    program = phrase(f"np.exp({kink})").derived(derivative)
    assert sum(node.op in BRANCHES for node in program.nodes) == 1


@pytest.mark.parametrize(
    ("source", "mask", "gradient"),
    [
        ("abs(x - 2)", [0.5, 0.25], [0, -0.5]),
        ("np.maximum(x, 2)", [0.5, 0.25], [0.5, 0.25]),
        ("x.max()", [0.75, 0.25], [0.75, 0.25]),
    ],
)
def test_a_fractional_mask_shares_the_gradient_at_a_tie(phrase, source, mask, gradient):
    function = phrase(source, x=[2, 2])

    def step(index, node, operands):
        return np.array(mask) if node.op in BRANCHES else compute(index, node, operands)

    cotangent = np.ones(function.program.output_shapes[0])
    values = function.derived(Derivative.REVERSE).run([*function.inputs, cotangent], step)
    assert_allclose(values[1], gradient)


def test_the_gradient_of_a_mask_is_the_gap_between_its_sides(phrase):
    function = phrase("np.where(p > 0.5, a, b)")
    program, builder = function.program, Builder(function.program)
    (mask,) = (i for i, node in enumerate(program.nodes) if node.op == "greater")
    (slope,) = pull_back(builder, program.outputs, [lift(builder, np.full((3, 4), 2))], [mask])
    (actual,) = builder.finish([slope.index]).run(function.inputs, compute)
    assert_allclose(actual, 2 * (function.arrays["a"] - function.arrays["b"]))


def test_only_the_chosen_inputs_and_outputs_are_differentiated(phrase):
    function = phrase("a * b, np.exp(b), p")
    a, b, p = function.inputs
    program = differentiate(function.program, Derivative.REVERSE, wrt=[1, 2], of=[0])
    values = program.run([a, b, p, np.ones((3, 4))], compute)
    assert_array_equal(values, [a * b, np.exp(b), p, a, np.zeros((3, 4))])
