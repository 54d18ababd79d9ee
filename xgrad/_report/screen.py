"""The pieces that the terminal's summaries are made of."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .._escapes import printable

# A plain string is a command, which stays on one line so that it can be copied.
Item = RenderableType | str

STYLES = {"failure": "bold red", "known": "cyan", "warning": "yellow", "pass": "green"}
WORDS = {"failure": "FAIL", "known": "known", "warning": "warn", "pass": "pass"}
_WIDTH_IN_A_PIPE = 100


def text(words: str, style: str = "") -> Text:
    """Users' words are neither markup nor escape sequences."""
    return Text(printable(" ".join(words.splitlines())), style)


def indented(words: str, by: int = 6, style: str = "") -> Padding:
    return Padding(text(words, style), (0, 0, 0, by), expand=False)


def table(titles: Sequence[str], figures: Iterable[str] = ()) -> Table:
    """The columns of ``figures`` are set flush right, and never broken."""
    made, right = Table(box=None, pad_edge=False, header_style="bold"), set(figures)
    for title in titles:
        made.add_column(
            text(title),
            overflow="fold",
            justify="right" if title in right else "left",
            no_wrap=title in right,
        )
    return made


def labelled(standing: str, sentence: str, label: str = "", width: int = 5) -> Table:
    line = Table.grid(padding=(0, 1))
    line.add_column(width=width, no_wrap=True)
    line.add_column(overflow="fold")
    line.add_row(
        Text(label or WORDS.get(standing, standing), STYLES.get(standing, "dim")), text(sentence)
    )
    return line


def _write(console: Console, blocks: Iterable[Iterable[Item]]) -> None:
    for number, block in enumerate(filter(None, map(list, blocks))):
        if number:
            console.print()
        for item in block:
            console.print(item, soft_wrap=isinstance(item, str), markup=False)


def as_text(blocks: Iterable[Iterable[Item]]) -> str:
    stream = io.StringIO()
    console = Console(
        file=stream, width=_WIDTH_IN_A_PIPE, color_system=None, force_jupyter=False, emoji=False
    )
    _write(console, blocks)
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())


def show(blocks: Iterable[Iterable[Item]]) -> None:
    console = Console(highlight=False, emoji=False)
    if console.is_terminal:
        _write(console, blocks)
    else:
        print(as_text(blocks), flush=True)
