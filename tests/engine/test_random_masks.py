"""Dropout is judged on the mask that the kernel drew."""

import pytest

import xgrad

KERNELS = """
import torch

def masked(x, forward, backward):
    return (x * forward).detach() + (x - x.detach()) * backward

def right(x, *, p):
    scale = (torch.rand_like(x) >= p).to(x.dtype) / (1 - p)
    return masked(x, scale, scale)

def unscaled(x, *, p):
    return x * (torch.rand_like(x) >= p)

def keeps_p(x, *, p):
    return x * (torch.rand_like(x) < p) / (1 - p)

def redraws(x, *, p):
    return masked(x, *((torch.rand_like(x) >= p).to(x.dtype) / (1 - p) for _ in range(2)))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory, needs):
    needs("torch")
    path = tmp_path_factory.mktemp("dropout") / "kernels.py"
    path.write_text(KERNELS)
    return xgrad.compare(
        "dropout",
        impl=[f"{path}:{name}" for name in ("right", "unscaled", "keeps_p", "redraws")],
        shapes={"input": (3, 100)},
        params={"p": 0.25, "training": True},
        family=["normal", "zeros"],
    ).results


@pytest.mark.parametrize("name", ["torch", "right"])
def test_a_right_kernel_passes_with_its_own_mask(results, name):
    assert set(results[results["backend"] == name]["verdict"]) == {"agree"}


@pytest.mark.parametrize(
    ("name", "message"),
    [("unscaled", "beyond budget"), ("keeps_p", "where about 225 are due"), ("redraws", "got 0")],
)
def test_a_wrong_scale_rate_or_backward_mask_fails(results, name, message):
    rows = results.query("backend == @name and tensor == 'output' and family == 'normal'")
    assert set(rows["verdict"]) == {"mismatch"}
    assert rows["message"].str.replace("-0", "0").str.contains(message).any()
