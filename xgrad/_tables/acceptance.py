"""``xgrad accept``: from a run's new failures to entries in the user's baseline."""

from __future__ import annotations

import hashlib
import json
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from .._errors import UsageError, choose
from .._files import decoded, write_whole
from .._oracle.verdicts import CONCLUSIVE, FAILURES, GIVEN_UP, PASSES, Verdict
from . import known
from .baseline import Baseline
from .changes import Past, asked
from .findings import Finding, findings_in, kind_of
from .records import Result
from .run import BASELINE, Record, Status, count

# Room above the worst error that was seen, for another seed or machine.
_HEADROOM = 1.5
_WIDTH, _TELLING_CHARACTERS = 100, 60
_HEADING = f"""\
# The failures that you have accepted. Edit it freely: `xgrad accept` only adds to it.
# A failure is known only if it meets every line of an entry. `relative` is a ceiling on its
# largest error over the tensor's largest true value.
format = {known.FORMAT}
"""


@dataclass(frozen=True)
class Acceptance:
    """``stale`` are the ids of findings that this run could have shown, and did not.

    ``released`` are the tensors that the baseline required to be judged, and no longer does.
    """

    findings: Sequence[Finding]
    judged: int
    released: pd.DataFrame
    stale: Sequence[str]


def _toml(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2g}"
    if isinstance(value, str):  # JSON's escapes are TOML's, but for one.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    line = ", ".join(map(_toml, value))
    if len(line) < _WIDTH - 20:
        return f"[{line}]"
    size = max(1, _WIDTH // (max(map(len, value)) + 6))
    rows = (", ".join(map(_toml, value[k : k + size])) for k in range(0, len(value), size))
    return "[\n" + "".join(f"    {row},\n" for row in rows) + "]"


def _table(name: str, comment: str, values: Mapping[str, Any]) -> str:
    words = "".join(c if c.isprintable() else " " for c in comment)
    lines = [f"# {line}" for line in textwrap.wrap(words, _WIDTH - 2)]
    pairs = [f"{key} = {_toml(value)}" for key, value in values.items() if value]
    return "\n".join(["", *lines, f"[[{name}]]", *pairs, ""])


def _ceiling(relative: float) -> float:
    """Return 1, 2 or 5 times a power of ten, so that like errors share an entry."""
    if not math.isfinite(relative):
        return math.inf
    least = max(_HEADROOM * relative, 1e-300)
    power = math.floor(math.log10(least))
    return next(c for step in (1, 2, 5, 10) if (c := float(f"{step}e{power}")) >= least)


def _bounds(row: Result) -> tuple[tuple[str, Any], ...]:
    """Return the keys that keep an entry from covering more than this row's kind of fault."""
    if row.verdict != Verdict.MISMATCH:  # Its numbers may be addresses, times or process ids.
        words = max(re.split(r"0x[0-9a-f]+|\d+", row.message[: 3 * _TELLING_CHARACTERS]), key=len)
        return (("message", words[:_TELLING_CHARACTERS] or row.message),)
    if math.isnan(row.relative):  # A shape or a dtype.
        return (("message", row.message[:_TELLING_CHARACTERS]),)
    if math.isfinite(row.relative):
        return (("relative", _ceiling(row.relative)),)
    if math.isfinite(row.excess):  # The true values are all zero.
        return (("excess", _ceiling(row.excess)),)
    found = re.search(r"(got|expected) -?(nan|inf)", row.message)
    return ("relative", math.inf), ("message", found[0] if found else "")


def _entries(name: str, rows: Sequence[Result], everywhere: bool) -> Iterator[str]:
    """Yield entries that cover these rows and no others, or else these in any case."""
    cases: dict[tuple[Any, ...], dict[str, None]] = defaultdict(dict)
    for r in rows:
        place = r.verdict, _bounds(r), r.device.partition(":")[0], r.mode, r.derivative, r.binding
        cases[*place, r.tensor, r.dtype][r.case] = None
    dtypes: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for (*key, dtype), ids in cases.items():
        dtypes[tuple(sorted(ids)), *key].append(dtype)
    tensors: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for (*key, tensor), its in dtypes.items():
        tensors[tuple(its), *key].append(re.sub(r"([*?[])", r"[\1]", tensor))
    by_id = {row.case: row for row in rows}
    for (types, chosen, verdict, bounds, device, *rest), names in tensors.items():
        mode, derivative, binding = rest
        first = by_id[chosen[0]]
        setting = ", ".join(filter(None, (first.shapes, first.params, f"{first.family} inputs")))
        values = {"finding": name, "ops": [first.op], "dtypes": types, "tensors": names}
        values |= {"verdict": verdict, **dict(bounds), "devices": [device], "modes": [mode]}
        values |= {
            "derivatives": [derivative],
            "bindings": [binding],
            "cases": () if everywhere else chosen,
        }
        such_as = f"{count(len(chosen), 'case')}, such as " if len(chosen) > 1 else ""
        yield _table("entry", such_as + setting, values)


def _finding(
    finding: Finding, rows: Sequence[Result], reason: str, taken: set[str], everywhere: bool
) -> str:
    row = finding.row
    digest = hashlib.sha256(repr([(r.case, r.tensor, r.relative) for r in rows]).encode())
    while (name := f"{finding.backend}-{finding.op}-{digest.hexdigest()[:4]}") in taken:
        digest.update(b".")
    taken.add(name)
    seen = finding.explanation or f"{row['tensor']}: {row['message']}"
    values = {
        "id": name,
        "backend": finding.backend,
        "kind": "wrong result" if finding.verdict == Verdict.MISMATCH else "error",
        "cause": reason or f"Accepted on {date.today()}: {seen[:300]}",
        "versions": list(dict.fromkeys(r.version for r in rows)),
    }
    extent = f"{finding.cases} of {count(finding.of_cases, 'case')}"
    comment = f"{finding.op} on {finding.backend}: {finding.verdict} in {extent}"
    return _table("finding", comment, values) + "".join(_entries(name, rows, everywhere))


def _chosen(
    rows: pd.DataFrame, record: Record, ops: Sequence[str], backends: Sequence[str]
) -> pd.Series[bool]:
    chosen = pd.Series(True, rows.index)
    labels = [*record.results["backend"].unique(), *record.manifest.missing]
    for column, names, choices in (
        ("op", ops, record.results["op"].unique()),
        ("backend", backends, labels),
    ):
        if names:
            chosen &= rows[column].isin([choose(column, name, choices) for name in names])
    return chosen


def _stale(baseline: Baseline, record: Record) -> list[str]:
    results = record.results
    columns = {
        "ops": "op",
        "dtypes": "dtype",
        "cases": "case",
        "modes": "mode",
        "tensors": "tensor",
    }
    columns |= {"derivatives": "derivative", "devices": "device", "bindings": "binding"}

    def passes(entry: known.Entry) -> bool:
        rows = results[results["backend"] == baseline.findings.causes[entry.finding].backend]
        limits = {column: getattr(entry, key) for key, column in columns.items()}
        for column, allowed in limits.items():
            rows = rows[rows[column].isin(allowed)] if allowed else rows
        ran = all(set(allowed) <= set(rows[column]) for column, allowed in limits.items())
        # Without a list of cases, the run may have left out those that fail.
        return ran and bool(entry.cases) and bool(rows["verdict"].isin(PASSES).all())

    theirs = defaultdict(list)
    for entry in baseline.content[1]:
        theirs[entry.finding].append(entry)
    return [name for name, entries in theirs.items() if all(map(passes, entries))]


def accept(
    record: Record, baseline: Baseline, reason: str, ops: Sequence[str], backends: Sequence[str]
) -> Acceptance:
    """Add a run's new failures to a baseline, and note what the run judged."""
    manifest, results = record.manifest, record.results
    if not manifest.complete:
        raise UsageError(
            "that run is incomplete, so it cannot be a baseline; resume it or run it again"
        )
    if record.conclusion[0] is Status.BAD_USAGE:
        raise UsageError(f"that run cannot be a baseline. {record.conclusion[1]}")
    if manifest.layers or manifest.by_tensor:
        raise UsageError("a baseline is for runs of compare, matrix, fuzz and bench")
    chosen = _chosen(results, record, ops, backends)
    failing = results["verdict"].isin(FAILURES) & results["backend"].isin(manifest.deciding)
    # What another baseline knew is new to this one. Shipped entries may need more than a row.
    failing &= ~results["cause"].isin(known.shipped().causes)
    new = [
        replace(row, known=False, cause="")
        for values in results[chosen & failing].to_dict("records")
        if not baseline.findings.cause(row := Result(**{str(k): v for k, v in values.items()}), {})
        and row.cause not in baseline.findings.causes
    ]
    groups = defaultdict(list)
    for row in new:
        groups[row.op, row.backend, kind_of(row.verdict, row.message, row.error, "")].append(row)
    findings, text, taken = [], "", set(baseline.findings.causes)
    skipped = results[results["message"].str.startswith(GIVEN_UP)]
    given_up = set(zip(skipped["op"], skipped["backend"], strict=True))
    totals = results.groupby(["op", "backend"])["case"].nunique().to_dict()
    for (op, backend, _), rows in groups.items():
        for finding in findings_in(pd.DataFrame(map(vars, rows)), manifest)[:1]:
            findings.append(replace(finding, of_cases=totals[op, backend]))
            # Which cases die before an op is given up depends on their order.
            text += _finding(findings[-1], rows, reason, taken, (op, backend) in given_up)
    stale, past = _stale(baseline, record), Past.of(record)
    past = replace(past, rows=past.rows[chosen])
    released = baseline.held_against(record).losses
    released = released[(released["since"] == BASELINE) & _chosen(released, record, ops, backends)]
    if old := baseline.past:
        kept = old.rows[~(asked(old.rows, record) & _chosen(old.rows, record, ops, backends))]
        past = replace(past, rows=pd.concat([kept, past.rows]))
    try:
        _append(baseline, text)
        baseline.keep(past)
    except OSError as error:
        raise UsageError(f"cannot write {baseline.path}: {error.strerror}") from None
    return Acceptance(findings, int(past.rows["verdict"].isin(CONCLUSIVE).sum()), released, stale)


def _append(baseline: Baseline, text: str) -> None:
    path = baseline.path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    before = path.read_bytes() if path.exists() else _HEADING.encode()
    after = (decoded(before).removesuffix("\n") + "\n" + text).encode()

    def write(temporary: Path) -> None:
        temporary.write_bytes(after)
        known.read(temporary)  # Never leave one that cannot be read.

    write_whole(path, write)
