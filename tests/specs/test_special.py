"""Special functions and functions of matrices, against mpmath and SciPy."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
import scipy.spatial

import xgrad
from xgrad._program.primitives import compute
from xgrad._program.trace import trace
from xgrad._specs.registry import catalogue

SPECS = catalogue()
LINE, SHARES = [-25, -2.3, -1e-9, 0.3, 7.5], [1e-20, 0.3, 0.75, 1 - 2.0**-30]
IN_MPMATH = {
    "lgamma": (lambda x: mp.log(abs(mp.gamma(x))), LINE[1:]),
    "digamma": (mp.digamma, LINE[1:]),
    "erfinv": (mp.erfinv, [-0.9, *SHARES]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [*LINE, 1e6]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e6, *LINE]),
    "ndtri": (lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), SHARES),
    "logit": (lambda x: mp.log(x / (1 - x)), SHARES),
    "i0": (lambda x: mp.besseli(0, x), LINE),
    "i1": (lambda x: mp.besseli(1, x), LINE),
    "i0e": (lambda x: mp.besseli(0, x) / mp.exp(abs(x)), [*LINE, 1e6]),
    "i1e": (lambda x: mp.besseli(1, x) / mp.exp(abs(x)), [*LINE, 1e6]),
    "entr": (lambda x: -x * mp.log(x), SHARES),
}


def normal(*shape):
    return np.random.RandomState(0).standard_normal(shape)


@pytest.mark.parametrize("op", IN_MPMATH)
def test_the_traced_function_matches_mpmath(op):
    function, points = IN_MPMATH[op]
    with mp.workdps(50):
        expected = [float(function(mp.mpf(x))) for x in points]
    x = np.array(points, float)
    with np.errstate(all="ignore"):
        (values,) = trace(SPECS[op].function, {"input": x}).run([x], compute)
    np.testing.assert_allclose(values, expected, rtol=1e-13)


@pytest.mark.parametrize("norm", [1e-9, 1, 64])
def test_matrix_exp_matches_mpmath_up_to_its_largest_norm(norm):
    A = normal(3, 3) * norm / abs(normal(3, 3)).sum(1).max()
    with mp.workdps(50):
        expected = np.array(mp.expm(mp.matrix(A)).tolist(), float)
    np.testing.assert_allclose(SPECS["matrix_exp"](A), expected, rtol=1e-12)


def test_matrix_exp_refuses_a_matrix_beyond_its_series():
    with pytest.raises(xgrad.UsageError, match="norm may not exceed 64"):
        xgrad.compare("matrix_exp", backend="numpy", inputs={"A": 100 * normal(3, 3)})


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 4)])
def test_pinv_matches_scipy(shape):
    np.testing.assert_allclose(SPECS["pinv"](normal(*shape)), scipy.linalg.pinv(normal(*shape)))


@pytest.mark.parametrize("upper", [False, True])
def test_the_triangular_solves_match_scipy(upper):
    A, B = normal(4, 4), normal(4, 3)
    for unit in (False, True):
        expected = scipy.linalg.solve_triangular(A, B, lower=not upper, unit_diagonal=unit)
        actual = SPECS["solve_triangular"](A, B, upper=upper, unitriangular=unit)
        np.testing.assert_allclose(actual, expected, atol=1e-12)
    expected = scipy.linalg.cho_solve((A, not upper), B)
    np.testing.assert_allclose(SPECS["cholesky_solve"](B, A, upper=upper), expected)


@pytest.mark.parametrize("p", [1, 1.5, 2, np.inf])
def test_cdist_matches_scipy(p):
    x1, x2 = normal(4, 3), normal(5, 3)
    expected = scipy.spatial.distance.cdist(x1, x2, "minkowski", p=p)
    np.testing.assert_allclose(SPECS["cdist"](x1, x2, p=p), expected)
