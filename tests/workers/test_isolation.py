"""Whatever a kernel does costs one case, and no process outlives a run."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

import xgrad

ACTS = ["behave", "segfault", "exit", "raise", "chatter", "refuse", "overwrite"]
SPEC = f"""
import xgrad

@xgrad.spec(inputs={{"x": "3"}}, params={{"act": {ACTS}}})
def double(x, *, act):
    return 2 * x
"""
KERNEL = """
import ctypes, os, pathlib, sys
import torch

def double(x, *, act):
    if act == "segfault":
        ctypes.string_at(0)
    if act == "hang":
        pathlib.Path(__file__).with_name("hanging").touch()
        ctypes.PyDLL(None).sleep(600)  # Native code that holds the interpreter's lock.
    if act == "exit":
        sys.exit(0)
    if act == "raise":
        raise KeyError("lost")
    if act == "refuse":
        raise NotImplementedError("not today")
    if act == "chatter":
        os.write(1, b"\\xff chatter\\n" * 100_000)
    y = 2 * x
    if act == "overwrite":
        x.data.zero_()
    return y
"""


def run_of(acts, folder):
    (folder / "spec.py").write_text(SPEC.replace(str(ACTS), str(acts)))
    (folder / "kernel.py").write_text(KERNEL)
    return xgrad.compare(
        spec=folder / "spec.py",
        impl=f"{folder / 'kernel.py'}:double",
        family="normal",
        dtype="float32",
        timeout=15,
        out=folder / "run",
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory, needs):
    needs("torch")
    return run_of(ACTS, tmp_path_factory.mktemp("acts"))


@pytest.mark.sweep
def test_a_hang_costs_one_case_and_the_log_says_where(tmp_path, needs):
    """It has a run of its own, since the search for another failure's region would meet it."""
    needs("torch")
    run = run_of(["behave", "hang", "recover"], tmp_path)
    rows = run.results.query("backend == 'double' and tensor == 'output'")
    assert list(rows["verdict"]) == ["agree", "timeout", "agree"]
    assert "no answer in 15 s" in rows["message"].iloc[1]
    log = (run.folder / "logs" / "double.worker.log").read_text()
    assert 'kernel.py", line 10 in double' in log


@pytest.mark.parametrize(
    ("act", "verdict", "message"),
    [
        ("behave", "agree", ""),
        ("segfault", "crash", "SIGSEGV"),
        ("exit", "error", "SystemExit"),
        ("raise", "error", "KeyError: 'lost'"),
        ("chatter", "agree", ""),
        ("refuse", "unsupported", "not today"),
        ("overwrite", "mismatch", "overwrites its input x"),
    ],
)
def test_each_act_becomes_a_verdict_on_its_case(run, act, verdict, message):
    rows = run.results.query("backend == 'double' and tensor == 'output'")
    (row,) = rows[rows["params"] == f"act={act!r}"].itertuples()
    assert row.verdict == verdict
    assert message in row.message


def test_the_log_says_where_a_kernel_crashed_and_what_it_printed(run):
    log = (run.folder / "logs" / "double.worker.log").read_text()
    assert 'kernel.py", line 7 in double' in log
    assert "chatter" in log


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, 3), (signal.SIGTERM, 3), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_leaves_no_process_and_keeps_its_rows(
    tmp_path, write, needs, has_ended, how, status
):
    needs("torch")
    write("spec.py", SPEC.replace(str(ACTS), '["behave", "hang", "recover"]'))
    write("kernel.py", KERNEL)
    words = "compare --spec spec.py --impl kernel.py:double --family normal --out run"
    line = [sys.executable, "-m", "xgrad", *words.split()]
    with subprocess.Popen(
        line,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # noqa: PLW1509
    ) as process:
        while not (tmp_path / "hanging").exists() or xgrad.load(tmp_path / "run").results.empty:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        assert process.wait() == status
        assert "Traceback" not in process.stderr.read()
    assert len(children) >= 2
    _, alive = psutil.wait_procs(children, timeout=10)
    assert [p for p in alive if not has_ended(p)] == []
    run = xgrad.load(tmp_path / "run")
    assert not run.ok
    assert set(run.results["verdict"]) == {"agree"}
    assert "Incomplete" in repr(run)


BRITTLE = """
import mxnet as mx

broken = []

def double(x, *, act):
    if act == "raise" or broken:
        broken.append(act)
        raise mx.MXNetError("could not execute a primitive")
    return 2 * x
"""


def test_an_error_that_breaks_the_framework_spoils_no_later_case(tmp_path, needs):
    needs("mxnet")
    (tmp_path / "spec.py").write_text(SPEC)
    (tmp_path / "kernel.py").write_text(BRITTLE)
    options = {"spec": tmp_path / "spec.py", "impl": f"{tmp_path / 'kernel.py'}:double"}
    results = xgrad.compare(family="normal", dtype="float32", **options).results
    assert set(results.query("verdict == 'error'")["params"]) == {"act='raise'"}
