"""Isolated environments for frameworks, kept in the user's cache."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import platformdirs

from .. import _locks as locks
from .._errors import UsageError, choose
from ..adapter import Backend

VERSION = re.compile(r"\d[\w.+!-]*")
# Written last and removed first, so that half an environment does not count.
_MARKER = "installed"
# These pin the versions of the user's project, or lead uv back to it.
_PROJECT_VARIABLES = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_PROJECT", "UV_WORKING_DIR")


def cache() -> Path:
    return Path(os.environ.get("XGRAD_CACHE") or platformdirs.user_cache_path("xgrad")).absolute()


def label(backend: Backend, version: str | None) -> str:
    return f"{backend.name}@{version}" if version else backend.name


def folder(name: str) -> Path:
    return cache() / "environments" / name


def compiled(name: str) -> Path:
    """Return where a backend's compiler keeps its work."""
    return cache() / "compiled" / name


def interpreter(name: str) -> Path | None:
    python = folder(name) / "bin" / "python"
    return python if (folder(name) / _MARKER).exists() and python.exists() else None


def names() -> list[str]:
    """Return the environments, with those that an interrupted install left behind."""
    return sorted(path.name for path in (cache() / "environments").glob("*") if path.is_dir())


def size(name: str) -> int:
    total = 0
    for root in (folder(name), compiled(name)):
        for place, _, files in os.walk(root):
            for file in files:
                with contextlib.suppress(FileNotFoundError):  # Another process is installing.
                    total += Path(place, file).lstat().st_size
    return total


@contextlib.contextmanager
def _changing(name: str) -> Iterator[IO[bytes]]:
    """Wait until no one else installs or removes an environment."""
    try:
        folder(name).parent.mkdir(parents=True, exist_ok=True)
        lock = folder(name).with_name(f"{name}.lock").open("ab")
    except OSError as error:
        raise UsageError(f"cannot write to {cache()}: {error.strerror}; set XGRAD_CACHE") from None
    with lock:
        locks.take(lock, wait=True)
        yield lock


@contextlib.contextmanager
def using(name: str) -> Iterator[None]:
    """Keep an environment, if there is one of this name, from being removed."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            locks.take(stack.enter_context((folder(name) / _MARKER).open("rb")), shared=True)
        yield


def _uv(lock: IO[bytes], *arguments: str | Path) -> None:
    """Run uv with the user's own settings, but not with those of the project that they are in."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "--quiet", "--color=never", *map(str, arguments)]
    variables = {k: v for k, v in os.environ.items() if k not in _PROJECT_VARIABLES}
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "uv.toml").touch()  # uv looks for a project's settings no further up.
        done = subprocess.run(
            command,
            cwd=empty,
            env=variables,
            capture_output=True,
            text=True,
            check=False,
            # If xgrad is killed, uv goes on writing, and must keep the next install waiting.
            pass_fds=[lock.fileno()],
        )
    if done.returncode:
        raise UsageError(f"uv {' '.join(command[3:])} failed:\n{done.stderr.strip()}")


def install(backend: Backend, version: str | None, verify: Callable[[Path], object]) -> Path:
    """Build an environment, if there is none, and return its interpreter.

    It counts as installed only once ``verify`` has accepted that interpreter.
    """
    if not backend.requirements:
        raise UsageError(f"{backend.name} has no isolated environment; install it with pip")
    requirements, name = backend.requirements(version), label(backend, version)
    home = folder(name)
    python = home / "bin" / "python"
    with _changing(name) as lock:
        if interpreter(name):
            return python
        shutil.rmtree(home, ignore_errors=True)
        try:
            _uv(lock, "venv", "--no-project", "--python", sys.executable, home)
            alone = [] if backend.resolve else ["--no-deps"]
            _uv(lock, "pip", "install", "--python", python, *alone, *requirements)
            verify(python)
        except BaseException:
            shutil.rmtree(home, ignore_errors=True)
            raise
        (home / _MARKER).write_text("\n".join(requirements))
    return python


def remove(name: str) -> None:
    """Remove an environment and its compiler's cache, unless a run is using it."""
    marker = folder(name := choose("environment", name, names())) / _MARKER
    with _changing(name):
        with contextlib.suppress(FileNotFoundError), marker.open("rb") as stream:
            if not locks.take(stream):
                raise UsageError(f"{name} is in use by a run; try again when that has ended")
            marker.unlink()
        for path in (folder(name), compiled(name)):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(path)
