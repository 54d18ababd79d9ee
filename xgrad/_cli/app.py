"""The commands, and how they end. Each imports what it needs, so that ``--help`` is quick."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer

from .. import __version__
from .. import _interrupts as interrupts
from .._errors import UsageError, out_of_memory
from .._exits import exits_refused
from . import comparing, fuzzing, grading, installing, listing, models, nightly
from .streams import forgiving, say

_BAD_USAGE, _INCOMPLETE = 2, 3

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0, no new failure; 1, a new failure; 2, bad usage or input, or "
    "nothing was tested; 3, xgrad failed or the run is incomplete.",
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Judge": [
        comparing.compare,
        models.compare_models,
        fuzzing.fuzz,
        comparing.bench,
        grading.grade,
    ],
    "Nightly": [nightly.matrix, nightly.report, nightly.diff, nightly.accept],
    "Set up": [listing.backends, installing.install, installing.environments, installing.uninstall],
}


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Let only xgrad choose a command's exit status, and neither Typer nor a user's code."""

    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        try:
            with exits_refused():
                command(**options)
        except KeyboardInterrupt:
            _fail("interrupted.", _INCOMPLETE)

    return guarded


for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_guarded(_command))
app.command("list", rich_help_panel="Set up")(_guarded(listing.list_ops))


def _version(asked: bool) -> None:
    if asked:
        print(f"xgrad {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Is this difference rounding, a convention or a bug? Try: xgrad compare conv2d"""


def _fail(message: str, status: int) -> NoReturn:
    say(f"xgrad: {message}", sys.stderr)
    sys.exit(status)


def run() -> None:
    sys.stdout, sys.stderr = forgiving(sys.stdout), forgiving(sys.stderr)
    try:
        app(prog_name="xgrad")
    except Exception as error:
        interrupts.check()  # An interrupted import may raise anything.
        if isinstance(error, UsageError):
            _fail(str(error), _BAD_USAGE)
        if isinstance(error, (OSError, MemoryError)):
            _fail(
                out_of_memory(error) if isinstance(error, MemoryError) else str(error), _INCOMPLETE
            )
        say(traceback.format_exc().rstrip(), sys.stderr)
        _fail("this is a fault in xgrad; please report it with the lines above", _INCOMPLETE)
