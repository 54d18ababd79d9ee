"""As the reference of a check, a spec keeps what it declares."""

import numpy as np
import pytest

import xgrad
from xgrad_specs import decompositions, matrix_functions, normalization, selection, softmax

torch = pytest.importorskip("torch")
F = torch.nn.functional


def drawn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def verdicts(function, *inputs, **options):
    results = xgrad.check(function, *inputs, **options).results
    return dict(zip(results["tensor"], results["verdict"], strict=True))


@pytest.mark.parametrize(
    "reference", [normalization.rms_norm, lambda x, shape: 1 * normalization.rms_norm(x, shape)]
)
def test_no_epsilon_means_that_of_the_inputs_dtype(reference):
    def without(x, shape):
        return x * x.square().mean(-1, keepdim=True).rsqrt()

    x = drawn(8, 64) * 1e-3
    assert xgrad.check(F.rms_norm, x, (64,), reference=reference).ok
    assert verdicts(without, x, (64,), reference=reference)["output"] == "mismatch"


@pytest.mark.parametrize("full", [False, True])
def test_singular_vectors_may_have_either_sign(full):
    def signed(left, right):
        def svd(A, full_matrices):
            U, S, Vh = torch.linalg.svd(A, full_matrices)
            return left * U, S, right * Vh

        options = {"reference": decompositions.svd, "kwargs": {"full_matrices": full}}
        return verdicts(svd, drawn(5, 3), **options)

    assert set(signed(-1, -1).values()) == {"agree"}
    assert signed(-1, 1)["output:product"] == "mismatch"


def test_numpys_named_results_are_traced():
    run = xgrad.check(torch.linalg.qr, drawn(5, 3), reference=lambda a: np.linalg.qr(a))  # noqa: PLW0108
    assert run.ok
    assert "differenced" not in str(run)


def test_inputs_outside_its_domain_are_refused():
    far = 200 * drawn(4, 4)
    with pytest.raises(xgrad.UsageError, match="norm may not exceed 64"):
        xgrad.check(torch.matrix_exp, far, reference=matrix_functions.matrix_exp)
    with pytest.raises(ValueError, match="norm may not exceed 64"):
        matrix_functions.matrix_exp(far.numpy())
    with pytest.raises(xgrad.UsageError, match="must be symmetric"):
        xgrad.check(torch.linalg.eigh, far, reference=decompositions.eigh)


def test_the_output_has_the_dtype_that_the_call_names():
    options = {"reference": softmax.softmax, "kwargs": {"dim": -1, "dtype": torch.float32}}
    x = drawn(4, 9).bfloat16()
    assert set(verdicts(F.softmax, x, **options).values()) == {"agree"}
    for wrong in (
        lambda x, dim, dtype: x.softmax(dim),
        lambda x, dim, dtype: x.softmax(dim).float(),
    ):
        assert verdicts(wrong, x, **options)["output"] == "mismatch"


def test_indices_may_be_any_that_select_the_values():
    def topk(indices):
        return lambda x, k: (x.topk(k).values, torch.tensor(indices))

    x, options = torch.tensor([3.0, 1, 3, 2]), {"reference": selection.topk}
    for indices in ([0, 2], [2, 0]):
        assert verdicts(topk(indices), x, 2, **options)["output:1"] == "agree"
    for indices in ([0, 3], [0, 0], [0, 4], [0, -2], [0]):
        assert verdicts(topk(indices), x, 2, **options)["output:1"] == "mismatch"
