"""Other ways to call an op: variants, and empty and scalar inputs."""

import numpy as np
import pytest

import xgrad
from xgrad._specs.cases import default_cases
from xgrad._specs.pins import Pins

DECLARED = {"inputs": {"x": ["n d", "*"], "scale": ["d", "*"]}, "name": "scaled"}
PLAIN = xgrad.spec(**DECLARED)(lambda x, scale: x * scale)


@xgrad.spec(
    **DECLARED,
    variants=[
        xgrad.Variant(params={"scale": [2, 0.1]}, families=["zeros"]),
        xgrad.Variant(inputs={"shift": ""}, params={"negate": [True]}),
    ],
    empty=["n"],
    scalar=True,
)
def scaled(x, scale, *, shift=None, negate=False):
    product = x * scale if shift is None else x * scale + shift
    return -product if negate else product


def added_cases():
    old = {case.id for case in default_cases(PLAIN)}
    return [case for case in default_cases(scaled) if case.id not in old]


def test_variants_and_edges_add_cases_and_move_none():
    old, new = ([case.id for case in default_cases(one)] for one in (PLAIN, scaled))
    assert new[: len(old)] == old
    assert {(case.family, case.params_text, *case.shapes) for case in added_cases()} == {
        ("empty", "", "x", "scale"),
        ("scalar", "", "x", "scale"),
        *((family, f"scale={k}", "x") for family in ("normal", "zeros") for k in (2, 0.1)),
        ("normal", "negate=True", "x", "scale", "shift"),
    }


def test_an_added_argument_at_its_default_is_not_passed():
    case = default_cases(scaled)[0]
    assert list(case.arguments(case.outline())) == ["x", "scale"]


@pytest.mark.parametrize(
    ("pins", "text", "inputs"),
    [
        (Pins(params={"scale": 3}), "scale=3", {"x"}),
        (Pins({"shift": ()}), "negate=True", {"x", "scale", "shift"}),
        (Pins({"x": (2, 3)}, {"negate": True}), "negate=True", {"x", "scale"}),
    ],
)
def test_pins_select_the_declaration_that_takes_them(pins, text, inputs):
    cases = default_cases(scaled, *pins.for_each([scaled]))
    assert {(case.params_text, frozenset(case.shapes)) for case in cases} == {
        (text, frozenset(inputs))
    }
    assert "large" in {case.family for case in cases}


def test_pins_of_two_declarations_are_refused():
    with pytest.raises(xgrad.UsageError, match="no case that sets all of shift, scale"):
        default_cases(scaled, Pins({"shift": ()}, {"scale": 2}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"empty": ["m"]}, "unknown axis 'm'"),
        ({"variants": [{"params": {}}]}, "a list of xgrad.Variant"),
        ({"variants": [xgrad.Variant(params={"aa": [2]})]}, "unknown argument 'aa'"),
        ({"variants": [xgrad.Variant(families=["larg"])]}, "mean 'large'"),
    ],
)
def test_a_misspelt_variant_is_refused(options, message):
    with pytest.raises(xgrad.UsageError, match=message):
        xgrad.spec(inputs={"x": "n"}, **options)(lambda x, *, a=1.0: a * x)


def test_the_mean_of_nothing_is_no_case():
    mean = xgrad.spec(inputs={"x": "n d"}, params={"axis": [0, 1]}, empty=["n"])(
        lambda x, *, axis: np.mean(x, axis)
    )
    empty = [case for case in default_cases(mean) if case.family == "empty"]
    assert [case.params for case in empty] == [{"axis": 1}]


def test_empty_tensors_are_judged_and_reported(tmp_path):
    run = xgrad.compare(scaled, backend="numpy", family="empty", derivative="all", out=tmp_path)
    assert run.ok
    assert set(run.results["verdict"]) == {"agree"}
    assert {"output", "grad:x", "grad:scale"} <= set(run.results["tensor"])
