"""The default cases find real faults of the stock frameworks with no hint."""

import pytest

import xgrad


@pytest.mark.parametrize(
    ("op", "backend", "dtype", "family", "cause"),
    [
        ("conv_transpose2d", "mxnet", "float64", "normal", "mxnet-dilated-deconvolution"),
        ("avg_pool2d", "mxnet", "float32", "normal", "mxnet-overhanging-average"),
        ("binary_cross_entropy_with_logits", "mxnet", "float32", "zeros", "mxnet-logit-zero"),
        ("sum", "tensorflow", "float16", "long", "tensorflow-half-sums"),
    ],
)
@pytest.mark.sweep
def test_a_fault_is_found_and_known(needs, op, backend, dtype, family, cause):
    needs(backend)
    run = xgrad.compare(op, backend=backend, dtype=dtype, family=family)
    assert cause in set(run.results.query("verdict == 'mismatch'")["cause"])
    assert run.ok, str(run)


def test_fitted_shares_pass_as_a_whole_too(needs):
    """Ties in a maximum that is itself tied with eps follow no named convention."""
    needs("torch")
    run = xgrad.compare("normalize", backend="torch", dtype="float16", case="64272febe4", seed=202)
    assert list(run.results["verdict"]) == ["agree", "subgradient"]
