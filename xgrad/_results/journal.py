"""The rows of a run that is under way: a line for each task, which starts with its number.

The run holds a lock on the file.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from .. import _locks as locks
from .._errors import UsageError
from . import frames
from .layout import JOURNAL

Append = Callable[[int, frames.Rows], None]


def lock(stream: IO[bytes], folder: Path, *, shared: bool = False) -> None:
    if not locks.take(stream, shared=shared):
        raise UsageError(f"the run in {folder} is still under way")


@contextlib.contextmanager
def appending(folder: Path) -> Iterator[Append]:
    """Yield a function that appends a task's rows, after those that are there."""
    stream = (folder / JOURNAL).open("a+b")
    try:
        lock(stream, folder)
        stream.seek(0)
        stream.truncate(stream.seek(_lines(stream)[1]))

        def append(task: int, rows: frames.Rows) -> None:
            stream.write(f"{task} {json.dumps(rows, separators=(',', ':'))}\n".encode())
            stream.flush()

        yield append
    finally:
        with contextlib.suppress(OSError):  # A full disk must not hide why the run stopped.
            stream.close()


def _lines(stream: IO[bytes]) -> tuple[dict[int, int], int]:
    """Return where each task's rows start, and where the last whole line ends."""
    starts, end = {}, 0
    for line in stream:
        # That one was being written when the run stopped. A power cut may leave zeros.
        if not line.endswith(b"\n") or b"\0" in line:
            break
        number, _, _ = line.partition(b" ")
        starts[int(number)], end = end + len(number), end + len(line)
    return starts, end


def entries(stream: IO[bytes]) -> Iterator[frames.Rows]:
    """Yield the rows in the order of the tasks, whichever order they were finished in."""
    for _, start in sorted(_lines(stream)[0].items()):
        stream.seek(start)
        yield json.loads(stream.readline())
