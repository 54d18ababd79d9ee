"""Normalizations, against ONNX's cases and the standard library's statistics."""

import statistics

import numpy as np
import pytest

from xgrad._dtypes import DTYPES
from xgrad._engine.prepared_task import PreparedTask
from xgrad._engine.task import Task
from xgrad._modes import Mode
from xgrad._specs.cases import default_cases
from xgrad._specs.inputs import InvalidCase
from xgrad_specs import normalization as ops

X = np.random.RandomState(0).standard_normal((2, 3, 4))


def eps_of(case):
    return case.attributes.get("epsilon", 1e-5)


def test_batch_norm_matches_onnx(onnx_cases):
    for case in onnx_cases("BatchNormalization"):
        x, weight, bias, mean, variance = case.inputs
        training = bool(case.attributes.get("training_mode"))
        share = 1 - x.shape[1] / x.size  # ONNX tracks the biased variance.
        given = variance / share if training else variance
        output, *state = ops.batch_norm(
            x, mean, given, weight, bias, training=training, eps=eps_of(case)
        )
        case.check(output, state[0], state[1] * share)


def test_instance_norm_matches_onnx(onnx_cases):
    for case in onnx_cases("InstanceNormalization"):
        x, weight, bias = case.inputs
        case.check(ops.instance_norm(x, None, None, weight, bias, eps=eps_of(case)))


def test_group_norm_matches_onnx(onnx_cases):
    for case in onnx_cases("GroupNormalization"):
        x, *affine = case.inputs
        case.check(ops.group_norm(x, case.attributes["num_groups"], *affine, eps=eps_of(case)))


@pytest.mark.parametrize(
    ("operator", "op"), [("LayerNormalization", ops.layer_norm), ("RMSNormalization", ops.rms_norm)]
)
def test_a_norm_over_the_last_axes_matches_onnx(onnx_cases, operator, op):
    for case in onnx_cases(operator):
        x, *affine = case.inputs
        case.check(op(x, x.shape[case.attributes.get("axis", -1) :], *affine, eps=eps_of(case)))


def test_normalize_matches_onnx(onnx_cases):
    for case in onnx_cases("LpNormalization"):
        p, axis = case.attributes.get("p", 2), case.attributes.get("axis", -1)
        case.check(ops.normalize(*case.inputs, p=p, dim=axis))


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_normalize_divides_a_short_vector_by_eps(p):
    x = np.array([[0.125, -0.25], [0, 0]])
    np.testing.assert_allclose(ops.normalize(x, p=p, eps=2), x / 2, rtol=1e-15)


def test_scale_shift_works_on_axis_1():
    output = ops.scale_shift(np.ones((1, 2, 2)), np.array([2.0, 3.0]), np.array([10.0, 20.0]))
    assert output.tolist() == [[[12, 12], [23, 23]]]


def test_momentum_weights_the_new_unbiased_variance():
    _, _, pooled = ops.batch_norm(X, np.zeros(3), np.ones(3), training=True, momentum=0.25)
    _, _, averaged = ops.instance_norm(X, np.zeros(3), np.ones(3), momentum=0.25)
    assert pooled[1] == pytest.approx(0.75 + statistics.variance(X[:, 1].flat) / 4)
    assert averaged[1] == pytest.approx(0.75 + sum(map(statistics.variance, X[:, 1])) / 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.batch_norm(X, None, None), "evaluation needs"),
        (lambda: ops.batch_norm(X, np.ones(3), None, training=True), "go together"),
        (lambda: ops.batch_norm(X[:1, :, 0], None, None, training=True), "more than one value"),
        (lambda: ops.instance_norm(X[:, :, 0]), "an axis after its channels"),
        (lambda: ops.batch_norm(X, np.ones(3), np.ones(3), eps=-1), "may not be negative"),
        (lambda: ops.normalize(X, eps=-1), "may not be negative"),
    ],
)
def test_an_invalid_call_is_refused(call, message):
    with pytest.raises(InvalidCase, match=message):
        call()


@pytest.mark.parametrize(("dtype", "eps"), [("float64", 2.0**-52), ("bfloat16", 2.0**-23)])
def test_no_eps_means_the_epsilon_of_the_dtype_that_sums_are_held_in(dtype, eps):
    case = next(c for c in default_cases(ops.rms_norm) if c.params["eps"] is None)
    prepared = PreparedTask(Task(case, DTYPES[dtype]))
    assert prepared.arguments["eps"] == eps
    assert prepared.call("cpu", Mode.EAGER, None, 1).arguments["eps"] is None


def test_onnx_agrees_on_local_response_normalization(onnx_cases):
    for case in onnx_cases("LRN"):
        options = {"k" if name == "bias" else name: v for name, v in case.attributes.items()}
        case.check(ops.local_response_norm(*case.inputs, **options))
