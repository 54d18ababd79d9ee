"""A backend that compiles eagerly gets another worker while it is behind."""

import os
import threading
import weakref

import pytest

from xgrad._engine.request import Request
from xgrad._engine.worker_pool import WorkerPool
from xgrad._limits import cores, memory


@pytest.mark.parametrize(
    ("load", "alone", "workers"),
    [(0, 0, 2), *(pytest.param(*one, 1, marks=pytest.mark.sweep) for one in [(1e6, 0), (0, 1)])],
)
def test_only_idle_cores_give_the_next_op_another_worker(needs, monkeypatch, load, alone, workers):
    needs("jax")
    if cores() < 2 or memory() < 2**33:
        pytest.skip("this machine has room for one worker")
    monkeypatch.setattr(os, "getloadavg", lambda: (load,) * 3)
    backends, release = (
        Request(ops=["relu"], backends=["jax"]).select_backends([]),
        threading.Event(),
    )
    with WorkerPool(backends, 60, alone=alone) as pool:
        threads = pool.queues[0].workers
        try:
            slow = [threads.submit(lambda w: release.wait() and w, "slow") for _ in range(150)]
            for one in threads._all:
                one.ready.result()
            other = threads.submit(lambda worker: worker, "other")
        finally:
            release.set()
        assert len({future.result() for future in slow}) == 1
        assert len({slow[0].result(), other.result()}) == workers
        reply = weakref.ref(threads.submit(lambda worker: threading.Event()).result())
        threads.submit(lambda worker: None).result()
        assert reply() is None, "a reply is kept after it was taken"
