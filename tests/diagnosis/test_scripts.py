"""A script fails on a fault, and passes on a right kernel."""

import subprocess
import sys

import numpy as np
import pytest

import xgrad
from xgrad._compare.local_runner import LocalRunner, known_to
from xgrad._diagnosis.reproduction import script_inputs
from xgrad._diagnosis.rerunner import Rerun, Rerunner
from xgrad._diagnosis.scripts import script
from xgrad._dtypes import DTYPES, FLOAT32
from xgrad._engine.request import Request
from xgrad._engine.task import Task
from xgrad._modes import Derivative, Mode
from xgrad._specs.cases import default_cases
from xgrad._specs.registry import catalogue
from xgrad._workers import literals
from xgrad._workers.messages import Ending, RunScript


@pytest.fixture(scope="module")
def rerunner(framework):
    request = Request(ops=["relu"], backends=[framework])
    with LocalRunner(request, request.selection(), known_to(None)) as station:
        station.status("")
        yield Rerunner(station.pool, station.row_builder)


def scripts(rerunner, op, derivative=Derivative.REVERSE, mode=Mode.EAGER, family="normal"):
    cases = default_cases(catalogue()[op])
    case = next(case for case in cases if case.family == family and not case.example)
    target = rerunner.pool.queues[0].target("cpu", mode)
    result = rerunner.run(Rerun(Task(case, FLOAT32, 0, derivative, (mode,)), target))
    rows = [row for row in result.rows if row.verdict == "agree"]
    return [script(script_inputs(rerunner, result, row, op)[0]) for row in (rows[0], rows[-1])]


def ending(rerunner, text):
    return rerunner.pool.queues[0].ask(RunScript(text))


@pytest.mark.parametrize("op", ["conv2d", "batch_norm", "gru", "solve", "l2_penalty", "gather"])
@pytest.mark.sweep
def test_a_stock_kernel_passes_its_script_and_fails_a_changed_one(rerunner, op):
    for text in scripts(rerunner, op):
        assert "xgrad" not in text
        assert ending(rerunner, text) == Ending()
        assert ending(rerunner, text.replace("allclose(got,", "allclose(got + 0.01,")).asserted


@pytest.mark.parametrize("derivative", list(Derivative))
def test_every_derivative_has_a_script(rerunner, derivative):
    assert {ending(rerunner, text).exception for text in scripts(rerunner, "sin", derivative)} == {
        ""
    }


@pytest.mark.sweep
@pytest.mark.parametrize("derivative", list(Derivative))
def test_every_derivative_has_a_script_under_the_map(rerunner, framework, derivative):
    if framework == "mxnet":
        pytest.skip("MXNet has no vectorising map")
    for text in scripts(rerunner, "mul", derivative, Mode.VMAP):
        assert "vmap(member, " in text
        assert ending(rerunner, text) == Ending()
        assert ending(rerunner, text.replace("allclose(got,", "allclose(got + 0.01,")).asserted


def test_a_layout_is_kept(rerunner, framework):
    for text in scripts(rerunner, "tanh", family="strided"):
        assert ("as_strided" in text) == (framework == "torch")
        assert ending(rerunner, text) == Ending()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [5, 60, 3000])
def test_arrays_are_written_exactly(dtype, size):
    import base64
    import zlib

    random = np.random.default_rng(size)
    values = random.standard_normal(size) * 10.0 ** random.integers(-4, 4, size)
    values[:4] = [np.nan, -np.inf, -0.0, 1]
    for array in (DTYPES[dtype].round(values), np.resize(DTYPES[dtype].round(values[:5]), size)):
        names = {"np": np, "base64": base64, "zlib": zlib}
        read = DTYPES[dtype].round(eval(literals.array(array, dtype), names))
        np.testing.assert_array_equal(read, array)
        assert np.signbit(read[2])


FAULTS = """
import os
import torch

def value(input):
    return torch.tanh(input) * 1.001

def shape(input):
    return torch.tanh(input).flatten()

def dtype(input):
    return torch.tanh(input).half()

def raises(input):
    raise RuntimeError("no kernel image")

def missing(input):
    return torch.tanh(input).detach()

def overwrites(input):
    result = torch.tanh(input.clone())
    input.data.zero_()
    return result

def crashes(input):
    os.abort()
"""


@pytest.mark.parametrize(
    "name", ["value", "shape", "dtype", "raises", "missing", "overwrites", "crashes"]
)
def test_compare_writes_a_script_that_fails_until_the_fault_is_mended(needs, write, name):
    needs("torch")
    kernel = write("my kernél.py", FAULTS)
    out = kernel.parent / "run"
    xgrad.compare(
        "tanh", impl=f"{kernel}:{name}", shapes={"input": (2, 3)}, family="normal",
        dtype="float32", out=out,
    )  # fmt: skip
    path, *others = sorted((out / "repro").glob("*.py"))
    assert len(others) == (name == "dtype")  # Its gradient is rounded to half too.
    assert path.stat().st_size < 3000

    def run():
        return subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)

    failed = run()
    assert failed.returncode < 0 if name == "crashes" else "AssertionError" in failed.stderr
    if name in ("value", "overwrites"):
        kernel.write_text(f"import torch\n{name} = torch.tanh")
        assert run().returncode == 0


def test_overwriting_a_run_removes_its_scripts_but_not_an_edited_one(write):
    kernel = write("k.py", "import numpy as np\na = b = lambda x: (np.cos(x), lambda g: g)")
    options = {"family": "normal", "out": kernel.parent / "run", "overwrite": True}
    xgrad.compare("sin", impl=[f"{kernel}:a", f"{kernel}:b"], **options)
    edited, plain = sorted((kernel.parent / "run/repro").glob("*.py"))
    edited.write_text("# Mine now.")
    xgrad.compare("sin", backend="numpy", **options)
    assert (edited.read_text(), plain.exists()) == ("# Mine now.", False)


def test_inputs_do_not_hide_a_scripts_own_names(write):
    file = write(
        "odd.py",
        """
        import numpy as np

        def kernel(f, tensor):
            raise ValueError("no")
        """,
    )
    spec = xgrad.spec(inputs={"f": "n", "tensor": "n"}, name="odd")(lambda f, tensor: f * tensor)
    xgrad.compare(spec, impl=f"{file}:kernel", family="normal", out=file.parent / "run")
    (path,) = file.parent.glob("run/repro/*.py")
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)
    assert "ValueError: no" in done.stderr


@pytest.mark.parametrize("factor", ["1.012", "(1 + 0.011 * (-1) ** torch.arange(x.shape[-1]))"])
def test_a_fault_that_only_an_average_shows_gets_a_script(needs, write, factor):
    needs("torch")
    source = "import torch\ndef f(x):\n    return (x.float().exp() * {}).to(x.dtype)"
    kernel = write("kernel.py", source.format(factor))
    options = {"family": "normal", "dtype": "bfloat16", "derivative": "none"}
    xgrad.compare("exp", impl=f"{kernel}:f", **options, out=kernel.parent / "run")
    (path,) = (kernel.parent / "run" / "repro").glob("*.py")
    assert "AssertionError" in subprocess.getoutput(f"{sys.executable} {path}")
    kernel.write_text(source.format(1))
    subprocess.run([sys.executable, path], check=True)
