"""On a real scheduler and real worker processes, all on 127.0.0.1."""

import contextlib
import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from distributed import Client
from pandas.testing import assert_frame_equal

import xgrad

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "address.json")
        file = folder / "address.json"
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *words, **variables):
        with (self.folder / "log").open("ab") as log:
            line = [sys.executable, "-m", "dask", *words, *LOCAL]
            environment = {**os.environ, **variables}
            self.processes.append(
                subprocess.Popen(line, cwd=self.folder, stdout=log, stderr=log, env=environment)
            )
        return self.processes[-1]

    def workers(self, *options):
        """Start one worker for each list of options. Its number is in its environment."""
        words = ["worker", self.address, "--nthreads", "1", "--no-nanny"]
        started = [self._start(*words, *more, WORKER=str(k)) for k, more in enumerate(options)]
        with Client(self.address) as client:
            client.wait_for_workers(len(options), timeout=120)
        return started


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "cluster").mkdir()
    cluster = Cluster(tmp_path / "cluster")
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


@contextlib.contextmanager
def matrix(cluster, *more):
    words = ["matrix", "matrix.toml", "--scheduler", cluster.address, *more]
    line = [sys.executable, "-m", "xgrad", *words]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


@pytest.mark.sweep
def test_a_cluster_that_loses_a_worker_gives_the_local_table(
    has_ended, needs, cluster, kernel, xg, write, tmp_path
):
    needs("torch")
    source = (tmp_path / "kernel.py").read_text()
    write(
        "kernel.py", source.replace('print("holding", flush=True)', "pathlib.Path('held').touch()")
    )
    write("theirs.py", "import torch\nf = lambda x: torch.relu(x)")
    write(
        "matrix.toml", 'ops = "relu"\nseed = [0, 1, 2]\nimpls = ["mine=kernel.py:f", "theirs.py:f"]'
    )
    kernel("bad")
    victim, survivor = cluster.workers([], [])
    (tmp_path / "hold").touch()
    with matrix(cluster, "--out", "far") as run:
        until((cluster.folder / "held").exists)
        orphans = psutil.Process(victim.pid).children(recursive=True)
        victim.kill()
        (tmp_path / "hold").unlink()
        text = run.communicate(timeout=300)[0]
    assert run.returncode == 1, text
    assert xg("matrix", "matrix.toml", "--out", "near")[0] == 1
    far, near = xgrad.load("far"), xgrad.load("near")
    assert_frame_equal(far.results, near.results)
    assert_frame_equal(far.pairs, near.pairs)
    assert far.results["explanation"].str.contains("1.01 times").any()
    assert orphans
    until(lambda: all(map(has_ended, orphans)))
    until(lambda: not psutil.Process(survivor.pid).children())


@pytest.mark.sweep
def test_a_lost_scheduler_leaves_a_run_that_resumes_without_it(cluster, kernel, xg, tmp_path):
    cluster.workers([])
    (tmp_path / "hold").touch()
    with matrix(cluster, "--out", "run") as run:
        until((tmp_path / "run/run.json").exists)
        cluster.scheduler.kill()
        text = run.communicate(timeout=300)[0]
    assert run.returncode == 3, text
    assert "--resume" in text
    assert "Traceback" not in text
    (tmp_path / "hold").unlink()
    assert xg("matrix", "matrix.toml", "--out", "run", "--resume")[0] == 0


PLUGIN = '''
"""A backend of a third party, which has a GPU on the second worker alone."""
import os
import numpy as np
from xgrad.adapter import Adapter, Backend

BACKEND = Backend("toy", adapter="toy:Toy", module="toy")

class Toy(Adapter):
    version, primitives = "1", {}
    bindings = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh}

    def devices(self):
        return {"cpu": "", **({"gpu:0": "toy"} if os.environ["WORKER"] == "1" else {})}

    def device_of(self, tensor):
        return self.device

    def tensor(self, array, dtype):
        return array.astype(dtype)

    def numpy(self, tensor):
        return tensor

    def vjp(self, *_, **__):
        raise NotImplementedError
'''


@pytest.mark.sweep
def test_gpu_work_goes_to_the_workers_that_offer_one(cluster, xg, write, tmp_path, monkeypatch):
    (tmp_path / "toy-1.dist-info").mkdir()
    write("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    write("toy-1.dist-info/entry_points.txt", "[xgrad.adapters]\ntoy = toy:BACKEND\n")
    write("toy.py", PLUGIN)
    write(
        "matrix.toml",
        """
        ops = "tanh"
        backends = "toy"
        derivatives = "none"
        seed = [0, 1, 2]

        [[include]]
        ops = "relu"
        devices = ["cpu", "gpu"]
        """,
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    cluster.workers([], ["--resources", "GPU=1"])
    with matrix(cluster, "--out", "run") as run:
        text = run.communicate(timeout=300)[0]
    assert run.returncode == 0, text
    results = xgrad.load("run").results
    sizes = results.groupby(["op", "device"]).size()
    assert list(sizes.index) == [("relu", "cpu"), ("relu", "gpu"), ("tanh", "cpu")]
    assert sizes["relu", "gpu"] == sizes["relu", "cpu"]
    assert set(xgrad.load("run").pairs["other_device"]) == {"gpu"}


def test_a_cluster_without_a_gpu_worker_is_refused(cluster, xg, monkeypatch):
    monkeypatch.setattr("xgrad._matrix.cluster._SECONDS_FOR_A_FIRST_WORKER", 1)
    with pytest.raises(xgrad.UsageError, match=r"no GPU worker.*--resources GPU=1"):
        xg("matrix", "matrix.toml", "--scheduler", cluster.address, "--device", "gpu")
    cluster.scheduler.kill()
    monkeypatch.setattr("xgrad._matrix.cluster._SECONDS_TO_CONNECT", 2)
    with pytest.raises(xgrad.UsageError, match="cannot reach a scheduler"):
        xg("matrix", "matrix.toml", "--scheduler", cluster.address)


@pytest.mark.sweep
def test_models_run_on_a_cluster(needs, cluster, xg, write):
    needs("torch")
    write("nets.py", "from torch.nn import GELU, ReLU\nimport os\ndies = lambda: os._exit(7)")
    np.save("x.npy", np.linspace(-2, 2, 64, dtype="f"))
    table = '[[model]]\nname = "{0}"\ninputs = "x.npy"\n'
    table += 'original = "nets.py:GELU"\nport = "nets.py:{0}"\n'
    write("matrix.toml", "".join(map(table.format, ("GELU", "dies", "ReLU"))))
    cluster.workers([])
    assert xg("matrix", "matrix.toml", "--scheduler", cluster.address, "--out", "far")[0] == 1
    outputs = xgrad.load("far").results.query("tensor == 'output'")
    assert list(outputs["verdict"]) == ["agree", "crash", "mismatch"]
