"""A spec with no binding runs on every framework, through each of the primitives."""

import numpy as np
import pytest
from scipy import special

import xgrad

UNARY = """negative abs floor sqrt exp expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh
tanh arcsinh arctanh"""
BINARY = "add subtract multiply divide power maximum minimum logaddexp arctan2"
FORMULAS = {
    **{name: lambda a, b, f=getattr(np, name): f(a) + b for name in UNARY.split()},
    **{name: lambda a, b, f=getattr(np, name): f(a, b[0]) for name in BINARY.split()},
    "arccosh": lambda a, b: np.arccosh(a + b + 1),
    "sigmoid": lambda a, b: special.expit(a - b),
    "erf": lambda a, b: special.erf(a - b),
    "erfc": lambda a, b: special.erfc(a - b),
    "where": lambda a, b: np.where(a > b, a, 2 * b[:1]) + (a >= b) * b + (a == b),
    "moves": lambda a, b: np.concatenate([a.T[::-1], np.pad(b, ((0, 1), (0, 0)))]),
    "scalar": lambda a, b: a.sum() * b[0, 0],
    "reductions": lambda a, b: a.max(0) * b.sum(1) + np.cumsum(a, 0)[1],
    "sort": lambda a, b: np.sort(a * b, 0),
    "matmul": lambda a, b: a @ b,
    "solve": lambda a, b: np.linalg.solve(a + 3 * np.eye(3), b),
    "det": lambda a, b: np.linalg.det(a + 3 * np.eye(3)) * b,
    "slogdet": lambda a, b: np.multiply(*np.linalg.slogdet(a - 3 * np.eye(3))) * b,
    "cholesky": lambda a, b: np.linalg.cholesky(a @ a.T + np.eye(3)) * b,
}
LACKING = {"mxnet": {"erfc", "arctan2"}}


def inside(shape):
    return xgrad.Real(shape, transform=lambda x, _: 0.5 + 0.3 * np.tanh(x))


@xgrad.spec(inputs={"a": inside("3 3"), "b": inside("3 3")}, params={"name": [*FORMULAS, "add_at"]})
def formula(a, b, *, name):
    if name == "add_at":
        total = a * 1
        np.add.at(total, [0, 2, 0], b)
        return total
    return FORMULAS[name](a, b)


@pytest.fixture(scope="module")
def results(framework):
    devices = ["cpu"] if framework == "torch" else ["cpu", "cpu:1"]
    options = {"family": "normal", "dtype": ["float32", "float16"], "device": devices}
    results = xgrad.compare(formula, backend=framework, **options).results
    assert set(results["device"]) == set(devices)
    return results.assign(name=results["params"].str.extract("'(.*)'")[0])


def test_each_primitive_is_right_in_value_gradient_dtype_and_device(results, framework):
    present = results[~results["name"].isin(LACKING.get(framework, ()))]
    assert set(present["binding"]) == {"composed"}
    assert (
        present.query("verdict != 'agree'")[["name", "dtype", "message"]].to_dict("records") == []
    )


def test_only_a_missing_primitive_is_unsupported(results, framework):
    assert set(results.query("verdict == 'unsupported'")["name"]) == LACKING.get(framework, set())


def test_tensorflows_nested_forward_mode_survives_a_tensor_less_itself(needs):
    needs("tensorflow")

    @xgrad.spec(inputs={"x": "5"})
    def soft_maximum(x):
        return np.logaddexp(x * x, x * x * x)

    run = xgrad.compare(soft_maximum, backend="tensorflow", derivative="second", family="normal")
    assert set(run.results["verdict"]) == {"agree"}
