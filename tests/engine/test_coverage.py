"""Green means tested: the exit status, ``ok``, JUnit and the pytest helpers say the same."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import xgrad
from xgrad._cli.app import app
from xgrad._testing.groups import Group

KERNELS = """
import numpy as np

def right(x):
    return np.tanh(x), lambda g: g * (1 - np.tanh(x) ** 2)

def forward_only(x):
    return np.tanh(x)

def wrong_forward_only(x):
    return 1.01 * np.tanh(x)

def misshapen(x):
    return np.tanh(x)[None], lambda g: g

def unfinished(x):
    def backward(g):
        raise NotImplementedError("not yet")
    return np.tanh(x), backward

def partial(x):
    if x.dtype == np.float64:
        raise NotImplementedError("only float32")
    return right(x)

def greedy(x):
    if x.dtype == np.float64:
        raise MemoryError
    return right(x)
"""


@pytest.fixture
def outcome(write, tmp_path, monkeypatch, capsys):
    """Run a command, see that every view of it agrees, and return its status and last line."""
    monkeypatch.chdir(tmp_path)
    write("k.py", KERNELS)

    def run(*words, **options):
        flags = [w for k, v in options.items() for w in (f"--{k}", v) if w is not True]
        words = [*words, *flags, "--family", "normal", "--out", "run", "--overwrite"]
        status = app(words, standalone_mode=False) or 0
        stored, suite = xgrad.load("run"), ElementTree.parse("run/junit.xml").find("testsuite")
        assert stored.ok == (status == 0) == (suite.get("failures") == suite.get("errors") == "0")
        if words[0] == "compare" and "impl" in options:
            members = Group([words[1]], options).members()
            parts = [(member, member.part_of(stored)) for member in members]
            assert all(part.ok and not one.excuse(stored, part) for one, part in parts) == stored.ok
        return status, " ".join(capsys.readouterr().out.split("\n\n")[-1].split())

    return run


@pytest.mark.parametrize("name", ["forward_only", "unfinished"])
def test_a_function_with_no_backward_passes_only_when_none_is_asked_for(outcome, name):
    status, line = outcome("compare", "tanh", impl=f"k.py:{name}")
    assert (status, "--derivative none" in line) == (2, True)
    assert outcome("compare", "tanh", impl=f"k.py:{name}", derivative="none", strict=True)[0] == 0
    assert set(xgrad.load("run").results["tensor"]) == {"output"}


@pytest.mark.parametrize("name", ["wrong_forward_only", "misshapen"])
@pytest.mark.parametrize("derivative", ["reverse", "none"])
def test_a_wrong_output_is_a_failure_with_or_without_a_derivative(outcome, name, derivative):
    assert outcome("compare", "tanh", impl=f"k.py:{name}", derivative=derivative)[0] == 1
    assert list(Path("run/repro").glob("*.py"))


@pytest.mark.parametrize(
    ("option", "values"),
    [("dtype", "float32,bfloat16"), ("mode", "eager,compiled"), ("derivative", "reverse,forward")],
)
def test_what_is_named_must_be_judged(outcome, option, values):
    status, line = outcome("compare", "tanh", impl="k.py:right", **{option: values})
    assert status == 2
    assert f"the {option} {values.split(',')[1]} was never judged for tanh on right" in line
    assert outcome("compare", "tanh", impl="k.py:right", **{option: "all"})[0] == 0


def test_that_holds_for_frameworks_and_for_each_block_of_a_matrix(outcome, needs, write):
    needs("mxnet")
    assert outcome("compare", "tanh", backend="mxnet", dtype="float32,bfloat16")[0] == 2
    assert outcome("compare", "tanh", backend="mxnet,numpy", dtype="float32,bfloat16")[0] == 0
    assert outcome("compare", "tanh", backend="mxnet,numpy", derivative="forward")[0] == 2
    write("m.toml", 'ops = "tanh"\nbackends = "mxnet"\n[[include]]\nderivatives = "forward"')
    assert "the derivative forward was never judged" in outcome("matrix", "m.toml")[1]


def test_a_partial_kernel_says_how_much_was_judged(outcome):
    status, line = outcome("compare", "tanh", impl="k.py:partial")
    rows = xgrad.load("run").results.query("backend == 'partial'")
    share = f"judged on {len(rows) // 2} of {len(rows)} tensors, with {len(rows) // 2} unsupported"
    assert (status, share in line) == (0, True)
    assert share in ElementTree.parse("run/junit.xml").find(".//skipped").get("message")
    assert outcome("compare", "tanh", impl="k.py:partial", strict=True)[0] == 1


def test_running_out_of_memory_on_a_small_case_is_a_failure(outcome):
    assert outcome("compare", "tanh", impl="k.py:greedy")[0] == 1


@pytest.mark.sweep
def test_a_backward_that_trips_over_its_own_mask_is_an_error(outcome, needs, write):
    needs("torch")
    write(
        "t.py",
        """
        import torch

        class Relu(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.mask = x > 0
                return x * ctx.mask

            @staticmethod
            def backward(ctx, g):
                return g * ctx.mask.abs()
        """,
    )
    assert outcome("compare", "relu", impl="t.py:Relu.apply")[0] == 1
    rows = xgrad.load("run").results.query("backend != 'torch' and tensor != 'output'")
    assert set(rows["verdict"]) == {"error"}
    assert rows["message"].str.contains("not implemented for 'Bool'").all()


def test_outputs_alone_are_judged_on_every_framework(framework):
    ops = ["batch_norm", "dropout"]
    run = xgrad.compare(ops, backend=framework, derivative="none", dtype="float64", family="block")
    assert run.ok
    assert run.results["tensor"].str.startswith("output").all()


def test_a_spec_with_nothing_to_differentiate_needs_no_option(needs):
    needs("torch")
    spec = xgrad.spec(inputs={"x": xgrad.Real("n", differentiable=False)}, name="twice")
    run = xgrad.compare(spec(lambda x: 2 * x), backend="torch", family="normal")
    assert run.ok
    assert set(run.results["tensor"]) == {"output"}


SPEC = (
    "import os, sys, xgrad\n{}\n@xgrad.spec(inputs={{'x': 'n'}})\ndef f(x):\n    {}\n    return x"
)


@pytest.mark.parametrize("call", ["sys.exit(0)", "os._exit(0)"])
@pytest.mark.parametrize("in_body", [False, True])
def test_a_spec_cannot_end_the_command(command, write, call, in_body):
    write("s.py", SPEC.format(*(("pass", call) if in_body else (call, "pass"))))
    done = command("compare", "--spec", "s.py", "--backend", "numpy")
    assert done.returncode == 2
    assert f"s.py, line {5 if in_body else 2}" in done.stderr


def test_nor_can_it_or_a_checked_function_end_the_calling_program(write):
    with pytest.raises(xgrad.UsageError, match="tries to end the process"):
        xgrad.compare(spec=write("s.py", SPEC.format("pass", "sys.exit(0)")), backend="numpy")
    with pytest.raises(xgrad.UsageError, match="tries to end the process"):
        xgrad.check(lambda x: __import__("sys").exit(0), np.ones(3))


def normalized(x):
    return x / np.sqrt((x * x).sum())


@pytest.mark.parametrize("right", [True, False])
def test_a_nan_that_excuses_every_output_leaves_a_function_untested(right):
    x = np.array([1.0, np.nan, 3.0])
    function = normalized if right else lambda x: 42 * np.nan_to_num(x)
    run = xgrad.check(function, x, reference=normalized, derivative="none")
    assert run.ok == right
    assert ("Not tested: no output of" in repr(run)) != right


def test_so_it_does_in_a_comparison(write):
    kernel = write("k.py", "import numpy\ndef f(x):\n    return numpy.ones_like(x)")
    inputs = {"input": np.full(3, np.nan)}
    run = xgrad.compare("tanh", impl=f"{kernel}:f", inputs=inputs, derivative="none")
    assert not run.ok
    assert "no output of tanh on f passed (differs only in" in repr(run)


def test_a_check_with_no_reference_needs_no_output_to_pass():
    run = xgrad.check(lambda x: (x * x, lambda g: 2 * x * g), np.array([1.0, 2.0]))
    assert run.ok
    assert run.results["verdict"][0] == "inconclusive"
