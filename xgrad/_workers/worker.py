"""The handle on a worker process."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import pickle
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .._observation import Failure, Observation
from .._reasons import Reason
from . import environments, stacks
from .discovery import Installation
from .messages import HEADER, NO_MEMORY, Ready, Start, encode

# Importing a framework from a cold disk can take minutes on a busy machine.
_START_SECONDS = 600.0
_POLL_SECONDS = 0.2
_LOG_TAIL, LONGEST_LOG = 4000, 2**21
# Frameworks keep what they compile for each shape. Once that is this many bytes, start afresh.
_MOST_GROWTH = 2**30
# The leader of the worker's process group. Its input closes when xgrad ends, however
# that happens, and it then kills the group: even a worker stuck in native code.
SENTINEL = ("/bin/sh", "-c", "read _; kill -9 0")


class Worker:
    """A process that starts on demand, and again after it ends. One thread at a time calls it."""

    def __init__(self, installation: Installation, start: Start) -> None:
        self._installation, self._start = installation, start
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed in close)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._connection: socket.socket | None = None
        self._lock, self._closed, self._fresh = threading.Lock(), False, 0
        self._holds = contextlib.ExitStack()
        self._holds.enter_context(environments.using(installation.label))

    def start(self) -> Ready:
        """Start the process, or raise UsageError with the reason why it cannot run."""
        try:
            self._spawn()
        except OSError as error:
            self._stop()
            raise UsageError(f"cannot run {self._installation.python}: {error.strerror}") from None
        answer = self._exchange(self._start, _START_SECONDS)
        if not isinstance(answer, Ready):
            self._stop()
            tail = f"\n{self.log()[-_LOG_TAIL:]}".rstrip() if answer.ended_worker else ""
            raise UsageError(answer.message + tail)
        self._fresh = self._resident()
        return answer

    def _resident(self) -> int:
        """Return the process's memory in bytes, where the system tells it."""
        try:
            pages = Path(f"/proc/{self._processes[-1].pid}/statm").read_text().split()[1]
        except (OSError, IndexError):
            return 0
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def restart_if_large(self) -> None:
        """End a process that has grown large. The next call starts another."""
        if self._resident() > self._fresh + _MOST_GROWTH:
            self._stop()

    def call(self, request: object, timeout: float) -> Any:
        """Return the answer to a message, or a Failure if the process ends first."""
        if not self._connection:
            try:
                self.start()
            except UsageError as error:
                return Failure(Reason.NO_RESTART, (str(error).splitlines()[0],))
        answer = self._exchange(request, timeout)
        if isinstance(answer, (Observation, Failure)) and answer.fatal:
            self._stop()
        return answer

    def log(self) -> str:
        """Return what the process and its predecessors printed, or the end of it."""
        start = max(0, os.fstat(self._log.fileno()).st_size - LONGEST_LOG)
        return os.pread(self._log.fileno(), LONGEST_LOG, start).decode(errors="replace")

    def interrupt(self) -> None:
        """Kill the process for good. Any thread may do so; a waiting call then returns."""
        with self._lock:
            self._closed = True
            self._kill()

    def close(self) -> None:
        self.interrupt()
        self._stop()
        self._log.close()
        self._holds.close()

    def _spawn(self) -> None:
        installation = self._installation
        packages = dict.fromkeys(("xgrad", self._start.adapter.split(":")[0].split(".")[0]))
        found = (importlib.util.find_spec(name) for name in packages)
        origins = {spec.name: spec.origin for spec in found if spec and installation.foreign}
        threads = dict.fromkeys(
            ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self._start.options.threads)
        )
        ours, theirs = socket.socketpair()
        boot = [str(Path(__file__).with_name("boot.py")), json.dumps(origins), str(theirs.fileno())]
        with theirs, self._lock:
            if self._closed:
                ours.close()
                raise UsageError("the run was stopped")
            self._connection = ours
            self._processes = [subprocess.Popen(SENTINEL, stdin=subprocess.PIPE, process_group=0)]
            process = subprocess.Popen(
                [installation.python, "-u", "-I" if installation.foreign else "-P", *boot],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                process_group=self._processes[0].pid,
                env={**threads, **installation.backend.variables, **os.environ},
            )
            self._processes.append(process)

    def _kill(self) -> None:
        for leader in self._processes[:1]:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(leader.pid, signal.SIGKILL)

    def _stop(self) -> None:
        with self._lock:
            self._kill()
            for process in self._processes:
                process.communicate()
            if self._connection:
                self._connection.close()
            self._processes, self._connection = [], None

    def _exchange(self, message: object, timeout: float) -> Any:
        assert self._connection
        deadline = time.monotonic() + timeout
        try:
            self._connection.settimeout(timeout)
            self._connection.sendall(encode(message))
            (size,) = HEADER.unpack(self._read(HEADER.size, deadline))
            return pickle.loads(self._read(size, deadline))
        except TimeoutError:
            failure = Failure(Reason.TIMEOUT, (f"{timeout:g}",))
            stacks.demand(self._processes[-1])
        except (EOFError, OSError):
            failure = self._cause_of_exit()
        self._stop()
        return failure

    def _read(self, size: int, deadline: float) -> bytearray:
        assert self._connection
        self._connection.settimeout(_POLL_SECONDS)
        data, filled = bytearray(size), 0
        while filled < size:
            try:
                count = self._connection.recv_into(memoryview(data)[filled:])
            except TimeoutError:
                if self._processes[-1].poll() is not None:  # A fork may hold the socket open.
                    raise EOFError from None
                if time.monotonic() > deadline:
                    raise
                continue
            if not count:
                raise EOFError
            filled += count
        return data

    def _cause_of_exit(self) -> Failure:
        try:
            status = self._processes[-1].wait(10)
        except subprocess.TimeoutExpired:
            return Failure(Reason.DISCONNECTED)
        if status == NO_MEMORY:
            return Failure(Reason.OUT_OF_MEMORY, ("the worker cannot hold the tensors",))
        if status >= 0:
            return Failure(Reason.EXIT, (str(status),))
        return Failure(
            Reason.SIGNAL, (signal.Signals(-status).name, str(signal.strsignal(-status)))
        )
