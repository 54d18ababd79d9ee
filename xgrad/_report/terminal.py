"""A run on one screen."""

from __future__ import annotations

import io
import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .._oracle.verdicts import Verdict
from .._tables import grades
from .._tables.findings import Finding
from .._tables.frames import column_names
from .._tables.run import Record, Status, count
from .._tables.store import GRADES, REPORT
from . import wording
from .tallies import Tally, classified, tallies

_STYLES = {"failure": "bold red", "known": "cyan", "warning": "yellow", "pass": "green"}
_WORDS = {"failure": "FAIL", "known": "known", "warning": "warn", "pass": "pass"}
# Beyond these, the screen points to the report.
_MOST_FAILURES, _MOST_OTHERS = 10, 4
_WIDTH_IN_A_PIPE = 100
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _text(words: str, style: str = "") -> Text:
    """Users' words are neither markup nor escape sequences."""
    return Text(_CONTROL.sub(" ", words), style)


def _cell(tally: Tally | None) -> Text:
    if not tally or not tally.judged:
        return Text("unsupported" if tally else "-", "dim")
    parts = [Text(f"{n:,} {_WORDS[s]}", _STYLES[s]) for s, n in tally.counts.items() if s in _WORDS]
    return Text(", ").join(parts)


def _times(timings: pd.DataFrame) -> dict[str, float]:
    """Total each column's warm time on the timed cases, in the first dtype."""
    rows = timings[timings["dtype"].isin(timings["dtype"][:1])]
    rows = rows.assign(column=column_names(rows), total=rows["forward"] + rows["backward"])
    rows = rows.drop_duplicates(["column", "op"]).dropna(subset="total")
    return {str(k): v for k, v in rows.groupby("column")["total"].sum().items()}


def _grid(record: Record) -> Table:
    rows, times = classified(record.results), _times(record.tables["timings"])
    sides = tallies(rows, ["column", "side"])
    versions = rows.groupby("column")["version"].first()
    derivatives = "gradients" if (rows["derivative"] == "reverse").all() else "derivatives"
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in ("backend", "version", "outputs", derivatives):
        table.add_column(title, overflow="fold")
    for title in ("error/budget", "time"):
        table.add_column(title, justify="right", no_wrap=True)
    for (column,), tally in tallies(rows, ["column"]).items():
        table.add_row(
            _text(column),
            _text(versions[column]),
            _cell(sides.get((column, "outputs"))),
            _cell(sides.get((column, "derivatives"))),
            wording.ratio(tally.excess),
            wording.duration(times.get(column, math.nan)),
        )
    return table


def _tensors(record: Record) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in wording.TENSOR_TITLES:
        table.add_column(title, overflow="fold", justify="right" if "/" in title else "left")
    for standing, (name, verdict, *rest) in wording.tensor_lines(record):
        table.add_row(_text(name), _text(verdict, _STYLES.get(standing, "dim")), *map(_text, rest))
    return table


def _statistics(record: Record) -> Iterator[Table]:
    if lines := wording.statistic_lines(record):
        table = Table(*wording.STATISTIC_TITLES, box=None, pad_edge=False, header_style="bold")
        for cells, _ in lines:
            table.add_row(*map(_text, cells))
        yield table


def _labelled(standing: str, sentence: str) -> Table:
    line = Table.grid(padding=(0, 1))
    line.add_column(width=5, no_wrap=True)
    line.add_column(overflow="fold")
    line.add_row(
        Text(_WORDS.get(standing, standing), _STYLES.get(standing, "dim")), _text(sentence)
    )
    return line


def _failure(finding: Finding, folder: Path | None) -> Iterator[RenderableType | str]:
    row = finding.row
    yield _labelled("failure", f"{wording.headline(finding)}.")
    detail = f"With {wording.setting(finding)}: {row['tensor']}: {row['message']}"
    yield Padding(_text(detail), (0, 0, 0, 6), expand=False)
    for label, words in (("Region", finding.region), ("Cause", finding.explanation)):
        if words:
            yield Padding(_text(f"{label}: {words}."), (0, 0, 0, 6), expand=False)
    if folder and finding.script_path:
        script = shlex.quote(str(folder / finding.script_path))
        yield f"      Reproduce: python {_CONTROL.sub(' ', script)}"
    if finding.evidence.rerun:
        yield f"      {_CONTROL.sub(' ', finding.evidence.rerun)}"


def _others(standing: str, groups: Sequence[Sequence[Finding]]) -> Iterator[RenderableType]:
    for first, *rest in groups[:_MOST_OTHERS]:
        why = first.explanation if first.known else first.row["message"]
        sentence = f"{wording.headline(first)}: {why.rstrip('.')}."
        if rest:
            places = wording.listed(list(dict.fromkeys(f"{f.op} on {f.backend}" for f in rest)))
            sentence += f" Likewise {places}."
        yield _labelled(standing, sentence)
    if more := sum(map(len, groups[_MOST_OTHERS:])):
        yield _labelled(standing, f"{more} more in the report.")


