"""Reading what release 0.1 stored. No other module knows that format, or its wording.

Its rows have a message and no reason, and its baselines match on parts of those messages.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .._modes import NUMPY
from .._oracle.verdicts import FAILURES, Verdict
from .._reasons import SEPARATOR, Reason
from . import frames, layout
from .findings import Finding, kind_of
from .manifest import Inventory, Manifest, digest_of
from .rows import NO_CALL, Result, class_of

FORMAT = 1
_FROM_MESSAGES = ("reason", "detail", "got", "expected", "call", "hint")
# The columns that it lacks, by table, with the blank value of each.
_ADDED: dict[str, dict[str, Any]] = {
    "results": {
        **dict.fromkeys((*_FROM_MESSAGES, "algorithms", "layer", "layer_type"), ""),
        "error_ratio": math.nan,
        "elements": 0,
    },
    "pairs": {"binding": "", "other_binding": ""},
}

# Frozen: do not reword. Where two fit a message, the first is its reason.
_WORDING = {
    Reason.MISSING: "is missing: {0} of {1} beyond budget ({element})",
    Reason.AT_ANY_TIE: "{0} of {1} beyond budget, however the ties are broken ({element})",
    Reason.BEYOND_BUDGET: "{0} of {1} beyond budget ({element})",
    Reason.ERROR_NORM: "too far off as a whole ({element})",
    Reason.SCALED: "scaled by {0} as a whole ({element})",
    Reason.KEEP_RATE: "keeps {0} of {1} elements, where about {2} are due",
    Reason.TIE_FIRST: "the first of the tied takes all",
    Reason.TIE_LAST: "the last of the tied takes all",
    Reason.TIE_EVEN: "the tied share evenly",
    Reason.TIE_AS_WRITTEN: "the side that the spec writes",
    Reason.TIE_OTHER: "the tied share in no common way",
    Reason.NEAR_JUMP: "the reference jumps as far beside this input",
    Reason.BESIDE_KINKS: "right beside its kinks",
    Reason.NONFINITE_INPUT: "treats a NaN or infinite input otherwise ({element})",
    Reason.NONFINITE_SPREADS: "treats a NaN or infinite input otherwise ({element})",
    Reason.OVERFLOW: "an intermediate leaves the range of {0} ({element})",
    Reason.NO_TRUE_VALUE: "there is no true value in {0} ({element})",
    Reason.REFERENCE_OVERFLOW: "the reference itself overflows ({element})",
    Reason.TIES_UNDECIDED: "no valid way to break the ties was found, nor ruled out ({element})",
    Reason.NO_DERIVATIVE: "there is no derivative at this input ({element})",
    Reason.FIRST_DERIVATIVE: (
        "beyond budget, but within the rounding of the first derivative ({element})"
    ),
    Reason.ZEROS_WOULD_PASS: "even zeros would pass in this case and dtype",
    Reason.SLOPE: (
        "along a random direction, finite differences give {1} ± {2} and the derivative rules {0}"
    ),
    Reason.ELEMENT_SLOPE: "differs from differences ({0})",
    Reason.KINK: "the function has a kink at this input",
    Reason.UNRESOLVED: "finite differences cannot resolve the slope here",
    Reason.NO_DIFFERENCES: "finite differences need finite inputs",
    Reason.NO_REFERENCE: (
        "there is no reference, so a wrong formula with a matching backward would pass"
    ),
    Reason.SHAPE: "has shape {0}, not {1}",
    Reason.DTYPE: "has dtype {0}, not {1}",
    Reason.DEVICE: "is on {0}, not on {1}",
    Reason.OUTPUT_COUNT: "returns {0} tensors, not {1}",
    Reason.OVERWRITES: "overwrites its input {0}",
    Reason.NOT_A_TENSOR: "returned {0}, not a tensor",
    Reason.NOT_NUMBERS: "returned an array of Python objects, not of numbers",
    Reason.MALFORMED_OUTPUT: "cannot be had from a malformed output",
    Reason.EXCEPTION_ON_NONFINITE: "raises on a NaN or infinity: {0}",
    Reason.OUT_OF_MEMORY: "out of memory: {0}",
    Reason.SIGNAL: "the worker died of {0} ({1})",
    Reason.EXIT: "the worker exited with status {0}",
    Reason.DISCONNECTED: "the worker closed its connection",
    Reason.NO_RESTART: "the worker could not restart: {0}",
    Reason.TIMEOUT: "no answer in {0} s",
    Reason.GIVEN_UP: "not run, since the first {0} calls all crashed or hung",
    Reason.CUT_OFF: "cut off when the time was up; it may hang",
    Reason.TOO_LATE: "not run, since the time was up",
}
_WITH_ANY_TEXT = (Reason.EXCEPTION_ON_NONFINITE, Reason.OUT_OF_MEMORY, Reason.NO_RESTART)
# For a message that has no fixed wording, or one that only `check` or `grade` used.
_BY_VERDICT: dict[str, Reason] = {
    Verdict.UNSUPPORTED: Reason.REFUSED,
    Verdict.ERROR: Reason.EXCEPTION,
    Verdict.CRASH: Reason.EXIT,
    Verdict.TIMEOUT: Reason.TIMEOUT,
}
_CALL = "; the first to diverge is call {2} of {3}, {0}, in {1}"
_NO_CALL, _HINT = "; no call diverges alone", ". Seen in "
_ELEMENT = re.compile(r"got (\S+), expected (\S+) ±")


@functools.cache
def _pattern(wording: str, text: str = "[^;]+?") -> re.Pattern[str]:
    """Return an expression for a wording, and for any remark that follows it."""
    pattern = re.escape(wording).replace(r"\{element\}", ".+?")
    return re.compile(
        re.sub(r"\\\{(\d)\\\}", lambda slot: f"(?P<d{slot[1]}>{text})", pattern)
        + r"(; .*| \(a .*)?"
    )


def _details(found: re.Match[str]) -> list[str]:
    return [text for _, text in sorted(found.groupdict().items())]


def _reason_of(verdict: str, message: str) -> tuple[Reason, str]:
    """Return the reason and the detail that a message puts into words."""
    for reason, wording in _WORDING.items():
        if found := _pattern(wording, ".+" if reason in _WITH_ANY_TEXT else "[^;]+?").fullmatch(
            message
        ):
            return reason, SEPARATOR.join(_details(found))
    if message.startswith("median error"):
        return Reason.STATISTICS, message
    if message.startswith("is missing"):
        return Reason.MISSING, ""
    return (_BY_VERDICT[verdict], message) if verdict in _BY_VERDICT else (Reason.NONE, "")


@functools.lru_cache(4096)
def _data_in(verdict: str, message: str, graded: bool) -> tuple[str, ...]:
    """Return the values of ``_FROM_MESSAGES``."""
    hint, call, classes = "", NO_CALL if _NO_CALL in message else "", ("", "")
    if graded and _HINT in message:  # A hint, then the case, and then what the judge said.
        hint, _, rest = message.partition(_HINT)
        message = rest.partition(": ")[2] or hint
    if found := _pattern(_CALL, r"[^\s;]+").search(message):
        call = " ".join(_details(found))
    if found := _ELEMENT.search(message):
        classes = class_of(float(found[1])), class_of(float(found[2]))
    return *map(str, _reason_of(verdict, message)), *classes, call, hint


def message_of(row: Result) -> str:
    """Return the message that release 0.1 would have written for a failure or a warning."""
    wording = _WORDING.get(Reason(row.reason), "{0}")
    if row.reason == Reason.UNTRACED_OVERFLOW:
        wording = _WORDING[Reason.BEYOND_BUDGET]
    slots = len(re.findall(r"\{\d\}", wording))
    details = [*row.detail.split(SEPARATOR, max(slots - 1, 0)), *[""] * slots]
    message = wording.format(*details, element=_element(row))
    if row.call:
        message += _NO_CALL if row.call == NO_CALL else _CALL.format(*row.call.split())
    return message


def _element(row: Result) -> str:
    if not (one := row.evidence):
        return ""
    digits = 4
    while digits < 17 and f"{one.actual:.{digits - 1}g}" == f"{one.expected:.{digits - 1}g}":
        digits += 1
    values = f"got {one.actual:.{digits}g}, expected {one.expected:.{digits}g} ± {one.budget:.2g}"
    return f"element [{','.join(map(str, one.index))}]: {values}" if one.index else values


def entry_message(text: str) -> str:
    """Return what a baseline's ``message`` matches, less a second fault that it may quote."""
    return text.partition(";")[0] if text.startswith(("overwrites its input", "keeps ")) else text


