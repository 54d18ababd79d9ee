"""The commands that make a run folder."""

from __future__ import annotations

import contextlib
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from . import options as o

if TYPE_CHECKING:
    from .._tables.run import Record


def compare(
    ops: o.Ops = None,
    backend: o.Backends = None,
    device: o.Devices = None,
    tf32: o.Tf32 = False,
    dtype: o.Dtypes = None,
    mode: o.Modes = None,
    derivative: o.Derivatives = None,
    timeout: o.Timeout = None,
    seed: o.Seeds = None,
    shape: o.Shapes = None,
    param: o.Params = None,
    loss: o.Losses = None,
    family: o.Families = None,
    case: o.Cases = None,
    inputs: o.Inputs = None,
    spec: o.Specs = None,
    impl: o.Impls = None,
    approximate: o.Limits = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Judge the outputs and gradients of some ops on every backend.

    Most options may be repeated.
    """
    from .._conduct import conduct
    from .._report.progress import progress
    from .._runs.keeping import Destination
    from .._tables.store import default_folder

    request = o.request(locals())
    folder = out or default_folder(ops[0] if ops and len(ops) == 1 else "compare")
    with interruptible(folder), progress() as watch:
        record = conduct(request, Destination(folder, overwrite), o.command(), watch)
    conclude(record, folder)


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Merge runs into a new run folder, with its tables and report."""
    import dataclasses

    from .._errors import UsageError
    from .._runs.keeping import Destination, publish
    from .._tables import store
    from .._tables.run import Record, merge

    record = merge([store.read(run) for run in runs])
    if strict:
        record = Record(dataclasses.replace(record.manifest, strict=True), record.tables)
    folder = out or store.default_folder("report")
    if folder.resolve() in [run.resolve() for run in runs]:
        raise UsageError(f"{folder} is one of the runs to read; choose another --out")
    publish(record, Destination(folder, overwrite))
    conclude(record, folder)


@contextlib.contextmanager
def interruptible(folder: Path) -> Iterator[None]:
    from .._runs.keeping import Interrupted
    from .._tables.run import Status

    try:
        yield
    except KeyboardInterrupt as stop:
        kept = f" To see what was finished: xgrad report {shlex.quote(str(folder))}"
        print("xgrad: interrupted." + kept * isinstance(stop, Interrupted), file=sys.stderr)
        raise typer.Exit(Status.INCOMPLETE) from None


def conclude(record: Record, folder: Path) -> NoReturn:
    from .._report.terminal import print_summary

    with contextlib.suppress(BrokenPipeError):  # `| head` must not change the exit status.
        print_summary(record, folder)
    raise typer.Exit(record.conclusion[0])
