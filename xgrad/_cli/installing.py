"""The commands for isolated environments."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .._backends import installed_backends
from .._errors import UsageError
from .._modes import NUMPY
from .streams import say

Names = Annotated[
    list[str], typer.Argument(metavar="NAME[@VERSION]...", help="As in mxnet or jax@0.4.30.")
]


def install(names: Names) -> None:
    """Install a framework into an isolated environment in your cache."""
    from .._workers import discovery, environments
    from .._workers.messages import Start
    from .._workers.worker import Worker
    from ..adapter import Options

    choices = [discovery.parse(text) for text in names]
    if any(name == NUMPY for name, _ in choices):
        raise UsageError("numpy comes with xgrad, and needs no environment")
    for name, version in choices:
        backend = installed_backends()[name]
        label = environments.label(backend, version)

        def verify(python: Path, label: str = label, backend: Any = backend) -> None:
            installation = discovery.Installation(label, backend, str(python))
            worker = Worker(installation, Start(backend.adapter, Options()))
            try:
                worker.start()
            except UsageError as error:
                raise UsageError(f"{label} was installed but cannot start: {error}") from None
            finally:
                worker.close()

        if not environments.interpreter(label):
            say(f"Installing {label}...", sys.stderr)
        python = environments.install(backend, version, verify)
        say(f"{label} is installed in {python.parents[1]}")


def environments() -> None:
    """List the isolated environments, with their sizes."""
    from .._workers import environments

    names = environments.names()
    for name in names:
        broken = "" if environments.interpreter(name) else "  (incomplete; install it again)"
        size = f"{environments.size(name) / 1e6:6,.0f} MB"
        say(f"{name:{max(map(len, names))}}  {size}  {environments.folder(name)}{broken}")
    if not names:
        say("There is none. `xgrad install NAME[@VERSION]` makes one.")


def uninstall(names: Names) -> None:
    """Remove isolated environments, with what their compilers have cached."""
    from .._workers import discovery, environments

    for name in names:
        if name not in environments.names():
            name = "@".join(filter(None, discovery.parse(name)))
        environments.remove(name)
        say(f"{name} is removed")
