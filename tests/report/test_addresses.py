"""Every view of the report has an address, and the filters hold everywhere on it."""

import re

import pytest
from playwright.sync_api import expect
from report_pages import cell, change, opened, renamed

from xgrad._results import changes
from xgrad._results.data import RunData, merge


@pytest.fixture
def mixed(faulty):
    """Two ops. On torch, softmax has two kinds of warning, and relu refusals in float64."""
    other = renamed(faulty, "relu")
    change(other, "backend == 'bad'", verdict="agree")
    refusal = {"verdict": "unsupported", "message": "no doubles here"}
    change(other, "backend == 'torch' and dtype == 'float64'", **refusal)
    change(faulty, "backend == 'torch' and tensor == 'output'", verdict="overflow")
    change(faulty, "backend == 'torch' and tensor != 'output'", verdict="nonfinite")
    return merge([faulty, other])


def view_of(page):
    page.wait_for_load_state()
    filters = [one.input_value() for one in page.locator("#filters :is(input, select)").all()]
    opened_findings = page.locator(".entry[open] summary").all_inner_texts()
    panel = page.locator("dialog[open]").all_inner_texts()
    return filters, page.locator("#grid").inner_text(), opened_findings, panel


def survives_reloading_and_sending(page):
    before, other = view_of(page), page.context.new_page()
    other.goto(page.url)
    page.reload()
    assert view_of(page) == view_of(other) == before


def test_filters_and_cells_have_addresses(visit, mixed):
    page = visit(mixed)
    page.get_by_role("searchbox").fill("soft & = #")
    survives_reloading_and_sending(page)
    page.get_by_role("searchbox").fill("soft")
    choices = {"Backend": "torch", "Dtype": "float32", "Outcome": "warning", "Verdict": "overflow"}
    for label, value in choices.items():
        page.get_by_label(label, exact=True).select_option(value)
    page.get_by_role("navigation").get_by_role("link", name="Timings").click()
    survives_reloading_and_sending(page)
    assert view_of(page)[0] == ["soft", *choices.values()]
    opened(page, "torch")
    survives_reloading_and_sending(page)
    expect(page.get_by_role("dialog")).to_contain_text("softmax on torch")


def test_back_returns_from_a_cell_to_the_grid(page):
    page.get_by_label("Dtype", exact=True).select_option("float32")
    grid, dialog = page.url, opened(page, "bad")
    page.go_back()
    expect(dialog).to_be_hidden()
    assert page.url == grid
    page.go_forward()
    dialog.get_by_role("button", name="Close").click()
    expect(page).to_have_url(grid)


def test_a_cell_that_was_sent_closes_onto_the_grid(visit, faulty):
    page = visit(faulty, "#dtype=float32&op=softmax&column=bad")
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("#dtype=float32$"))
    expect(cell(page, "bad")).to_be_focused()


def test_the_milder_cases_of_a_failure_are_not_counted_as_failures(visit, faulty):
    change(faulty, "backend == 'bad' and tensor != 'output'", verdict="imprecise")
    page = visit(faulty, "#standing=warning")
    expect(page.locator("#entries h3")).to_have_text("the milder cases of 1 failure")
    expect(page.locator("#entries .badge")).to_contain_text("warning")


def test_a_finding_far_down_the_list_has_an_address(visit, faulty):
    record = merge([renamed(faulty, f"op{k}") for k in range(30)])
    last = record.findings[-1]
    page = visit(record, f"#finding={last.id}")
    expect(page.locator(".entry[open] summary")).to_contain_text([f"{last.op} is wrong"])
    expect(page.locator(".entry[open] summary")).to_be_in_viewport()
    page.locator(".entry summary").nth(25).click()
    assert page.url.endswith(f"#finding={record.findings[25].id}")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".share").first.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == page.url


