"""Ctrl-C and SIGTERM, which must stop a run wherever it is."""

from __future__ import annotations

import signal
import sys
import threading
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1
# Set by the first signal. An import that is interrupted may raise another exception, or none.
requested = threading.Event()


def _interrupt(number: int, frame: object) -> None:
    requested.set()
    raise KeyboardInterrupt


def _unraisable(report: Any) -> None:
    """Python drops an exception inside a finalizer. ``check`` raises this one again."""
    if not isinstance(report.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(report)


def install() -> None:
    """Make both signals raise KeyboardInterrupt. SIGTERM is how CI cancels a job."""
    sys.unraisablehook = _unraisable
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt)


def ignore() -> None:
    """Let a command that has said its last line end with its own status."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def check() -> None:
    """Raise KeyboardInterrupt if a signal came, even if some library caught the first one."""
    if requested.is_set():
        raise KeyboardInterrupt


def result_of(future: Future[T]) -> T:
    """Wait for a result, in short waits.

    A signal that reaches another thread does not wake this one, and Python runs its
    handler only once this one is awake.
    """
    while not future.done():
        check()
        wait([future], _POLL_SECONDS)
    return future.result()
