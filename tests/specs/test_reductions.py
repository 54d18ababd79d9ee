"""Reductions and scans, against ONNX's cases and exact arithmetic."""

import itertools
import math
import statistics

import mpmath
import numpy as np
import pytest

from xgrad._dtypes import FLOAT64
from xgrad._specs.cases import default_cases
from xgrad._specs.inputs import InvalidCase
from xgrad_specs import reductions

VALUES = [0.5, -3.0, 0.125, 7.0, -1.25]


@pytest.mark.parametrize(
    ("operator", "op", "options"),
    [
        ("ReduceSum", "sum", {}),
        ("ReduceMean", "mean", {}),
        ("ReduceMax", "amax", {}),
        ("ReduceMin", "amin", {}),
        ("ReduceLogSumExp", "logsumexp", {}),
        ("ReduceL1", "vector_norm", {"ord": 1}),
        ("ReduceL2", "vector_norm", {"ord": 2}),
    ],
)
def test_a_reduction_matches_onnx(onnx_cases, operator, op, options):
    cases = [
        case
        for case in onnx_cases(operator)
        if case.inputs[0].size and not case.attributes.get("noop_with_empty_axes")
    ]
    assert cases
    for case in cases:
        x, axes = [*case.inputs, ()][:2]
        keepdim = bool(case.attributes.get("keepdims", 1))
        case.check(
            getattr(reductions, op)(x, dim=tuple(map(int, axes)), keepdim=keepdim, **options)
        )


def test_prod_matches_onnx(onnx_cases):
    for case in onnx_cases("ReduceProd"):
        x, axes = [*case.inputs, ()][:2]
        if len(axes):
            keepdim = bool(case.attributes["keepdims"])
            case.check(reductions.prod(x, dim=int(axes[0]), keepdim=keepdim))
        else:
            case.check(reductions.prod(x).reshape(case.outputs[0].shape))


@pytest.mark.parametrize(("operator", "op"), [("CumSum", "cumsum"), ("CumProd", "cumprod")])
def test_a_scan_matches_onnx(onnx_cases, operator, op):
    cases = [case for case in onnx_cases(operator) if not any(case.attributes.values())]
    assert cases
    for case in cases:
        case.check(getattr(reductions, op)(case.inputs[0], dim=int(case.inputs[1])))


def test_var_and_std_are_exact_far_from_zero():
    values = [1e9 + x for x in VALUES[:4]]
    x = np.array(values)
    assert reductions.var(x) == pytest.approx(statistics.variance(values), rel=1e-15)
    assert reductions.std(x, correction=0) == pytest.approx(statistics.pstdev(values), rel=1e-15)


@pytest.mark.parametrize("order", [1, 2, 3, math.inf])
def test_vector_norm_matches_mpmath(order):
    got = reductions.vector_norm(np.array(VALUES), ord=order)
    assert got == pytest.approx(float(mpmath.norm(VALUES, order)), rel=1e-14)


@pytest.mark.parametrize("order", [0, 0.5, -1, -math.inf])
def test_the_other_orders_match_numpy(order):
    got = reductions.vector_norm(np.array(VALUES), ord=order)
    assert got == pytest.approx(np.linalg.norm(VALUES, order), rel=1e-14)


def test_log_sums_hold_beyond_the_range_of_exp():
    values = [-2000.0, -math.inf, -1999.0, 3.0, 1500.0, 1500.0]
    exact = [float(mpmath.log(total)) for total in itertools.accumulate(map(mpmath.exp, values))]
    assert reductions.logcumsumexp(np.array(values), dim=0) == pytest.approx(exact, rel=1e-15)
    assert reductions.logsumexp(np.array(values), dim=0) == pytest.approx(exact[-1], rel=1e-15)


def test_a_row_that_is_all_masked_has_a_logsumexp_of_minus_infinity():
    with np.errstate(divide="ignore"):
        assert reductions.logsumexp(np.full(3, -np.inf), dim=0) == -np.inf


def test_long_products_stay_in_range():
    for case in default_cases(reductions.prod):
        if case.family in ("long", "block"):
            product = reductions.prod(**case.arguments(case.arrays(FLOAT64, 0)))
            assert np.median(abs(product)) > 1e-4


@pytest.mark.parametrize(
    ("op", "params", "message"),
    [
        ("sum", {"dim": 2}, "no axis 2"),
        ("mean", {"dim": (1, -1)}, "repeats an axis"),
        ("prod", {"keepdim": True}, "needs a dim"),
        ("cumsum", {"dim": (0, 1)}, "one axis"),
        ("var", {"dim": 0, "correction": 2}, "more values than the correction"),
    ],
)
def test_invalid_parameters_are_refused(op, params, message):
    with pytest.raises(InvalidCase, match=message):
        getattr(reductions, op)(np.ones((2, 3)), **params)


def test_equal_values_have_no_spread_even_if_their_mean_is_rounded():
    from xgrad_specs.reductions import std

    values = np.full(3, 0.1)
    assert values.mean() != 0.1
    assert std(values) == 0