def test_an_address_of_what_the_run_lacks_says_so(visit, faulty):
    page = visit(faulty, "#backend=mxnet&finding=0&op=pow&column=mxnet&at=%")
    expect(page.locator("#stale")).to_contain_text('"mxnet", the cell and the finding')
    expect(page.locator("#grid button")).to_have_count(3)
    page = visit(faulty, f"#backend=numpy&finding={faulty.findings[0].id}")
    expect(page.locator("#stale")).to_contain_text("The filters hide the finding")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_finding_shows_a_case_of_the_chosen_dtype(visit, faulty, dtype):
    page = visit(faulty, f"#dtype={dtype}")
    rows = faulty.results.query("backend == 'bad' and verdict != 'agree' and dtype == @dtype")
    scripts = int(faulty.findings[0].row["dtype"] == dtype)
    for place in (page.locator("#entries"), opened(page, "bad")):
        expect(place.locator("summary")).to_contain_text(f"in {rows['case'].nunique()} of")
        expect(place.locator("summary")).to_contain_text(f"; {dtype})")
        expect(place.locator(".command code")).to_contain_text(f"--dtype {dtype}")
        expect(place.locator(".script")).to_have_count(scripts)


def test_a_cell_opens_the_findings_that_it_counts(visit, mixed):
    page = visit(mixed, "#verdict=overflow")
    rows = mixed.results.query("verdict == 'overflow'")
    expect(page.locator("#grid tbody th")).to_have_text(["softmax"])
    expect(cell(page, "torch")).to_contain_text(f"{len(rows)} overflow")
    dialog = opened(page, "torch")
    expect(dialog.locator("summary")).to_have_count(1)
    expect(dialog).to_contain_text("That hides 1 finding")
    dialog.get_by_role("link", name="Show the whole cell").click()
    expect(dialog.locator("summary")).to_have_count(2)


def test_words_are_sought_in_any_order_among_names_ids_and_messages(visit, mixed):
    change(mixed, "op == 'softmax' and backend == 'bad'", explanation="it is unlike PyTorch's")
    case = mixed.results["case"].iloc[-1]
    page = visit(mixed)
    for text, ops, findings in [
        ("torch softmax", ["softmax"], 2),
        ("softmax bad beyond", ["softmax"], 1),
        ("relu bad", ["relu"], 0),
        (f"{case} bad", ["softmax", "relu"], 1),
        ("refused", ["relu"], 0),
        ("no doubles", ["relu"], 0),
    ]:
        page.get_by_role("searchbox").fill(text)
        expect(page.locator("#grid tbody th")).to_have_text(ops)
        expect(page.locator("#entries summary")).to_have_count(findings)


def test_unsupported_tensors_are_in_the_grid_and_can_be_filtered_for(visit, mixed):
    refused = len(mixed.results.query("verdict == 'unsupported'"))
    change(mixed, "op == 'relu' and verdict == 'agree'", binding="composed")
    page = visit(mixed)
    expect(cell(page, "torch", "relu")).to_contain_text(f"{refused} unsupported")
    page.get_by_label("Outcome").select_option("unsupported")
    expect(page.locator("#grid tbody th")).to_have_text(["relu"])
    expect(page.locator("#refusals li")).to_have_text(
        [f"torch: no doubles here{refused} tensors of relu in float64"]
    )


def test_a_cell_of_the_matrix_leads_to_the_ops_that_differ(page):
    matrix = page.url
    page.get_by_role("button", name="torch and bad:").click()
    survives_reloading_and_sending(page)
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("listitem")).to_contain_text("differ (float64 and float32)")
    dialog.get_by_role("link", name="softmax on bad").click()
    expect(dialog.locator("summary")).to_contain_text("softmax is wrong on bad")
    page.keyboard.press("Escape")
    expect(page).to_have_url(matrix)


def test_a_change_is_a_link_to_its_finding_or_else_to_its_cell(visit, mixed):
    before = mixed.results.assign(verdict="agree", evidence="")
    before.loc[before.eval("op == 'relu' and backend == 'bad'"), "verdict"] = "mismatch"
    page = visit(changes.after(mixed, RunData(mixed.manifest, {**mixed.tables, "results": before})))
    link = page.get_by_role("link", name="softmax on torch: agree → overflow")
    expect(link).to_have_css("text-decoration-line", "underline")
    link.click()
    selected = page.locator(".entry[open] summary")
    expect(selected).to_contain_text(["softmax overflows in an intermediate step on torch"])
    expect(selected).to_be_in_viewport()
    page.get_by_role("link", name="relu on bad: mismatch → agree").click()
    expect(page.get_by_role("dialog")).to_contain_text("relu on bad")
