"""Which backends there are, and where each is installed."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError
from importlib.metadata import version as version_of
from pathlib import Path

from .._backends import installed_backends
from .._errors import UsageError, choose
from .._modes import NUMPY
from ..adapter import Backend
from . import environments

_IN_INTERPRETER = re.compile(r"(?P<name>[\w-]+)(?:(?:@(?P<tag>[\w.+-]+))?=|@(?=.*/))(?P<python>.+)")


@dataclass(frozen=True)
class Installation:
    """A framework in an interpreter. ``label`` is its name in the results.

    ``spelling`` is what ``--backend`` takes for it, where that is not the label.
    """

    label: str
    backend: Backend
    python: str = sys.executable
    spelling: str = ""

    @property
    def foreign(self) -> bool:
        return self.python != sys.executable


def parse(text: str) -> tuple[str, str | None]:
    """Return the backend and the version in ``NAME[@VERSION]``."""
    name, at, version = text.strip().partition("@")
    aliases = {alias: b.name for b in installed_backends().values() for alias in b.aliases}
    name = choose("backend", name, [NUMPY, *installed_backends()], {"np": NUMPY, **aliases})
    if at and (name == NUMPY or not environments.VERSION.fullmatch(version)):
        raise UsageError(
            f"cannot read {text!r}: write a framework and its version, as in jax@0.4.30"
        )
    return name, version or None


def install_command(backend: Backend, version: str | None = None) -> str:
    if version:
        return f"xgrad install {backend.name}@{version}"
    return backend.install or f"xgrad install {backend.name}"


def _is_beside(backend: Backend, version: str | None) -> bool:
    try:
        return bool(importlib.util.find_spec(backend.module)) and (
            not version or version == version_of(backend.module).partition("+")[0]
        )
    except PackageNotFoundError:  # Its distribution has another name.
        return False


def locate(backend: Backend, version: str | None = None) -> Installation | None:
    """Look beside xgrad first, and then in the cache."""
    label = environments.label(backend, version)
    if _is_beside(backend, version):
        return Installation(label, backend)
    python = environments.interpreter(label)
    return Installation(label, backend, str(python)) if python else None


def names_interpreter(text: str) -> bool:
    return bool(_IN_INTERPRETER.fullmatch(text.strip()))


def anchored(text: str, folder: Path) -> str:
    """Return a backend's name with the path in it, if any, taken from a folder."""
    if not (found := _IN_INTERPRETER.fullmatch(text := text.strip())):
        return text
    python = found["python"]
    path = folder / os.path.expanduser(python)  # noqa: PTH111 (Path's raises on an unknown user)
    return text.removesuffix(python) + (str(path) if "/" in python or path.exists() else python)


def in_interpreter(text: str) -> Installation:
    """Read ``NAME[@TAG]=PYTHON``. The tag defaults to the name of the environment's folder."""
    found = _IN_INTERPRETER.fullmatch(anchored(text, Path.cwd()))
    assert found
    name, _ = parse(found["name"])
    if name == NUMPY:
        raise UsageError("numpy runs in xgrad's own interpreter")
    # Links are not followed: a virtual environment's interpreter is one.
    path = Path(found["python"])
    python = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    if not python:
        raise UsageError(f"{path} is neither a Python interpreter nor a virtual environment")
    tag = found["tag"] or re.sub(r"[^\w.+-]+", "-", Path(python).parent.parent.name) or "system"
    return Installation(
        f"{name}@{tag}", installed_backends()[name], python, f"{name}@{tag}={python}"
    )
