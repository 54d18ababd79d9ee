"""Keeping a compiler's cache within its size limit.

JAX's own limit locks the folder for each read, and lists all of it for each write. Here no
reader or writer waits: one that loses a file compiles it again.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from .._errors import UsageError

_VARIABLE, _DEFAULT_MEGABYTES = "XGRAD_COMPILED_MB", 2000
# Listing a full cache takes seconds, so it is done at most this often.
_SECONDS_BETWEEN_LOOKS = 3600
_STAMP = "trimmed"


def limit() -> int:
    """Return the bytes that each backend's cache may hold."""
    text = os.environ.get(_VARIABLE) or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise UsageError(f"{_VARIABLE} must be a whole number of megabytes, not {text!r}")
    return int(text) * 10**6


def _files(folder: Path) -> Iterator[tuple[float, int, Path]]:
    """Yield each file's last use, its size on disk and its path."""
    for place, _, names in os.walk(folder):
        for path in (Path(place, name) for name in names if name != _STAMP):
            with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
                status = path.lstat()
                yield max(status.st_atime, status.st_mtime), status.st_blocks * 512, path


def trim(folder: Path, most: int) -> None:
    """Remove the files that were used longest ago, until the rest take at most so many bytes."""
    stamp = folder / _STAMP
    with contextlib.suppress(OSError):  # There may be no cache yet, or one that is read-only.
        if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _SECONDS_BETWEEN_LOOKS:
            return
        stamp.touch()
        for _, size, path in sorted(_files(folder), reverse=True):
            if (most := most - size) < 0:
                path.unlink(missing_ok=True)
