import itertools

import numpy as np
import pytest

import xgrad
from xgrad._dtypes import BFLOAT16, FLOAT32
from xgrad._specs.cases import default_cases
from xgrad._specs.families import FAMILIES
from xgrad._specs.pins import Pins, parse_shape, parse_value
from xgrad._specs.registry import catalogue

CONV2D = catalogue()["conv2d"]


@pytest.fixture(scope="module")
def cases():
    return default_cases(CONV2D)


def test_every_valid_pair_of_parameter_values_is_covered(cases):
    for a, b in itertools.combinations(CONV2D.params, 2):
        wanted = set(itertools.product(CONV2D.params[a], CONV2D.params[b]))
        wanted -= {(2, "same"), ((3, 2), "same")}
        assert wanted <= {(case.params[a], case.params[b]) for case in cases}


def test_every_family_and_example_is_there(cases):
    summed = default_cases(catalogue()["linear"])
    optional = {"given", "empty", "scalar"}
    assert {case.family for case in [*cases, *summed]} - optional == set(FAMILIES) - optional
    assert [case.name for case in cases if case.name] == ["strided", "oblong", "small"]
    assert {"bias" in case.shapes for case in cases} == {True, False}


def test_a_case_has_the_same_id_and_values_on_every_machine(cases):
    assert cases[0].id == "2c4c74df36"
    assert cases[0].arrays(FLOAT32, 0)["bias"][0] == -0.1301228106021881


def test_the_seed_picks_the_values_and_the_dtype_holds_them(cases):
    one, other = (cases[0].arrays(BFLOAT16, seed)["input"] for seed in (0, 1))
    assert not np.array_equal(one, other)
    assert np.array_equal(one, BFLOAT16.round(one))


def test_pinned_shapes_decide_the_rest():
    pins = Pins({"input": (1, 6, 7, 7), "bias": None}, {"groups": 3})
    shapes = [case.shapes for case in default_cases(CONV2D, pins)]
    assert {(s["input"], s["weight"][1], "bias" in s) for s in shapes} == {((1, 6, 7, 7), 2, False)}


def test_winograd_is_the_same_convolution(cases):
    arguments = cases[1].arguments(cases[1].arrays(FLOAT32, 0))
    np.testing.assert_allclose(CONV2D.spellings[0](**arguments), CONV2D(**arguments), atol=1e-11)


@pytest.mark.parametrize("text", ["2x3", "2X3", "2,3", "(2, 3)", "[2,3]", " 2 x 3 ", "2×3"])
def test_a_shape_is_read_as_people_type_it(text):
    assert parse_shape("input", text) == (2, 3)


@pytest.mark.parametrize(
    ("text", "value"), [("1e-3", 1e-3), ("True", True), ("none", None), ("same", "same")]
)
def test_a_parameter_is_read_as_people_type_it(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"inputs": {"xx": "n"}}, "Did you mean 'x'"),
        ({"inputs": {"x": "n"}}, "'scale' has no default"),
        ({"inputs": {"x": (3,)}, "params": {"scale": [1]}}, "must be a pattern"),
        ({"inputs": {"x": "n"}, "params": {"scale": 1}}, "must be a list"),
    ],
)
def test_a_wrong_declaration_is_explained(declaration, message):
    with pytest.raises(xgrad.UsageError, match=message):
        xgrad.spec(**declaration)(lambda x, *, scale: x * scale)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "l3"}, "unknown loss"),
        ({"examples": [xgrad.Example("e", {"xx": (2,)})]}, "'e': unknown input 'xx'"),
        ({"examples": [xgrad.Example("e", {"x": (2,)}, {"aa": 3})]}, "unknown parameter 'aa'"),
        ({"workloads": [xgrad.Example("e", {"x": (2,)}, family="larg")]}, "mean 'large'"),
        ({"examples": [{"x": (2,)}]}, "is an xgrad.Example"),
    ],
)
def test_a_misspelt_declaration_is_refused(options, message):
    with pytest.raises(xgrad.UsageError, match=message):
        xgrad.spec(inputs={"x": "n"}, **options)(lambda x, *, a=1.0: a * x)


def test_a_declaration_may_be_spelled_as_the_options_are():
    declare = xgrad.spec(inputs={"x": "n"}, loss="mse", outputs="twice", name="double")
    run = xgrad.compare(declare(lambda x: 2 * x), backend="numpy", family="normal")
    assert set(run.results["tensor"]) == {"output:twice", "grad:x"}
    assert set(run.results["loss"]) == {"l2"}
