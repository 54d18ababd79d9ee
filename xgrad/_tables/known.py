"""Known findings: data files that say which discrepancies have a confirmed cause."""

from __future__ import annotations

import dataclasses
import fnmatch
import functools
import math
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .. import _expressions as expressions
from .._dtypes import DTYPES
from .._errors import UsageError, choose
from .._oracle.verdicts import FAILURES, WARNINGS, Verdict
from .records import Result

T = TypeVar("T", "Cause", "Entry")

KINDS = ("wrong result", "overflow", "lost accuracy", "documented", "error")
_WITH_VALUES = frozenset({Verdict.MISMATCH, Verdict.IMPRECISE, Verdict.OVERFLOW})


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A ``[[finding]]``. Its ``script`` shows it with the framework alone, by failing.

    ``truth`` gives the script's true value, found without xgrad. A finding that is the
    ``same_as`` another has its root cause, in another op.
    """

    id: str
    backend: str
    device: str = "cpu"
    kind: str
    cause: str
    versions: Sequence[str]
    script: str = ""
    truth: str = ""
    upstream: str = ""
    same_as: str = ""

    def __post_init__(self) -> None:
        choose("kind", self.kind, KINDS)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An ``[[entry]]``: where a finding shows. An empty list puts no limit.

    ``relative`` and ``excess`` are ceilings on those columns of the results; a row must be
    under one of them. A mismatch also covers the ``imprecise`` rows that the same cause
    gives on milder inputs.
    """

    finding: str
    ops: Sequence[str]
    dtypes: Sequence[str]
    tensors: Sequence[str]
    verdict: str
    relative: float = -1.0
    excess: float = -1.0
    message: str = ""
    when: str = "True"
    families: Sequence[str] = ()
    modes: Sequence[str] = ()
    derivatives: Sequence[str] = ()
    bindings: Sequence[str] = ()
    devices: Sequence[str] = ()

    def __post_init__(self) -> None:
        choose("verdict", self.verdict, sorted(FAILURES | WARNINGS))
        for dtype in self.dtypes:
            choose("dtype", dtype, DTYPES)
        expressions.variables(self.when)
        if self.verdict in _WITH_VALUES and not self._has_ceiling and not self.message:
            raise UsageError("give a ceiling on the error, as in relative = 1e-6")
        if self.verdict == Verdict.ERROR and not self.message:
            raise UsageError("give a part of the error's message")

    @property
    def _has_ceiling(self) -> bool:
        return max(self.relative, self.excess) >= 0

    def covers(self, row: Result, facts: Mapping[str, Any]) -> bool:
        limits = (
            (row.dtype, self.dtypes),
            (row.family, self.families),
            (row.mode, self.modes),
            (row.derivative, self.derivatives),
            (row.binding, self.bindings),
            (row.device.partition(":")[0], self.devices),
        )
        milder = self.verdict == Verdict.MISMATCH and row.verdict == Verdict.IMPRECISE
        # A wrong shape or dtype has no size of error, and no ceiling covers it.
        under = row.relative <= self.relative or row.excess <= self.excess
        within = under if self._has_ceiling else math.isnan(row.relative)
        return (
            (row.verdict == self.verdict or milder)
            and (within or row.verdict not in _WITH_VALUES)
            and self.message in row.message
            and all(value in allowed for value, allowed in limits if allowed)
            and any(fnmatch.fnmatchcase(row.tensor, pattern) for pattern in self.tensors)
            and self._holds(facts)
        )

    def _holds(self, facts: Mapping[str, Any]) -> bool:
        try:
            return bool(expressions.evaluate(self.when, facts))
        except (NameError, TypeError, LookupError):  # It speaks of what this case lacks.
            return False


class Known:
    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self.causes: dict[str, Cause] = {}
        self.entries: list[Entry] = []
        for path in paths:
            causes, entries = _read(path)
            for cause in causes:
                if self.causes.setdefault(cause.id, cause) != cause:
                    raise UsageError(f"{path}: another finding has the id {cause.id!r}")
            self.entries += entries
        for cause in self.causes.values():
            choose("finding", cause.same_as or cause.id, self.causes)
        self._places: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in self.entries:
            backend = self.causes[choose("finding", entry.finding, self.causes)].backend
            for op in entry.ops:
                self._places[backend, op].append(entry)

    def concerns(self, backend: str, op: str) -> bool:
        return (backend.partition("@")[0], op) in self._places

    def cause(self, row: Result, facts: Mapping[str, Any]) -> str:
        """Return the id of a row's finding, or nothing. It stays known in later versions."""
        entries = self._places.get((row.backend.partition("@")[0], row.op), ())
        return next((entry.finding for entry in entries if entry.covers(row, facts)), "")


def _record(kind: type[T], table: Mapping[str, Any]) -> T:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    values = {choose("key", key, fields): value for key, value in table.items()}
    for name, field in fields.items():
        if name not in values and field.default is dataclasses.MISSING:
            raise UsageError(f"the key {name} is missing")
        if name in values and isinstance(values[name], list) != str(field.type).startswith("Seq"):
            raise UsageError(f"{name} must {'not ' * isinstance(values[name], list)}be a list")
    return kind(**values)


def _read(path: Path) -> tuple[list[Cause], list[Entry]]:
    try:
        data = tomllib.loads(path.read_text("utf-8-sig"))
        for key in data:
            choose("table", key, ("finding", "entry"))
        causes = [_record(Cause, table) for table in data.get("finding", ())]
        return causes, [_record(Entry, table) for table in data.get("entry", ())]
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None


@functools.cache
def shipped() -> Known:
    """Return the known findings of the stock frameworks."""
    return Known(sorted((Path(__file__).parents[1] / "known").glob("*.toml")))
