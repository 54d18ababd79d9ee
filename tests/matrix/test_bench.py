"""What is timed and how it is ranked. No test here depends on how long anything took."""

import math

import pytest

import xgrad
from xgrad._results import changes, store
from xgrad._results.data import RunData
from xgrad._specs.pins import Pins
from xgrad._specs.registry import catalogue
from xgrad._specs.workloads import workloads

SMALL = ("--shape", "input=40x50")


def test_every_op_has_a_workload_beyond_toy_sizes():
    for spec in catalogue().values():
        for case in workloads(spec, Pins()):
            assert sum(map(math.prod, case.shapes.values())) > 2000, spec.name


def test_conv2d_is_timed_on_an_image_and_a_resnet_layer():
    cases = workloads(catalogue()["conv2d"], Pins(params={"stride": 2}))
    assert [case.shapes["input"] for case in cases] == [(1, 3, 255, 255), (2, 256, 14, 14)]
    assert {case.params["stride"] for case in cases} == {2}


@pytest.mark.sweep
def test_each_framework_is_timed_on_equal_threads_and_judged(framework, xg):
    assert (
        xg("bench", "tanh", "--backend", framework, "--threads", 1, *SMALL, "--out", "run")[0] == 0
    )
    run = xgrad.load("run")
    (row,) = run.timings.itertuples()
    assert (row.alone, row.threads, row.verdict, row.dtype) == (True, 1, "agree", "float32")
    assert row.repeats >= 25
    assert 0 < row.low <= row.high
    assert min(row.forward, row.backward, row.first) > 0
    assert list(run.results["tensor"]) == ["output", "grad:input"]


def test_a_kernel_that_is_wrong_only_when_warm_cannot_win(xg, write):
    write(
        "cheat.py",
        """
        import itertools, numpy as np
        calls = itertools.count()

        def f(x):
            return np.maximum(x, 0) if next(calls) < 3 else x, lambda g: g * (x > 0)
        """,
    )
    impls = ("--impl", "honest=kernel.py:f", "--impl", "cheat=cheat.py:f")
    status, text = xg("bench", "relu", *impls, *SMALL, "--out", "run")
    assert status == 1
    timing_table = text[text.index("against the best") :]
    assert (
        timing_table.index("honest")
        < timing_table.index("1.00×")
        < timing_table.index("cheat")
        < timing_table.index("wrong")
    )


def test_a_worker_is_held_to_its_cores(xg, write):
    write(
        "cores.py",
        """
        import os, numpy as np
        def f(x):
            assert len(os.sched_getaffinity(0)) == 1
            return np.maximum(x, 0), lambda g: g * (x > 0)
        """,
    )
    assert xg("bench", "relu", "--impl", "cores.py:f", "--threads", 1, *SMALL)[0] == 0


def test_another_device_gets_its_speed_up(needs, xg):
    needs("jax")
    text = xg("bench", "tanh", "--backend", "jax", "--device", "cpu,cpu:1", *SMALL, "--out", "run")[
        1
    ]
    first, second = xgrad.load("run").timings.itertuples()
    totals = [row.forward + row.backward for row in (first, second)]
    assert math.isnan(first.speedup)
    assert second.speedup == pytest.approx(totals[0] / totals[1])
    assert "times as fast as on the CPU" in text


@pytest.mark.parametrize(
    ("old", "new", "alone", "slower"),
    [
        ((1.0, 1.1), (1.5, 1.6), True, True),
        ((1.0, 1.1), (1.2, 1.3), True, False),
        ((1.0, 2.0), (2.0, 2.1), True, False),
        ((1.0, 1.1), (1.0, 9.0), True, False),
        ((1.0, 1.1), (2.0, 2.1), False, False),
        ((1.0, 1.1), (9.0, 9.1), False, True),
    ],
)
def test_a_slowdown_counts_only_beyond_the_noise(night, old, new, alone, slower):
    record = store.read(night("run", family="normal", dtype="float32").folder)

    def timed(low, high):
        times = {"low": low, "high": high, "forward": (low + high) / 2, "backward": 0.0}
        return RunData(
            record.manifest,
            {**record.tables, "timings": record.tables["timings"].assign(**times, alone=alone)},
        )

    assert set(changes.after(timed(*new), timed(*old)).tables["changes"]["change"]) == (
        {"slower"} if slower else set()
    )
    moved = timed(*new)
    moved.tables["timings"]["cpu"] = "another"
    assert changes.after(moved, timed(*old)).tables["changes"].empty
