"""What each released format stored still opens, whole. The folders in formats/ never change."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import xgrad
from xgrad._cli.app import app
from xgrad._results import known, manifest

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture(params=range(1, max(manifest.FORMAT, known.FORMAT) + 1), autouse=True)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMATS / str(request.param), tmp_path / "stored"))


def assert_holds(table, path):
    """Later formats may add columns."""
    kinds = table.dtypes.to_dict()
    blank = {name: [""] for name, kind in kinds.items() if kind == "float64"}
    written = pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values=blank)
    assert_frame_equal(table[written.columns], written, check_index_type=False)


@pytest.mark.parametrize("name", ["results", "pairs", "timings", "statistics", "changes"])
def test_a_finished_run_has_all_its_rows(name):
    assert_holds(getattr(xgrad.load("finished"), name), f"finished/{name}.csv")


def test_a_stopped_run_has_all_its_rows():
    assert_holds(xgrad.load("stopped").results, "stopped.csv")


def test_a_stored_run_is_reported_with_its_scripts():
    assert app(["report", "finished", "--out", "again"], standalone_mode=False) == 1
    assert "1.01 times" in Path("again/report.html").read_text()
    assert list(Path("again/repro").glob("*.py"))


def test_a_matrix_and_its_baseline_mean_what_they_did():
    assert not app(["matrix", "matrix.toml", "--out", "tonight"], standalone_mode=False)
    assert xgrad.load("tonight").results["known"].any()
    Path("kernel.py").write_text("import numpy\ndef f(x):\n    raise NotImplementedError")
    app(["matrix", "matrix.toml", "--out", "refusing"], standalone_mode=False)
    assert "unjudged" in set(xgrad.load("refusing").changes["change"])
