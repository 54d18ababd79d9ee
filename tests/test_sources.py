"""Notebooks and their exports are read as plain Python."""

import inspect
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from xgrad import UsageError
from xgrad._files import import_file
from xgrad._sources import python_source
from xgrad._specs.registry import read_specs


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Write a notebook whose first cell is text, so that the code starts in cell 2."""
    monkeypatch.chdir(tmp_path)

    def notebook(*cells):
        book = new_notebook(cells=[new_markdown_cell("It's work"), *map(new_code_cell, cells)])
        nbformat.write(book, tmp_path / "work.ipynb")
        return tmp_path / "work.ipynb"

    return notebook


def loaded(path):
    return import_file(path, source=python_source(path))


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\nx = 1",
        "%%time\n%cd /\nx = 1",
        "%%capture --no-stderr out\nx = 1",
        "%%capture out\nx = 1\nout.show()",
        "%%capture\n%%time\nx = 1",
        "%time x = 1",
        "x = %time 2 - 1",
        "if True:\n    %time x = 1\nelse:\n    !ls",
        "x = 1\ndisplay(x)\nx?",
        "names = !ls\nx = 1 + len(names)",
        "x = (7\n% 6)",
        "x = len('''\n!''') - 1",
        "x = 1 + ('google.colab' in str(get_ipython()))",
        "from __future__ import annotations\nx: Undefined = 1",
    ],
)
def test_the_python_in_a_cell_runs(notebook, cell):
    assert loaded(notebook("x = 0", cell)).x == 1


def test_magics_and_shell_escapes_do_not_run(notebook, tmp_path):
    cells = ["!touch a", "%%bash\ntouch b", "%%writefile c\nx = 2", "%mkdir d", "mkdir e"]
    path = notebook("x = 1", *cells, "%%time\n!touch f", "%timeit x = 2", "%%timeit\nx = 2")
    assert loaded(path).x == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "text",
    [
        "%matplotlib inline\nx = 1",
        "get_ipython().run_line_magic('matplotlib', 'inline')\nx = 1",
        "from IPython import get_ipython\nget_ipython().system('false')\nx = 1",
        "get_ipython().run_cell_magic('time', '', '!false\\nif True:\\n    x = 1\\n')",
        "get_ipython().magic('time x = 1')",
        "shell = get_ipython()\nshell.run_line_magic('cd', '/')\nx = 1",
        "x = 1\ndisplay(x)",
    ],
)
def test_an_export_runs(write, text):
    assert loaded(write("work.py", text)).x == 1


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("x = 1\n1 / 0", "cell 3, line 2: ZeroDivisionError"),
        ("\n\n!pip install \\\n  numpy\nx = 1\n1 / 0", "cell 3, line 6: ZeroDivisionError"),
        ("\n%%time\n\n%cd /\n1 / 0", "cell 3, line 5: ZeroDivisionError"),
        ("def f():\n    '''A\n    b'''\n    1 / 0\nf()", "cell 3, line 4: ZeroDivisionError"),
        ("%cd /\nx = = 1", "cell 3, line 2: SyntaxError"),
        ("if x:\n        y\n    z", "cell 3, line 3: IndentationError"),
        ("x = 1\nreturn x", "cell 3, line 2: SyntaxError: 'return' outside function$"),
    ],
)
def test_an_error_names_its_cell_and_line(notebook, cell, message):
    with pytest.raises(UsageError, match=f"work.ipynb, {message}"):
        loaded(notebook("x = 0", cell))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("get_ipython().run_cell_magic('time', '', 'a = 1\\nb = 2')\n\n1 / 0", "line 3: Zero"),
        ("\n%matplotlib inline\nx = = 1", "line 3: SyntaxError"),
        ("x = 1\nmask = !x", "line 2: SyntaxError"),
    ],
)
def test_an_error_in_a_script_names_its_line(write, text, message):
    with pytest.raises(UsageError, match=f"work.py, {message}"):
        loaded(write("work.py", text))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xff",
        b"[]",
        b"{}",
        b'{"cells": [',
        b'{"nbformat": 9}',
        b'{"nbformat": 4, "cells": 1}',
    ],
)
def test_a_broken_notebook_is_called_so(tmp_path, data):
    (tmp_path / "work.ipynb").write_bytes(data)
    with pytest.raises(UsageError, match="not a valid notebook"):
        python_source(tmp_path / "work.ipynb")


@pytest.mark.parametrize(
    "data",
    [
        b"# coding: latin-1\nx = '\xe9'",
        b"\xef\xbb\xbfx = '\xc3\xa9'\r\n",
        b"# Jos\xe9\nx = '\xc3\xa9'",
    ],
)
def test_encodings_are_read_as_python_reads_them(tmp_path, data):
    (tmp_path / "work.py").write_bytes(data)
    assert loaded(tmp_path / "work.py").x == "é"


def test_plain_python_is_unchanged_and_needs_no_further_library(write):
    path = write("work.py", "try:\n    get_ipython()  # Really?\nexcept NameError:\n    pass\n")
    assert python_source(path) == path.read_text()
    code = f"""
import pathlib, sys, xgrad._sources
xgrad._sources.python_source(pathlib.Path({str(path)!r}))
assert not {{"IPython", "nbformat"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_compiler_can_read_a_functions_source(notebook):
    assert "return x + 1" in inspect.getsource(loaded(notebook("def f(x):\n    return x + 1")).f)


def test_a_spec_may_be_in_a_notebook(notebook):
    cell = "@xgrad.spec(inputs={'x': 'n'})\ndef twice(x):\n    return 2 * x"
    assert list(read_specs(notebook("!pip install xgrad\nimport xgrad", cell))) == ["twice"]
