"""The command, its run folder, and the class-wide table."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import xgrad
from xgrad._grading.grade import grade, submissions
from xgrad._results.data import Status
from xgrad._results.writer import Destination

OPS = ["conv2d", "linear", "max_pool2d", "relu", "batch_norm", "cross_entropy"]
NO_FRAMEWORKS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "tensorflow", "jax", "mxnet"]))
"""


def test_a_right_submission_passes_without_any_framework(command, write, examples, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write("sitecustomize.py", NO_FRAMEWORKS).parent), ":")
    done = command("grade", examples / "right.py", "--strict", "--seed", 3, "--timeout", 60)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "momentum weights the old value; the running variance is biased" in done.stdout


def test_a_class_gets_one_table_in_each_form(command, examples, tmp_path):
    for student, source in (("ada", "right.py"), ("=<b>", "faulty.py")):
        (tmp_path / student).mkdir()
        shutil.copy(examples / source, tmp_path / student / "layers.py")
    shutil.copy(examples / "right.py", tmp_path / "=<b>")
    with (tmp_path / "ada/layers.py").open("a") as file:
        file.write("print('hello')")
    done = command("grade", "ada/layers.py", "=<b>/layers.py", "--out", "run", "--timeout", 60)
    assert done.returncode == 1, done.stderr
    lines = [line.split() for line in done.stdout.splitlines()]
    assert ["ada", *["pass"] * 6, "6/6"] in lines
    assert ["=<b>", *["FAIL"] * 6, "0/6"] in lines
    assert "hello" not in done.stdout
    assert (tmp_path / "run/logs/ada.worker.log").read_text() == "hello\n"
    assert not list(tmp_path.rglob("__pycache__"))

    sheet = pd.read_csv(tmp_path / "run/grades.csv")
    assert list(sheet) == ["submission", *OPS, "passed", "hints"]
    assert list(sheet["submission"]) == ["ada", "'=<b>"]
    assert list(sheet["passed"]) == [6, 0]
    assert "Linear: backward ignores its argument" in sheet["hints"][1]

    page = (tmp_path / "run/report.html").read_text()
    assert 'href="#submission-2">=&lt;b&gt;</a>' in page
    assert "BatchNorm1d: the gradient of the input is all zeros." in page

    run = xgrad.load(tmp_path / "run")
    assert list(run.results["op"].unique()) == OPS
    assert set(run.results["backend"]) == {"ada", "=<b>"}
    assert set(run.results["dtype"]) == {"float32"}
    assert not run.ok
    with pytest.raises(xgrad.UsageError, match="--overwrite"):
        grade([examples / "right.py"], Destination(tmp_path / "run"))


def test_a_warning_fails_only_under_strict(edited, write):
    # The largest element is between one and two budgets off.
    inexact = "return np.maximum(x, 0) * (1 + 12 * 2.0**-24 * (x == x.max()) * (x.size > 999))"
    nearly = edited("nearly", ("return np.maximum(x, 0)", inexact))
    others = write("relu.toml", "\n".join(f"{op}.graded = false" for op in OPS if op != "relu"))
    for strict, status in ((False, Status.PASSED), (True, Status.FAILED)):
        assert grade([nearly], description=others, strict=strict).conclusion[0] is status


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("absent.py", {}, "there is no file"),
        (".", {}, "is a folder"),
        ("right.py", {"timeout": 0}, "timeout"),
        ("right.py", {"seeds": [-1]}, "seed"),
        ("right.py", {"description": Path("absent.toml")}, "cannot read"),
    ],
)
def test_bad_usage_writes_nothing(examples, tmp_path, file, options, message):
    with pytest.raises(xgrad.UsageError, match=message):
        grade([examples / file], Destination(tmp_path / "run"), **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("a/x.py b/y.py a/x.py", "x y"),
        ("a/hw/layers.py b/hw/layers.py", "a b"),
        ("1/a/layers.py 2/a/layers.py 2/b/layers.py", "1/a 2/a 2/b"),
        ("layers.py a/layers.py", "layers a/layers"),
        ("a/layers.py b/layers.py a.py", "a/layers.py b a.py"),
    ],
)
def test_submissions_have_short_distinct_names(tmp_path, monkeypatch, files, names):
    monkeypatch.chdir(tmp_path)
    paths = [Path(file) for file in files.split()]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert list(submissions(paths)) == names.split()
