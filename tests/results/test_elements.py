"""An entry's condition on elements covers its defect, and no regression beside it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import xgrad
from xgrad._compare.local_runner import LocalRunner
from xgrad._dtypes import FLOAT32
from xgrad._engine import worker_pool
from xgrad._oracle.budget import difference
from xgrad._oracle.judgement import Comparison
from xgrad._oracle.problem import Problem
from xgrad._results.elements import JudgedTensor
from xgrad._results.known import KnownFinding, KnownFindings, MatchRule, read

X = np.array([[0.0, 1.0, -2.0], [3.0, 4.0, 5.0]])
TRUE = X + 10
ROW = SimpleNamespace(
    **dict.fromkeys(("reason", "detail", "got", "expected", "call", "case", "family"), ""),
    **dict.fromkeys(("mode", "derivative", "binding", "device"), ""),
    op="relu",
    backend="mine",
    dtype="float32",
    tensor="output",
    verdict="mismatch",
    relative=1.0,
    excess=1e3,
)


def judged(got, true=TRUE):
    comparison = Comparison(got, true, np.full(true.shape, 0.01), difference(got, true))
    problem = Problem(inputs=[X], names=["input"], dtype=FLOAT32, outputs=[], output_shapes=[])
    return JudgedTensor(comparison, problem, 0, {"input": X})


def cause(got, *conditions, **keys):
    names = "abc"[: len(conditions)]
    place = {"ops": ["relu"], "dtypes": ["float32"], "tensors": ["*"], "verdict": "mismatch"}
    findings = [
        KnownFinding(id=k, backend="mine", kind="error", cause="", versions=[]) for k in names
    ]
    entries = [
        MatchRule(finding=k, elements=text, **place, **keys)
        for k, text in zip(names, conditions, strict=True)
    ]
    return KnownFindings([(findings, entries)]).cause(ROW, {}, judged(got))


def test_every_wrong_element_must_meet_the_condition():
    condition = "input == 0 and isnan(got)"
    assert cause(np.where(X == 0, np.nan, TRUE), condition) == "a"
    assert not cause(np.where(X <= 0, np.nan, TRUE), condition)
    assert not cause(np.where(X == 0, np.inf, TRUE), condition)
    assert not cause(np.where(X == 0, np.nan, 2 * TRUE), condition)


def test_a_fault_within_every_budget_is_not_covered_for_lack_of_elements():
    assert not cause(TRUE + 0.009, "isnan(got)")


def test_a_ceiling_still_applies():
    assert cause(0 * TRUE, "got == 0", relative=1) == "a"
    assert not cause(0 * TRUE, "got == 0", relative=0.5)


def test_two_defects_may_share_a_tensor():
    got = np.where(X == 0, np.nan, np.where(X > 3, 0, TRUE))
    assert cause(got, "isnan(got)", "input > 3 and got == 0") == "b"
    assert not cause(got, "isnan(got)", "input > 4 and got == 0")


@pytest.mark.parametrize(
    ("text", "shape", "marked"),
    [
        ("0 < input <= 3 or not input > -1", (2, 3), [[0, 1, 1], [1, 0, 0]]),
        ("(input if input > 0 else -input) == 2", (2, 3), [[0, 0, 1], [0, 0, 0]]),
        ("somewhere(input == 0, -1)", (2, 3), [[1, 1, 1], [0, 0, 0]]),
        ("somewhere(input == 0, -1)", (2,), [1, 0]),
        ("somewhere(input == 0, None)", (2,), [1, 1]),
        ("somewhere(input == 0)", (3,), [1, 0, 0]),
        ("somewhere(input == 0)", (2, 1), [[1], [0]]),
        ("somewhere(input == 0)", (), 1),
        ("total(input, 0) / count(input, 0) == 2.5", (3,), [0, 1, 0]),
        ("input == highest(input, 1)", (2, 3), [[0, 1, 0], [0, 0, 1]]),
        ("input > 0", (4,), [0, 0, 0, 0]),
        ("cotangent > 0", (2,), [0, 0]),
    ],
)
def test_a_condition_is_fitted_to_the_tensor(text, shape, marked):
    assert judged(np.zeros(shape), np.ones(shape)).meeting(text).tolist() == marked


def test_a_multiple_of_the_truth_is_told_from_misplaced_values():
    assert all(judged(factor * TRUE).rescaled() for factor in (0, 2, -1000))
    assert not judged(TRUE[::-1]).rescaled()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("got ==", "cannot read"),
        ("gott == 0", "Did you mean 'got'"),
        ("inputs == 0", "Did you mean 'input'"),
        ("isnam(got)", "Did you mean 'isnan'"),
        ("isnan(got, got)", "wrong call of isnan"),
        ("got.any()", "may not use Attribute"),
        ("got[0](1)", "not a function"),
    ],
)
def test_a_bad_condition_is_refused_when_the_file_is_read(write, text, message):
    entry = "finding='f'\nops=['relu']\ndtypes=['float32']\ntensors=['output']\nverdict='mismatch'"
    with pytest.raises(xgrad.UsageError, match=f"known.toml.*{message}"):
        read(write("known.toml", f"[[entry]]\n{entry}\nelements = '{text}'"))


def doubled_at_zeros(gradient, arguments):
    return np.where((arguments["A"] == 0).any((-2, -1), keepdims=True), 2 * gradient, gradient)


@pytest.mark.parametrize(
    ("backend", "op", "family", "part", "regression"),
    [
        ("torch", "prod", "small", "derivatives", lambda x, _: x + np.inf),
        ("torch", "det", "zeros", "derivatives", doubled_at_zeros),
        ("mxnet", "selu", "normal", "derivatives", lambda x, _: 0 * x),
        ("jax", "layer_norm", "longest", "outputs", lambda x, _: -1000 * x),
    ],
)
def test_a_regression_beside_a_known_finding_fails(
    needs, monkeypatch, backend, op, family, part, regression
):
    needs(backend)
    judge = worker_pool.judged

    def regressed(prepared, reply):
        tensors = getattr(reply.observation, part)
        tensors = [replace(x, values=regression(x.values, prepared.arguments)) for x in tensors]
        observation = replace(reply.observation, **{part: tensors})
        return judge(prepared, replace(reply, observation=observation))

    monkeypatch.setattr(worker_pool, "judged", regressed)
    monkeypatch.setattr(LocalRunner, "diagnose", lambda *_: [])
    run = xgrad.compare(op, backend=backend, family=family, dtype="float32")
    wrong = run.results.query("verdict == 'mismatch'")
    assert not run.ok
    assert not wrong["known"].any()
