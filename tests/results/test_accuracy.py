"""How accurate a pass is, and a loss of accuracy between two runs."""

from pathlib import Path

import numpy as np
import pytest

import xgrad
from xgrad._cli.app import app
from xgrad._results import changes

torch = pytest.importorskip("torch")

SOFTMAXES = """
import torch

def once(input, *, dim=-1):
    e = (input.float() - input.float().amax(dim, keepdim=True).detach()).exp()
    return (e / e.sum(dim, keepdim=True)).to(input.dtype)

def reordered(input, *, dim=-1):
    return once(input.flip(dim), dim=dim).flip(dim)

def stepwise(input, *, dim=-1):
    e = (input - input.amax(dim, keepdim=True).detach()).exp()
    return e / e.sum(dim, keepdim=True)
"""


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def checked(wide=True, flipped=False, **options):
    """Check a bfloat16 kernel that rounds once, or else at each step."""

    def kernel(x):
        h = x.float() if wide else x
        squares = (h * h).flip(-1) if flipped else h * h
        return (h * torch.rsqrt(squares.mean(-1, keepdim=True) + 1e-5)).to(x.dtype)

    x = torch.randn(16, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    return xgrad.check(kernel, x, reference=rms_norm, **options)


def losses(old, new):
    rows = changes.after(new._record, old._record).tables["changes"]
    return rows[rows["change"] == changes.LESS_ACCURATE]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Stored runs of the softmax kernels in bfloat16, all under one label."""
    root = tmp_path_factory.mktemp("softmaxes")
    (root / "k.py").write_text(SOFTMAXES)
    ways = [("once", 0), ("reordered", 1), ("stepwise", 0), ("stepwise", 1)]
    return {
        (name, seed): xgrad.compare(
            "softmax",
            impl=f"mine={root / 'k.py'}:{name}",
            dtype="bfloat16",
            family="normal",
            seed=seed,
            out=root / f"{name}-{seed}",
        )
        for name, seed in ways
    }


def test_a_kernel_that_rounds_once_has_the_best_error():
    once, stepwise = checked(), checked(wide=False)
    assert list(once.results["error_ratio"]) == pytest.approx([1, 1], abs=0.01)
    assert list(once.results["elements"]) == [16 * 64] * 2
    assert (stepwise.results["error_ratio"] > 1.3).all()
    for view in (str(stepwise), stepwise._repr_html_()):
        assert "error/best" in view
        assert f"{stepwise.results['error_ratio'][0]:.2f}" in view


def test_the_grid_gives_each_backends_median(compared):
    run = compared["stepwise", 0]
    median = run.results.query("backend == 'mine' and resolution < 1")["error_ratio"].median()
    (line,) = (line for line in str(run).splitlines() if line.startswith("mine"))
    assert f"{median:.2f}" in line.split()


def test_rounding_at_each_step_is_shown_between_two_checks_and_does_not_fail(capsys):
    checked(out="old"), checked(wide=False, out="new")
    assert not app(["diff", "old", "new", "--out", "diff"], standalone_mode=False)
    assert xgrad.load("diff").ok
    pages = (Path("diff", name).read_text() for name in ("summary.md", "report.html"))
    for view in (capsys.readouterr().out, str(xgrad.load("diff")), *pages):
        assert "less accurate" in view
        assert "kernel on torch: error/best 1.00 → " in view


@pytest.mark.parametrize("seed", [0, 1])
def test_it_is_shown_between_two_comparisons_and_a_gain_is_not(compared, seed):
    rows = losses(compared["once", 0], compared["stepwise", seed])
    assert set(rows["backend"]) == {"mine"}
    assert not rows["fails"].any()
    assert losses(compared["stepwise", seed], compared["once", 0]).empty


def test_it_is_shown_since_a_baseline(compared):
    assert not app(["accept", str(compared["once", 0].folder)], standalone_mode=False)
    Path("k.py").write_text(SOFTMAXES)
    run = xgrad.compare("softmax", impl="mine=k.py:stepwise", dtype="bfloat16", family="normal")
    assert run.ok
    assert set(run.changes["change"]) == {"less accurate"}


def test_another_seed_or_order_is_no_loss_in_a_comparison(compared):
    for one, other in [(("once", 0), ("reordered", 1)), (("stepwise", 0), ("stepwise", 1))]:
        assert losses(compared[one], compared[other]).empty
        assert losses(compared[other], compared[one]).empty


@pytest.mark.parametrize("wide", [True, False])
def test_nor_is_it_in_a_check(wide):
    first = checked(wide)
    for other in (checked(wide, flipped=True), checked(wide, seed=1), checked(wide, seed=2)):
        assert losses(first, other).empty
        assert losses(other, first).empty


def test_the_luck_of_one_element_is_no_loss():
    x = torch.randn(1000, generator=torch.Generator().manual_seed(0))

    def summed(seed):
        order = torch.randperm(len(x), generator=torch.Generator().manual_seed(seed))
        return xgrad.check(lambda x: x[order].sum(), x, reference=np.sum, derivative="none")

    runs = sorted(map(summed, range(20)), key=lambda run: run.results["error_ratio"][0])
    best, worst = runs[0], runs[-1]
    assert worst.results["error_ratio"][0] > 4 * best.results["error_ratio"][0]
    assert losses(best, worst).empty


@pytest.mark.parametrize(
    ("function", "values", "words"),
    [
        (lambda x: 0 * x, [1.0, 2.0], "is zero, as it should be"),
        (lambda x: 2 * x, [np.nan, np.inf], "is NaN or infinite everywhere, as it should be"),
        (lambda x: 2 * x, [np.inf, -np.inf], "is infinite everywhere, as it should be"),
        (lambda x: 2 * x, [np.nan, 0.0], "rules out no relative error"),
    ],
)
def test_a_pass_with_no_resolution_says_what_the_true_values_are(function, values, words):
    run = xgrad.check(function, torch.tensor(values), reference=function, derivative="none")
    assert words in str(run)
