"""A line on standard error now and then, once some work has taken long."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from ._escapes import printable

_SECONDS_BETWEEN_LINES = 10


@dataclass
class _Work:
    name: str
    started: float
    shown: float


_current: ContextVar[_Work | None] = ContextVar("work", default=None)


@contextlib.contextmanager
def showing_status(name: str) -> Iterator[None]:
    token = _current.set(_Work(name, now := time.monotonic(), now))
    try:
        yield
    finally:
        _current.reset(token)


def status(text: str, *, important: bool = False) -> None:
    """Say what is happening. What is ``important`` is said even right after another line."""
    if work := _current.get():
        now = time.monotonic()
        if now - (work.started if important else work.shown) > _SECONDS_BETWEEN_LINES:
            line = f"{work.name}, {now - work.started:.0f} s: {text}"
            print(printable(line), file=sys.stderr, flush=True)
            work.shown = now
