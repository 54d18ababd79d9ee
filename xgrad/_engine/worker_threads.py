"""A backend's workers, each with the thread that feeds it.

Most backends have one. One that compiles for every shape does so on one core, and would keep a
run waiting, so it gets more while the machine has cores to spare.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .._limits import cores, memory
from .._workers.worker import Worker

T = TypeVar("T")
# With this many tasks waiting, another worker is worth the seconds of its start.
_LONG_BACKLOG = 100
_MOST_WORKERS, _BYTES_PER_WORKER = 4, 4 * 2**30


class WorkerThread:
    """One worker, which starts at once in the background."""

    def __init__(self, worker: Worker, name: str) -> None:
        self.worker, self._executor = worker, ThreadPoolExecutor(1, f"xgrad-{name}")
        self.ready = self._executor.submit(worker.start)
        self._submitted = self._finished = 0  # Each is written by one thread only.
        self._op = ""

    @property
    def backlog(self) -> int:
        return self._submitted - self._finished

    def submit(self, work: Callable[[Worker], T], op: str = "") -> Future[T]:
        def run() -> T:
            if op and op != self._op:
                self._op = op
                self.worker.restart_if_large()
            try:
                return work(self.worker)
            finally:
                self._finished += 1

        self._submitted += 1
        return self._executor.submit(run)

    def close(self) -> None:
        self.worker.interrupt()
        self._executor.shutdown(cancel_futures=True)
        self.worker.close()


def _has_room(workers: int) -> bool:
    most = min(_MOST_WORKERS, cores(), memory() // _BYTES_PER_WORKER)
    return workers < most and os.getloadavg()[0] < cores()


class WorkerThreads:
    """An op's tasks all go to one worker, since they share what it compiles."""

    def __init__(self, new_worker: Callable[[], Worker], name: str, *, may_grow: bool) -> None:
        self._new_worker, self._name = new_worker, name
        self._may_grow, self._op = may_grow, ""
        self.first = self._current = WorkerThread(new_worker(), name)
        self._all = [self.first]

    def submit(self, work: Callable[[Worker], T], op: str = "") -> Future[T]:
        """Queue some work. With no ``op``, it goes where the last did."""
        if self._may_grow and op:
            self._grow()
            if op != self._op:
                started = (t for t in self._all if t.ready.done() and not t.ready.exception())
                self._current = min(started, key=lambda thread: thread.backlog, default=self.first)
                self._op = op
        return self._current.submit(work, op)

    def _grow(self) -> None:
        """A worker that is starting, or could not, has no backlog, and so stops the growth."""
        if all(one.backlog >= _LONG_BACKLOG for one in self._all) and _has_room(len(self._all)):
            self._all.append(WorkerThread(self._new_worker(), self._name))

    def log(self) -> str:
        return "".join(thread.worker.log() for thread in self._all)

    def close(self) -> None:
        for thread in self._all:
            thread.close()
