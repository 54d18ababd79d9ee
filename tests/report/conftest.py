"""A real run with a planted fault, and a real browser to open its report in."""

import itertools
import os
import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

import xgrad
from xgrad._report.page import render
from xgrad._results import store

FAULTY = """
import torch

def fn(input, *, dim=-1):
    return torch.softmax(input * 1.01, dim)
"""


@pytest.fixture(scope="session")
def faulty_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("faulty")
    (root / "faulty.py").write_text(FAULTY)
    xgrad.compare(
        "softmax",
        backend=["numpy", "torch"],
        impl=f"bad={root / 'faulty.py'}:fn",
        family="normal",
        out=root / "run",
    )
    return root / "run"


@pytest.fixture
def faulty(faulty_folder):
    """The run's record, which a test may change."""
    return store.read(faulty_folder)


# Playwright keeps an event loop running, which should not outlast the module that needs it.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)  # For a busy machine.
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        except Error as error:
            reason = f"no browser; run `playwright install chromium` ({error.message})"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report, or a record's. Any error, policy violation or request fails the test."""
    contexts, problems, numbers = [], [], itertools.count()

    def visit(report, **options):
        if not isinstance(report, os.PathLike):
            text, report = render(report), tmp_path / f"{next(numbers)}.html"
            report.write_text(text, "utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url == report.as_uri() or problems.append(r.url))
        page.goto(report.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not problems
