"""The HTML report, as a reader meets it in a browser."""

import dataclasses
import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from report_pages import cell, change, opened, renamed, with_manifest

from xgrad._engine.evidence import evidence
from xgrad._oracle.judgement import Comparison
from xgrad._oracle.verdicts import Verdict
from xgrad._report import wording
from xgrad._report.page import render
from xgrad._results import changes, frames
from xgrad._results.data import RunData, merge
from xgrad._results.rows import DECADES, Evidence

MARKUP = "</script><img src=x onerror=alert(1)>\"'<!--{{ 1 }}"


def stored(proof):
    return json.dumps(vars(proof))


def test_it_opens_on_the_conclusion_and_the_grid(page, faulty):
    expect(page.locator("h1")).to_have_text(faulty.conclusion[1])
    expect(page.locator("#conclusion")).to_contain_text(wording.scope(faulty))
    expect(page.locator("#grid")).to_be_in_viewport(ratio=1)
    failed = len(faulty.results.query("backend == 'bad' and verdict == 'mismatch'"))
    expect(cell(page, "bad")).to_contain_text(f"✕ {failed} failed")
    expect(cell(page, "torch")).to_contain_text(re.compile(r"✓ \d+ passed"))


def test_its_policy_allows_no_request(page):
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_a_failing_cell_leads_to_the_evidence(page, faulty):
    finding, dialog = faulty.findings[0], opened(page, "bad")
    proof = finding.evidence
    expect(dialog.locator("summary").first).to_contain_text(wording.headline(finding))
    expect(dialog).to_contain_text(wording.setting(finding.row))
    expect(dialog.locator(".scale > span")).to_have_count(len(DECADES) + 1)
    element, expected, actual, budget, _ = dialog.locator(".worst dd").all_inner_texts()
    assert json.loads(element) == proof.index
    assert float(actual) - float(expected) == pytest.approx(proof.actual - proof.expected, rel=0.02)
    assert float(budget.removeprefix("±")) == pytest.approx(proof.budget, rel=0.05, abs=0)
    counts = dialog.locator(".histogram td:last-child").all_inner_texts()
    assert [int(text.replace(",", "")) for text in counts] == proof.histogram


@pytest.mark.parametrize(
    ("shape", "at", "note"),
    [
        ((), (), "The tensor is a scalar."),
        ((7,), (5,), "Shape 7: axis 0 runs across. The"),
        ((2, 3, 4), (1, 2, 0), "axis 1 runs down, axis 2 runs across. A cell shows the worst over"),
        ((2, 2, 100, 1000), (0, 1, 54, 20), "the worst over its block and axes 0, 1."),
    ],
)
def test_the_heat_map_outlines_the_one_wrong_element(visit, faulty, shape, at, note):
    actual = np.zeros(shape)
    actual[at] = 50
    comparison = Comparison(actual, np.zeros(shape), np.ones(shape), actual)
    change(faulty, "backend == 'bad'", evidence=stored(evidence(comparison, "")))
    figure = visit(faulty).locator("#entries figure").first
    expect(figure).to_contain_text(note)
    box = "node => { const b = node.getBBox(); return [b.x, b.y, b.width, b.height]; }"
    assert figure.locator("path.level-4").evaluate(box) == figure.locator("rect").last.evaluate(box)


def test_values_that_are_not_finite_are_shown(visit, faulty):
    proof = Evidence("", [1], [0], math.nan, -math.inf, 0.0, ["8"], [0] * 8 + [1])
    change(faulty, "backend == 'bad'", evidence=stored(proof), excess=math.inf)
    expect(visit(faulty).locator(".worst dd")).to_contain_text(["[0]", "-inf", "nan"])


