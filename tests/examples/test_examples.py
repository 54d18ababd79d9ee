import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

import xgrad

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("name", ["check_kernel", "check_port", "check_model"])
def test_a_check_runs(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert "Passed" in capsys.readouterr().out


def test_a_spec_of_ones_own_runs_on_all_six_backends(needs):
    needs("torch", "tensorflow", "jax", "mxnet", "onnxruntime")
    run = xgrad.compare(spec=EXAMPLES / "own_spec.py", family="normal")
    results = run.results.query("reason != 'outputs_only'")
    assert set(results["verdict"]) == {"agree"}
    assert results["backend"].nunique() == 6


@pytest.mark.sweep
def test_three_implementations_are_compared_with_each_other(command, tmp_path):
    text = (EXAMPLES / "implementations/in_torch.py").read_text().split('"""')[1]
    words = shlex.split(text.partition("xgrad ")[2].replace("\\\n", ""))
    (tmp_path / "examples").symlink_to(EXAMPLES)
    done = command(*words, "--out", "run")
    assert done.returncode == 0, done.stdout
    pairs = xgrad.load(tmp_path / "run").pairs.query("tensor != 'output' and verdict == 'agree'")
    assert {("im2col", "builtin"), ("im2col", "loops"), ("builtin", "loops")} <= set(
        zip(pairs["backend"], pairs["other_backend"], strict=True)
    )


@pytest.mark.sweep
def test_xgrad_installs_beside_mxnet_and_numpy_1_and_checks_a_gluon_block(tmp_path, needs, source):
    needs("mxnet")
    uv, python = find_uv_bin(), tmp_path / "bin/python"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, tmp_path], check=True)
    packages = [source, "mxnet==1.9.1", "numpy==1.26.4", "setuptools"]
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *packages], check=True)
    line = [python, "-I", EXAMPLES / "check_gluon.py"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "run in float64" in " ".join(done.stdout.split())
