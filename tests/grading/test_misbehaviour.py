"""Whatever a submission does, it costs only that layer or that submission."""

import pytest

RELU = "return np.maximum(x, 0)"
LINEAR = "return dy @ self.weight.T, self.x.T @ dy, dy.sum(0)"
POOL = "return patches.max((4, 5))"
CONV = "return dx, dw, dy.sum((0, 2, 3))"
TOP = "import numpy as np\n"
# The edit, the layers that it costs (None for all), and a part of the hint.
CASES = {
    "missing": (("class ReLU:", "class Relu:"), "ReLU", "has no class ReLU; it has Relu"),
    "syntax": ((RELU, "return ("), None, "SyntaxError"),
    "script": ((TOP, TOP + "input()\n"), None, 'if __name__ == "__main__"'),
    "quits": ((TOP, "raise SystemExit(0)\n"), None, "line 3"),
    "exit": ((LINEAR, "raise SystemExit"), "Linear", "backward calls sys.exit at line"),
    "input": ((POOL, "input('next?')"), "MaxPool2d", "waits for input"),
    "skeleton": ((CONV, "raise NotImplementedError"), "Conv2d", "backward is not implemented"),
    "dies": ((RELU, "import os; os._exit(0)"), "ReLU", "ends the process"),
    "endless": ((LINEAR, "while True: print('again')"), "Linear", "in backward); look for an end"),
}


@pytest.fixture(scope="module")
def book(graded, edited):
    return graded(*(edited(name, case[0]) for name, case in CASES.items()), timeout=2)


@pytest.mark.parametrize("name", CASES)
def test_it_costs_only_its_own_part(book, name):
    _, lost, part = CASES[name]
    for layer, grade in book[name].items():
        failed = lost in (None, layer)
        assert grade.standing == ("failure" if failed else "pass"), grade
        assert [part in hint.text for hint in grade.hints] == [True] * failed, grade.hints


def test_the_output_is_judged_when_only_backward_raises(book):
    assert book["skeleton"]["Conv2d"].checks["output"] == "pass"


def test_a_file_that_never_loads_is_waited_for_once(graded, edited, tmp_path):
    code = f"open({str(tmp_path / 'loads')!r}, 'ab', 0).write(b'.')\nwhile True: pass\n"
    (its,) = graded(edited("stuck", (TOP, code)), timeout=1).values()
    (hint,) = {hint.text for grade in its.values() for hint in grade.hints}
    assert hint.startswith("loading the file gives no answer in 2 s")
    assert (tmp_path / "loads").read_text() == "."


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("José 李", "while True: print('again')"),
        ("native", "sum(iter(int, 1))"),  # A loop in C that heeds no signal.
    ],
)
def test_a_hang_is_told_with_its_line(graded, edited, name, code):
    (its,) = graded(edited(name, (TOP, f"{code}\n")), timeout=1).values()
    (hint,) = {hint.text for grade in its.values() for hint in grade.hints}
    assert "gives no answer in 2 s (line " in hint


@pytest.mark.parametrize(("shape", "standing"), [("1, -1", "pass"), ("-1, 1", "failure")])
def test_a_flat_gradient_fits_a_row_but_no_column(graded, edited, shape, standing):
    bias = "self.bias = np.zeros(out_features)"
    edits = (bias, f"{bias}.reshape({shape})"), ("weight + self.bias", "weight + self.bias.ravel()")
    (its,) = graded(edited("vector", *edits)).values()
    assert its["Linear"].standing == standing
