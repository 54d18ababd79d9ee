"""How the commands that make a run folder end."""

from __future__ import annotations

import contextlib
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from .._errors import UsageError
from .streams import say

if TYPE_CHECKING:
    from .._results.data import RunData


@contextlib.contextmanager
def interruptible(folder: Path, hint: str = "") -> Iterator[None]:
    from .._engine.recording import Interrupted, Stopped
    from .._results.data import Status

    hint = hint or f"To see them: xgrad report {shlex.quote(str(folder))}"
    try:
        yield
    except (KeyboardInterrupt, Stopped) as stop:
        kept = (
            f" The finished rows are kept. {hint}"
            if isinstance(stop, (Interrupted, Stopped))
            else ""
        )
        say(f"xgrad: {str(stop) or 'interrupted'}.{kept}", sys.stderr)
        raise typer.Exit(Status.INCOMPLETE) from None


def publish_apart(record: RunData, folder: Path, overwrite: bool, sources: Sequence[Path]) -> None:
    from .._engine.recording import publish
    from .._results.writer import Destination

    if folder.resolve() in [source.resolve() for source in sources]:
        raise UsageError(f"{folder} is one of the runs to read; choose another --out")
    publish(record, Destination(folder, overwrite))


def conclude(record: RunData, folder: Path) -> NoReturn:
    from .._report.terminal import print_summary

    print_summary(record, folder)
    raise typer.Exit(record.conclusion[0])
