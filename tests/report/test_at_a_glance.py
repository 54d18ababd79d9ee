"""What a reader takes from the page without opening anything, for each kind of run."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from report_pages import cell, change, opened, renamed, with_manifest

import xgrad
from xgrad._grading.grade import grade
from xgrad._report import junit, terminal
from xgrad._results import changes, store
from xgrad._results.data import RunData, merge

GRADING = Path(__file__).parents[2] / "examples/grading"
PHONE = {"width": 360, "height": 740}
JARGON = r"standing|decide|refuse|lost to|the tied|median resolution|\bone inputs|\band one\b"
# The least ratio of luminances between any text and what lies behind it, as WCAG defines it.
LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const hasText = (node) => [...node.childNodes].some((c) => c.nodeType === 3 && c.data.trim());
  const texts = [...document.body.querySelectorAll("*")].filter(
    (node) => node.checkVisibility() && hasText(node));
  return Math.min(...texts.map((node) => {
    const colours = [...behind(node), getComputedStyle(node).color];
    const [text, ground] = [luminance(colours), luminance(colours.slice(0, -1))];
    return Math.max(text, ground) / Math.min(text, ground);
  }));
}"""


@pytest.fixture(scope="module")
def marks():
    return grade([GRADING / "faulty.py", GRADING / "right.py"], timeout=60)


def test_each_count_has_one_meaning(visit, faulty):
    change(faulty, "backend == 'torch' and tensor == 'output'", verdict="inconclusive")
    record, rows = changes.after(faulty, faulty), faulty.results
    page = visit(record)
    judged, cases = (rows["verdict"] != "inconclusive").sum(), rows["case"].nunique()
    expect(page.locator("#conclusion")).to_contain_text(f"; {judged} tensors judged")
    expect(page.locator("#trend figcaption").last).to_have_text(f"Tensors judged {judged}")
    expect(cell(page, "bad")).to_contain_text(f"of {len(rows) // 3} tensors")
    assert set(re.findall(r"(\d+) cases", page.locator("main").inner_text())) == {str(cases)}
    expect(page.locator("#matrix")).to_contain_text(f"{2 * cases} comparisons")


def test_timings_are_sorted_and_only_a_whole_and_right_one_is_the_fastest(visit, faulty):
    timings = faulty.tables["timings"]
    slow = timings[timings["backend"] == "torch"].assign(mode="compiled", forward=0.011)
    timings["forward"] = timings["backend"].map({"numpy": 1e-5, "torch": 2e-3, "bad": 1e-3})
    record = merge([RunData(faulty.manifest, {**faulty.tables, "timings": slow}), faulty])
    timings = record.tables["timings"]
    timings["backward"] = timings["backend"].map({"numpy": math.nan, "torch": 1e-3, "bad": 1e-3})
    change(record, "backend == 'torch' and tensor == 'output'", mode="compiled")
    chart = visit(record).locator(".chart").first
    names = ["torch\nfastest", "torch compiled", "bad\nwrong", "numpy\nno backward pass"]
    assert chart.locator("th[scope=row]").all_inner_texts() == names
    expect(chart.locator("td:last-child")).to_have_text(["3.0 ms", "12 ms", "2.0 ms", "-"])


def test_a_class_report_speaks_of_submissions_and_layers(visit, marks):
    page = visit(marks)
    expect(page.locator("h1")).to_have_text("Failed: 1 of 2 submissions passed every layer.")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["Grades", "Findings", "Environment", "Verdicts"]
    )
    assert not re.search("backend|Agreement|Timings", page.locator("body").inner_text(), re.I)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".hint").first.get_by_role("button", name="Copy").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("Conv2d: the gradient of weight is too small")
    assert "\nSeen in Conv2d(" in copied
    page.locator("#grades td a").first.click()
    expect(page.get_by_role("dialog").locator("summary")).to_contain_text("Conv2d of faulty is")


