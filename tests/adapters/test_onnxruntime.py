"""ONNX Runtime is judged on its outputs, and its lack of derivatives is no gap."""

import subprocess
import sys

import pytest

import xgrad

FEW = {"backend": "onnxruntime", "family": "normal", "dtype": "float32"}


@pytest.fixture(scope="module")
def run(needs):
    needs("onnxruntime")
    return xgrad.compare("softmax", "gru", **{**FEW, "dtype": ["float32", "bfloat16"]})


def test_outputs_pass_and_the_other_rows_say_why_they_are_not_judged(run):
    assert run.ok
    rows = run.results.query("dtype == 'float32'")
    assert set(rows.query("tensor == 'output'")["verdict"]) == {"agree"}
    gradients = rows.query("tensor != 'output'")
    assert set(gradients["verdict"]) == {"unsupported"}
    assert set(gradients["message"]) == {"this backend computes outputs only"}
    assert "onnxruntime computes outputs only" in str(run)


def test_a_dtype_without_a_kernel_is_refused_and_composed(run):
    rows = run.results.query("op == 'softmax' and dtype == 'bfloat16' and tensor == 'output'")
    rows = rows[~rows["params"].str.contains("dtype")]
    verdicts = rows.groupby("binding")["verdict"].agg(set).to_dict()
    assert verdicts == {"native": {"unsupported"}, "composed": {"agree"}}


def test_a_derivative_that_is_named_is_not_tested(run):
    assert not xgrad.compare("relu", derivative="forward", **FEW).ok


@pytest.mark.sweep
def test_it_refuses_the_other_modes(run):
    results = xgrad.compare("relu", mode=["compiled", "vmap"], **FEW).results
    assert set(results["verdict"]) == {"unsupported"}


@pytest.mark.sweep
def test_a_new_failure_gets_a_script_with_its_graph(needs, tmp_path, monkeypatch):
    needs("onnxruntime")
    monkeypatch.setattr("xgrad._results.known.KnownFindings.cause", lambda *_: "")
    run = xgrad.compare("selu", **{**FEW, "family": "tiny"}, out=tmp_path / "run")
    (script,) = run.folder.glob("repro/*.py")
    assert "make_node('Selu'" in script.read_text()
    done = subprocess.run([sys.executable, script], capture_output=True, check=False)
    assert b"AssertionError" in done.stderr


@pytest.mark.sweep
def test_a_file_that_also_imports_it_stays_in_its_own_framework(needs, write):
    needs("onnxruntime")
    text = "import numpy as np, onnx\ndef relu(x): return np.maximum(x, 0), lambda g: g * (x > 0)"
    run = xgrad.compare(impl=str(write("mine.py", text)), family="normal", dtype="float32")
    assert set(run.results["backend"]) == {"numpy", "mine"}
    assert run.ok
