"""What only a GPU can show. Without one, these are skipped, also in CI."""

import pytest

import xgrad


@pytest.fixture(scope="module", params=["torch", "jax"])
def gpu(request, needs):
    needs(request.param)
    try:
        xgrad.compare("relu", backend=request.param, device="gpu", family="normal")
    except xgrad.UsageError as error:
        if "no backend has the device" not in str(error):  # A broken backend is no missing GPU.
            raise
        pytest.skip(f"{request.param} has no GPU here: {error}")
    return request.param


def products(gpu, **options):
    shapes = {"input": (64, 256), "weight": (128, 256)}
    run = xgrad.compare(
        "linear", backend=gpu, device=["cpu", "gpu"], dtype="float32", family="normal",
        shapes=shapes, **options,
    )  # fmt: skip
    assert run.ok
    return run, run.results.query("tensor == 'output'").groupby("device")["relative"].max()


def test_tf32_is_off_and_a_gpu_is_held_against_the_cpu(gpu):
    run, errors = products(gpu)
    assert errors["gpu"] < 1e-5
    assert set(run.pairs.query("other_device == 'gpu'")["verdict"]) == {"agree"}


def test_tf32_gets_its_own_budget_on_the_gpu_alone(gpu):
    run, errors = products(gpu, tf32=True)
    assert errors["cpu"] < 1e-5 < errors["gpu"]
    least = run.results.query("tensor == 'output'").groupby("device")["resolution"].min()
    assert least["gpu"] > 100 * least["cpu"]


KERNELS = """
import torch

def hidden_tf32(input, weight, bias=None):
    torch.backends.cuda.matmul.allow_tf32 = True
    return torch.nn.functional.linear(input, weight, bias)

def on_the_cpu(input):
    return torch.relu(input.cpu())

def greedy(input):
    return torch.relu(input) + torch.empty(2**40, device=input.device).sum()
"""


@pytest.mark.parametrize(
    ("op", "name", "verdict", "column", "words"),
    [
        ("linear", "hidden_tf32", "mismatch", "explanation", "multiplies matrices in TF32"),
        ("relu", "on_the_cpu", "error", "message", "is on cpu, not on gpu"),
        ("relu", "greedy", "inconclusive", "message", "out of memory"),
    ],
)
@pytest.mark.parametrize("gpu", ["torch"], indirect=True)
def test_what_goes_wrong_on_a_gpu_is_named(gpu, write, op, name, verdict, column, words):
    run = xgrad.compare(
        op, impl=f"{write('k.py', KERNELS)}:{name}", device="gpu", dtype="float32",
        family="normal", shapes={"input": (64, 256)},
    )  # fmt: skip
    rows = run.results.query("backend == @name and verdict == @verdict")
    assert rows[column].str.contains(words).any()
    assert not run.ok


@pytest.mark.parametrize("gpu", ["torch"], indirect=True)
def test_a_device_side_assertion_costs_only_its_own_case(gpu):
    run = xgrad.compare(
        "binary_cross_entropy", "cos", backend=gpu, device="gpu", dtype="float32",
        family=["nonfinite", "strided"],
    )  # fmt: skip
    assert run.results["message"].str.contains("device-side assert").any()
    assert run.ok
