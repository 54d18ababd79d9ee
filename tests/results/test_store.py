import json

import pandas as pd
import pytest

import xgrad
from xgrad._results import frames, store
from xgrad._results.rows import Result, TaskRows
from xgrad._results.writer import Destination, claimed

CONTRACT = """op case seed family shapes params backend version device dtype mode derivative binding
tensor verdict known error excess resolution message"""


@pytest.fixture
def run(tmp_path):
    return xgrad.compare("relu", backend="numpy", family="normal", out=tmp_path / "run")


def test_a_folder_holds_the_tables_that_were_returned(run):
    loaded = xgrad.load(run.folder)
    assert loaded.ok
    assert set(CONTRACT.split()) <= set(loaded.results)
    for name in ("results", "pairs", "timings"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(run, name))
        pd.testing.assert_frame_equal(
            pd.read_parquet(run.folder / f"{name}.parquet"), getattr(run, name)
        )
        assert len(pd.read_csv(run.folder / f"{name}.csv")) == len(getattr(run, name))


def test_the_format_and_the_environment_are_stored(run):
    manifest = json.loads((run.folder / "run.json").read_text())
    (environment,) = manifest["environments"]
    assert manifest["format"] == 2
    assert environment["seeds"] == [0]
    assert environment["cpu"]
    assert environment["backends"]["numpy"]["version"]


def test_a_run_is_overwritten_only_on_request_and_other_files_stay(run):
    (run.folder / "logs").mkdir()
    (run.folder / "logs/train.log").write_text("mine")
    options = {"backend": "numpy", "family": "ties", "out": run.folder}
    with pytest.raises(xgrad.UsageError, match="already holds a run"):
        xgrad.compare("relu", **options)
    assert set(xgrad.load(run.folder).results["family"]) == {"normal"}
    xgrad.compare("relu", **options, overwrite=True)
    assert set(xgrad.load(run.folder).results["family"]) == {"ties"}
    assert (run.folder / "logs/train.log").read_text() == "mine"


def test_a_torn_last_line_costs_only_itself(run, tmp_path):
    folder, manifest = tmp_path / "killed", store.read(run.folder).manifest
    with claimed(Destination(folder), manifest) as writer:
        for number, row in enumerate(run.results.head(3).to_dict("records")):
            writer.append(number, frames.rows_of(TaskRows([Result(**row)])))
    journal = folder / "journal.txt"
    journal.write_bytes(journal.read_bytes()[:-20])
    pd.testing.assert_frame_equal(xgrad.load(folder).results, run.results.head(2))
    assert not xgrad.load(folder).ok


def test_a_spreadsheet_gets_no_formula_and_parquet_the_exact_text(tmp_path):
    spec = xgrad.spec(inputs={"x": "3"}, name="=1+1")(lambda x: 2 * x)
    xgrad.compare(spec, backend="numpy", family="normal", out=tmp_path)
    assert set(pd.read_csv(tmp_path / "results.csv")["op"]) == {"'=1+1"}
    assert set(xgrad.load(tmp_path).results["op"]) == {"=1+1"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.json", '{"format": 99}', "upgrade xgrad"),
        ("run.json", "{", "is damaged"),
        ("run.json", "[]", "is damaged"),
        ("results.parquet", "junk", "is damaged"),
    ],
)
def test_an_unreadable_run_is_explained(run, name, text, message):
    (run.folder / name).write_text(text)
    with pytest.raises(xgrad.UsageError, match=message):
        xgrad.load(run.folder)


def test_merging_keeps_each_row_once(run, command, tmp_path):
    other = xgrad.compare(
        "relu", backend="numpy", family=["normal", "ties"], out=tmp_path / "other"
    )
    assert command("report", "run", "other", "--out", "both").returncode == 0
    assert len(xgrad.load(tmp_path / "both").results) == len(other.results) > len(run.results)
    assert command("report", "both", "--out", "both", "--overwrite").returncode == 2
    assert xgrad.load(tmp_path / "both").ok
