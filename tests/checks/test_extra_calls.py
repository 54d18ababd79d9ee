"""Faults that one call cannot show, in check and in compare."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import xgrad

FILE = Path(__file__).with_name("repeated_kernels.py")
KERNELS = runpy.run_path(str(FILE))
REASONS, with_backward = KERNELS["REASONS"], KERNELS["with_backward"]


def reasons(run):
    return set(run.results.query("verdict in ('mismatch', 'error')")["reason"])


@pytest.mark.parametrize("make", REASONS, ids=lambda make: make.__name__)
@pytest.mark.parametrize("reference", [np.sin, torch.sin, None], ids=["numpy", "torch", "none"])
def test_check_names_the_call_that_was_wrong(make, reference):
    x = torch.randn(6, 5)
    assert xgrad.check(make(False), x, reference=reference).ok
    if reference or REASONS[make] != "remembered":
        assert reasons(xgrad.check(make(True), x, reference=reference)) == {REASONS[make]}
    assert not torch.are_deterministic_algorithms_enabled()


def test_compare_makes_the_same_calls(write):
    spec = write(
        "sine.py",
        f"""
        import numpy as np
        import xgrad

        @xgrad.spec(
            inputs={{"x": "n d"}},
            examples=[xgrad.Example(f"w{{k}}", {{"x": (3, k + 2)}}) for k in range({len(REASONS)})],
        )
        def sine(x):
            return np.sin(x)
        """,
    )
    impls = [f"{FILE}:right", f"{FILE}:wrong"]
    run = xgrad.compare(spec=spec, impl=impls, family="normal", dtype="float32")
    assert set(run.results.query("backend != 'wrong'")["verdict"]) == {"agree"}
    rows = run.results.query("backend == 'wrong' and verdict != 'agree'")
    for k, reason in enumerate(REASONS.values()):
        assert reason in set(rows[rows["shapes"] == f"x=3x{k + 2}"]["reason"])


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("faulty", [False, True])
def test_a_gradient_may_not_depend_on_which_others_are_asked_for(count, faulty):
    def fn(*xs):
        last = xs[-1] if xs[0].requires_grad or not faulty else xs[-1].detach()
        return sum(xs[:-1]) * last

    run = xgrad.check(fn, *torch.randn(count, 4), reference=lambda *xs: sum(xs[:-1]) * xs[-1])
    assert reasons(run) == ({"frozen_inputs"} if faulty else set())


@pytest.mark.parametrize("make", [np.zeros, np.empty], ids=["zeros", "empty"])
def test_numpys_unwritten_memory_holds_nan_for_one_call(make):
    def fn(x):
        space = getattr(np, make.__name__)(x.shape)
        space[~np.isnan(space) | (np.empty is empty)] = 0  # As if it were fresh from the system.
        return 2 * x, lambda g: space + 2 * g

    empty = np.empty
    run = xgrad.check(fn, np.linspace(1, 2, 5), reference=lambda x: 2 * x)
    assert reasons(run) == ({"unwritten_memory"} if make is empty else set())
    assert np.empty is empty


def test_an_overwritten_integer_input_is_found_unless_it_is_declared():
    def fn(x, labels):
        y = x * labels.float()
        labels.zero_()
        return y

    inputs = torch.randn(4), torch.arange(4)
    run = xgrad.check(fn, *inputs, reference=np.multiply)
    assert "in_place=['labels']" in run.results["message"][0]
    assert xgrad.check(fn, *inputs, reference=np.multiply, in_place="labels").ok
    assert inputs[1].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda x: x.sin_(), "x"),
        (KERNELS["overwrites_cotangent"](True), "cotangent"),
        (KERNELS["overwrites_output"](True), "output"),
    ],
)
def test_declared_reuse_passes_and_is_still_judged(fn, name):
    x = torch.randn(6, 5)
    assert f"in_place=['{name}']" in " ".join(
        xgrad.check(fn, x, reference=np.sin).results["message"]
    )
    assert xgrad.check(fn, x, reference=np.sin, in_place=[name]).ok
    assert not xgrad.check(fn, x, reference=np.tanh, in_place=[name]).ok


def test_a_misspelt_name_is_refused(write):
    with pytest.raises(xgrad.UsageError, match="Did you mean 'cotangent'"):
        xgrad.check(torch.sin, torch.randn(3), in_place="cotangnet")
    kernel = write("kernel.py", "import numpy as np\nrelu = abs")
    with pytest.raises(xgrad.UsageError, match="Did you mean 'input'"):
        xgrad.compare("relu", impl=str(kernel), in_place="inptu")
    with pytest.raises(xgrad.UsageError, match="--impl"):
        xgrad.compare("relu", in_place="input")


def test_compare_takes_a_declaration_and_repeats_it_in_the_rerun(write):
    kernel = write(
        "kernel.py",
        """
        import numpy as np

        def tanh(x):
            y = np.tanh(x, out=x)
            return y, lambda g: np.multiply(g, 1 - y * y, out=g)
        """,
    )
    options = {"impl": str(kernel), "family": "normal", "dtype": "float32"}
    assert xgrad.compare(**options, in_place=["input", "cotangent"]).ok
    run = xgrad.compare(**options, in_place="input")
    assert reasons(run) == {"backward_overwrites"}
    assert "--in-place input" in str(run)


def test_the_log_has_only_what_the_main_calls_print(write, tmp_path):
    kernel = write("kernel.py", "import numpy as np\ntanh = lambda x: print('hi') or np.tanh(x)")
    options = {"family": "normal", "dtype": "float32", "derivative": "none"}
    run = xgrad.compare(impl=str(kernel), **options, out=tmp_path / "run")
    printed = (run.folder / "logs" / "kernel.worker.log").read_text().split().count("hi")
    assert 0 < printed < 16  # Some calls are timed, but one small case alone has more extra ones.


def test_a_refused_extra_call_is_no_failure():
    def backward(g, x):
        if not g.is_contiguous():
            raise NotImplementedError("contiguous only")
        return g * x.cos()

    assert xgrad.check(with_backward(backward), torch.randn(6, 5), reference=np.sin).ok


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("reference", [None, lambda x, b: (x + b - (x + b).mean(0)).sum(1)])
def test_sums_in_another_order_pass(dtype, reference):
    random = np.random.default_rng(0)

    def fn(x, b):  # The true gradient of b is zero, so all of it is rounding.
        rows, columns = (torch.tensor(random.permutation(n)) for n in x.shape)
        h = x.float()[rows] + b.float()
        return (h - h.mean(0))[:, columns].sum(1)[rows.argsort()].to(dtype)

    inputs = torch.randn(32, 64).to(dtype), torch.randn(64).to(dtype)
    assert not reasons(xgrad.check(fn, *inputs, reference=reference))


def test_a_kernel_may_rely_on_a_property_of_its_inputs():
    def fn(x, p):  # It is right only if each row of p sums to one.
        return x.logsumexp(-1) - (x * p).sum(-1)

    def reference(x, p):
        return -(x.log_softmax(-1) * p).sum(-1)

    inputs = torch.randn(6, 5), torch.randn(6, 5).softmax(-1)
    assert xgrad.check(fn, *inputs, reference=reference, derivative="none").ok


def test_a_function_may_take_gradients_inside():
    def slope(x):
        return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0]

    assert xgrad.check(slope, torch.randn(5), reference=np.cos).ok


def test_a_compiled_function_is_not_compiled_for_every_call():
    graphs = []
    fn = torch.compile(
        lambda a, b, c: a * b + c,
        backend=lambda graph, _: graphs.append(graph) or graph,
        fullgraph=True,
    )
    assert xgrad.check(fn, *torch.randn(3, 4, 5), reference=lambda a, b, c: a * b + c).ok
    assert len(graphs) == 2
