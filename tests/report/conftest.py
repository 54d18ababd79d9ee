"""Real runs with planted faults, and a real browser to open their reports in."""

import copy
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

def fn(input, *, dim=-1, dtype=None):
    return torch.softmax(input * 1.01, dim, dtype=dtype)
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

    def visit(report, address="", **options):
        if not isinstance(report, os.PathLike):
            text, report = render(report), tmp_path / f"{next(numbers)}.html"
            report.write_text(text, "utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.startswith(report.as_uri()) or problems.append(r.url))
        page.goto(report.as_uri() + address)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def page(visit, faulty_folder):
    return visit(faulty_folder / "report.html")


@pytest.fixture(scope="session")
def model_folders(tmp_path_factory, needs):
    """Real runs on a small model: against a right port, a wrong one, and itself in bfloat16."""
    needs("torch")
    import torch

    nn, functional = torch.nn, torch.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 12)
            self.out, self.act, self.norm = nn.Linear(12, 8), nn.GELU(), nn.LayerNorm(8)

        def forward(self, x):
            return self.norm(x + self.out(self.down(self.act(self.up(x)))))

    class Fused(Block):
        """Multiplies two weights together, and so never holds the output of ``down``."""

        def forward(self, x):
            weight, bias = self.out.weight @ self.down.weight, self.out(self.down.bias)
            return self.norm(x + functional.linear(self.act(self.up(x)), weight, bias))

    torch.manual_seed(0)
    original, right = (nn.Sequential(*(kind() for _ in range(4))) for kind in (Block, Fused))
    right.load_state_dict(original.state_dict())
    wrong = copy.deepcopy(right)
    for block in wrong[1:]:
        block.act.approximate = "tanh"
    wrong[2].norm.eps = 1e-2
    x, root = torch.randn(6, 8), tmp_path_factory.mktemp("models")
    xgrad.compare_models(original, right, x, out=root / "right")
    xgrad.compare_models(original, wrong, x, out=root / "wrong")
    half = copy.deepcopy(original[:1]).bfloat16()
    xgrad.compare_models(original[:1], half, x, derivative="none", out=root / "half")
    return root