def test_on_a_phone_a_cut_table_says_so_and_keeps_its_row_names(visit, marks, faulty):
    name = "depthwise_conv_transpose2d"
    for record, holder, first in ((marks, "#grades", "faulty"), (faulty, "#environment", "numpy")):
        page = visit(record, viewport=PHONE)
        expect(page.locator(f"{holder} .cut")).to_have_text(re.compile("^Scroll the table side"))
        frame = page.locator(f"{holder} .wide")
        frame.scroll_into_view_if_needed()
        frame.evaluate("node => node.scrollLeft = node.scrollWidth")
        expect(frame.get_by_role("rowheader", name=first)).to_be_in_viewport(ratio=1)
    row = visit(renamed(faulty, name), viewport=PHONE).get_by_role("rowheader", name=name)
    assert row.evaluate("node => node.scrollWidth <= node.clientWidth")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(visit, faulty, scheme):
    faulty.tables["pairs"]["verdict"] = "differ"
    change(faulty, "backend == 'numpy'", verdict="overflow")
    change(faulty, "backend == 'torch'", verdict="error", known=True, cause="old")
    record = with_manifest(faulty, deciding=["numpy", "torch", "bad"])
    assert visit(changes.after(record, record), color_scheme=scheme).evaluate(LEAST_CONTRAST) >= 4.5


def test_the_page_and_the_terminal_use_plain_words(visit, faulty, faulty_folder):
    change(faulty, "backend == 'bad'", family="one")
    change(faulty, "backend == 'torch' and dtype == 'float64'", verdict="unsupported", message="no")
    page = visit(faulty)
    opened(page, "bad")
    for text in (page.locator("body").inner_text(), terminal.summary_text(faulty, faulty_folder)):
        words = " ".join(text.split())
        assert not re.search(JARGON, words, re.I)
        assert all(part in words for part in ("tests the reference", "size one", "smallest"))


def test_the_whole_of_a_junit_file_has_only_what_jenkins_allows(faulty):
    change(faulty, "backend == 'torch'", verdict="unsupported")
    root = ElementTree.fromstring(junit.render(faulty))
    assert set(root.attrib) <= {"name", "time", "tests", "failures", "errors"}
    assert (root.get("failures"), root[0].get("skipped")) == ("1", "1")


def every_view_opens(page):
    for button in page.locator("#grid button, #matrix button").all()[:8]:
        button.click()
        expect(page.get_by_role("dialog")).to_be_visible()
        page.go_back()
        expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_stopped_run_counts_its_tasks(visit, faulty):
    page = visit(with_manifest(faulty, complete=False, tasks=1000))
    tasks = 2 * faulty.results["case"].nunique()
    expect(page.locator("h1")).to_contain_text(f"Incomplete: {tasks} of 1,000 tasks")
    every_view_opens(page)


@pytest.mark.sweep
def test_a_shard_and_the_joined_shards_have_pages(visit, command, write, tmp_path):
    path = write("m.toml", 'ops = ["relu", "tanh"]\nbackends = ["numpy"]\nfamilies = ["normal"]')
    for k in (1, 2):
        command("matrix", path, "--shard", f"{k}/2", "--out", tmp_path / str(k))
    expect(visit(tmp_path / "1/report.html").locator("#conclusion")).to_contain_text("shard 1/2")
    command("report", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "whole")
    page = visit(tmp_path / "whole/report.html")
    expect(page.locator("#grid tbody th")).to_have_text(["relu", "tanh"])
    every_view_opens(page)


@pytest.mark.sweep
def test_a_benchmark_has_a_page(visit, needs, command, tmp_path):
    needs("torch")
    command("bench", "relu", "--backend", "numpy,torch", "--out", tmp_path / "run")
    page = visit(tmp_path / "run/report.html")
    expect(page.locator(".chart").first).to_contain_text("benchmark")
    expect(page.locator(".chart th[scope=row]").first).to_contain_text("torch")
    every_view_opens(page)


@pytest.mark.sweep
def test_the_whole_catalogue_has_a_page(visit, needs, tmp_path):
    needs("torch")
    options = {"backend": ["numpy", "torch"], "dtype": "float32", "family": ["normal", "huge"]}
    rows = xgrad.compare("all", out=tmp_path / "run", **options).results
    page = visit(tmp_path / "run/report.html")
    expect(page.locator("#grid tbody tr")).to_have_count(rows["op"].nunique())
    expect(page.locator(".cut").first).to_contain_text("down for more rows")
    every_view_opens(page)
    page.get_by_role("searchbox").fill(rows["case"].iloc[-1])
    expect(page.locator("#grid tbody th")).to_have_text([rows["op"].iloc[-1]])
    last = store.read(tmp_path / "run").findings[-1]
    page = visit(tmp_path / "run/report.html", f"#finding={last.id}")
    expect(page.locator(".entry[open] summary")).to_be_in_viewport()
