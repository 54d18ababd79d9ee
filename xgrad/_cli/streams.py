"""Standard streams whose trouble does not change a run or its exit status."""

from __future__ import annotations

import io
from typing import Any, TextIO

from .._escapes import printable


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # The reader, such as head, has gone.
            return len(data)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print lines that may hold a user's words, without letting them steer the terminal."""
    print(*map(printable, text.split("\n")), sep="\n", file=stream)


def forgiving(stream: TextIO) -> TextIO:
    """Return a stream that replaces what it cannot encode, and outlasts its reader."""
    try:
        raw = _Pipe(stream.fileno(), "w", closefd=False)
    except (AttributeError, OSError):  # It is closed, or is no file.
        return stream
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, "replace", line_buffering=True)
