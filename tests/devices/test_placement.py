"""Placement, memory and TF32, as far as CPUs can show them."""

import numpy as np
import pytest

import xgrad
from xgrad._dtypes import FLOAT32
from xgrad._engine.prepared_task import PreparedTask
from xgrad._engine.task import Task
from xgrad._oracle.judge import judge_values
from xgrad._specs.cases import default_cases
from xgrad._specs.pins import Pins
from xgrad._specs.registry import catalogue

STRAYS = {
    "jax": "import jax\nf = lambda x: jax.device_put(jax.nn.relu(x), jax.devices('cpu')[0])",
    "tensorflow": """
        import tensorflow as tf

        def f(x):
            with tf.device("cpu:0"):
                return tf.nn.relu(x)
    """,
}


@pytest.mark.parametrize("name", STRAYS)
def test_a_result_on_another_device_is_an_error(needs, write, name):
    needs(name)
    impl = f"{write('stray.py', STRAYS[name])}:f"
    run = xgrad.compare("relu", impl=impl, device="cpu:1", family="normal", dtype="float32")
    outputs = run.results.query("tensor == 'output'").groupby("backend")["message"].agg(set)
    assert outputs.to_dict() == {name: {""}, "f": {"is on cpu, not on cpu:1"}}


def test_running_out_of_memory_on_a_small_case_is_an_error(write):
    kernel = write("k.py", "import numpy as np\nf = lambda x: np.empty(2**58)")
    run = xgrad.compare("relu", impl=f"{kernel}:f", family="normal")
    rows = run.results.query("backend == 'f'")
    assert set(rows["verdict"]) == {"error"}
    assert rows["message"].str.startswith("out of memory").all()
    assert not run.ok


def test_a_sticky_device_error_restarts_the_worker(write):
    kernel = write(
        "k.py",
        """
        import numpy as np
        broken = []

        def f(x):
            broken.extend([1] * int(np.isnan(x).any()))
            if broken:
                raise RuntimeError("CUDA error: device-side assert triggered")
            return np.sin(x), lambda g: g * np.cos(x)
        """,
    )
    run = xgrad.compare("sin", impl=f"{kernel}:f", family=["nonfinite", "strided"])
    verdicts = run.results.query("backend == 'f'").groupby("family")["verdict"].agg(set)
    assert verdicts.to_dict() == {"nonfinite": {"nonfinite"}, "strided": {"agree"}}


@pytest.mark.parametrize("half", [0, 0x1000], ids=["truncated", "rounded"])
def test_the_budget_for_tf32_admits_it_and_little_more(half):
    def cut(x):
        bits = x.astype(np.float32).view(np.uint32) + np.uint32(half)
        return (bits & np.uint32(0xFFFFE000)).view(np.float32).astype(float)

    pins = Pins({"input": (16, 200), "bias": None})
    for case in default_cases(catalogue()["linear"], pins):
        if case.family in ("normal", "positive"):
            prepared = PreparedTask(Task(case, FLOAT32))
            y = cut(prepared.reals["input"]) @ cut(prepared.reals["weight"]).T
            assert judge_values(prepared.reference, {0: y})[0].verdict == "mismatch"
            assert judge_values(prepared.in_tf32.reference, {0: y})[0].verdict == "agree"
            assert judge_values(prepared.in_tf32.reference, {0: 1.02 * y})[0].verdict == "mismatch"


def test_tf32_needs_a_gpu():
    with pytest.raises(xgrad.UsageError, match="add --device gpu"):
        xgrad.compare("linear", tf32=True)
