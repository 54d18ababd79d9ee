"""The Triton and Pallas examples, in their interpreters."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import xgrad

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def triton(needs, monkeypatch):
    """`make test` installs Triton in a folder of its own."""
    needs("torch")
    folder = Path(sys.prefix, "triton")
    if not (folder / "triton").is_dir():
        stop = pytest.fail if os.environ.get("CI") and sys.platform == "linux" else pytest.skip
        stop("Triton is not installed; run: make .venv/triton")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return EXAMPLES / "triton_rms_norm.py"


def test_the_triton_kernel_passes_in_every_family(triton):
    done = subprocess.run([sys.executable, triton], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "redrawn cases" in done.stdout


@pytest.mark.sweep
def test_a_wrong_load_in_the_triton_kernel_is_found_and_a_long_row_is_refused(
    triton, write, command
):
    right = "x = tl.load(x_ptr + row * width + columns, inside, other=0)"
    file = write("kernel.py", triton.read_text().replace(right, right.replace("=0", "=1")))
    options = ["--spec", file, "--dtype", "float16", "--refuses", "AssertionError", "--out", "run"]
    done = command(
        "compare", *options, "--family", "normal,longest", "--impl", f"{file}:fused_rms_norm"
    )
    assert done.returncode == 2, done.stdout + done.stderr  # Every longest row was refused.
    rows = xgrad.load(file.parent / "run").results.query("backend == 'fused_rms_norm'")
    assert set(rows.query("family == 'normal' and tensor == 'output'")["verdict"]) == {"mismatch"}
    assert set(rows.query("family == 'longest'")["verdict"]) == {"unsupported"}


def test_the_pallas_kernel_passes_as_a_function_and_against_its_spec(needs):
    needs("jax")
    file = EXAMPLES / "pallas_softmax.py"
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(str(file), run_name="__main__")
    assert not ending.value.code
    impl, families = f"{file}:fused_softmax", ["normal", "saturated"]
    assert xgrad.compare(spec=file, impl=impl, family=families, dtype="bfloat16").ok
