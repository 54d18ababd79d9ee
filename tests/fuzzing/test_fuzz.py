"""The fuzzer on NumPy functions with planted faults, in a space that it soon covers."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

import xgrad
from xgrad._cli.app import app

SPEC = """
import numpy as np
import xgrad

@xgrad.spec(inputs={"x": "n d"}, params={"step": [1, 2, 4], "flip": [False, True]})
def ramp(x, *, step=1, flip=False):
    return (-step if flip else step) * x
"""
KERNELS = """
import time
import numpy as np

def right(x, *, step=1, flip=False):
    slope = -step if flip else step
    return slope * x, lambda g: slope * g

def tail(x, **options):
    y, backward = right(x, **options)
    whole = x.shape[1] // 32 * 32 or x.shape[1]
    return y, lambda g: backward(g) * (np.arange(x.shape[1]) < whole)

def undeclared(x, *, step=1, flip=False):
    y, backward = right(x, step=step, flip=flip)
    return y + (step == 3 and x.dtype == np.float64), backward

def twice(x, *, step=1, flip=False):
    y, backward = right(x, step=step, flip=flip)
    return y * (1 + flip), lambda g: backward(g) * (-1 if step > 2 else 1)

def hangs(x, *, step=1, flip=False):
    time.sleep(600 * (x.dtype == np.float32 or flip or step > 1 or x.shape != (4, 7)))
    return right(x)

def negated(x, **options):
    return right(-x, **options)[0], lambda g: -right(x, **options)[1](g)

def either(x, **options):
    if x.dtype == np.float32:
        raise ValueError("no")
    y, backward = right(x, **options)
    return y + 1, backward
"""


@pytest.fixture
def fuzz(write, tmp_path, monkeypatch, steady_fuzzer):
    monkeypatch.setenv("XGRAD_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    spec, kernels = write("ramp.py", SPEC), write("kernels.py", KERNELS)

    def fuzz(name, seconds, *more):
        words = ["--spec", spec, "--impl", f"{kernels}:{name}", "--seconds", seconds, *more]
        done = CliRunner().invoke(app, ["fuzz", *map(str, words), "--out", "run", "--overwrite"])
        run = xgrad.load(tmp_path / "run")
        return done, run, [f for f in run._record.findings if f.standing == "failure"]

    return fuzz


def test_a_right_function_gives_no_finding(fuzz, tmp_path):
    done, run, failures = fuzz("right", 2)
    assert (done.exit_code, failures) == (0, [])
    assert run.results["shapes"].nunique() > 1
    assert not list(tmp_path.glob("run/repro/*.py"))


def test_a_search_leaves_only_its_run_folder(command, tmp_path, monkeypatch):
    monkeypatch.setenv("XGRAD_CACHE", str(tmp_path / "cache"))
    command("fuzz", "abs", "--backend", "numpy", "--seconds", 2)
    assert {path.name for path in tmp_path.iterdir()} - {"cache"} == {"reports"}


@pytest.mark.sweep
def test_a_fault_is_shrunk_mapped_explained_and_replayed(fuzz, tmp_path):
    done, run, (finding,) = fuzz("tail", 12, "--family", "block,normal")
    assert done.exit_code == 1
    assert (finding.row["shapes"], finding.row["params"]) == ("x=1x33", "step=1 flip=False")
    assert "d (axis 1 of x) > 32 and d is not a multiple of 32; grad:x, not out" in finding.region
    assert "zero in its tail" in finding.explanation
    assert set(run.results.query("verdict == 'mismatch'")["region"]) == {finding.region}
    (path,) = tmp_path.glob("run/repro/*.py")
    assert f"python run/repro/{path.name}" in done.stdout
    script = subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)
    assert "AssertionError" in script.stderr
    _, again, _ = fuzz("tail", 1, "--seed", "7")
    first = again.results.query("backend == 'tail' and tensor == 'grad:x'").iloc[0]
    assert (first["shapes"], first["verdict"]) == ("x=1x33", "mismatch")


@pytest.mark.sweep
def test_values_between_the_declared_ones_are_tried(fuzz):
    _, _, (finding,) = fuzz("undeclared", 20, "--dtype", "float64", "--family", "normal")
    assert finding.region.startswith("only in float64, only where step == 3; outputs, not grad")


@pytest.mark.sweep
def test_two_causes_are_two_findings(fuzz):
    _, _, failures = fuzz("twice", 12)
    assert sorted(finding.region.partition(";")[0] for finding in failures) == [
        "only where flip is True",
        "only where step > 2",
    ]


def test_findings_stay_apart_when_there_is_no_time_to_map_them(fuzz, monkeypatch):
    monkeypatch.setattr("xgrad._fuzzing.search._FAILURE_SECONDS", (0, 0))
    _, _, failures = fuzz("either", 3)
    assert sorted(finding.verdict for finding in failures) == ["error", "mismatch"]


def test_a_parameter_is_not_blamed_where_its_default_fails_too(write):
    spec, kernels = write("ramp.py", SPEC), write("kernels.py", KERNELS)
    run = xgrad.compare(spec=spec, impl=f"{kernels}:negated", params={"flip": True})
    assert set(run.results["explanation"]) == {"", "output has the wrong sign; negate it"}


def test_an_interrupted_search_keeps_its_scripts(fuzz, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("xgrad._fuzzing.failure_groups.FailureGroups.close", interrupt)
    done, run, _ = fuzz("negated", 3)
    assert (done.exit_code, run.ok) == (3, False)
    assert len(list(tmp_path.glob("run/repro/*.py"))) == 1
    assert run.results["explanation"].str.contains("wrong sign").any()


def test_two_searches_need_not_try_the_same_cases(fuzz, tmp_path):
    fuzz("right", 2)
    (tmp_path / "run").rename(tmp_path / "old")
    fuzz("right", 1, "--seed", "1")
    assert CliRunner().invoke(app, ["diff", "old", "run"]).exit_code == 0


@pytest.mark.sweep
def test_a_hang_is_cut_off_and_is_no_pass(write, command):
    spec, kernels = write("ramp.py", SPEC), write("kernels.py", KERNELS)
    done = command("fuzz", "--spec", spec, "--impl", f"{kernels}:hangs", "--seconds", 1)
    assert done.returncode == 3
    assert "it may hang" in " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fuzz", "name an op"),
        ("fuzz relu --seconds 0", "--seconds must be above 0"),
        ("fuzz relu --seconds nan", "--seconds must be above 0"),
        ("fuzz conv2d --shape input=2x3", "it needs rank 4"),
        ("fuzz relu --baseline typo.toml", "no baseline typo.toml"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(command, tmp_path, words, message):
    done = command(*words.split())
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr


def test_ops_that_the_time_did_not_reach_are_no_pass(command):
    done = command("fuzz", "all", "--backend", "numpy", "--seconds", "0.001")
    assert done.returncode == 2
    assert "The time ran out before" in done.stdout