def manifest_data(data: dict[str, Any]) -> dict[str, Any]:
    """Return the content of its ``run.json`` with today's keys."""
    ran = {label for one in data["environments"] for label in one["backends"]}
    # Frameworks ran without deciding only beside a user's function.
    theirs = data["by_tensor"] or bool(ran - {*data["deciding"]})
    return {**data, "functions": data["deciding"] if theirs else [], "requirements": []}


def inventory(folder: Path, manifest: Manifest) -> Inventory:
    """Work out which files a run wrote. Its scripts follow from its rows, in ``scripts``."""
    names = []
    if manifest.complete or (folder / layout.EVIDENCE).exists():
        names += layout.final_files(bool(manifest.layers))
    if not manifest.complete and (manifest.settings or not names):
        names += [layout.JOURNAL] if (folder / layout.JOURNAL).exists() else []
    labels = {label for one in manifest.environments for label in one.backends} - {NUMPY}
    stems = "|".join(re.escape(re.sub(r"[^\w@.]+", "-", label)) for label in labels)
    # After the label come a Dask worker's address and the number of a resumed run.
    log = re.compile(rf"({stems})(\.\w+-.*)?(\.\d+)?{re.escape(layout.LOG_SUFFIX)}")
    logs = (path.name for path in folder.glob(f"{layout.LOGS}/*") if log.fullmatch(path.name))
    return Inventory(dict.fromkeys([*names, *(f"{layout.LOGS}/{name}" for name in logs)], ""))


