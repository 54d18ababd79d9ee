"""Every op of the catalogue, against finite differences and against PyTorch."""

import pytest

import xgrad
from xgrad._specs.registry import catalogue

OPS = list(catalogue())


def verdicts(results, op):
    rows = results[(results["op"] == op) & ~results["known"]]
    return {
        (row.verdict, row.message and f"{row.case} {row.tensor}: {row.message}")
        for row in rows.itertuples()
        if row.verdict not in ("subgradient", "unsupported", "inconclusive")
    }


@pytest.fixture(scope="module")
def differenced():
    options = {"backend": "numpy", "dtype": "float64", "family": "normal", "derivative": "all"}
    return xgrad.compare("all", **options).results


# A straight-through gradient is no derivative.
@pytest.mark.parametrize("op", [op for op in OPS if not op.startswith("fake_quantize")])
@pytest.mark.sweep
def test_the_derivatives_match_finite_differences(differenced, op):
    assert verdicts(differenced, op) == {("agree", "")}
    confirmed = differenced.query("op == @op and verdict == 'agree'")
    assert {"grad", "tangent"} <= set(confirmed["tensor"].str.partition(":")[0])


@pytest.fixture(scope="module")
def on_torch(needs):
    needs("torch")
    return xgrad.compare("all", backend="torch", dtype="float64", family="normal").results


@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_the_spec_means_what_pytorch_means(on_torch, op):
    assert verdicts(on_torch, op) == {("agree", "")}
