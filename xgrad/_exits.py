"""Keeping a user's code from ending xgrad's own process, perhaps with status 0."""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Iterator
from typing import NoReturn

from ._errors import UsageError


@contextlib.contextmanager
def exits_refused() -> Iterator[None]:
    """Turn ``sys.exit`` and ``os._exit`` into a UsageError that says where they were called."""
    real, process, active = os._exit, os.getpid(), True

    def _exit(status: int) -> NoReturn:
        if active and os.getpid() == process:  # A forked child has to be able to end.
            raise SystemExit(status)
        real(status)

    os._exit = _exit
    try:
        yield
    except SystemExit as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [f for f in frames if f.filename != __file__ and f.filename[:7] != "<frozen"][-1]
        raise UsageError(
            f"{last.filename}, line {last.lineno}, tries to end the process: {last.line}"
        ) from None
    finally:
        os._exit, active = real, False