def scripts(findings: Sequence[Finding]) -> dict[str, str]:
    """Return the digest of each script that a run wrote."""
    return {f.script_path: digest_of(f.evidence.script.encode()) for f in findings if f.script_path}


def journal_entries(entries: Iterable[frames.Rows]) -> Iterator[frames.Rows]:
    """Yield its journal's rows with the added columns blank, for ``tables`` to fill."""

    def widened(name: str, row: Iterable[Any]) -> list[Any]:
        cells, blanks = iter(row), _ADDED.get(name, {})
        return [blanks[k] if k in blanks else next(cells) for k in frames.COLUMNS[name]]

    for entry in entries:
        yield {name: [widened(name, row) for row in rows] for name, rows in entry.items()}


def tables(stored: frames.Tables, manifest: Manifest) -> dict[str, pd.DataFrame]:
    """Return its tables with today's columns."""
    found = {k: table.assign(**_ADDED.get(k, {})) for k, table in stored.items()}
    results = found["results"]
    worded = results.loc[results["message"] != "", ["verdict", "message"]]
    cells = [_data_in(*row, bool(manifest.layers)) for row in worded.itertuples(index=False)]
    for name, column in zip(_FROM_MESSAGES, zip(*cells, strict=True), strict=False):
        results.loc[worded.index, name] = column
    return found


def judged_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the table beside a baseline with today's columns, reasons and kinds of failure.

    It holds the messages of passes. A failure's kind was its verdict, and then, if it had no
    values, the start of its message.
    """

    def kind(verdict: str, old: str) -> str:
        if verdict not in FAILURES or not (message := old.removeprefix(verdict)):
            return old
        return kind_of(verdict, *_reason_of(verdict, message), math.nan, "")

    cells = list(rows[["verdict", "message", "kind"]].itertuples(index=False))
    reasons = [
        _data_in(verdict, message, False)[0] if message else "" for verdict, message, _ in cells
    ]
    kinds = [kind(verdict, old) for verdict, _, old in cells]
    return rows.assign(reason=reasons, kind=kinds, error_ratio=math.nan)
