"""The softmax family, against ONNX's cases and mpmath."""

import mpmath
import numpy as np
import pytest

from xgrad._dtypes import FLOAT32
from xgrad._modes import Derivative
from xgrad._program.composites import constant_shift
from xgrad._program.derivatives import differentiate
from xgrad._program.primitives import compute
from xgrad._program.trace import trace
from xgrad._specs.cases import default_cases
from xgrad_specs.reductions import logsumexp
from xgrad_specs.softmax import log_softmax, softmax


@pytest.mark.parametrize(("operator", "op"), [("Softmax", softmax), ("LogSoftmax", log_softmax)])
def test_it_matches_onnx(onnx_cases, operator, op):
    for case in onnx_cases(operator):
        case.check(op(*case.inputs, dim=case.attributes.get("axis", -1)))


def test_log_softmax_keeps_what_softmax_rounds_to_zero():
    logits = [1000.0, -1000.0, 999.0, -np.inf]
    total = mpmath.fsum(map(mpmath.exp, logits))
    exact = [float(mpmath.log(mpmath.exp(x) / total)) for x in logits]
    assert log_softmax(np.array(logits), dim=0) == pytest.approx(exact, rel=1e-15)


@pytest.mark.parametrize("op", [softmax, log_softmax, logsumexp])
def test_masked_logits_are_ordinary_cases(op):
    cases = [case for case in default_cases(op) if case.name.startswith("masked")]
    assert [case.family for case in cases] == ["normal", "normal"]
    for case in cases:
        masked = np.isneginf(case.arrays(FLOAT32, 0)["input"])
        assert masked.any()
        assert not masked.all(case.params["dim"]).any()


@pytest.mark.parametrize("op", [softmax, log_softmax])
def test_a_constant_shift_has_the_same_tangents(op):
    logits = np.array([[1000.25, 998.5, 999.0], [-3.5, 0.125, 2.75]])
    program = trace(op.function, {"input": logits, "dim": 1})
    written, held = (
        differentiate(one, Derivative.FORWARD, [0], [0])
        for one in (program, constant_shift(program)[0].program)
    )
    assert len(held.nodes) < len(written.nodes)
    inputs = [logits, np.cos(logits)]
    np.testing.assert_allclose(held.run(inputs, compute), written.run(inputs, compute), rtol=1e-12)
