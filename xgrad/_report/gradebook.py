"""The marks of ``xgrad grade`` on the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from rich.table import Table
from rich.text import Text

from .._results import grades
from .._results.data import RunData
from .._results.layout import GRADES
from . import screen
from .screen import STYLES, WORDS, Item, labelled, text


def _class_table(book: Mapping[str, Sequence[grades.Grade]], record: RunData) -> Table:
    table = screen.table(["submission", *record.manifest.layers, "passed"])
    for name, its in book.items():
        marks = (Text(WORDS.get(g.standing, "-"), STYLES.get(g.standing, "dim")) for g in its)
        table.add_row(
            text(name), *marks, f"{grades.passed(its, record.manifest.strict)}/{len(its)}"
        )
    return table


def _graded(name: str, its: Sequence[grades.Grade]) -> Iterator[Item]:
    yield text(name, "bold")
    if len(its) > 1 and its[0].hints and len({tuple(h.text for h in g.hints) for g in its}) == 1:
        yield labelled(its[0].standing, f"Every layer: {its[0].hints[0].text}.")
        return
    for grade in its:
        parts = []
        for standing, word in (("failure", "wrong"), ("warning", "doubtful"), ("pass", "right")):
            if checks := [check for check, its in grade.checks.items() if its == standing]:
                parts.append(f"{word}: {', '.join(checks)}")
        standing = grade.standing if grade.standing in WORDS else "-"
        yield labelled(standing, f"{grade.layer} ({'; '.join(parts) or grade.standing})")
        for hint in grade.hints:
            yield labelled("", f"- {hint.text}.")
            if hint.detail:
                yield screen.indented(f"Seen in {hint.detail}", 8, "dim")
        if grade.notes:
            yield labelled("", f"Accepted: {'; '.join(grade.notes)}.")


def blocks(book: Mapping[str, Sequence[grades.Grade]], record: RunData) -> list[list[Item]]:
    table: list[Item] = [_class_table(book, record)] if len(book) > 1 else []
    if len(book) > grades.MOST_IN_FULL:
        return [table, [text(f"The hints are in the report and in {GRADES}.")]]
    return [table, *([*_graded(name, its)] for name, its in book.items())]
