"""Failing rows as the TOML of a finding, with entries that cover no more than them."""

from __future__ import annotations

import hashlib
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import tomlkit

from .._oracle.verdicts import Verdict
from . import known
from .data import count
from .findings import Finding
from .rows import CLASSES, Result

# Room above the worst error that was seen, for another seed or machine.
_HEADROOM = 1.5
_WIDTH, _MESSAGE_LENGTH = 100, 60
HEADING = f"""\
# The failures that you have accepted. Edit it freely: `xgrad accept` only adds to it.
# A failure is known only if it meets every line of an entry. `relative` is a ceiling on its
# largest error over the tensor's largest true value.
format = {known.FORMAT}
"""


def _wrapped(value: Any) -> Any:
    """Return a long list as an array over several lines, and any other value as it is."""
    if isinstance(value, (str, float)) or len(tomlkit.item(value).as_string()) < _WIDTH - 18:
        return value
    array, size = tomlkit.array(), max(1, _WIDTH // (max(map(len, value)) + 6))
    for start in range(0, len(value), size):
        array.add_line(*value[start : start + size])
    array.add_line(indent="")
    return array


def _table(name: str, comment: str, values: Mapping[str, Any]) -> str:
    """Return a ``[[name]]`` table under a comment, without its empty values."""
    words = "".join(c if c.isprintable() else " " for c in comment)
    lines = [f"# {line}" for line in textwrap.wrap(words, _WIDTH - 2)]
    table = {key: _wrapped(value) for key, value in values.items() if value}
    return "\n".join(["", *lines, tomlkit.dumps({name: [table]})])


def _ceiling(relative: float) -> float:
    """Return 1, 2 or 5 times a power of ten, so that similar errors share an entry."""
    if not math.isfinite(relative):
        return math.inf
    least = max(_HEADROOM * relative, 1e-300)
    power = math.floor(math.log10(least))
    return next(c for step in (1, 2, 5, 10) if (c := float(f"{step}e{power}")) >= least)


def _bounds(row: Result) -> tuple[tuple[str, Any], ...]:
    """Return the keys that keep an entry from covering more than this row's kind of fault."""
    reasons = (row.reason,) if row.reason else ()
    if row.verdict != Verdict.MISMATCH:  # Its numbers may be addresses, times or process ids.
        words = max(re.split(r"0x[0-9a-f]+|\d+| \| ", row.detail[: 3 * _MESSAGE_LENGTH]), key=len)
        return ("reasons", reasons), ("message", words[:_MESSAGE_LENGTH])
    if math.isnan(row.relative):  # A shape or a dtype.
        return ("reasons", reasons), ("message", row.detail[:_MESSAGE_LENGTH])
    if math.isfinite(row.relative):
        return (("relative", _ceiling(row.relative)),)
    if math.isfinite(row.excess):  # The true values are all zero.
        return (("excess", _ceiling(row.excess)),)
    key, value = ("got", row.got) if row.got in CLASSES[:2] else ("expected", row.expected)
    return ("relative", math.inf), (key, (value,) if value in CLASSES[:2] else ())


def _entries(name: str, rows: Sequence[Result], everywhere: bool) -> Iterator[str]:
    """Yield entries that cover just these rows or, with ``everywhere``, their like in any case."""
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
        values |= {"derivatives": [derivative], "bindings": [binding]}
        values["cases"] = () if everywhere else chosen
        such_as = f"{count(len(chosen), 'case')}, such as " if len(chosen) > 1 else ""
        yield _table("entry", such_as + setting, values)


def finding_text(
    finding: Finding, rows: Sequence[Result], reason: str, taken: set[str], everywhere: bool
) -> str:
    """Return a finding's tables, under an id that is then added to ``taken``."""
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
