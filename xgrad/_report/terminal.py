"""A run's summary on the terminal."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from rich.table import Table
from rich.text import Text

from .._escapes import printable
from .._modes import NUMPY
from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .._results import grades
from .._results.data import RunData, Status, count
from .._results.findings import Finding
from .._results.frames import column_names
from .._results.layout import REPORT
from . import changes, gradebook, model_wording, screen, timing_tables, wording
from .screen import STYLES, WORDS, Item, indented, labelled, text
from .tallies import Tally, classified, tallies

# Beyond these, the screen points to the report.
_MOST_FAILURES, _MOST_OTHERS, _MOST_CHANGES, _MOST_RUNS = 10, 4, 20, 14


def _cell(tally: Tally | None) -> Text:
    if not tally or not tally.judged:
        return Text("unsupported" if tally else "-", "dim")
    parts = [Text(f"{n:,} {WORDS[s]}", STYLES[s]) for s, n in tally.counts.items() if s in WORDS]
    return Text(", ").join(parts)


def _times(timings: pd.DataFrame) -> dict[str, float]:
    """Total each column's warm time on the timed cases, in the first dtype."""
    rows = timings[timings["dtype"].isin(timings["dtype"][:1]) & ~timings["alone"]]
    rows = rows.assign(column=column_names(rows), total=rows["forward"] + rows["backward"])
    rows = rows.drop_duplicates(["column", "op"]).dropna(subset="total")
    return {str(k): v for k, v in rows.groupby("column")["total"].sum().items()}


def _grid(record: RunData) -> Table:
    rows, times = classified(record.results), _times(record.tables["timings"])
    sides = tallies(rows, ["column", "side"])
    versions = rows.groupby("column")["version"].first()
    derivatives = "gradient" if (rows["derivative"] == "reverse").all() else "derivative"
    figures = [*wording.FIGURE_TITLES, *(["time"] if times else [])]
    table = screen.table(
        ["backend", "version", "output tensors", f"{derivatives} tensors", *figures], figures
    )
    for (column,), tally in tallies(rows, ["column"]).items():
        table.add_row(
            text(column),
            text(versions[column]),
            _cell(sides.get((column, "outputs"))),
            _cell(sides.get((column, "derivatives"))),
            wording.ratio(tally.excess),
            wording.ratio(tally.error_ratio),
            *([wording.duration(times.get(column, math.nan))] if times else []),
        )
    return table


def _tensors(record: RunData) -> Table:
    table = screen.table(wording.TENSOR_TITLES, wording.FIGURE_TITLES)
    for standing, (name, verdict, *rest) in wording.tensor_lines(record):
        table.add_row(text(name), text(verdict, STYLES.get(standing, "dim")), *map(text, rest))
    return table


def _statistics(record: RunData) -> Iterator[Table]:
    if lines := wording.statistic_lines(record):
        table = screen.table(wording.STATISTIC_TITLES)
        for cells, _ in lines:
            table.add_row(*map(text, cells))
        yield table


def _failure(finding: Finding, folder: Path | None) -> Iterator[Item]:
    row = finding.row
    yield labelled("failure", f"{wording.headline(finding)}.")
    detail = f"With {wording.setting(row)}: {row['tensor']}: {row['message']}"
    yield indented(detail)
    yield from _diagnosis(finding, folder, 6)


def _diagnosis(finding: Finding, folder: Path | None, indent: int) -> Iterator[Item]:
    for label, words in (("Region", finding.region), ("Cause", finding.explanation)):
        if words:
            yield indented(f"{label}: {words}.", indent)
    if folder and finding.script_path:
        script = shlex.quote(str(folder / finding.script_path))
        yield indented("The script shows it without xgrad, on the smallest case found.", indent)
        yield " " * indent + f"Reproduce: python {printable(script)}"
    if finding.evidence.rerun:
        yield " " * indent + printable(finding.evidence.rerun)


def _others(standing: str, groups: Sequence[Sequence[Finding]]) -> Iterator[Item]:
    for first, *rest in groups[:_MOST_OTHERS]:
        why = first.explanation if first.known else first.row["message"]
        sentence = f"{wording.headline(first)}: {why.rstrip('.')}."
        if rest:
            places = wording.listed(list(dict.fromkeys(f"{f.op} on {f.backend}" for f in rest)))
            sentence += f" Likewise {places}."
        yield labelled(standing, sentence)
    if more := sum(map(len, groups[_MOST_OTHERS:])):
        yield labelled(standing, f"{more} more in the report.")


def _findings(record: RunData, folder: Path | None) -> Iterator[Item]:
    ours = [finding for finding in record.findings if finding.decides]
    failures = [finding for finding in ours if finding.standing == "failure"]
    for finding in failures[:_MOST_FAILURES]:
        yield from _failure(finding, folder)
    if more := len(failures[_MOST_FAILURES:]):
        yield labelled("failure", f"{more} more in the report.")
    for standing in ("known", "warning"):
        groups: dict[str, list[Finding]] = {}
        for finding in ours:
            if finding.standing == standing:
                groups.setdefault(finding.cause or finding.verdict, []).append(finding)
        yield from _others(standing, list(groups.values()))


