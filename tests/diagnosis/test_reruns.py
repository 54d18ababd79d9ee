"""What is said of a failure after it is run again, and the script that comes with it."""

import re
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

import xgrad
from xgrad._diagnosis.scripts import _their_import

NOT_AGAIN = "it did not fail when it was run again"


def compared(write, body, label="kernel", **options):
    file = write("k.py", f"import os\nimport numpy as np\ndef kernel(x):\n    {body}")
    out = file.parent / "run"
    run = xgrad.compare("sin", impl=f"{label}={file}:kernel", dtype="float32", out=out, **options)
    return run.results, out


def ran(path):
    return subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)


def test_a_kernel_that_always_crashes_gets_a_script_that_crashes(write):
    results, out = compared(write, "os._exit(7)")
    assert results["message"].str.startswith("not run").any()
    assert set(results["explanation"]) == {""}
    (script,) = out.glob("repro/*.py")
    assert ran(script).returncode == 7


@pytest.mark.parametrize(
    ("later", "said"),
    [
        ("return np.sin(x), lambda g: g * np.cos(x)", NOT_AGAIN),
        ("raise KeyError(1)", "it gave another result when it was run again: output: KeyError: 1"),
        ("raise NotImplementedError", ""),
    ],
)
def test_only_a_rerun_that_passes_is_said_to(write, tmp_path, later, said):
    mark = repr(str(tmp_path / "died"))
    body = f"os.path.exists({mark}) or (os.mkdir({mark}), os._exit(7))\n    {later}"
    results, _ = compared(write, body, family="normal")
    assert set(results[results["verdict"] == "crash"]["explanation"]) | {""} == {said, ""}


def test_control_characters_reach_neither_the_summary_nor_a_script(write):
    body = r"raise ValueError('encoding: none \x1b[2J\0\x9b\x07')"
    _, out = compared(write, body, "a\x1b[31mb", family="normal")
    (script,) = out.glob("repro/*.py")
    for path in (script, out / "summary.md"):
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", path.read_text())
        assert r"\x00" in path.read_text()
    assert "AssertionError" in ran(script).stderr


@pytest.mark.parametrize("suffix", [".ipynb", ".py"])
def test_a_script_imports_from_a_notebook_without_ipython(write, suffix):
    code = '%cd /\nimport near\ndef f():\n    """\x1b"""\n    return near.X + """\\\\\n\'"""'
    book = nbformat.writes(new_notebook(cells=[new_code_cell(code)]))
    file = write(f"work{suffix}", book if suffix == ".ipynb" else code)
    write("near.py", "X = 'x'")
    lines, name = _their_import(str(file), "f", ())
    text = f"import linecache, sys, types\n{lines}\nprint({name}())"
    assert "\x1b" not in text
    assert subprocess.check_output([sys.executable, "-IS", "-c", text], text=True) == "x\\\n'\n"
