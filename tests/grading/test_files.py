"""One class with notebooks, odd file names and hints, as each output shows it."""

import os
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from xgrad._grading.grade import submissions
from xgrad._results.store import read

RELU = """import numpy as np
class ReLU:
    def forward(self, x):
        self.on = x > 0
        return np.maximum(x, 0)
    def backward(self, dy):
        return dy * self.on
"""
OTHERS = ["conv2d", "linear", "max_pool2d", "batch_norm", "cross_entropy"]
LATIN = [os.fsdecode(name) for name in (b"Jos\xe9.py", b"Jos\xe8.py", b"it's\xff.py")]


def notebook(*cells):
    return nbformat.writes(new_notebook(cells=[*map(new_code_cell, cells)]))


def ending_with(statement):
    return RELU.replace("return dy * self.on", statement)


FILES = {
    "right.ipynb": notebook("!pip install numpy", f"%%time\n{RELU}", "display(ReLU())"),
    "export.py": f"get_ipython().system('ls')\n%matplotlib inline\n{RELU}",
    "raises.ipynb": notebook("%cd /", ending_with("1 / 0")),
    "dies.ipynb": notebook("import os", ending_with("os.abort()")),
    "cut.ipynb": notebook(RELU)[:50],
    LATIN[0]: RELU,
    LATIN[1]: "raise ValueError(__file__ + '\\x1b[2J\\0')",
    LATIN[2]: "def (",
}


def grade(folder, *files):
    (folder / "relu.toml").write_text("\n".join(f"{op}.graded = false" for op in OTHERS))
    line = [sys.executable, "-m", "xgrad", "grade", *files, "--layers", "relu.toml", "--out", "run"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    grade(folder, *FILES)
    return folder / "run"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("right", ""),
        ("export", ""),
        ("raises", "backward fails at cell 2, line 7 with ZeroDivisionError"),
        ("dies", "ends the process (cell 2, line 7, in backward)"),
        ("cut", "cannot load cut.ipynb: it is not a valid notebook"),
        (r"Jos\xe9", ""),
        (r"Jos\xe8", r"cannot load Jos\xe8.py, line 1: ValueError"),
        (r"it's\xff", r"cannot load it's\xff.py, line 1: SyntaxError"),
    ],
)
def test_each_file_gets_its_own_marks(run, name, hint):
    row = pd.read_csv(run / "grades.csv", index_col="submission").fillna("").loc[name]
    assert row["relu"] == ("failure" if hint else "pass")
    assert hint in row["hints"]


def test_the_rerun_command_names_the_very_file(run):
    (rerun,) = {f.evidence.rerun for f in read(run).findings if f.backend == r"it's\xff"}
    line = ["bash", "-c", 'xgrad() { cat "$2"; }; ' + rerun]
    assert subprocess.check_output(line, cwd=run.parent, text=True) == FILES[LATIN[2]]


def test_a_name_that_spells_anothers_escape_is_another_student(tmp_path):
    paths = [tmp_path / LATIN[0], tmp_path / r"Jos\xe9.py"]
    for path in paths:
        path.touch()
    assert submissions(paths) == {r"Jos\xe9": paths[0], r"Jos\xe9 (2)": paths[1]}


def test_a_hint_is_in_every_output_and_nothing_contradicts_it(tmp_path):
    (tmp_path / "ada.py").write_text(ending_with("return dy"))
    (tmp_path / "bob.py").write_text(ending_with("return 2 * dy * self.on"))
    outputs = [grade(tmp_path, "ada.py", "bob.py")]
    names = ("report.html", "junit.xml", "summary.md", "results.csv")
    outputs += [(tmp_path / "run" / name).read_text() for name in names]
    hints = pd.read_csv(tmp_path / "run/grades.csv")["hints"].str.removeprefix("ReLU: ")
    for output in outputs:
        assert "cause is unknown" not in output
        assert all(hint[:40] in " ".join(output.split()) for hint in hints)
