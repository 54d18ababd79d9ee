"""Elementwise rules against mpmath, at ordinary points, in the tails and at exact zeros."""

import mpmath as mp
import numpy as np
import pytest

from xgrad._modes import Derivative
from xgrad._program.primitives import ELEMENTWISE
from xgrad._program.rules import RULES

NEAR_ZERO = [0, 1e-30, -1e-9, 0.3, -0.8]
LINE = [*NEAR_ZERO, 2.5, -7, 25, -25]
WIDE = [*LINE, 1e30, -1e30]
POSITIVE = [1e-30, 1e-9, 0.3, 1, 7, 1e30]
# Its squares are exact, so 1 - x * x loses nothing.
ALMOST_ONE = 1 - 2.0**-20
UNIT = [*NEAR_ZERO, ALMOST_ONE, -ALMOST_ONE]
PLANE = [(0, 2), (2, 0.5), (-1.5, -3), (1e-20, 1e10), (1e20, -1e-10)]
# Enough for a second difference. With more, mpmath takes many seconds over a gamma function.
FEWER_DIGITS = mp.workdps(170)

# A phrase in x (and y), the same function in mpmath, and where to compare them.
EXACT = {
    "-x": (lambda x: -x, WIDE),
    "abs(x)": (abs, WIDE[1:]),
    "np.sqrt(x)": (mp.sqrt, POSITIVE),
    "np.exp(x)": (mp.exp, [*LINE, 300, -300]),
    "np.log(x)": (mp.log, POSITIVE),
    "np.log1p(x)": (mp.log1p, [*NEAR_ZERO, -ALMOST_ONE, 1e30]),
    "special.erf(x)": (mp.erf, LINE),
    "special.erfc(x)": (mp.erfc, LINE),
    "special.ndtr(x)": (mp.ncdf, LINE),
    "special.gammaln(x)": (FEWER_DIGITS(lambda x: mp.loggamma(x).real), [0.3, -2.3, 25]),
    "special.erfcx(x)": (lambda x: mp.exp(x * x) * mp.erfc(x), [0, 0.3, -7, 2.5]),
    "special.log_ndtr(x)": (lambda x: mp.log(mp.ncdf(x)), [0, 0.3, -7, 7]),
    "special.i0(x)": (lambda x: mp.besseli(0, x), [0, 1e-30, -0.8]),
    "special.i1(x)": (lambda x: mp.besseli(1, x), [0, -0.8]),
    "special.i0e(x)": (lambda x: mp.besseli(0, x) / mp.exp(abs(x)), [0.3, -2.5]),
    "special.i1e(x)": (lambda x: mp.besseli(1, x) / mp.exp(abs(x)), [0.3, -2.5]),
    "special.digamma(x)": (FEWER_DIGITS(mp.digamma), [0.3, -2.3]),
    "special.erfinv(x)": (mp.erfinv, [0, -0.8]),
    "special.ndtri(x)": (lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), [0.3]),
    "np.sin(x)": (mp.sin, WIDE),
    "np.cos(x)": (mp.cos, WIDE),
    "np.tan(x)": (mp.tan, [*LINE, 1.5707]),
    "np.arcsin(x)": (mp.asin, UNIT),
    "np.arccos(x)": (mp.acos, UNIT),
    "np.arctan(x)": (mp.atan, WIDE),
    "np.sinh(x)": (mp.sinh, [*LINE, 300]),
    "np.cosh(x)": (mp.cosh, [*LINE, -300]),
    "np.arcsinh(x)": (mp.asinh, WIDE),
    "np.arccosh(x)": (mp.acosh, [2 - ALMOST_ONE, 1.5, 1e30]),
    "np.arctanh(x)": (mp.atanh, UNIT),
    **{f"x ** {n}": (lambda x, n=n: x**n, WIDE) for n in range(5)},
    "x ** np.array([0, 1, 2, 3])": (lambda x: 1 + x + x**2 + x**3, NEAR_ZERO),
    "x ** -1.5": (lambda x: x**-1.5, POSITIVE),
    "x + y": (lambda x, y: x + y, PLANE),
    "x - y": (lambda x, y: x - y, PLANE),
    "x * y": (lambda x, y: x * y, [*PLANE, (0, 0)]),
    "x / y": (lambda x, y: x / y, PLANE),
    "x ** y": (mp.power, [(2, 0), (1, 3), (0.3, -2.5), (1e-20, 4), (1e20, 2.5)]),
    "np.maximum(x, y)": (max, PLANE),
    "np.minimum(x, y)": (min, PLANE),
    "np.arctan2(x, y)": (mp.atan2, [*PLANE, (2, 0)]),
    "special.xlogy(x, y)": (lambda x, y: x * mp.log(y), [(0, 2), (3, 1), (-2, 1e-20)]),
    "np.expm1(x)": (mp.expm1, [*NEAR_ZERO, 300]),
    "special.expit(x)": (mp.sigmoid, [0, 0.3, -7, -300]),
}
# These rules are written in terms of the result, as kernels write them. Where the
# result saturates they are right to a roundoff of 1, not of the slope.
SATURATING = {
    "np.expm1(x)": (mp.expm1, [-7, -25, -300]),
    "special.expit(x)": (mp.sigmoid, [*LINE, 800, -800]),
    "special.log_expit(x)": (lambda x: -mp.log1p(mp.exp(-x)), [*LINE, 800, -800]),
    "np.tanh(x)": (mp.tanh, [*LINE, 800, -800]),
    "np.logaddexp(x, y)": (
        lambda x, y: mp.log(mp.exp(x) + mp.exp(y)),
        [(0, 0), (1, -2), (800, 0), (-800, 3)],
    ),
}


