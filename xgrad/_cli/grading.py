"""The command that grades layer classes."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from . import options as o
from .endings import conclude, interruptible

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="The submissions.", show_default=False)
]
Layers = Annotated[
    Path | None,
    typer.Option(
        "--layers",
        metavar="FILE.toml",
        help="Your course's class names, constructors, attributes and layouts.",
        show_default=False,
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="SECONDS",
        help="The limit on each case. Default: 10.",
        show_default=False,
    ),
]


def grade(
    files: Files,
    layers: Layers = None,
    timeout: Timeout = None,
    seed: o.Seeds = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Check NumPy layer classes, and say why the wrong ones are wrong.

    The files run with your rights: this is no sandbox.
    """
    from .._grading import grade as grading
    from .._report.progress import progress
    from .._results.store import default_folder
    from .._results.writer import Destination

    folder = out or default_folder("grade")
    with interruptible(folder), progress() as on_progress:
        record = grading.grade(
            files,
            Destination(folder, overwrite),
            description=layers,
            seeds=o.seeds(seed),
            timeout=grading.DEFAULT_TIMEOUT if timeout is None else timeout,
            strict=strict,
            command=o.command(),
            on_progress=on_progress,
        )
    conclude(record, folder)
