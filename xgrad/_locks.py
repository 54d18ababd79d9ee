"""Locks on files, which the kernel frees however their holder ends.

They are taken on open files, so that an install can hand its lock to the installer.
"""

from __future__ import annotations

import fcntl
from typing import IO, Any


def take(stream: IO[Any] | int, *, shared: bool = False, wait: bool = False) -> bool:
    """Lock an open file until it is closed. Return False if someone else holds it."""
    try:
        fcntl.flock(
            stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB * (not wait)
        )
    except BlockingIOError:
        return False
    except OSError:  # Some network file systems have no locks.
        pass
    return True
