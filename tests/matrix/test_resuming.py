"""Nothing is lost, whatever stops a matrix."""

import json
import os
import resource
import subprocess
import sys
import time

import pytest
from pandas.testing import assert_frame_equal

import xgrad


def assert_same(one, other):
    for name in ("results", "pairs"):
        assert_frame_equal(getattr(xgrad.load(one), name), getattr(xgrad.load(other), name))


def lines(folder):
    journal = folder / "journal.txt"
    return journal.read_bytes().count(b"\n") if journal.exists() else 0


@pytest.fixture
def held(kernel, tmp_path):
    """A matrix in another process, which its kernel holds up about halfway."""
    kernel("bad")
    (tmp_path / "hold").touch()
    words = [
        sys.executable,
        "-m",
        "xgrad",
        "matrix",
        "matrix.toml",
        "--seed",
        "0,1",
        "--out",
        "run",
    ]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        while not lines(tmp_path / "run"):
            assert process.poll() is None
            time.sleep(0.05)
        yield process
        process.kill()


@pytest.fixture
def killed(held, tmp_path):
    held.kill()
    held.wait()
    (tmp_path / "hold").unlink()
    return lambda *more: ("matrix", "matrix.toml", "--seed", "0,1", *more)


def test_after_a_kill_the_rows_load_and_resuming_gives_the_same_table(killed, xg, tmp_path):
    done, stopped = lines(tmp_path / "run"), xgrad.load("run")
    assert 0 < len(stopped.results) == 4 * done < 4 * 112
    assert not stopped.ok
    with (tmp_path / "run/journal.txt").open("ab") as journal:
        journal.write(b'50 {"results":[["relu","torn')
    assert xg("report", "run", "--out", "before")[0] == 3
    assert xg(*killed("--out", "whole"))[0] == 1
    assert xg("report", "run", "whole", "--out", "both")[0] == 1
    assert json.loads((tmp_path / "both/run.json").read_text())["tasks"] == 112
    assert xg(*killed("--out", "run", "--resume"))[0] == 1
    assert_same("run", "whole")
    # Only the first case is timed, and its seconds show that it was not run again.
    assert_frame_equal(xgrad.load("run").timings.head(len(stopped.timings)), stopped.timings)
    status, text = xg(*killed("--out", "run", "--resume"))
    assert status == 1
    assert "nothing was run" in text


def test_a_finished_run_is_not_taken_for_tonight_s(kernel, xg):
    assert xg("matrix", "matrix.toml", "--resume")[0] == 0
    kernel("bad")
    assert xg("matrix", "matrix.toml", "--resume")[0] == 1


def test_shards_of_another_kernel_do_not_make_a_whole(kernel, xg, tmp_path):
    xg("matrix", "matrix.toml", "--shard", "1/2", "--out", 1)
    with (tmp_path / "kernel.py").open("a") as source:
        source.write("# edited")
    xg("matrix", "matrix.toml", "--shard", "2/2", "--out", 2)
    status, text = xg("report", 1, 2)
    assert status == 3
    assert "the shards differ in the file kernel.py" in text


def test_a_run_under_way_is_neither_resumed_nor_overwritten(held, xg):
    for option in ("--resume", "--overwrite"):
        with pytest.raises(xgrad.UsageError, match="still under way"):
            xg("matrix", "matrix.toml", "--seed", "0,1", "--out", "run", option)


def test_resuming_under_a_change_is_refused_with_the_reason(killed, xg, write, tmp_path):
    def refused(reason, *more):
        with pytest.raises(xgrad.UsageError, match=f"cannot resume run: .*{reason}"):
            xg(*killed("--out", "run", "--resume", *more))

    before = (tmp_path / "run/journal.txt").read_bytes()
    refused("dtypes lost float64", "--dtype", "float32")
    refused("shard was 1/1 and is 1/2", "--shard", "1/2")
    manifest = tmp_path / "run/run.json"
    original, content = manifest.read_text(), json.loads(manifest.read_text())
    content["environments"][0]["backends"]["mine"]["version"] = "0.1"
    manifest.write_text(json.dumps(content))
    refused("mine was 0.1 and is")
    manifest.write_text(original)
    source = (tmp_path / "kernel.py").read_text()
    write("kernel.py", source + "# edited")
    refused("the file kernel.py has changed")
    write("kernel.py", source)
    assert (tmp_path / "run/journal.txt").read_bytes() == before
    write("matrix.toml", '# Only its spelling differs.\nIMPLS = "mine=kernel.py:f"\nops = "ReLU"')
    assert xg(*killed("--out", "run", "--resume"))[0] == 1


def test_a_full_disk_stops_the_run_and_loses_nothing(kernel, command, xg):
    def cramped():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    # Python would keep bytecode that was cut short, and fail on it later.
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    done = command("matrix", "matrix.toml", preexec_fn=cramped, env=variables)
    assert done.returncode == 3
    assert "finished rows are kept" in done.stderr
    assert "Traceback" not in done.stderr
    folder = done.stderr.split()[-1]
    assert len(xgrad.load(folder).results) > 40
    assert xg("matrix", "matrix.toml", "--resume")[0] == 0
    assert xg("matrix", "matrix.toml", "--out", "whole")[0] == 0
    assert_same(folder, "whole")


def test_a_kernel_that_meets_a_full_disk_gets_no_verdict(write, xg):
    write("kernel.py", "import numpy\ndef f(x):\n    open('/dev/full', 'wb', 0).write(b'code')")
    assert xg("matrix", "matrix.toml", "--out", "run")[0] == 3
    assert xgrad.load("run").results.empty


def test_deaths_before_the_stop_still_count(kernel, xg, tmp_path, monkeypatch):
    kernel("die")
    assert xg("matrix", "matrix.toml", "--out", "whole")[0] == 1
    with monkeypatch.context() as patch:
        patch.setattr("xgrad._results.writer.RunWriter.finish", lambda *_: open("/dev/full/x"))  # noqa: PTH123, SIM115
        assert xg("matrix", "matrix.toml", "--out", "run")[0] == 3
    journal = tmp_path / "run/journal.txt"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:3]))
    xg("matrix", "matrix.toml", "--out", "run", "--resume")
    assert_same("run", "whole")


def test_shards_merge_to_the_whole_and_a_missing_one_is_told(kernel, xg):
    kernel("bad")
    xg("matrix", "matrix.toml", "--out", "whole")
    for k in (1, 2, 3):
        assert xg("matrix", "matrix.toml", "--shard", f"{k}/3", "--out", k)[0] in (0, 1)
    status, text = xg("report", 1, 3, "--out", "some")
    assert status == 3
    assert "missing shard 2/3" in text
    assert xg("report", "some", 2, "--out", "all")[0] == 1
    columns = ["case", "dtype", "backend", "tensor", "verdict", "error"]
    merged, whole = (xgrad.load(k).results[columns].sort_values(columns) for k in ("all", "whole"))
    assert_frame_equal(merged.reset_index(drop=True), whole.reset_index(drop=True))
