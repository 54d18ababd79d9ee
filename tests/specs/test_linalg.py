import mpmath
import numpy as np
import pytest
from scipy.linalg import invpascal, pascal

import xgrad
from xgrad._dtypes import DTYPES
from xgrad._specs.cases import default_cases
from xgrad_specs import linalg

A, B = np.random.RandomState(0).standard_normal((2, 4, 4))


def floats(matrix):
    return np.array(matrix.tolist(), float)


def generated(spec, dtype):
    cases = [case for case in default_cases(spec) if case.family != "nonfinite"]
    return [case.arrays(dtype, 0)["A"] for case in cases]


def test_det_gives_onnxs_values(onnx_cases):
    for case in onnx_cases("Det"):
        case.check(linalg.det(*case.inputs))


@pytest.mark.parametrize("matrix", [A, A[[1, 0, 2, 3]]])
def test_determinants_are_mpmaths(matrix):
    expected = float(mpmath.det(mpmath.matrix(matrix)))
    assert linalg.det(matrix) == pytest.approx(expected)
    assert [f(matrix) for f in linalg.det.spellings] == pytest.approx([expected] * 2)
    assert linalg.slogdet(matrix) == pytest.approx((np.sign(expected), np.log(abs(expected))))


def test_solve_is_mpmaths_from_both_sides():
    inverse, sides = mpmath.matrix(A) ** -1, mpmath.matrix(B)
    np.testing.assert_allclose(linalg.solve(A, B), floats(inverse * sides))
    np.testing.assert_allclose(linalg.solve(A, B, left=False), floats(sides * inverse))


def test_solve_reads_one_vector_per_matrix_where_the_shapes_allow_it():
    solution = linalg.solve(np.stack([A] * 4), B)
    np.testing.assert_allclose(solution @ A.T, B)


def test_pascals_matrix_has_its_known_inverse_and_factors():
    matrix = pascal(5).astype(float)
    np.testing.assert_allclose(linalg.inv(matrix), invpascal(5))
    np.testing.assert_allclose(linalg.cholesky(matrix), pascal(5, "lower"))
    np.testing.assert_allclose(linalg.cholesky(matrix, upper=True), pascal(5, "upper"))


def test_det_meets_singular_matrices():
    ranks = [np.linalg.matrix_rank(x) for x in generated(linalg.det, DTYPES["float32"])]
    assert {1, 3, 4} <= {int(rank) for some in ranks for rank in np.ravel(some)}


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_generated_matrices_are_inside_the_domain(dtype):
    for matrices in generated(linalg.inv, dtype):
        assert np.all(np.linalg.cond(matrices) < 200)
    for matrices in generated(linalg.cholesky, dtype):
        assert np.array_equal(matrices, matrices.mT)
        assert np.all(np.linalg.eigvalsh(matrices) > 0)


def test_pinv_refuses_your_matrix_unless_it_has_full_rank(tmp_path):
    np.save(tmp_path / "full.npy", np.eye(3, 5))
    np.save(tmp_path / "lacking.npy", np.ones((3, 5)))
    assert xgrad.compare("pinv", backend="numpy", inputs=tmp_path / "full.npy").ok
    with pytest.raises(xgrad.UsageError, match="must have full rank"):
        xgrad.compare("pinv", backend="numpy", inputs=tmp_path / "lacking.npy")
