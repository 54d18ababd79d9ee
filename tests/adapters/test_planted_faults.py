"""On every framework, a right backward passes and each planted fault fails."""

from pathlib import Path

import pytest

import xgrad

PLANTED = Path(__file__).with_name("planted")


@pytest.fixture(scope="module")
def run(framework):
    impl = f"mine={PLANTED / f'in_{framework}.py'}:wave"
    return xgrad.compare(spec=PLANTED / "spec.py", impl=impl, family="normal", seed=[0, 1, 2])


def rows(run, fault, tensor):
    found = run.results.query("backend == 'mine' and tensor == @tensor")
    found = found[found["params"] == f"fault={fault!r}"]
    assert sorted(found["dtype"]) == ["float32"] * 3 + ["float64"] * 3
    return found


@pytest.mark.parametrize("tensor", ["output", "grad:x"])
def test_the_right_function_passes(run, tensor):
    assert set(rows(run, "none", tensor)["verdict"]) == {"agree"}


@pytest.mark.parametrize("fault", ["scaled", "element", "cotangent", "detached"])
def test_a_wrong_gradient_fails_and_its_output_passes(run, fault):
    assert set(rows(run, fault, "grad:x")["verdict"]) == {"mismatch"}
    assert set(rows(run, fault, "output")["verdict"]) == {"agree"}


def test_the_one_wrong_element_is_named(run):
    messages = rows(run, "element", "grad:x")["message"]
    assert messages.str.startswith("1 of 264 beyond budget (element [5,17]").all()


@pytest.mark.parametrize(
    ("fault", "message"), [("shape", "has shape 33x8, not 8x33"), ("dtype", "has dtype float16")]
)
def test_a_malformed_output_fails(run, fault, message):
    found = rows(run, fault, "output")
    assert set(found["verdict"]) == {"mismatch"}
    assert found["message"].str.startswith(message).all()


def test_the_run_fails_though_the_framework_itself_passes(run, framework):
    assert not run.ok
    assert set(run.results.query("backend == @framework")["verdict"]) == {"agree"}


def test_pairs_show_where_the_function_and_its_framework_differ(run):
    cases = run.results.drop_duplicates("case").set_index("case")["params"]
    verdicts = run.pairs.groupby(run.pairs["case"].map(cases))["verdict"].agg(set)
    assert verdicts["fault='none'"] == {"agree"}
    assert verdicts["fault='scaled'"] == {"differ"}


@pytest.mark.sweep
def test_a_composed_op_is_judged_when_compiled(framework):
    spec = xgrad.spec(inputs={"x": "5 3"}, name="cube")(lambda x: x * x * x)
    options = {"mode": "compiled", "family": "ties", "dtype": "float32", "backend": framework}
    results = xgrad.compare(spec, **options).results
    assert set(zip(results["binding"], results["verdict"], strict=True)) == {("composed", "agree")}
