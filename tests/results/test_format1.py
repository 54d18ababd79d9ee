"""A run and a baseline of release 0.1, with one kernel for each kind of fault."""

import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import xgrad
from xgrad._cli.app import app

STORED = Path(__file__).parents[1] / "tables" / "formats" / "1-faults"
ROW = ["backend", "case", "tensor"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The stored run, and the same matrix run today against the stored baseline."""
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("format1") / "stored")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert not app(["matrix", "matrix.toml", "--out", "today"], standalone_mode=False)
    return xgrad.load(folder / "accepted"), xgrad.load(folder / "today")


def failures(run, columns):
    rows = run.results[run.results["verdict"].isin(["mismatch", "error", "crash"])]
    return rows.sort_values(ROW, ignore_index=True)[[*ROW, *columns]]


def test_the_baseline_covers_the_same_rows(runs):
    then, now = (failures(run, ["verdict", "known", "cause"]) for run in runs)
    assert then["cause"].nunique() == 9
    assert_frame_equal(now, then)
    assert runs[1].changes.empty


def test_stored_messages_become_the_reasons_of_today(runs):
    assert_frame_equal(*(failures(run, ["reason", "detail", "got", "expected"]) for run in runs))


def test_the_baseline_covers_no_other_fault(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    source = Path("kernels.py").read_text()
    for old, new in [("np.nan", "np.inf"), ("[None]", "[..., None]"), ("no kernel", "no memory")]:
        source = source.replace(old, new)
    Path("kernels.py").write_text(source.replace("os._exit(3)", "raise KeyError"))
    assert app(["matrix", "matrix.toml", "--out", "today"], standalone_mode=False) == 1
    rows = failures(xgrad.load("today"), ["known"])
    assert set(rows.loc[~rows["known"], "backend"]) == {"nan", "shape", "raises", "exits"}


def test_what_it_did_not_measure_is_blank(runs):
    assert runs[0].results["error_ratio"].isna().all()
    assert not runs[0].results["elements"].any()
