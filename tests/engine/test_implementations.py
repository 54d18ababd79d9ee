"""Users' functions and specs beside the frameworks' own ops."""

import shlex

import numpy as np
import pytest

import xgrad


def test_a_partial_kernel_is_judged_where_it_applies(write, needs):
    needs("torch")
    kernel = write(
        "kernel.py",
        """
        import torch

        def conv(x, w, *, padding=0):
            return torch.conv2d(x, w, padding=padding)
        """,
    )
    run = xgrad.compare("conv2d", impl=f"{kernel}:conv", family="normal", params={"groups": 1})
    rows = run.results.query("backend == 'conv' and tensor == 'output'")
    plain = rows["params"].str.contains("stride=1 .*dilation=1") & ~rows["shapes"].str.contains(
        "bias"
    )
    assert set(rows[~plain]["verdict"]) == {"unsupported"}
    assert set(rows[plain]["verdict"]) == {"agree"}
    assert rows["message"].str.contains("no parameter .*stride").any()


def test_a_function_inherits_a_known_finding_only_where_it_does_the_same(write, needs):
    needs("mxnet")
    kernel = write(
        "kernel.py",
        """
        import mxnet as mx

        def same(x, shape, weight, bias, *, eps):
            return mx.nd.LayerNorm(x, weight, bias, eps=eps)

        def worse(x, shape, weight, bias, *, eps):
            return mx.nd.LayerNorm(x, weight, bias, eps=eps) * (1 + 1e-9)
        """,
    )
    inputs = {"input": np.arange(8.0).reshape(2, 4), "weight": np.ones(4), "bias": np.ones(4)}
    impl = [f"{kernel}:same", f"{kernel}:worse"]
    run = xgrad.compare("layer_norm", impl=impl, inputs=inputs, params={"eps": 0.1}, dtype="f64")
    rows = run.results.query("tensor == 'output'").set_index("backend")
    assert set(rows["verdict"]) == {"mismatch"}
    assert rows["known"].to_dict() == {"mxnet": True, "same": True, "worse": False}


def test_frameworks_that_agree_against_the_reference_put_the_spec_in_doubt(needs):
    needs("torch", "mxnet")
    leaky = xgrad.spec(inputs={"input": "n"}, name="relu")(
        lambda input: np.maximum(input, input / 9)
    )
    results = xgrad.compare(leaky, backend=["torch", "mxnet"], family="negative").results
    assert results["message"].str.endswith("so suspect the spec").all()


@pytest.mark.sweep
def test_the_printed_command_reruns_the_failing_case(write, command, needs, tmp_path):
    needs("torch")
    write("my kernel.py", "import torch\ndef soft(x, *, dim): return torch.softmax(x, dim) * 1.001")
    options = ["--shape", "input=3,4", "--param", "dim=-1", "--seed", 7, "--loss", "l1"]
    first = command("compare", "softmax", "--impl", "é=my kernel.py:soft", *options)
    assert first.returncode == 1
    (line,) = (line for line in first.stdout.splitlines() if "--case" in line)
    again = command(*shlex.split(line)[1:], "--out", "again")
    assert again.returncode == 1
    (row,) = xgrad.load(tmp_path / "again").results.query("backend == 'é'").head(1).itertuples()
    assert row.message in " ".join(first.stdout.split())


def test_a_module_in_a_package_is_called_with_what_it_takes(write, tmp_path, needs):
    needs("torch")
    (tmp_path / "package").mkdir()
    write("package/__init__.py", "")
    write("package/tools.py", "def product(x, w): return x @ w.T")
    kernel = write(
        "package/kernel.py",
        """
        import torch
        from .tools import product

        class Layer(torch.nn.Module):
            def forward(self, x, w):
                return product(x, w)

        class Forgetful(torch.autograd.Function):
            forward = staticmethod(lambda context, x, w: product(x, w))

        layer, forgetful = Layer(), lambda x, w: Forgetful.apply(x, w)
        """,
    )
    run = xgrad.compare("linear", impl=[f"{kernel}:layer", f"{kernel}:forgetful"], family="normal")
    verdicts = run.results.query("tensor == 'grad:input'").groupby("backend")["verdict"].agg(set)
    assert verdicts["layer"] == {"agree", "unsupported"}
    assert verdicts["forgetful"] == {"error", "unsupported"}


def test_a_named_op_that_was_not_judged_is_no_pass(write, needs):
    needs("torch")
    kernel = write("kernel.py", "import torch\ndef relu(x): return torch.relu(x)")
    run = xgrad.compare("relu", "softmax", impl=f"{kernel}:relu", family="normal")
    assert "none of your functions is for softmax" in repr(run)
    assert not run.ok


@pytest.mark.parametrize(
    "options",
    [
        {"impl": abs},
        {"shapes": (2, 3)},
        {"inputs": np.ones(3)},
        {"inputs": {"input": [[1, 2], [3]]}},
        {"seed": 0.5},
    ],
)
def test_wrong_arguments_raise_a_usage_error(options):
    with pytest.raises(xgrad.UsageError):
        xgrad.compare("relu", backend="numpy", **options)


def test_a_norm_by_rsqrt_that_leaves_the_range_is_no_mismatch(needs, write):
    needs("torch")
    kernel = write(
        "k.py",
        """
        import torch

        def norm(x, shape, *, eps):
            return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
        """,
    )
    x = 1e15 * np.random.default_rng(0).standard_normal((4, 10))
    options = {"inputs": {"input": x}, "params": {"normalized_shape": 10}, "dtype": "float32"}
    rows = xgrad.compare("rms_norm", impl=f"{kernel}:norm", **options).results
    verdicts = rows.query("backend == 'norm'").groupby("tensor")["verdict"].agg(set)
    assert (verdicts["output"], verdicts["grad:input"]) == ({"agree"}, {"agree"})


