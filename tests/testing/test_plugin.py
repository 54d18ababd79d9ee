import importlib.util
import re
import tomllib
from pathlib import Path

import pytest

import xgrad
from xgrad import testing

ROOT = Path(__file__).parents[2]
KERNELS = """
    import pathlib
    import numpy as np

    with pathlib.Path(__file__).with_name("starts").open("a") as starts:
        starts.write("x")

    def right(x):
        return np.maximum(x, 0), lambda g: g * (x > 0)

    def wrong(x):
        return np.maximum(x, 0), lambda g: g * (x < 0)
"""
SUITE = """
    import numpy as np
    import xgrad
    from xgrad import testing

    @xgrad.spec(inputs={"x": "n"})
    def ramp(x):
        return np.clip(x, 0, None)

    @testing.parametrize("relu", ramp, impl=["kernels.py:right", "kernels.py:wrong"],
                         family="normal", dtype="float32")
    def test_kernel(xgrad_run, request):
        (cell,) = set(zip(xgrad_run.results["op"], xgrad_run.results["backend"]))
        assert request.node.name == "test_kernel[{}-{}]".format(*cell)
        assert set(xgrad_run.results["seed"]) == {7}
        assert xgrad_run.ok

    def test_check():
        assert set(testing.assert_check(lambda x: (x, lambda g: g), np.ones(2)).results.seed) == {7}
        testing.assert_check(lambda x: (x, lambda g: -g), np.ones(2))

    @testing.parametrize("relu", backend="numpy", family="normal", seed=3)
    def test_own_seed(xgrad_run):
        assert set(xgrad_run.results["seed"]) == {3}
"""


def outcomes(done):
    return dict(re.findall(r"::(\S+) (PASSED|FAILED|SKIPPED|ERROR)", done.stdout))


def test_the_entry_point_names_the_plugin():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["pytest11"] == {"xgrad": "xgrad._testing.plugin"}


def test_an_unrelated_suite_imports_nothing_heavy(write, session):
    write(
        "test_other.py",
        """
        import sys

        def test_modules(xgrad_seed):
            assert xgrad_seed == 0
            ours = {name for name in sys.modules if name.startswith("xgrad")}
            assert ours == {"xgrad", *(f"xgrad._testing{x}" for x in ("", ".plugin", ".seeds"))}
            assert not {"numpy", "scipy", "pandas", "rich"} & set(sys.modules)
        """,
    )
    assert outcomes(session("-v")) == {"test_modules": "PASSED"}


def test_a_bad_seed_is_a_usage_error(session):
    done = session("--xgrad-seed=-1")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "a seed is a whole number" in done.stderr


def test_each_test_has_its_own_rows_of_one_seeded_run(write, session, tmp_path):
    write("kernels.py", KERNELS)
    write("test_suite.py", SUITE)
    done = session("-v", "--xgrad-seed=7")
    assert outcomes(done) == {
        "test_kernel[relu-right]": "PASSED",
        "test_kernel[relu-wrong]": "FAILED",
        "test_kernel[ramp-right]": "PASSED",
        "test_kernel[ramp-wrong]": "FAILED",
        "test_check": "FAILED",
        "test_own_seed[relu-numpy]": "PASSED",
    }, done.stdout
    # Two workers for four tests, and the failure's script, which imports the file once more.
    assert (tmp_path / "starts").read_text() == "xxx"
    failures = re.split(r"\n_+ test_", done.stdout.partition("short test summary")[0])[1:]
    assert ["--xgrad-seed=7" in text for text in failures] == [True] * 3
    assert ["grad:" in text for text in failures] == [True] * 3


def test_only_selected_tests_are_computed_and_refusals_are_skipped(needs, write, session):
    needs("mxnet")
    write(
        "test_suite.py",
        """
        import xgrad
        from xgrad import testing

        @testing.parametrize("relu", "softmax", backend=["numpy", "mxnet"], family="normal",
                             out="run")
        def test_some(xgrad_run):
            whole = xgrad.load("run").results
            assert set(zip(whole["op"], whole["backend"])) == {("relu", "numpy")}

        @testing.parametrize("relu", "softmax", backend="numpy", params={"dim": 0}, family="normal")
        def test_with_another_ops_parameter(xgrad_run):
            assert xgrad_run.ok

        @testing.parametrize("relu", backend="mxnet", dtype="bfloat16", family="normal")
        def test_refused(xgrad_run):
            pass

        def test_undecorated(xgrad_run):
            pass
        """,
    )
    done = session("-v", "-rsE", "-k", "relu-numpy or refused or undecorated")
    assert outcomes(done) == {
        "test_some[relu-numpy]": "PASSED",
        "test_with_another_ops_parameter[relu-numpy]": "PASSED",
        "test_refused[relu-mxnet]": "SKIPPED",
        "test_undecorated": "ERROR",
    }, done.stdout
    assert "mxnet refuses relu: MXNet makes no arrays of bfloat16" in done.stdout
    assert "needs @xgrad.testing.parametrize" in done.stdout


def test_by_default_every_backend_has_a_test_and_an_absent_one_is_skipped(monkeypatch, tmp_path):
    monkeypatch.setenv("XGRAD_CACHE", str(tmp_path))
    tests = {test.id: test for test in testing.parametrize("relu").args[1]}
    assert {f"relu-{k}" for k in ("numpy", "torch", "tensorflow", "jax", "mxnet")} <= set(tests)
    assert not tests["relu-numpy"].marks
    if not importlib.util.find_spec("mxnet"):
        assert "xgrad install mxnet" in tests["relu-mxnet"].marks[0].args[0]


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [("sofmax", {}, "'softmax'"), ("relu", {"backends": "numpy"}, "Did you mean 'backend'")],
)
def test_a_misspelling_is_caught_at_collection(op, options, words):
    with pytest.raises(xgrad.UsageError, match=words):
        testing.parametrize(op, **options)


def test_the_example_passes(needs, session):
    needs("torch")
    done = session(ROOT / "examples/test_with_pytest.py", "--xgrad-seed=7")
    assert "5 passed" in done.stdout, done.stdout
