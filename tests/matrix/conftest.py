"""A user's kernel whose faults are switched by a file, and matrices to run it in."""

import pytest

KERNEL = """
import os, pathlib, time
import numpy as np

FAULT = pathlib.Path(__file__).with_name("fault").read_text()
calls = []

def f(x):
    large = x.size > 100
    calls.append(x.size)
    if FAULT == "refuse" and large:
        raise NotImplementedError("too large")
    if FAULT == "raise" and large:
        raise RuntimeError(f"the workspace at {id(x):#x} is too small")
    if FAULT == "pid" and large:
        raise ValueError(f"{os.getpid()} has no workspace")
    if FAULT == "die":
        os._exit(7)
    while len(calls) > 750 and pathlib.Path(__file__).with_name("hold").exists():
        print("holding", flush=True)
        time.sleep(0.05)
    slope = x >= 0 if FAULT == "kink" else x > 0
    factors = {"bad": 1 + 0.01 * large, "worse": 1 + 0.1 * large, "wider": 1.01}
    if large and FAULT in ("nan", "shape"):
        return np.maximum(x, 0), lambda g: g * np.nan if FAULT == "nan" else g.ravel()
    return np.maximum(x, 0), lambda g: g * slope * factors.get(FAULT, 1)
"""


@pytest.fixture
def kernel(write, tmp_path, monkeypatch):
    """Write kernel.py and matrix.toml, and return a function that sets the fault."""
    monkeypatch.chdir(tmp_path)
    write("kernel.py", KERNEL)
    write("matrix.toml", 'ops = ["relu"]\nimpls = ["mine=kernel.py:f"]\n')
    write("fault", "")
    return lambda fault: write("fault", fault)


@pytest.fixture
def night(kernel):
    """Run the kernel with a fault, in this process."""
    import xgrad

    def night(name, fault="", **options):
        kernel(fault)
        return xgrad.compare("relu", impl="mine=kernel.py:f", out=name, **options)

    return night


@pytest.fixture
def xg(kernel, capsys):
    """Run a command in this process, which saves importing pandas again."""
    from xgrad._cli.app import app

    def run(*words):
        capsys.readouterr()
        status = app([*map(str, words)], standalone_mode=False)
        return status or 0, " ".join(capsys.readouterr().out.split())

    return run
