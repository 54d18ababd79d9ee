"""Models in a matrix file."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import xgrad
from xgrad._matrix.configuration import read_matrix

MODELS = """
import copy, os, pathlib, signal, time

HERE = pathlib.Path(__file__).parent
FAULT = (HERE / "fault").read_text()

def net():
    import torch
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 8))

def port():
    model = net()
    model[1].approximate = "tanh" if FAULT == "gelu" else "none"
    return model

def frail():
    return dies() if FAULT == "die" else net()

def dies():
    os.kill(os.getpid(), signal.SIGKILL)

def raises():
    raise RuntimeError("no checkpoint")

def hangs():
    (HERE / "pid").write_text(str(os.getpid()))
    while (HERE / "hold").exists():
        time.sleep(0.05)
    raises()
"""


def model(name, original="net", port="port"):
    return (
        f'[[model]]\nname = "{name}"\noriginal = "nets.py:{original}"\n'
        f'port = "nets.py:{port}"\ninputs = "x.npy"\n'
    )


@pytest.fixture(autouse=True)
def _files(kernel, write):
    write("nets.py", MODELS)
    np.save("x.npy", np.random.default_rng(0).normal(size=(12, 8)).astype("f"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (model("a") * 2, "model 2: it needs a name of its own"),
        (model("a").replace("inputs", "#"), "model 1: the key inputs is missing"),
        (model("a").replace("x.npy", "y.npy"), "there is no file"),
        (model("a") + 'precison = "tf32"', "Did you mean 'precision'"),
        ('ops = "relu"\n' + model("relu"), "has the name of one of the ops"),
        ('ops = "relu"\nimpls = "port=kernel.py:f"\n' + model("a"), "models have the label port"),
        ('dtypes = "bfloat16"\n' + model("a"), "dtypes holds only for ops"),
        (model("a") + '[[include]]\nmodes = "compiled"', "it names no ops"),
    ],
)
def test_a_bad_table_is_refused(write, text, message):
    with pytest.raises(xgrad.UsageError, match=message):
        read_matrix(write("m.toml", text), {})


def test_the_plan_has_each_model_in_one_shard(xg, write, tmp_path, monkeypatch):
    write("m.toml", model("first") + model("second") + 'precision = "TF32"')
    monkeypatch.chdir(tmp_path.parent)
    plans = [xg("matrix", tmp_path / "m.toml", "--plan", "--shard", f"{k}/2")[1] for k in (1, 2)]
    assert [("first" in text, "second" in text) for text in plans] == [(1, 0), (0, 1)]
    assert f"{tmp_path}/x.npy reverse tf32 1 model," in plans[1]
    assert "cases" not in plans[0]


@pytest.mark.sweep
def test_a_crash_and_an_exception_are_rows_beside_the_ops(xg, write):
    ops = 'ops = "relu"\nbackends = "numpy"\ndtypes = "float32"\nfamilies = "normal"\n'
    write("m.toml", ops + model("a", "dies") + model("b", "raises"))
    assert [xg("matrix", "m.toml", "--shard", f"{k}/2", "--out", k)[0] for k in (1, 2)] == [1, 1]
    assert xg("report", 1, 2, "--out", "whole")[0] == 1
    rows = xgrad.load("whole").results.set_index("op")
    assert (rows.loc["a", "verdict"], rows.loc["b", "verdict"]) == ("crash", "error")
    assert "no checkpoint" in rows.loc["b", "message"]
    assert set(rows.loc["relu", "verdict"]) == {"agree"}
    assert "no checkpoint" in Path("2/logs/port.b.worker.log").read_text()


@pytest.mark.sweep
def test_a_hang_is_a_row_and_its_log_says_where(xg, write):
    write("hold", "")
    write("m.toml", "timeout = 15\n" + model("a", "hangs"))
    assert xg("matrix", "m.toml", "--out", "run")[0] == 1
    assert list(xgrad.load("run").results["verdict"]) == ["timeout"]
    assert "in hangs" in Path("run/logs/port.a.worker.log").read_text()


@pytest.mark.sweep
def test_a_killed_run_leaves_no_process_and_resumes(xg, write, has_ended):
    write("hold", "")
    write("m.toml", model("a", "dies") + model("b", "hangs"))
    with subprocess.Popen([sys.executable, "-m", "xgrad", "matrix", "m.toml", "--out", "r"]) as run:
        while not (Path("pid").exists() and Path("pid").read_text()):
            assert run.poll() is None
            time.sleep(0.05)
        child = psutil.Process(int(Path("pid").read_text()))
        run.kill()
    deadline = time.monotonic() + 30
    while not has_ended(child):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    Path("hold").unlink()
    write("nets.py", MODELS + "\n")
    with pytest.raises(xgrad.UsageError, match=r"the file nets\.py has changed"):
        xg("matrix", "m.toml", "--out", "r", "--resume")
    write("nets.py", MODELS)
    assert xg("matrix", "m.toml", "--out", "r", "--resume")[0] == 1
    assert list(xgrad.load("r").results["verdict"]) == ["crash", "error"]


@pytest.mark.sweep
def test_an_accepted_crash_is_fixed_once_the_model_runs(needs, xg, kernel, write, tmp_path):
    needs("torch")
    write("m.toml", model("a", "frail"))
    kernel("die")
    assert xg("matrix", "m.toml", "--out", "monday")[0] == 1
    assert xg("accept", "monday")[0] == 0
    kernel("")
    script = (
        "import sys; from xgrad._cli.app import app\n"
        "line = 'matrix m.toml --out tuesday --against monday'.split()\n"
        "print(int(app(line, standalone_mode=False)), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[-1] == "0 False"
    assert set(xgrad.load("tuesday").changes["change"]) == {"fixed"}
    assert "No longer fails" in xg("accept", "tuesday")[1]


@pytest.mark.sweep
def test_a_wrong_layer_is_new_and_then_known(needs, xg, kernel, write):
    needs("torch")
    write("m.toml", model("a"))
    assert xg("matrix", "m.toml", "--out", "monday")[0] == 0
    kernel("gelu")
    status, _ = xg("matrix", "m.toml", "--out", "tuesday", "--against", "monday")
    assert (status, xgrad.load("tuesday").first_divergence) == (1, "1")
    command = "xgrad compare-models nets.py:net nets.py:port --inputs x.npy"
    assert command in xg("diff", "monday", "tuesday")[1]
    assert (xg("diff", "monday", "tuesday")[0], xg("diff", "tuesday", "monday")[0]) == (1, 0)
    assert xg("accept", "tuesday")[0] == 0
    assert xg("matrix", "m.toml", "--out", "wednesday")[0] == 0
