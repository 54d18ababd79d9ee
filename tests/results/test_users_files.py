"""xgrad replaces or deletes only the files that it wrote for the run in a folder."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import xgrad
from xgrad._cli.app import app

QUICK = {"backend": "numpy", "family": "normal", "dtype": "float64"}
FORMAT_1 = Path(__file__).parents[1] / "tables" / "formats" / "1"
MATRIX = 'ops = "relu"\nbackends = "numpy"\nfamilies = "normal"\ndtypes = "float64"'


@pytest.fixture(autouse=True)
def _in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("matrix.toml").write_text(MATRIX)


def xg(*words):
    return app(list(words), standalone_mode=False) or 0


def plant(*names):
    for name in names:
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_text(f"my {name}")


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


COMMANDS = {
    "compare": ["compare", "relu", "--backend", "numpy", "--overwrite"],
    "fuzz": ["fuzz", "relu", "--backend", "numpy", "--seconds", "1", "--overwrite"],
    "bench": ["bench", "relu", "--backend", "numpy", "--overwrite"],
    "matrix": ["matrix", "matrix.toml", "--overwrite"],
    "resume": ["matrix", "matrix.toml", "--resume"],
    "report": ["report", str(FORMAT_1 / "finished"), "--overwrite"],
    "diff": ["diff", *[str(FORMAT_1 / "finished")] * 2, "--overwrite"],
    "grade": ["grade", str(FORMAT_1 / "kernel.py"), "--overwrite"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_folder_with_no_run_is_refused_and_every_clash_is_named(name):
    clashes = ["journal.txt", "results.csv", "summary.md", "run.json"]
    plant(*clashes, "grades.csv")
    before = contents()
    with pytest.raises(xgrad.UsageError) as refusal:
        xg(*COMMANDS[name], "--out", "out")
    assert all(clash in str(refusal.value) for clash in clashes)
    assert ("grades.csv" in str(refusal.value)) == (name == "grade")
    assert contents() == before


@pytest.mark.parametrize("text", ["", "Monday: it rained"])
def test_resuming_leaves_a_journal_of_the_users(text):
    Path("out").mkdir()
    Path("out/journal.txt").write_text(text)
    with pytest.raises(xgrad.UsageError, match=r"journal\.txt"):
        xg("matrix", "matrix.toml", "--resume", "--out", "out")
    assert contents() == {Path("out/journal.txt"): text.encode()}


def test_overwriting_leaves_what_the_run_never_wrote():
    xgrad.compare("relu", **QUICK, out="out")
    plant(*(mine := ["grades.csv", "logs/mine.worker.log", "repro/relu-numpy-1.py"]))
    xgrad.compare("relu", **QUICK, out="out", overwrite=True)
    assert [Path("out", name).read_text() for name in mine] == [f"my {name}" for name in mine]


def test_a_finished_run_has_no_journal_so_one_beside_it_is_the_users():
    xgrad.compare("relu", **QUICK, out="out")
    plant("journal.txt")
    with pytest.raises(xgrad.UsageError, match=r"journal\.txt"):
        xgrad.compare("relu", **QUICK, out="out", overwrite=True)
    assert xgrad.load("out").ok


def test_a_file_that_was_edited_is_kept_under_another_name():
    xgrad.compare("relu", **QUICK, out="out")
    plant("summary.md")
    xgrad.compare("relu", **QUICK, out="out", overwrite=True)
    assert [path.read_text() for path in Path("out").glob("*edited*")] == ["my summary.md"]
    assert "Passed" in Path("out/summary.md").read_text()


def test_a_stopped_run_does_not_own_the_files_that_it_has_yet_to_write(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("xgrad._report.page.render", lambda _: Path("/dev/full/x").read_text())
        assert xg("matrix", "matrix.toml", "--out", "out") == 3
    plant("results.csv")
    for option in ("--resume", "--overwrite"):
        with pytest.raises(xgrad.UsageError, match=r"results\.csv"):
            xg("matrix", "matrix.toml", option, "--out", "out")
    Path("out/results.csv").unlink()
    assert xg("matrix", "matrix.toml", "--resume", "--out", "out") == 0


@pytest.mark.parametrize("stored", ["finished", "stopped"])
def test_a_run_of_the_first_format_is_replaced_without_the_users_files(stored):
    shutil.copytree(FORMAT_1 / stored, "out")
    plant("grades.csv", "logs/other.worker.log", "logs/mine.worker.log")
    assert xgrad.compare("relu", **QUICK, out="out", overwrite=True).ok
    assert not list(Path("out").rglob("*edited*"))
    assert Path("out/grades.csv").read_text() == "my grades.csv"
    assert [path.name for path in Path("out/logs").iterdir()] == ["other.worker.log"]


def test_a_run_cannot_list_a_file_outside_its_folder():
    xgrad.compare("relu", **QUICK, out="out")
    manifest = json.loads(Path("out/run.json").read_text())
    manifest["files"] |= {"../matrix.toml": "", str(Path("matrix.toml").absolute()): ""}
    Path("out/run.json").write_text(json.dumps(manifest))
    xgrad.compare("relu", **QUICK, out="out", overwrite=True)
    assert Path("matrix.toml").read_text() == MATRIX


def test_each_student_has_a_log_of_their_own():
    names = ["a b", "a-b", "a?b", "a%3Fb"]
    for name in names:
        Path(f"{name}.py").write_text(f"print({name!r})")
    plant("logs/a-b.worker.log")
    xg("grade", *(f"{name}.py" for name in names), "--out", "out")
    first_lines = [path.read_text().splitlines()[0] for path in Path("out/logs").iterdir()]
    assert sorted(first_lines) == sorted([*names, "my logs/a-b.worker.log"])


@pytest.mark.parametrize("names", [["results"], ["results", "evidence"], ["timings"]])
def test_a_table_that_has_lost_rows_is_not_read(names):
    xgrad.compare("relu", **QUICK, out="out")
    for name in names:
        pd.read_parquet(f"out/{name}.parquet")[:-1].to_parquet(f"out/{name}.parquet")
    with pytest.raises(xgrad.UsageError, match=rf"{names[0]}\.parquet is damaged: it has \d+ rows"):
        xg("report", "out")


def test_nor_is_one_of_the_first_format():
    shutil.copytree(FORMAT_1 / "finished", "out")
    results = pd.read_parquet("out/results.parquet")
    results[results["verdict"] == "agree"].to_parquet("out/results.parquet")
    with pytest.raises(xgrad.UsageError, match="is damaged"):
        xgrad.load("out")


def test_a_baseline_that_is_named_must_be_there():
    Path("baseline.toml").write_text("format = 1")
    with pytest.raises(xgrad.UsageError, match=r"no baseline baselin\.toml. Did you mean baseline"):
        xgrad.compare("relu", **QUICK, baseline="baselin.toml")
    Path("matrix.toml").write_text(MATRIX + '\nbaseline = "gone.toml"')
    with pytest.raises(xgrad.UsageError, match=r"no baseline gone\.toml"):
        xg("matrix", "matrix.toml")


def test_a_shard_is_compared_only_with_the_same_shard():
    for name, shard in (("whole", "1/1"), ("first", "1/2"), ("second", "2/2")):
        assert xg("matrix", "matrix.toml", "--shard", shard, "--out", name) == 0
    pairs = ["whole first", "first whole", "first second", "first first", "whole whole"]
    assert [xg("diff", *pair.split()) for pair in pairs] == [3, 3, 3, 0, 0]
    assert xg("diff", str(FORMAT_1 / "stopped"), "whole") == 3