def ready_to_copy(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def confirms_for_a_moment(page):
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page.clock.run_for(2000)
    expect(page.get_by_role("button", name="Copied")).to_have_count(0)


@pytest.mark.parametrize("clipboard", [True, False])
def test_the_command_can_be_copied(page, faulty, clipboard):
    ready_to_copy(page)
    if not clipboard:
        page.evaluate("navigator.clipboard.writeText = undefined")
    opened(page, "bad").locator(".command").get_by_role("button", name="Copy").click()
    confirms_for_a_moment(page)
    assert page.evaluate("navigator.clipboard.readText()") == faulty.findings[0].evidence.rerun


def test_the_script_is_shown_and_can_be_copied(page, faulty_folder):
    ready_to_copy(page)
    script = opened(page, "bad").locator(".script")
    expect(script).to_contain_text("repro/softmax-bad-1.py")
    script.get_by_role("button", name="Copy").click()
    confirms_for_a_moment(page)
    written = (faulty_folder / "repro/softmax-bad-1.py").read_text()
    assert page.evaluate("navigator.clipboard.readText()") == written


@pytest.mark.parametrize("verdict", ["error", "crash", "timeout", "mismatch"])
def test_a_finding_without_values_shows_its_message_and_command(visit, faulty, verdict):
    row = {"verdict": verdict, "message": "it broke", "evidence": stored(Evidence("xgrad again"))}
    change(faulty, "backend == 'bad'", error=math.nan, excess=math.nan, **row)
    dialog = opened(visit(faulty), "bad")
    expect(dialog).to_contain_text(f"{verdict} in output: it broke")
    expect(dialog.locator("code")).to_have_text("xgrad again")
    expect(dialog.locator("figure")).to_have_count(0)


def test_a_known_finding_gives_its_cause(visit, faulty):
    change(faulty, "verdict in ('mismatch', 'imprecise')", known=True, cause="scaled")
    page = visit(with_manifest(faulty, causes={"scaled": "It scales the logits."}))
    expect(cell(page, "bad")).to_contain_text("known")
    expect(opened(page, "bad")).to_contain_text("It scales the logits.")


def test_a_passing_cell_says_how_closely_it_was_checked(page, faulty):
    dialog = opened(page, "torch")
    rows = faulty.results.query("backend == 'torch'")
    expect(dialog).to_contain_text(f"{len(rows)} tensors passed: output and grad:input")
    rows = rows.query("dtype == 'float32'")
    ratios = rows["excess"].max(), rows.query("resolution < 1")["error_ratio"].median()
    counts = str(rows["case"].nunique()), str(len(rows))
    figures = [*counts, *map("{:.2f}".format, ratios), f"{rows['resolution'].median():.1e}"]
    expect(dialog.get_by_role("row", name="float32").locator("td")).to_have_text(figures)


def test_refusals_give_their_reason_and_composed_results_are_marked(visit, faulty):
    change(faulty, "backend == 'torch'", binding="composed")
    refusal = {"verdict": "unsupported", "message": "no doubles here", "binding": "native"}
    change(faulty, "backend == 'torch' and dtype == 'float64'", **refusal)
    page = visit(faulty)
    expect(cell(page, "torch")).to_contain_text("composed")
    page.get_by_label("Dtype", exact=True).select_option("float64")
    expect(cell(page, "torch")).to_contain_text("unsupported")
    expect(opened(page, "torch").get_by_role("listitem")).to_contain_text("no doubles here")


def test_findings_that_the_conclusion_does_not_count_stand_apart(visit, faulty):
    change(faulty, "backend == 'torch'", verdict="overflow")
    page = visit(faulty)
    expect(page.locator("h1")).to_have_text("Failed: 1 new failure.")
    expect(page.locator("#entries :is(h3, summary)")).to_contain_text(
        [
            "1 new failure",
            "on bad",
            "For comparison only, and not counted above: 1 warning",
            "torch",
        ]
    )
    expect(page.locator("#grid thead th")).to_contain_text(
        ["Op", "tests the reference", "for comparison only", "bad"]
    )


def test_a_cell_has_only_the_findings_of_its_own_mode(visit, faulty):
    change(faulty, "backend == 'bad' and verdict != 'agree'", mode="compiled")
    change(faulty, "backend == 'bad' and dtype == 'float64'", mode="eager", verdict="agree")
    page = visit(faulty)
    expect(opened(page, "bad compiled").locator("summary")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(opened(page, "bad").locator("summary")).to_have_count(0)


def test_the_matrix_counts_the_cases_with_a_composed_result(visit, faulty):
    pairs = faulty.tables["pairs"]
    chosen = pairs.query("backend == 'numpy' and other_backend == 'torch'").index
    pairs.loc[chosen[:2], "other_binding"] = "composed"
    pairs.loc[chosen[1:3], "binding"] = "composed"
    notes = visit(faulty).locator("#matrix small", has_text="composed")
    expect(notes).to_have_text(["3 with a composed result"] * 2)


def test_the_matrix_shows_which_backends_differ(page, faulty):
    names = page.locator("#matrix thead th").all_inner_texts()[1:]

    def between(one, other):
        row = page.locator("#matrix tbody tr").nth(names.index(one))
        return row.locator("td").nth(names.index(other))

    pairs = faulty.tables["pairs"].query("backend != 'numpy' and other_backend != 'numpy'")
    differ = f"{(pairs['verdict'] == 'differ').sum()} of {len(pairs)} differ"
    expect(between("numpy", "torch")).to_contain_text("100%")
    expect(between("bad", "torch")).to_contain_text(differ)
    expect(between("torch", "bad")).to_contain_text(differ)


def test_timings_are_bars_to_scale(visit, faulty):
    timings = faulty.tables["timings"]
    timings["forward"] = 0.001
    timings["backward"] = np.where(timings["backend"] == "numpy", math.nan, 0.003)
    chart = visit(faulty).locator(".chart").first
    numpy, torch = (chart.get_by_role("row", name=name) for name in ("numpy", "torch"))
    expect(numpy.locator(".bar")).to_have_count(1)
    expect(torch.locator("td")).to_have_text(["", "1.0 ms", "3.0 ms", "4.0 ms"])
    forward, backward = (bar.bounding_box()["width"] for bar in torch.locator(".bar").all())
    assert backward / forward == pytest.approx(3, rel=0.02)


def test_filters_narrow_the_page_and_say_when_nothing_is_left(visit, faulty):
    other = renamed(faulty, "relu")
    change(other, "backend == 'bad'", verdict="agree")
    page = visit(merge([faulty, other]))
    ops = page.locator("#grid tbody th")
    expect(ops).to_have_text(["softmax", "relu"])
    for text, left in (("RELU", "relu"), ("beyond budget", "softmax")):
        page.get_by_role("searchbox").fill(text)
        expect(ops).to_have_text([left])
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_label("Outcome").select_option("failure")
    expect(ops).to_have_text(["softmax"])
    page.get_by_label("Backend", exact=True).select_option("torch")
    expect(page.get_by_text("Nothing matches these filters.")).to_be_visible()
    page.get_by_label("Outcome").select_option("")
    expect(page.locator("#grid button")).to_have_count(2)
    expect(page.locator("#entries")).to_have_text("No finding matches these filters.")


def test_it_names_the_environment_and_what_is_missing(visit, faulty):
    page = visit(with_manifest(faulty, missing={"mxnet": "run `xgrad install mxnet`"}))
    expect(page.locator("#conclusion")).to_contain_text("Did not run: mxnet")
    expect(page.locator("#missing")).to_contain_text("xgrad install mxnet")
    version = faulty.manifest.environments[0].backends["torch"].version
    expect(page.locator("#environment").get_by_role("row", name="torch")).to_contain_text(version)


def test_the_legend_has_every_verdict(page):
    assert set(page.locator("#verdicts b").all_inner_texts()) == set(Verdict) - {"unsupported"}


def test_an_incomplete_run_says_so(visit, faulty):
    page = visit(with_manifest(faulty, complete=False))
    expect(page.locator("h1")).to_contain_text("Incomplete")
    expect(cell(page, "bad")).to_be_visible()


def test_an_empty_run_has_a_page(visit, faulty):
    page = visit(RunData(faulty.manifest, frames.tables_of([])))
    expect(page.get_by_text("This run has no results.")).to_be_visible()


def test_a_run_without_pairs_or_timings_has_a_page(visit, faulty):
    page = visit(RunData(faulty.manifest, {**frames.tables_of([]), "results": faulty.results}))
    expect(page.locator("#matrix")).to_contain_text("No two backends")
    expect(page.locator("#charts")).to_have_text("Nothing was timed.")


def test_without_scripts_it_still_gives_the_failures(visit, faulty):
    text = visit(faulty, java_script_enabled=False).locator("main").inner_text()
    assert faulty.conclusion[1] in text
    assert faulty.findings[0].evidence.rerun in text


@pytest.mark.parametrize("system", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_toggled(visit, faulty, system):
    page = visit(faulty, color_scheme=system)

    def dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert dark() == (system == "dark")
    page.get_by_role("button", name="Dark theme").click()
    assert dark() != (system == "dark")


def test_it_fits_a_phone(visit, faulty):
    op = "a_very_long_name" * 5
    page = visit(renamed(faulty, op), viewport={"width": 360, "height": 740})
    overflow = "node => node.scrollWidth - node.clientWidth"
    assert page.locator("html").evaluate(overflow) == 0
    page.set_viewport_size({"width": 260, "height": 740})
    expect(page.get_by_text("Scroll the table sideways").first).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 740})
    dialog = opened(page, "bad", op)
    expect(dialog.locator(".heat")).to_be_visible()
    assert dialog.evaluate(overflow) == 0


def test_the_keyboard_reaches_a_cell_and_comes_back(page):
    page.get_by_label("Verdict").focus()
    for key in ("Tab", "ArrowRight", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#grid button").nth(1)).to_be_focused()


def test_users_text_stays_text(visit, faulty):
    tables = {
        name: table.replace({"bad": MARKUP, "softmax": MARKUP}).assign(
            **{k: MARKUP for k in ("params", "message", "version", "tensor") if k in table}
        )
        for name, table in faulty.tables.items()
    }
    environment = dataclasses.replace(faulty.manifest.environments[0], command=MARKUP + "\udc80")
    fields = {"environments": [environment], "deciding": [MARKUP], "missing": {MARKUP: MARKUP}}
    page = visit(with_manifest(RunData(faulty.manifest, tables), **fields))
    page.get_by_label("Backend", exact=True).select_option(MARKUP)
    page.locator("#grid button").click()
    for part in ("#conclusion", "#grid", "#matrix", "#charts", "#environment", "dialog .message"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_its_size_does_not_grow_with_the_rows(faulty):
    change(faulty, "backend == 'numpy'", verdict="unsupported")

    def size(copies):
        results = pd.concat([faulty.results] * copies, ignore_index=True)
        labels = results.index.astype(str)
        results["seed"] = results.index
        results["message"] = results["message"].mask(results["backend"] == "numpy", labels)
        return len(render(RunData(faulty.manifest, {**faulty.tables, "results": results})))

    assert size(200) < size(1) + 500


def test_many_findings_are_drawn_only_when_asked_for(visit, faulty):
    page = visit(merge([renamed(faulty, f"op{k}") for k in range(30)]))
    expect(page.locator("#entries summary")).to_have_count(20)
    expect(page.locator(".heat")).to_have_count(1)
    page.locator("#entries").get_by_role("button", name="Show more").click()
    expect(page.locator("#entries summary")).to_have_count(30)
    page.keyboard.press("Enter")
    expect(page.locator(".heat")).to_have_count(2)


def test_changes_stand_first(visit, faulty):
    passed = faulty.results.assign(verdict="agree", evidence="")
    earlier = RunData(faulty.manifest, {**faulty.tables, "results": passed})
    page = visit(changes.after(faulty, changes.after(earlier, earlier)))
    (line,) = page.locator("#changes li").all_inner_texts()
    assert "softmax on bad: agree → mismatch" in line
    assert page.locator("#changes").bounding_box()["y"] < page.locator("#grid").bounding_box()["y"]
    assert page.locator("#trend svg").first.get_attribute("aria-label").endswith("0, 0, 1")


def test_a_benchmark_s_chart_shows_its_noise_and_marks_a_wrong_kernel(visit, faulty):
    timings = faulty.tables["timings"].assign(alone=True)
    page = visit(RunData(faulty.manifest, {**faulty.tables, "timings": timings}))
    chart = page.locator(".chart").first
    assert chart.locator(".whisker").count() == 3
    assert chart.locator("tr.wrong th").all_inner_texts() == ["bad\nwrong"]
