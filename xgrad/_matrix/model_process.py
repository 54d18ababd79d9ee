"""Comparing one model in a process of its own, which may crash or hang."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import UsageError, describe
from .._models.from_files import ModelFiles
from .._observation import Failure
from .._reasons import Reason
from .._workers import stacks
from .._workers.worker import LONGEST_LOG, SENTINEL

if TYPE_CHECKING:
    from .._models.comparing import Compared

_LONGEST_MESSAGE = 1000


def compare_apart(files: ModelFiles, label: str, timeout: float) -> tuple[Compared | Failure, str]:
    """Return a comparison or why there is none, and what its process printed."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("a+b") as log:
        request, answer = Path(folder, "request"), Path(folder, "answer")
        request.write_bytes(pickle.dumps((files, label)))
        with (
            subprocess.Popen(SENTINEL, stdin=subprocess.PIPE, process_group=0) as leader,
            subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", __name__, request, answer],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=leader.pid,
            ) as process,
        ):
            try:
                failure = _cause_of_exit(process.wait(timeout))
            except subprocess.TimeoutExpired:
                failure = Failure(Reason.TIMEOUT, (f"{timeout:g}",))
                stacks.demand(process)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(leader.pid, signal.SIGKILL)
        log.seek(max(0, log.seek(0, os.SEEK_END) - LONGEST_LOG))
        outcome = pickle.loads(answer.read_bytes()) if answer.exists() else failure
        return outcome, log.read().decode(errors="replace")


def _cause_of_exit(status: int) -> Failure:
    if status >= 0:
        return Failure(Reason.EXIT, (str(status),))
    return Failure(Reason.SIGNAL, (signal.Signals(-status).name, str(signal.strsignal(-status))))


def _serve(request: Path, answer: Path) -> None:
    stacks.stand_by()
    files, label = pickle.loads(request.read_bytes())
    try:
        outcome = files.compare(label)
    except Exception as error:
        traceback.print_exc()
        text = str(error) if isinstance(error, UsageError) else describe(error)
        outcome = Failure(Reason.EXCEPTION, (text[:_LONGEST_MESSAGE],))
    request.write_bytes(pickle.dumps(outcome))
    request.replace(answer)  # Whole, or not at all.
    os._exit(0)  # A thread that the model started must not keep the process alive.


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
