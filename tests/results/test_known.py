import math
import re
from types import SimpleNamespace

import pytest

import xgrad
from xgrad._dtypes import TASK_DTYPES
from xgrad._oracle.budget import SIGMAS
from xgrad._results.known import read, shipped
from xgrad._specs.registry import catalogue

ROW = {
    "case": "any",
    "op": "layer_norm",
    "backend": "mxnet",
    "dtype": "float64",
    "tensor": "output",
    "verdict": "mismatch",
    "relative": 1e-9,
    "excess": 1e5,
    **dict.fromkeys(("reason", "detail", "got", "expected", "call"), ""),
    "family": "normal",
    "mode": "eager",
    "derivative": "reverse",
    "binding": "native",
    "device": "cpu",
}


def cause(eps=0.1, **changes):
    return shipped().cause(SimpleNamespace(**{**ROW, **changes}), {"eps": eps})


@pytest.mark.parametrize("changes", [{}, {"backend": "mxnet@2.0"}, {"verdict": "imprecise"}])
def test_a_finding_is_known_in_later_versions_and_milder_forms(changes):
    assert cause(**changes) == "mxnet-float32-epsilon"


@pytest.mark.parametrize(
    "changes",
    [
        {"relative": 1e-5},
        {"relative": math.nan},
        {"eps": 0.25},
        {"dtype": "float32"},
        {"backend": "torch"},
        {"tensor": "grad:bias"},
        {"verdict": "crash"},
    ],
)
def test_anything_worse_or_elsewhere_is_new(changes):
    assert cause(**changes) == ""


@pytest.mark.parametrize(("infinities", "finding"), [(1, "jax-svd-of-infinity"), (0, "")])
def test_a_hang_is_known_only_on_the_inputs_that_cause_it(infinities, finding):
    hang = {"op": "svd", "backend": "jax", "verdict": "timeout", "reason": "timeout"}
    row = SimpleNamespace(**{**ROW, **hang, "family": "given"})
    assert shipped().cause(row, {"infinities": {"A": infinities}}) == finding


def test_each_shipped_finding_has_a_script_and_an_entry_for_real_ops():
    known = shipped()
    assert {entry.finding for entry in known.entries} == set(known.causes)
    assert all("assert" in one.script.lower() for one in known.causes.values())
    assert {op for entry in known.entries for op in entry.ops} <= set(catalogue())


def test_each_shipped_entry_on_values_is_bounded():
    for entry in shipped().entries:
        if entry.verdict in ("error", "crash", "timeout") or entry.reasons in (
            ["keep_rate"],
            ["shape"],
            ["dtype"],
        ):
            continue
        budget = max(SIGMAS * TASK_DTYPES[name].noise for name in entry.dtypes)
        ceiling = max(entry.relative, entry.excess * budget)
        on_values = re.search(r"\b(got|expected|error|gives|rescaled)\b", entry.elements)
        assert on_values or 0 < ceiling < 0.5, entry


def test_a_shared_cause_is_a_root_in_the_same_framework():
    causes = shipped().causes
    for one in causes.values():
        root = causes[one.same_as or one.id]
        assert (root.backend, root.same_as) == (one.backend, ""), one.id


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("", "give a ceiling"),
        ("relativ = 1", "Did you mean 'relative'"),
        ("relative = 1\nwhen = 'eps.real'", "may not use Attribute"),
        ("relative = 1\nmodes = 'eager'", "modes must be a list"),
    ],
)
def test_a_loose_or_misspelt_entry_is_refused(write, extra, message):
    entry = "finding='f'\nops=['relu']\ndtypes=['float32']\ntensors=['output']\nverdict='mismatch'"
    with pytest.raises(xgrad.UsageError, match=message):
        read(write("known.toml", f"[[entry]]\n{entry}\n{extra}"))