def test_a_function_is_not_taken_for_the_op_of_its_name():
    def softmax(input, *, dim):
        return input * 0

    with pytest.raises(xgrad.UsageError, match=r"use xgrad\.check"):
        xgrad.compare(softmax, backend="numpy")
    with pytest.raises(xgrad.UsageError, match="spec takes a file"):
        xgrad.compare(spec=xgrad.spec(inputs={"input": "n"}, params={"dim": [0]})(softmax))


@pytest.mark.parametrize(
    ("result", "message"),
    [("np.maximum(x, 0, out=x)", "overwrites its input"), ("x.astype(object)", "Python objects")],
)
def test_a_function_without_a_backward_can_still_fail(write, result, message):
    kernel = write("kernel.py", f"import numpy as np\nf = lambda x: {result}")
    run = xgrad.compare("relu", impl=f"{kernel}:f", family="normal")
    assert not run.ok
    assert run.results["message"].str.contains(message).any()


def test_a_called_spec_that_only_shares_an_ops_name_is_composed(needs):
    needs("torch")

    @xgrad.spec(inputs={"x": "n d", "weight": "d"})
    def rms_norm(x, weight):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1) * weight

    @xgrad.spec(inputs={"x": "n d", "weight": "d"})
    def block(x, weight):
        return x + rms_norm(x, weight)

    run = xgrad.compare(block, backend="torch", family="normal")
    assert set(run.results["verdict"]) == {"agree"}


@pytest.mark.parametrize("derivative", ["forward", "second"])
def test_a_kernel_may_hold_the_shift_of_a_softmax_constant(write, needs, derivative):
    needs("torch")

    @xgrad.spec(inputs={"x": "n d"})
    def shares(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    kernel = write("kernel.py", "import torch\nf = lambda x: torch.softmax(x, -1)")
    run = xgrad.compare(shares, impl=f"{kernel}:f", family="large", derivative=derivative)
    assert set(run.results.query("backend == 'f'")["verdict"]) == {"agree"}


def tangents_of(write, spec, kernel, **options):
    kernel = write("kernel.py", f"import torch\nf = {kernel}")
    rows = xgrad.compare(spec, impl=f"{kernel}:f", **options).results
    return set(rows.query("backend == 'f' and tensor != 'output'")["verdict"])


@pytest.mark.parametrize(
    ("kernel", "verdicts"),
    [
        ("lambda x: (2 * x).expm1() / ((2 * x).expm1() + 2)", {"imprecise"}),
        ("lambda x: x.tanh() + 1e-3 * (x - x.detach()) ** 2", {"mismatch"}),
    ],
)
def test_a_second_derivative_may_carry_the_rounding_of_the_first(write, needs, kernel, verdicts):
    needs("torch")
    assert tangents_of(write, "tanh", kernel, family="small", derivative="second") == verdicts


@pytest.mark.parametrize(("factor", "most_severe"), [(1, "inconclusive"), (1.01, "mismatch")])
def test_a_tangent_is_not_judged_where_there_is_no_gradient(write, needs, factor, most_severe):
    needs("torch")
    kernel = f"lambda a, b: (y := torch.hypot(a, b)).detach() + {factor} * (y - y.detach())"
    inputs = {"input": np.array([[0.0, 3.0]]), "other": np.array([[0.0, 4.0]])}
    assert tangents_of(write, "hypot", kernel, inputs=inputs, derivative="forward") == {most_severe}


def test_a_failure_shrinks_where_batch_axes_are_declared_as_numbers(write):
    examples = [xgrad.Example("deep", {"x": (3, 2, 7)})]
    declare = xgrad.spec(inputs={"x": "... d"}, sizes={"...": [3]}, examples=examples, name="twice")
    spec, kernel = (
        declare(lambda x: 2 * x),
        write("kernel.py", "import numpy\nf = lambda x: x.ndim * x"),
    )
    run = xgrad.compare(spec, impl=f"{kernel}:f", family="normal")
    assert run.results["explanation"].str.contains("3/2 times").any()


def test_xlogy_has_no_second_derivative_where_both_are_zero(write, needs):
    needs("torch")
    inputs = {"input": np.array([[0.0, 3.0]]), "other": np.array([[0.0, 4.0]])}
    found = tangents_of(
        write, "xlogy", "lambda x, y: x.xlogy(y)", inputs=inputs, derivative="second"
    )
    assert found == {"inconclusive"}


def test_an_overflow_fails_only_where_the_frameworks_op_avoids_it(write, needs, tmp_path):
    needs("torch")
    kernel = write(
        "kernel.py",
        """
        import torch

        def narrow(input, normalized_shape, weight=None, bias=None, *, eps=1e-5):
            axes = tuple(range(-len(normalized_shape), 0))
            centred = input - input.mean(axes, keepdim=True)
            y = centred / ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()
            y = y if weight is None else y * weight
            return y if bias is None else y + bias
        """,
    )
    options = {"dtype": "float16,float32", "family": "saturated,huge", "derivative": "none"}
    run = xgrad.compare("layer_norm", impl=f"{kernel}:narrow", out=tmp_path / "run", **options)
    rows = run.results.set_index(["case", "dtype"])
    lost = rows.query("backend == 'narrow' and reason == 'overflow'")
    kept = rows.query("backend == 'torch'")["verdict"][lost.index] == "agree"
    assert set(kept) == {True, False}
    assert list(lost["verdict"]) == ["mismatch" if one else "overflow" for one in kept]
    assert lost["message"][kept].str.endswith("torch's own op keeps this result").all()
    assert list((run.folder / "repro").glob("layer_norm-narrow-*.py"))