def _findings(record: Record, folder: Path | None) -> Iterator[RenderableType | str]:
    ours = [finding for finding in record.findings if finding.decides]
    failures = [finding for finding in ours if finding.standing == "failure"]
    for finding in failures[:_MOST_FAILURES]:
        yield from _failure(finding, folder)
    if more := len(failures[_MOST_FAILURES:]):
        yield _labelled("failure", f"{more} more in the report.")
    for standing in ("known", "warning"):
        groups: dict[str, list[Finding]] = {}
        for finding in ours:
            if finding.standing == standing:
                groups.setdefault(finding.cause or finding.verdict, []).append(finding)
        yield from _others(standing, list(groups.values()))


def _notes(record: Record) -> Iterator[RenderableType]:
    results = record.results
    for finding in record.findings:
        if not finding.decides and finding.standing != "warning":
            why = finding.explanation or finding.row["message"]
            yield _labelled("note", f"Not counted: {wording.headline(finding)}: {why}")
    refused = results[results["verdict"] == Verdict.UNSUPPORTED]
    for backend, rows in refused[refused["backend"] != "numpy"].groupby("backend", sort=False):
        reasons = rows["message"].value_counts()
        others = f" (and {count(len(reasons) - 1, 'other reason')})" * (len(reasons) > 1)
        composed = ((results["backend"] == backend) & (results["binding"] == "composed")).any()
        sentence = f"{backend} refuses {count(len(rows), 'tensor')}: {reasons.index[0].rstrip('.')}"
        instead = " Where it can, it is judged as composed from primitives." * bool(composed)
        yield _labelled("note", f"{sentence}{others}.{instead}")
    for name, hint in record.manifest.missing.items():
        yield _labelled("note", f"{name} did not run: {hint}")


def _causes(record: Record) -> Iterator[RenderableType]:
    for sentence in wording.causes(record):
        yield _labelled("cause", sentence)


def _class_table(book: Mapping[str, Sequence[grades.Grade]], record: Record) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in ("submission", *record.manifest.layers, "passed"):
        table.add_column(title, overflow="fold")
    for name, its in book.items():
        marks = (Text(_WORDS.get(g.standing, "-"), _STYLES.get(g.standing, "dim")) for g in its)
        table.add_row(
            _text(name), *marks, f"{grades.passed(its, record.manifest.strict)}/{len(its)}"
        )
    return table


def _graded(name: str, its: Sequence[grades.Grade]) -> Iterator[RenderableType]:
    yield _text(name, "bold")
    if len(its) > 1 and its[0].hints and len({tuple(h.text for h in g.hints) for g in its}) == 1:
        yield _labelled(its[0].standing, f"Every layer: {its[0].hints[0].text}.")
        return
    for grade in its:
        parts = []
        for standing, word in (("failure", "wrong"), ("warning", "doubtful"), ("pass", "right")):
            if checks := [check for check, its in grade.checks.items() if its == standing]:
                parts.append(f"{word}: {', '.join(checks)}")
        standing = grade.standing if grade.standing in _WORDS else "-"
        yield _labelled(standing, f"{grade.layer} ({'; '.join(parts) or grade.standing})")
        for hint in grade.hints:
            yield _labelled("", f"- {hint.text}.")
            if hint.detail:
                yield Padding(_text(f"Seen in {hint.detail}", "dim"), (0, 0, 0, 8), expand=False)
        if grade.notes:
            yield _labelled("", f"Accepted: {'; '.join(grade.notes)}.")


def _blocks(record: Record, folder: Path | None) -> list[list[RenderableType | str]]:
    notes = [_labelled("note", f"{wording.sentence(note)}.") for note in record.manifest.notes]
    if record.manifest.by_tensor:
        return [[_tensors(record)], [*_causes(record), *notes]]
    if not (book := grades.grades(record.results, record.manifest)):
        return [
            [_grid(record)],
            [*_statistics(record)],
            [*_findings(record, folder), *_notes(record), *notes],
        ]
    table: list[RenderableType | str] = [_class_table(book, record)] * (len(book) > 1)
    if len(book) > grades.MOST_IN_FULL:
        return [table, [_text(f"The hints are in the report and in {GRADES}.")]]
    return [table, *([*_graded(name, its)] for name, its in book.items())]


def _write(console: Console, record: Record, folder: Path | None) -> None:
    status, sentence = record.conclusion
    console.print(_text(wording.scope(record), "bold"))
    for block in _blocks(record, folder):
        if block:
            console.print()
        for item in block:  # A command stays on one line, so that it can be copied.
            console.print(item, soft_wrap=isinstance(item, str), markup=False)
    console.print()
    console.print(_text(sentence, "bold green" if status is Status.PASSED else "bold red"))
    if folder and (folder / REPORT).exists():
        console.print(_text(f"Report: {folder / REPORT}"), soft_wrap=True)


def summary_text(record: Record, folder: Path | None) -> str:
    stream = io.StringIO()
    console = Console(
        file=stream, width=_WIDTH_IN_A_PIPE, color_system=None, force_jupyter=False, emoji=False
    )
    _write(console, record, folder)
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())


def print_summary(record: Record, folder: Path) -> None:
    console = Console(highlight=False, emoji=False)
    if console.is_terminal:
        _write(console, record, folder)
    else:
        print(summary_text(record, folder), flush=True)
