"""A model's run as a table, on the terminal, in JUnit and in Markdown."""

import dataclasses
import math

import pytest
from junitparser import JUnitXml

import xgrad
from xgrad._report import junit
from xgrad._report.terminal import summary_text
from xgrad._results import store
from xgrad._results.data import RunData, Status, merge


def words(record):
    return " ".join(summary_text(record, None).split())


def with_results(record, results):
    return RunData(record.manifest, {**record.tables, "results": results.reset_index(drop=True)})


@pytest.fixture
def right(model_folders):
    return store.read(model_folders / "right")


@pytest.fixture
def wrong(model_folders):
    return store.read(model_folders / "wrong")


def test_a_stored_run_has_its_layers_in_the_order_of_execution(model_folders):
    run = xgrad.load(model_folders / "wrong")
    assert run.first_divergence == "1.act"
    layers = run.layers[run.layers["layer"].str.startswith("2.")].set_index("layer")
    assert layers["verdict"].to_dict() == {
        "2.up": "agree",
        "2.act": "mismatch",
        "2.down": "not compared",
        "2.out": "agree",
        "2.norm": "mismatch",
    }
    assert list(layers["type"]) == ["Linear", "GELU", "Linear", "Linear", "LayerNorm"]
    assert layers.loc["2.act", "excess"] > 1 > layers.loc["2.up", "excess"]
    assert "tanh" in layers.loc["2.act", "explanation"]
    assert layers.loc["2.up", "grad_verdict"] == "agree"
    assert xgrad.load(model_folders / "right").first_divergence is None


def test_a_layer_with_gradients_alone_keeps_its_place(right):
    rows = right.results[right.results["tensor"] != "output:1.up"]
    layers = xgrad.Run(with_results(right, rows)).layers.set_index("layer")
    assert list(layers.loc["1.up":"1.act", "verdict"]) == ["", "agree"]


def test_other_runs_have_no_layers(model_folders, faulty_folder):
    run = xgrad.load(faulty_folder)
    assert run.layers.empty
    assert run.first_divergence is None
    assert run.layers.dtypes.equals(xgrad.load(model_folders / "right").layers.dtypes)


def test_each_wrong_layer_is_a_finding_in_the_order_of_execution(wrong):
    failures = [f.row["layer"] for f in wrong.findings if f.standing == "failure"]
    assert failures == ["1.act", "2.act", "2.norm", "3.act"]
    status, sentence = wrong.conclusion
    assert status is Status.FAILED
    assert sentence == "Failed: 4 new failures. First wrong layer: 1.act."


def test_a_failure_names_the_first_layer_and_groups_those_like_it(wrong):
    summary = words(wrong)
    assert "The first wrong layer is 1.act (GELU). output:1.act: relative error" in summary
    assert "Likewise 2.act (GELU) and 1 more GELU layer." in summary
    assert summary.index("tanh") < summary.index("Also wrong: 2.norm (LayerNorm)")
    assert len(summary_text(wrong, None).splitlines()) < 20


def test_a_wrong_backward_is_told_from_a_wrong_forward(right):
    rows = right.results.copy()
    rows.loc[rows["tensor"].isin(["grad:0.up.weight", "grad:3.up.weight"]), "verdict"] = "mismatch"
    record = with_results(right, rows)
    assert "The first wrong layer is 3.up (Linear), in the backward pass." in words(record)
    layer = xgrad.Run(record).layers.set_index("layer").loc["3.up"]
    assert (layer["verdict"], layer["grad_verdict"]) == ("agree", "mismatch")


def test_a_mistake_may_lie_in_a_layer_that_was_not_compared(right):
    rows = right.results.copy()
    rows.loc[rows["tensor"] == "output:1.out", "verdict"] = "mismatch"
    assert "not compared: 1.down." in words(with_results(right, rows))


def test_a_pass_says_what_it_compared_and_ruled_out(right):
    summary = words(right)
    assert "Compared 20 of 24 layers, with gradients." in summary
    assert "(0.down, 1.down, 2.down and 3.down)" in summary
    assert "Outputs: rules out a relative error of" in summary
    assert "float32 first" not in summary


def test_a_pass_in_16_bits_says_what_it_could_not_have_seen(model_folders):
    summary = words(store.read(model_folders / "half"))
    assert "without gradients" in summary
    assert "A pass in bfloat16 could not have seen" in summary


def test_a_value_that_the_port_never_holds_is_no_refusal(right, model_folders):
    strict = RunData(dataclasses.replace(right.manifest, strict=True), right.tables)
    sentence = "Passed: no new failure. 4 of 24 layers not compared."
    assert strict.conclusion == (Status.PASSED, sentence)
    tests = junit.render(strict)
    assert all(case.is_passed for suite in JUnitXml.fromstring(tests.encode()) for case in suite)
    for text in (words(strict), tests, (model_folders / "right/summary.md").read_text()):
        assert "Compared 20 of 24 layers" in text
        assert "refus" not in text
        assert "unsupported" not in text


def test_a_model_of_which_nothing_was_compared_does_not_pass(right):
    rows = right.results[right.results["reason"] == "not_held"]
    assert with_results(right, rows).conclusion[0] is Status.BAD_USAGE


def test_junit_and_markdown_name_the_layer(model_folders):
    (suite,) = JUnitXml.fromfile(str(model_folders / "wrong/junit.xml"))
    ((failure,),) = [case.result for case in suite if case.result]
    assert failure.message.startswith("1.act (GELU) of Sequential is wrong on torch")
    assert "2.norm (LayerNorm)" in failure.text
    summary = (model_folders / "wrong/summary.md").read_text()
    assert "The first wrong layer is 1.act (GELU)." in summary
    assert " case" not in summary


def test_models_stand_beside_ops_and_a_crash_blames_no_layer(wrong, faulty):
    figures = dict.fromkeys(("error", "relative", "excess", "resolution"), math.nan)
    row = wrong.results[:1].assign(
        op="lost", layer="", tensor="output", verdict="crash", message="died", **figures
    )
    summary = words(merge([faulty, wrong, with_results(wrong, row)]))
    assert "; and 2 models (Sequential and lost)" in summary
    assert "softmax is wrong on bad" in summary
    assert "Nothing was compared. FAIL The comparison crashes the process" in summary
    assert summary.endswith("First wrong layer: 1.act in Sequential.")
    assert "refuses" not in summary
