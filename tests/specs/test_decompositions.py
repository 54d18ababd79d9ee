"""Decompositions are judged up to the freedom in their factors, and no further."""

import subprocess
import sys

import numpy as np
import pytest

import xgrad

torch = pytest.importorskip("torch")

KERNELS = """
import torch


def flipped(A):
    values, vectors = torch.linalg.eigh(A)
    return values, -vectors


def rows(A):
    values, vectors = torch.linalg.eigh(A)
    return values, vectors.mT


def descending(A):
    values, vectors = torch.linalg.eigh(A)
    return values.flip(-1), vectors.flip(-1)


def constant_vectors(A):
    values, vectors = torch.linalg.eigh(A)
    return values, vectors.detach()
"""


@pytest.mark.sweep
def test_other_signs_pass_and_other_mistakes_fail(write):
    path = write("kernels.py", KERNELS)
    expected = {
        "flipped": set(),
        "rows": {"output:product", "grad:A"},
        "descending": {"output:eigenvalues", "grad:A"},
        "constant_vectors": {"grad:A"},
    }
    run = xgrad.compare(
        "eigh",
        impl=[f"{path}:{name}" for name in expected],
        backend="torch",
        dtype="float32",
        shapes={"A": (4, 4)},
        family="normal",
    )
    for name, tensors in expected.items():
        rows = run.results[run.results["backend"] == name]
        assert len(rows) >= 4
        assert set(rows.loc[rows["verdict"] != "agree", "tensor"]) == tensors, name


def squares(library, name, a):
    """The factors' squares have no free sign, and their gradients use the whole rule."""
    if name == "eigh":
        factors = library.linalg.eigh((a + a.mT) / 2)
    else:
        factors = library.linalg.svd(a, False) if name == "svd" else library.linalg.qr(a)
    return tuple(x * x for x in factors)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("eigh", (2, 5, 5)), *((name, shape) for name in ("svd", "qr") for shape in [(6, 3), (3, 6)])],
)
def test_each_factor_and_its_rule_are_those_of_pytorch(name, shape):
    a = torch.randn(shape, dtype=torch.float64, generator=torch.manual_seed(0))
    run = xgrad.check(
        lambda a: squares(torch, name, a), a, reference=lambda a: squares(np, name, a)
    )
    assert set(run.results["verdict"]) == {"agree"}
    assert run.results["resolution"].max() < 1e-11


def test_an_svd_returns_for_a_matrix_with_an_infinity():
    """LAPACK itself would loop for ever, so this runs in a process that can be ended."""
    code = """if True:
        import contextlib, numpy as np
        from xgrad_specs.decompositions import svd
        a = np.ones((3, 3))
        a[0, 0] = np.inf
        with contextlib.suppress(np.linalg.LinAlgError):
            assert np.isnan(svd(a)[1]).all()
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