def partials(function, point):
    """Return the gradient and the Hessian. The digits cover exp(-625) beside 1."""
    eye = np.eye(len(point), dtype=int)
    with mp.workdps(480):

        def partial(orders):
            at, step = list(map(mp.mpf, point)), mp.mpf(10) ** -70
            return float(mp.diff(function, at, orders.tolist(), h=step))

        return np.array([partial(i) for i in eye]), np.array(
            [[partial(i + j) for j in eye] for i in eye]
        )


@pytest.mark.parametrize(
    ("source", "function", "points", "floor"),
    [
        pytest.param(source, *row, floor, id=source)
        for table, floor in ((EXACT, 0), (SATURATING, 1e-15))
        for source, row in table.items()
    ],
)
def test_a_rule_agrees_with_mpmath(phrase, source, function, points, floor):
    for point in np.array(points, float).reshape(len(points), -1):
        gradient, hessian = partials(function, point)
        traced = phrase(f"np.sum({source})", **dict(zip("xy", point, strict=False)))
        for k, tangent in enumerate(np.eye(len(point))):
            expected = {
                Derivative.REVERSE: gradient,
                Derivative.FORWARD: gradient[k],
                Derivative.SECOND: hessian[k],
                Derivative.SECOND_FORWARD: hessian[k, k],
            }
            # Where the truth is zero, mpmath's difference leaves about the step squared.
            for derivative, value in expected.items():
                actual = traced.derivative(derivative, [np.ones(())], list(tangent))
                allowed = np.where(np.asarray(actual) == 0, max(floor, 1e-135), floor)
                assert np.all(abs(actual - value) <= 1e-12 * abs(value) + allowed), (
                    f"{derivative} at {point}: {actual} is not {value}"
                )


def test_every_elementwise_rule_is_compared_with_mpmath(phrase):
    programs = [phrase(source, x=1, y=1).program for source in EXACT | SATURATING]
    compared = {node.op for program in programs for node in program.nodes}
    assert (ELEMENTWISE.keys() & RULES.keys()) - compared == set()


@pytest.mark.parametrize(
    ("source", "point", "gradient"),
    [
        ("np.sqrt(x)", [0], [np.inf]),
        ("np.log(x)", [0], [np.inf]),
        ("np.arcsin(x)", [1], [np.inf]),
        ("x ** y", [0, 2], [0, 0]),
        ("x ** y", [0, 1], [1, 0]),
        ("np.logaddexp(x, y)", [-np.inf, 2], [0, 1]),
        ("special.xlogy(x, y)", [0, 2], [np.log(2), 0]),
        ("np.sqrt(x * x)", [0], [np.nan]),
    ],
)
def test_a_gradient_on_the_edge_of_a_domain_is_its_limit(phrase, source, point, gradient):
    traced = phrase(source, **dict(zip("xy", point, strict=False)))
    np.testing.assert_allclose(traced.derivative(Derivative.REVERSE, [np.ones(())], []), gradient)
