"""Slips that a kernel may make, each of which some default case must show."""

import numpy as np
import pytest

from xgrad._dtypes import FLOAT64
from xgrad._specs.cases import default_cases
from xgrad._specs.registry import catalogue

SEVERAL_AXES = "sum mean amax amin var std logsumexp vector_norm"
ONE_AXIS = "prod cumsum cumprod logcumsumexp softmax log_softmax glu sort cosine_similarity"
INDEXED = "gather scatter_add index_select"


def counts_back_only_to_the_last(call):
    return {"dim": -1} if type(call["dim"]) is int and call["dim"] < -1 else {}


def counts_on_only_to_the_second(call):
    return {"dim": 1} if type(call["dim"]) is int and call["dim"] > 1 else {}


def takes_axes_to_be_sorted(call):
    dims = call["dim"]
    return {"dim": dims[:1]} if type(dims) is tuple and dims[0] > dims[-1] >= 0 else {}


def tiles_the_second_operand(call):
    (_, first), (name, second), *_ = call.items()
    return {name: np.resize(second, np.broadcast_shapes(first.shape, second.shape))}


def tiles_the_second_batch(call):
    (_, first), (name, second), *_ = call.items()
    if min(first.ndim, second.ndim) < 3:
        return {}
    batch = np.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    return {name: np.resize(second, (*batch, *second.shape[-2:]))}


def takes_zero_for_no_bound(call):
    zeros = [name for name, value in call.items() if type(value) is float and value == 0]
    return {name: -np.inf if "min" in name else np.inf for name in zeros}


def takes_the_upper_bound_to_be_positive(call):
    return {name: abs(value) for name, value in call.items() if "max" in name and value is not None}


SLIPS = {
    counts_back_only_to_the_last: f"{SEVERAL_AXES} {ONE_AXIS} {INDEXED}",
    counts_on_only_to_the_second: f"{SEVERAL_AXES} {ONE_AXIS} {INDEXED}",
    takes_axes_to_be_sorted: SEVERAL_AXES,
    tiles_the_second_operand: "add mul div pow maximum minimum logaddexp xlogy atan2 hypot",
    tiles_the_second_batch: "matmul solve",
    takes_zero_for_no_bound: "clamp hardtanh",
    takes_the_upper_bound_to_be_positive: "clamp hardtanh",
}


def shows(spec, call, changes):
    right = spec(**call)
    try:
        wrong = spec(**{**call, **changes})
    except (ValueError, IndexError):
        return True
    return wrong.shape != right.shape or not np.allclose(wrong, right)


@pytest.mark.parametrize("op", sorted({op for ops in SLIPS.values() for op in ops.split()}))
def test_some_case_shows_each_slip(op):
    spec = catalogue()[op]
    cases = [case for case in default_cases(spec) if case.family == "normal"]
    calls = [case.arguments(case.arrays(FLOAT64, 0)) for case in cases]
    for slip in (slip for slip, ops in SLIPS.items() if op in ops.split()):
        assert any(shows(spec, call, slip(call)) for call in calls), slip.__name__
