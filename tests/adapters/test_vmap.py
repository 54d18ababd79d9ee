"""Under the vectorising map, a right batching rule passes, and a wrong one or a loop does not."""

import subprocess
import sys
from pathlib import Path

import pytest

import xgrad
from xgrad._engine.request import Request
from xgrad._modes import Mode

PLANTED = Path(__file__).with_name("batching")
FEW = {"family": "normal", "dtype": "float32", "mode": "vmap"}
SLOW = [pytest.param(name, marks=pytest.mark.sweep) for name in ("torch", "tensorflow")]


@pytest.fixture(scope="module", params=["jax", *SLOW])
def mapper(request, needs):
    needs(request.param)
    return request.param


@pytest.fixture(scope="module")
def run(mapper, tmp_path_factory):
    out = tmp_path_factory.mktemp("vmap") / "run"
    impl = f"mine={PLANTED / f'in_{mapper}.py'}:product"
    return xgrad.compare(spec=PLANTED / "spec.py", impl=impl, out=out, **FEW)


def rows(run, fault):
    found = run.results.query("backend == 'mine'")
    return found[found["params"] == f"fault={fault!r}"].set_index("tensor")


def test_right_rules_pass(run, mapper):
    assert set(rows(run, "none")["verdict"]) == {"agree"}
    assert set(rows(run, "none").index) == {"output", "grad:a", "grad:b"}
    assert set(run.results.query("backend == @mapper")["verdict"]) == {"agree"}


@pytest.mark.parametrize(
    ("fault", "tensor", "batch"),
    [
        ("repeats", "output", "as member 1 of a batch"),
        ("reverses", "output", "as member 0 of a batch"),
        ("last", "output", "as member 2 of a batch"),
        ("shared", "output", "as member 0 of a batch that shares b"),
        ("backward", "grad:a", "as member 1 of a batch"),
    ],
)
def test_a_wrong_rule_fails_and_its_batch_is_named(run, fault, tensor, batch):
    found = rows(run, fault)
    assert list(found.index[found["verdict"] != "agree"]) == [tensor]
    assert found.loc[tensor, "verdict"] == "mismatch"
    assert found.loc[tensor, "message"].endswith(batch)


def test_a_rule_must_look_where_the_members_are(run, mapper):
    found = rows(run, "axis").loc["output"]
    if mapper == "torch":
        assert found["verdict"] == "mismatch"
        assert found["message"].endswith("as member 1 of a batch along the last axis")
    else:  # Their rules always get the members first.
        assert found["verdict"] == "agree"


def test_a_finding_has_a_script_that_maps(run):
    scripts = "".join(path.read_text() for path in run.folder.glob("repro/*.py"))
    assert "result = vmap(member, " in scripts


@pytest.mark.sweep
def test_that_script_fails_on_its_own(run):
    script = min(run.folder.glob("repro/*.py"))
    done = subprocess.run([sys.executable, script], capture_output=True, check=False)
    assert b"AssertionError" in done.stderr


def test_a_fallback_to_a_loop_is_never_a_silent_pass(run, mapper):
    faults = {"torch": ["loops"], "tensorflow": ["loops", "loops_anyway"], "jax": []}
    for fault in faults[mapper]:
        # The op that loops takes only a, so it needs no rule where the members share that.
        messages = rows(run, fault)["message"]
        assert messages.str.contains("has no batching rule").all()
        assert messages["output"].startswith("refused as member 0 of a batch: ")


@pytest.mark.sweep
def test_a_function_that_always_loops_is_not_tested(needs, write):
    needs("torch")
    file = write("mine.py", "import torch\ndef relu(x): return x.relu() + 0 * x.histc().sum()")
    run = xgrad.compare(impl=str(file), derivative="none", **FEW)
    assert set(run.results.query("backend == 'mine'")["verdict"]) == {"unsupported"}
    assert not run.ok


@pytest.mark.sweep
def test_stock_ops_pass_in_every_derivative(mapper):
    options = {**FEW, "backend": mapper, "derivative": "all", "shapes": {"input": (2, 3)}}
    run = xgrad.compare("mul", **options)
    assert set(run.results["verdict"]) == {"agree"}
    assert run.results["derivative"].nunique() == 4


@pytest.mark.sweep
def test_mxnet_has_no_map(needs):
    needs("mxnet")
    run = xgrad.compare("relu", backend="mxnet", **FEW)
    assert set(run.results["message"]) == {"the framework has no vectorising map"}
    assert not run.ok


@pytest.mark.sweep
def test_an_output_of_indices_gets_no_cotangent(needs):
    needs("torch")
    run = xgrad.compare("max_pool1d", backend="torch", params={"return_indices": True}, **FEW)
    assert set(run.results["verdict"]) == {"agree"}


def test_numpy_has_no_map():
    with pytest.raises(xgrad.UsageError, match="numpy has no vmap mode"):
        xgrad.compare("relu", backend="numpy", **FEW)


def test_all_modes_leave_the_map_out():
    assert Request(ops=["relu"], modes=["all"]).selection().modes == [Mode.EAGER, Mode.COMPILED]
    assert Request(ops=["relu"], modes=["all,vmap"]).selection().modes == [*Mode]
