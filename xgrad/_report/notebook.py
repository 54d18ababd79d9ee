"""A run in a notebook's cell: HTML with no script, in the notebook's own colours."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from pathlib import Path

from .._results.data import RunData
from . import wording
from .terminal import summary_text

_COLOURS = {"failure": "#e5484d", "warning": "#c98a00", "pass": "#2f9e5b"}


def _row(cells: Sequence[str], tag: str = "td", colour: str = "inherit") -> str:
    styles = ("text-align:left" + (f";color:{colour}" if k == 1 else "") for k in range(len(cells)))
    parts = (f'<{tag} style="{s}">{escape(c)}</{tag}>' for c, s in zip(cells, styles, strict=True))
    return f"<tr>{''.join(parts)}</tr>"


def fragment(record: RunData, folder: Path | None) -> str:
    if not record.manifest.by_tensor:
        return f"<pre>{escape(summary_text(record, folder))}</pre>"
    rows = [_row(wording.TENSOR_TITLES, "th")]
    rows += [
        _row(cells, "td", _COLOURS.get(s, "inherit")) for s, cells in wording.tensor_lines(record)
    ]
    parts = [
        f"<p><b>{escape(record.conclusion[1])}</b> {escape(wording.scope(record))}</p>",
        f"<table>{''.join(rows)}</table>",
        *(f"<p>Cause: {escape(cause)}</p>" for cause in wording.causes(record)),
        *(f"<p>Note: {escape(note)}.</p>" for note in record.manifest.notes),
    ]
    if lines := wording.statistic_lines(record):
        rows = [_row(["relative error", *wording.bin_labels()], "th")]
        rows += [_row([cells[1], *map(str, counts)]) for cells, counts in lines]
        parts.append(f"<table>{''.join(rows)}</table>")
    return f"<div>{''.join(parts)}</div>"
