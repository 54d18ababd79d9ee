"""A model's plot and its layers, as a reader meets them in a browser."""

import math
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import xgrad
from xgrad._results import store
from xgrad._results.data import RunData, merge

MARKUP = "</script><img src=x onerror=alert(1)>\"'<!--{{ 1 }}"
WITHOUT_A_LAYER = re.compile(r"/report\.html$")


@pytest.fixture
def wrong(model_folders):
    return store.read(model_folders / "wrong")


@pytest.fixture
def page(visit, model_folders):
    return visit(model_folders / "wrong/report.html")


def with_results(record, results):
    return RunData(record.manifest, {**record.tables, "results": results.reset_index(drop=True)})


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_plot_shows_each_layer_against_the_budget(page, wrong):
    plot, layers = page.get_by_role("slider"), xgrad.Run(wrong).layers
    expect(plot).to_be_in_viewport(ratio=1)
    expect(plot.locator(".first")).to_have_text("First wrong: 1.act")
    verdicts = list(layers["verdict"])
    expect(plot.locator(".gap")).to_have_count(verdicts.count("not compared"))
    expect(plot.locator(".output.pass circle")).to_have_count(verdicts.count("agree"))
    expect(plot.locator(".gradient.pass path").first).to_be_visible()
    marks = plot.locator(".output.failure")
    expect(marks).to_have_text(["✕"] * 4)
    line = centre(plot.locator(".budget"))[1]
    heights = [line - y for _, y in sorted(centre(mark.locator("circle")) for mark in marks.all())]
    decades = [math.log10(x) for x in layers.loc[layers["verdict"] == "mismatch", "excess"]]
    assert heights == pytest.approx([d * heights[0] / decades[0] for d in decades], abs=1.5)
    assert min(heights) > 0


def test_a_run_of_models_has_nothing_that_is_for_ops(page):
    expect(page.locator("#grid, #agreement, #timings, .empty")).to_have_count(0)
    text = page.locator("body").inner_text()
    assert "not compared" in text
    assert "unsupported" not in text
    assert "refuse" not in text


def test_a_click_opens_a_layer_which_has_an_address(page):
    page.mouse.click(*centre(page.locator(".layer-plot .output.failure").last))
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("h2")).to_have_text("1.act GELU")
    for words in ("mismatch", "output:1.act", "tanh", "Relative error"):
        expect(dialog.locator(".tensor").first).to_contain_text(words)
    expect(dialog.locator(".heat").first).to_be_visible()
    dialog.get_by_role("button", name="Next layer").click()
    expect(dialog.locator("h2")).to_have_text("1.down Linear")
    expect(dialog).to_contain_text("not compared")
    page.go_back()
    expect(dialog).to_be_hidden()
    page.get_by_role("link", name="Open the layer").last.click()
    expect(dialog.locator("h2")).to_have_text("2.norm LayerNorm")
    page.reload()
    expect(dialog.locator("h2")).to_have_text("2.norm LayerNorm")
    dialog.get_by_role("button", name="Close").click()
    expect(page).to_have_url(WITHOUT_A_LAYER)


def test_the_keyboard_opens_a_layer_and_comes_back(page):
    plot = page.get_by_role("slider")
    page.locator("#theme").focus()
    for key in ("Tab", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog").locator("h2")).to_have_text("1.up Linear")
    page.keyboard.press("Escape")
    expect(page).to_have_url(WITHOUT_A_LAYER)
    expect(plot).to_be_focused()
    page.keyboard.press("Home")
    assert plot.get_attribute("aria-valuetext").startswith("0.up (Linear). Output: agree")


def test_hundreds_of_layers_fit_a_phone_and_a_wrong_one_can_be_tapped(visit, wrong, model_folders):
    rows = store.read(model_folders / "right").results
    copies = [
        its.assign(layer=f"encoder.stage.{k}." + its["layer"], tensor=its["tensor"] + f".{k}")
        for k, its in enumerate([*[rows] * 12, wrong.results, *[rows] * 12])
    ]
    options = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "color_scheme": "dark"}
    page = visit(with_results(wrong, pd.concat(copies)), **options)
    overflow = "node => node.scrollWidth - node.clientWidth"
    assert int(page.get_by_role("slider").get_attribute("aria-valuemax")) >= 600
    assert page.locator("html").evaluate(overflow) == 0
    label = page.locator(".first text").bounding_box()
    assert 0 < label["x"] < label["x"] + label["width"] < 360
    mark = page.locator(".layer-plot .output.failure").last
    mark.scroll_into_view_if_needed()
    x, y = centre(mark)
    page.touchscreen.tap(x - 6, y)
    expect(page.get_by_role("dialog").locator("h2")).to_contain_text(".act GELU")
    assert page.get_by_role("dialog").evaluate(overflow) == 0


def test_a_layer_s_name_stays_text(visit, wrong):
    names = {"layer": MARKUP, "layer_type": MARKUP, "message": MARKUP, "explanation": MARKUP}
    rows = wrong.results.assign(op=MARKUP)
    rows.loc[rows["layer"] == "1.act", list(names)] = list(names.values())
    page = visit(with_results(wrong, rows))
    page.get_by_role("link", name="Open the layer").first.click()
    for part in ("h1", ".first", ".readout", ".statements", "#panel-title", "#panel-body"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_models_stand_beside_ops_and_a_crashed_one_has_no_plot(visit, wrong, faulty):
    row = wrong.results[:1].assign(op="lost", layer="", verdict="crash", excess=math.nan)
    page = visit(merge([faulty, with_results(wrong, row), wrong]))
    expect(page.locator("#grid tbody th")).to_have_text(["softmax"])
    expect(page.locator("#model-1")).to_contain_text("crashes the process")
    expect(page.get_by_role("slider")).to_have_count(1)
    page.get_by_role("slider").press("Enter")
    expect(page.get_by_role("dialog").locator("h2")).to_have_text("1.act GELU")
    page.keyboard.press("Escape")
    page.locator("#grid button").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("softmax on")
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
