"""The limits on input. Each is checked before anything of that size is allocated."""

from __future__ import annotations

import math
import os
from pathlib import Path

from ._errors import UsageError

ELEMENTS = 2**26
# xgrad.check works in slices, so only memory limits its inputs. It needs at least this many bytes
# for each element.
CHECKED_BYTES = 32
# The largest intermediate, such as a convolution's windows: 4 GB in float64.
INTERMEDIATE_ELEMENTS = 2**29
AXES = 16
NESTING = 64
# Of all the arrays in an op's file of inputs. Only memory limits a model's files.
INPUT_FILE_BYTES = 2**31
# Of a Python or TOML file.
TEXT_BYTES = 2**26
# Of a shape, a parameter's value or a condition.
CHARACTERS = 10_000


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory() -> int:
    """Return the machine's memory, in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def checked_elements() -> int:
    """Return the most elements that an input of xgrad.check may have on this machine."""
    return memory() // CHECKED_BYTES


def check_size(name: str, shape: tuple[int, ...], limit: int = ELEMENTS) -> None:
    if len(shape) > AXES:
        raise UsageError(f"{name} has {len(shape)} axes; the limit is {AXES}")
    if (size := math.prod(shape)) > limit:
        figure = f"{size:,}" if size < 10**30 else "too many"
        raise UsageError(f"{name} has {figure} elements; the limit is {limit:,}")


def check_length(text: str) -> None:
    if len(text) > CHARACTERS:
        raise UsageError(f"{text[:20]}... is longer than the limit of {CHARACTERS:,} characters")


def read_text_file(path: Path) -> bytes:
    """Return the bytes of a file of source or settings."""
    try:
        with path.open("rb") as stream:
            # A pipe or a device has no size until it is read.
            data = stream.read(TEXT_BYTES + 1) if path.stat().st_size <= TEXT_BYTES else None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if data is None or len(data) > TEXT_BYTES:
        raise UsageError(f"{path} is larger than the limit of {TEXT_BYTES // 2**20} MiB")
    return data
