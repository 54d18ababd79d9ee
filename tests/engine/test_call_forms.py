"""Variants and empty inputs, as the user's functions meet them."""

import pytest

import xgrad

KERNELS = """
import torch

def converts_first(input, *, dim, dtype=None):
    return torch.softmax(input, dim, dtype=dtype)

def converts_last(input, *, dim, dtype=None):
    return torch.softmax(input, dim).to(dtype)

def never_converts(input, *, dim, dtype=None):
    return torch.softmax(input, dim)

def needs_rows(input, *, dim):
    assert input.numel()
    return torch.softmax(input, dim)

def divides_by_rows(input, *, dim):
    return torch.softmax(input, dim) * (input.numel() / input.numel())

def drops_axes(input, *, dim):
    return torch.softmax(input, dim) if input.numel() else input.flatten()

def averages(input, weight, bias=None):
    output = torch.nn.functional.linear(input, weight, bias)
    return output + 0 * weight.sum() * input.mean()

def zeroes_the_row(input, weight, *, padding_idx):
    return weight[input] * (input != padding_idx)[..., None]

def trains_the_row(input, weight, *, padding_idx):
    return weight[input]
"""


@pytest.fixture
def failing(needs, write):
    """Return a function that gives, for each kernel, its verdicts other than agreement."""
    needs("torch")
    path = write("kernels.py", KERNELS)

    def run(op, names, **options):
        rows = xgrad.compare(op, impl=[f"{path}:{name}" for name in names], **options).results
        rows = rows[rows["verdict"] != "agree"]
        found = rows[["backend", "tensor", "verdict", "reason"]].itertuples(index=False, name=None)
        return {row for row in found if row[0] in names}

    return run


@pytest.mark.sweep
def test_a_named_dtype_is_computed_in_and_returned(failing):
    names = ["converts_first", "converts_last", "never_converts"]
    options = {"params": {"dtype": "float32"}, "shapes": {"input": "4x7"}, "family": "normal"}
    found = failing("softmax", names, dtype="bfloat16", **options)
    assert ("converts_last", "output", "mismatch", "beyond_budget") in found
    assert ("never_converts", "output", "mismatch", "dtype") in found
    assert "converts_first" not in {row[0] for row in found}


def test_only_a_declared_refusal_of_an_empty_input_is_silent(failing):
    names = ["needs_rows", "divides_by_rows", "drops_axes"]
    found = failing("softmax", names, dtype="float32", family="empty", refuses="AssertionError")
    assert {row for row in found if row[1] == "output"} == {
        ("needs_rows", "output", "unsupported", "refused"),
        ("divides_by_rows", "output", "inconclusive", "exception_on_form"),
        ("drops_axes", "output", "mismatch", "shape"),
    }


@pytest.mark.sweep
def test_an_exception_on_a_call_form_that_was_asked_for_is_not_ok(needs, write):
    needs("torch")
    impl = f"{write('kernels.py', KERNELS)}:divides_by_rows"
    run = xgrad.compare("softmax", impl=impl, dtype="float32", family=["normal", "empty"])
    assert not run.ok
    assert "raises on empty inputs: ZeroDivisionError" in str(run)


@pytest.mark.sweep
def test_a_script_passes_the_frameworks_own_dtype(needs, write, tmp_path):
    needs("torch")
    impl = f"{write('kernels.py', KERNELS)}:converts_last"
    options = {"params": {"dtype": "float32"}, "family": "normal", "dtype": "bfloat16"}
    xgrad.compare("softmax", impl=impl, out=tmp_path / "run", **options)
    assert "dtype=torch.float32" in next(tmp_path.glob("run/repro/*.py")).read_text()


@pytest.mark.sweep
def test_a_nan_gradient_of_an_empty_batch_fails(failing):
    found = failing("linear", ["averages"], dtype="float32", family="empty", derivative="all")
    assert ("averages", "grad:weight", "mismatch") in {row[:3] for row in found}


@pytest.mark.sweep
def test_the_padding_row_is_looked_up_and_not_trained(failing):
    options = {"params": {"padding_idx": 1}, "dtype": "float32", "family": "normal"}
    found = failing("embedding", ["zeroes_the_row", "trains_the_row"], **options)
    assert {row[:2] for row in found} == {
        ("zeroes_the_row", "output"),
        ("trains_the_row", "grad:weight"),
    }


def test_a_scalar_without_a_true_slope_is_inconclusive():
    rows = xgrad.compare("std", backend="numpy", family="scalar", dtype="float64").results
    assert list(rows["verdict"]) == ["agree", "inconclusive"]