def _notes(record: RunData) -> Iterator[Item]:
    results = record.results
    for finding in record.findings:
        if not finding.decides and finding.standing != "warning":
            why = finding.explanation or finding.row["message"]
            yield labelled("note", f"For comparison only: {wording.headline(finding)}: {why}")
    if (results["backend"] == NUMPY).any():
        yield labelled("note", wording.NUMPY_PURPOSE)
    outputs_only = results["reason"] == Reason.OUTPUTS_ONLY
    for name in results.loc[outputs_only, "backend"].unique():
        yield labelled("note", f"{name} computes outputs only, so no derivative is asked of it.")
    refused = results[(results["verdict"] == Verdict.UNSUPPORTED) & ~outputs_only]
    for backend, rows in refused[refused["backend"] != NUMPY].groupby("backend", sort=False):
        reasons = rows["message"].value_counts()
        others = f" (and {count(len(reasons) - 1, 'other reason')})" if len(reasons) > 1 else ""
        composed = ((results["backend"] == backend) & (results["binding"] == "composed")).any()
        why = reasons.index[0].rstrip(".")
        sentence = f"Unsupported on {backend}, in {count(len(rows), 'tensor')}: {why}"
        instead = " Where it can, it is judged as composed from primitives." if composed else ""
        yield labelled("note", f"{sentence}{others}.{instead}")


def _model(comparison: pd.DataFrame, record: RunData) -> Iterator[Item]:
    # If the model is the whole run, its title and its command are on the screen already.
    alone = len(comparison) == len(record.results)
    if not alone:
        yield text(wording.model_scope(comparison), "bold")
    yield text(model_wording.extent(comparison))
    for statement in model_wording.statements(comparison, record.manifest):
        yield labelled(statement.standing, statement.sentence)
        yield from map(indented, statement.details)
        if statement.rerun and not alone:
            yield " " * 6 + printable(statement.rerun)


def _causes(record: RunData) -> Iterator[Item]:
    for sentence in wording.causes(record):
        yield labelled("cause", sentence)


def _change_summary(
    summary: changes.ChangeSummary,
    most: int | None,
    findings: Sequence[Finding] = (),
    folder: Path | None = None,
) -> Iterator[Item]:
    """A new failure gets the diagnosis of its ``findings``, whose scripts lie in ``folder``."""
    yield text(summary.title, "bold")
    yield text(summary.versions)
    width = max((len(line.label) for line in summary.lines), default=0)
    for line in summary.lines[:most]:
        yield labelled(line.standing, f"{line.sentence}.", line.label, width)
        if line.detail:
            yield indented(line.detail, width + 1, "dim")
        for f in findings if (line.label, line.standing) == ("new", "failure") else ():
            if (f.op, f.backend, f.standing) == (line.op, line.backend, "failure"):
                yield from _diagnosis(f, folder, width + 1)
    if most and (more := len(summary.lines[most:])):
        yield text(f"{more} more in the report.")
    if not summary.lines:
        yield text("Nothing has changed.")


def _timing_table(timing_table: timing_tables.TimingTable) -> Iterator[Item]:
    table = screen.table(timing_tables.TITLES, timing_tables.TITLES[1:])
    for standing, cells in timing_table.lines:
        table.add_row(*(text(cell, STYLES.get(standing, "")) for cell in cells))
    yield text(timing_table.title, "bold")
    yield table


def _trend(record: RunData) -> Iterator[Item]:
    if len(lines := changes.trend_lines(record)) > 2:
        table = screen.table(changes.TREND_TITLES, changes.TREND_TITLES[1:-1])
        for cells in lines[:_MOST_RUNS]:
            table.add_row(*map(text, cells))
        yield table


def _ending(status: Status, sentence: str, folder: Path | None) -> Iterator[Item]:
    yield text(sentence, "bold green" if status is Status.PASSED else "bold red")
    if folder and (folder / REPORT).exists():
        yield printable(f"Report: {folder / REPORT}")


def _body(record: RunData, folder: Path | None) -> list[list[Item]]:
    timings = record.tables["timings"] if not record.manifest.by_tensor else None
    remarks = (
        [f"{words}." for words in timing_tables.speedups(timings)] if timings is not None else []
    )
    notes = [labelled("note", words) for words in (*remarks, *wording.notes(record))]
    changed = [[*_change_summary(one, _MOST_CHANGES)] for one in changes.change_summaries(record)]
    if timings is None:
        return [*changed, [_tensors(record)], [*_causes(record), *notes]]
    if book := grades.grades(record.results, record.manifest):
        return gradebook.blocks(book, record)
    models, ops = [[*_model(rows, record)] for rows in record.models], record.without_models
    if models and ops.results.empty:
        return [*changed, *models, [*notes]]
    return [
        *changed,
        *models,
        [_grid(ops)],
        *([*_timing_table(timing_table)] for timing_table in timing_tables.timing_tables(timings)),
        [*_statistics(record)],
        [*_findings(ops, folder), *_notes(ops), *notes],
    ]


def _summary(record: RunData, folder: Path | None) -> list[list[Item]]:
    scope: list[Item] = [text(wording.scope(record), "bold")]
    return [scope, *_body(record, folder), [*_ending(*record.conclusion, folder)]]


def summary_text(record: RunData, folder: Path | None) -> str:
    return screen.as_text(_summary(record, folder))


def print_summary(record: RunData, folder: Path) -> None:
    screen.show(_summary(record, folder))


def print_changes(
    record: RunData, status: Status, sentence: str, out: Path | None, source: Path
) -> None:
    """Show only what has changed since the earlier run. Scripts lie in ``source``."""
    summary, *_ = changes.change_summaries(record)
    told = _change_summary(summary, None, record.findings, source)
    screen.show([told, _trend(record), _ending(status, sentence, out)])
