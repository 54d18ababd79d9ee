"""Which of the user's functions runs on which op."""

from pathlib import Path

import pytest

import xgrad
from xgrad._cli.app import app
from xgrad._testing.groups import Group

LIBRARY = """
from math import sqrt

import numpy as np

mean = 0.5

def relu(x):
    return np.maximum(x, 0), lambda g: g * (x > 0)

def my_tanh(x):
    return np.tanh(x), lambda g: g * (1 - np.tanh(x) ** 2)

def my_exp(x):
    return np.exp(x)

tanh = my_tanh
"""


@pytest.fixture(autouse=True)
def _library(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("lib.py", LIBRARY)


def places(run):
    rows = run.results[run.results["backend"] != "numpy"]
    return {f"{op} {backend}" for op, backend in zip(rows["op"], rows["backend"], strict=True)}


def matrix(text, *options):
    Path("m.toml").write_text('families = "normal"\ndtypes = "float64"\n' + text)
    status = app(["matrix", "m.toml", "--out", "run", *options], standalone_mode=False)
    return status or 0, xgrad.load("run")


def test_a_function_that_is_named_or_labelled_after_an_op_runs_on_that_op_alone():
    run = xgrad.compare(
        "relu", "tanh", impl=["lib.py:relu", "tanh=lib.py:my_tanh"], family="normal"
    )
    assert (run.ok, places(run)) == (True, {"relu relu", "tanh tanh"})


def test_any_other_function_runs_on_every_op():
    run = xgrad.compare("relu", "tanh", impl="lib.py:my_tanh", family="normal")
    assert (run.ok, places(run)) == (False, {"relu my_tanh", "tanh my_tanh"})


@pytest.mark.parametrize("ops", [(), ("all",), ("relu", "tanh")])
def test_a_file_is_one_column_on_the_ops_that_it_defines(ops):
    run = xgrad.compare(*ops, impl="lib.py", family="normal")
    assert (run.ok, places(run)) == (True, {"relu lib", "tanh lib"})
    assert list(map(repr, Group(ops, {"impl": "lib.py"}).members())) == ["relu-lib", "tanh-lib"]


def test_a_named_op_that_no_function_is_for_is_not_a_pass():
    run = xgrad.compare("relu", "sigmoid", impl="lib.py", family="normal")
    assert not run.ok
    assert "none of your functions is for sigmoid" in repr(run)
    with pytest.raises(xgrad.UsageError, match=r"no function in lib\.py is named after an op"):
        xgrad.compare("sigmoid", impl="lib.py")


def test_a_package_may_gather_its_kernels_and_a_fault_in_one_is_that_ops(write, command):
    Path("kernels").mkdir()
    write("kernels/__init__.py", "from .first import relu\nfrom kernels.second import *")
    write("kernels/first.py", LIBRARY)
    write("kernels/second.py", "import numpy as np\ndef exp(x):\n    return np.exp(x), lambda g: g")
    run = xgrad.compare(impl="kernels/__init__.py", family="normal", out="run")
    assert places(run) == {"relu kernels", "exp kernels"}
    (finding,) = run._record.findings
    assert (finding.op, bool(finding.script_path)) == ("exp", True)
    assert command(*finding.evidence.rerun.split()[1:]).returncode == 1


def test_a_notebook_is_taken_like_a_python_file():
    import nbformat

    cells = map(nbformat.v4.new_code_cell, ["%matplotlib inline", LIBRARY])
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), "book.ipynb")
    run = xgrad.compare(impl="book.ipynb", family="normal")
    assert (run.ok, places(run)) == (True, {"relu book", "tanh book"})


def test_a_library_is_one_line_of_a_matrix():
    status, run = matrix('impls = "lib.py"')
    assert (status, places(run)) == (0, {"relu lib", "tanh lib"})


def test_each_block_of_a_matrix_has_its_own_functions():
    status, run = matrix("""
        ops = "tanh"
        impls = "lib.py:my_tanh"
        [[include]]
        ops = "exp"
        impls = "lib.py:my_exp"
        derivatives = "none"
    """)
    assert (status, places(run)) == (0, {"tanh my_tanh", "exp my_exp"})


def test_a_block_without_functions_still_decides(needs, write):
    needs("torch")
    write("s.py", "import xgrad\n@xgrad.spec(inputs={'input': 'n'})\ndef sin(input): return input")
    write("t.py", "import torch\ndef f(x): return torch.tanh(x)")
    include = '\n[[include]]\nops = "tanh"\nimpls = "t.py:f"'
    status, run = matrix('specs = "s.py"\nbackends = "torch"' + include)
    assert (status, places(run)) == (1, {"sin torch", "tanh torch", "tanh f"})
