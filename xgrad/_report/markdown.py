"""A summary for a CI job's page, in GitHub's Markdown."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .._escapes import printable
from .._results import grades
from .._results.data import RunData
from .._results.findings import Finding
from . import changes, model_wording, timing_tables, wording
from .tallies import STANDINGS, classified, tallies

# GitHub shows a summary of up to 1 MB.
_MOST_ITEMS, _MOST_RUNS = 40, 14
_MARKUP = re.compile(r"([\\`*\[\]<>|&#~$@]|(?<![^\W_])_|_(?![^\W_]))")


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[*map(_plain, titles)], ["---"] * len(titles), *([*map(_plain, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _items(items: Sequence[str]) -> str:
    more = [f"{len(items) - _MOST_ITEMS:,} more in the report."] if len(items) > _MOST_ITEMS else []
    return "\n".join(f"- {item}" for item in (*items[:_MOST_ITEMS], *more))


def _command_line(command: str) -> str:
    command = " ".join(command.replace("`", "").split())
    return f"<br>`{command}`" if command else ""


def _failure(finding: Finding) -> str:
    parts = filter(None, (finding.row["message"].rstrip("."), finding.explanation))
    why = ". Cause: ".join(wording.clipped(part, 300) for part in parts)
    return _plain(f"{wording.headline(finding)}: {why}") + _command_line(finding.evidence.rerun)


def _hints(record: RunData) -> list[str]:
    """Return an item for each hint of ``xgrad grade``, with the layers that it is given for."""
    layers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, its in grades.grades(record.results, record.manifest).items():
        for grade in its:
            for hint in grade.hints:
                layers[name, hint.text].append(grade.layer)
    return [
        _plain(f"{name}, {wording.listed(its)}: {wording.clipped(hint, 600)}.")
        for (name, hint), its in layers.items()
    ]


def _models(record: RunData) -> Iterator[str]:
    for comparison in record.models[:_MOST_ITEMS]:
        if len(comparison) < len(record.results):
            yield f"### {_plain(wording.model_scope(comparison))}"
        yield _plain(model_wording.extent(comparison))
        if items := [
            f"**{one.standing}**: {'<br>'.join(map(_plain, (one.sentence, *one.details)))}"
            + _command_line(one.rerun)
            for one in model_wording.statements(comparison, record.manifest)
        ]:
            yield _items(items)


def _blocks(record: RunData) -> Iterator[str]:
    yield f"## xgrad: {_plain(record.conclusion[1])}"
    yield _plain(wording.scope(record))
    for summary in changes.change_summaries(record):
        yield f"### {summary.title}"
        yield _plain(summary.versions)
        items = [
            f"**{one.label}**: {_plain(one.sentence)}. {_plain(one.detail)}"
            for one in summary.lines
        ]
        yield _items(items) or "Nothing has changed."
    yield from _models(record)
    ops = record.without_models
    if hints := _hints(record):
        yield "### Hints"
        yield _items(hints)
    elif failures := [f for f in ops.findings if f.decides and f.standing == "failure"]:
        yield "### Failures that are not known"
        yield _items([*map(_failure, failures)])
    if counted := tallies(classified(ops.results), ["column"]):
        yield "### Tensors"
        rows = [[k, *(f"{t.counts.get(s, 0):,}" for s in STANDINGS)] for (k,), t in counted.items()]
        yield _table(["backend", *STANDINGS], rows[:_MOST_ITEMS])
    for timing_table in timing_tables.timing_tables(record.tables["timings"])[:_MOST_ITEMS]:
        yield f"### {_plain(timing_table.title)}"
        yield _table(timing_tables.TITLES, [cells for _, cells in timing_table.lines])
    if lines := changes.trend_lines(record):
        yield "### Trend"
        yield _table(changes.TREND_TITLES, lines[:_MOST_RUNS])
    if notes := wording.notes(record):
        yield _items([*map(_plain, notes)])


def render(record: RunData) -> str:
    lines = "\n\n".join(_blocks(record)).split("\n")
    return "".join(f"{printable(line)}\n" for line in lines)
