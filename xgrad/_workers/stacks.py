"""Gets a stuck worker to write its stack to its log, once its time is over.

Reading frames while Python changes them can crash the interpreter, which would turn a
timeout into a crash. So nothing reads them during a call that may still answer.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import subprocess

# The first is handled between two bytecodes. Native code never gets there, but its frames
# stand still, so the second may read them at once.
_IN_PYTHON, _ANYWHERE = signal.SIGUSR1, signal.SIGUSR2
_PATIENCE_SECONDS = 1.0
_LOG = 2


def _write_stack_and_exit(*_: object) -> None:
    faulthandler.dump_traceback(_LOG, all_threads=False)
    os._exit(1)


def stand_by() -> None:
    """In a worker: let the log say where a crash or a hang happened."""
    faulthandler.enable(_LOG)
    signal.signal(_IN_PYTHON, _write_stack_and_exit)
    faulthandler.register(_ANYWHERE, _LOG, chain=True)  # The default action ends the process.


def demand(process: subprocess.Popen[bytes]) -> None:
    """Ask a worker to write its stack and end. One that ignores both signals lives on."""
    for number in (_IN_PYTHON, _ANYWHERE):
        process.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_PATIENCE_SECONDS)
