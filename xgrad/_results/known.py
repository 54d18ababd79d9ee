"""Known findings: data files that say which discrepancies have a confirmed cause."""

from __future__ import annotations

import fnmatch
import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import _expressions as expressions
from .._dtypes import DTYPE_ALIASES, TASK_DTYPES, Array
from .._errors import UsageError, choose
from .._modes import COMPOSED, NATIVE, Derivative, Mode
from .._oracle.verdicts import FAILURES, WARNINGS, Verdict
from .._reasons import Reason
from .._specs.families import FAMILIES
from .._toml import Tables, located, read_records, read_table, read_toml
from . import format1
from .elements import JudgedTensor, check_condition
from .rows import CLASSES, Result

FORMAT = 2
KINDS = ("wrong result", "overflow", "lost accuracy", "documented", "error")
_WITH_VALUES = frozenset({Verdict.MISMATCH, Verdict.IMPRECISE, Verdict.OVERFLOW})
_CHOICES: dict[str, tuple[str, Iterable[str]]] = {
    "dtypes": ("dtype", TASK_DTYPES),
    "families": ("family", FAMILIES),
    "modes": ("mode", Mode),
    "derivatives": ("derivative", Derivative),
    "bindings": ("binding", (NATIVE, COMPOSED)),
    "devices": ("device", ("cpu", "gpu")),
    "reasons": ("reason", [reason for reason in Reason if reason]),
    "got": ("kind of value", CLASSES),
    "expected": ("kind of value", CLASSES),
}


@dataclass(frozen=True, kw_only=True)
class KnownFinding:
    """A fault with a confirmed cause: one ``[[finding]]`` table.

    ``script`` shows it with the framework alone, by failing, and ``truth`` gives the script's
    true value, found without xgrad. ``same_as`` names a finding in another op with the same root
    cause. An ``intermittent`` one moves between cases from run to run. ``processor`` is a flag
    of the CPUs that have it, as Linux names it.
    """

    id: str
    backend: str
    device: str = "cpu"
    processor: str = ""
    kind: str
    cause: str
    versions: Sequence[str]
    script: str = ""
    truth: str = ""
    upstream: str = ""
    same_as: str = ""
    intermittent: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", choose("kind", self.kind, KINDS))


@dataclass(frozen=True, kw_only=True)
class MatchRule:
    """The rows that a finding covers: one ``[[entry]]``. An empty optional list puts no limit.

    ``relative`` and ``excess`` are ceilings on those columns of the results; a row must be
    under one of them. A mismatch also covers the ``imprecise`` rows that the same cause
    gives on milder inputs. ``message`` is a part of the row's detail, such as an exception's
    text, and ``call`` is the start of its call. With ``elements``, an entry explains only those
    elements of its rows that meet that condition.
    """

    finding: str
    ops: Sequence[str]
    dtypes: Sequence[str]
    tensors: Sequence[str]
    verdict: str
    relative: float = -1.0
    excess: float = -1.0
    message: str = ""
    call: str = ""
    reasons: Sequence[str] = ()
    got: Sequence[str] = ()
    expected: Sequence[str] = ()
    when: str = "True"
    elements: str = ""
    cases: Sequence[str] = ()
    families: Sequence[str] = ()
    modes: Sequence[str] = ()
    derivatives: Sequence[str] = ()
    bindings: Sequence[str] = ()
    devices: Sequence[str] = ()

    def __post_init__(self) -> None:
        verdict = choose("verdict", self.verdict, map(str, sorted(FAILURES | WARNINGS)))
        object.__setattr__(self, "verdict", verdict)
        for key, (kind, choices) in _CHOICES.items():
            aliases = DTYPE_ALIASES if key == "dtypes" else None
            names = [choose(kind, name, map(str, choices), aliases) for name in getattr(self, key)]
            object.__setattr__(self, key, names)
        expressions.variables(self.when)
        if self.elements:
            if self.verdict not in _WITH_VALUES:
                raise UsageError(f"a row with the verdict {self.verdict} has no elements")
            check_condition(self.elements, self.ops)
        bounded = self._has_ceiling or self.elements or self.message or self.reasons
        if self.verdict in _WITH_VALUES and not bounded:
            raise UsageError(
                "give a ceiling on the error, as in relative = 1e-6, or a condition on its elements"
            )
        if (
            self.verdict == Verdict.ERROR
            and not self.message
            and set(self.reasons) <= {Reason.EXCEPTION}
        ):
            raise UsageError("give a part of the error's message")

    @property
    def _has_ceiling(self) -> bool:
        return max(self.relative, self.excess) >= 0

    def matches(self, row: Result, facts: Mapping[str, Any]) -> bool:
        """Say whether a row meets every key but ``elements``."""
        limits = (
            (row.dtype, self.dtypes),
            (row.reason, self.reasons),
            (row.got, self.got),
            (row.expected, self.expected),
            (row.case, self.cases),
            (row.family, self.families),
            (row.mode, self.modes),
            (row.derivative, self.derivatives),
            (row.binding, self.bindings),
            (row.device.partition(":")[0], self.devices),
        )
        milder = self.verdict == Verdict.MISMATCH and row.verdict == Verdict.IMPRECISE
        # A wrong shape or dtype has no size of error, and no ceiling covers it.
        under = row.relative <= self.relative or row.excess <= self.excess
        within = under if self._has_ceiling else bool(self.elements) or math.isnan(row.relative)
        return (
            (row.verdict == self.verdict or milder)
            and (within or row.verdict not in _WITH_VALUES)
            and self._has_message(row)
            and f"{row.call} ".startswith(f"{self.call} ".lstrip())
            and all(value in allowed for value, allowed in limits if allowed)
            and any(fnmatch.fnmatchcase(row.tensor, pattern) for pattern in self.tensors)
            and self._holds(facts)
        )

    def _has_message(self, row: Result) -> bool:
        return self.message in row.detail

    def _holds(self, facts: Mapping[str, Any]) -> bool:
        try:
            return bool(expressions.evaluate(self.when, facts))
        except (NameError, TypeError, LookupError, ValueError, ArithmeticError):
            # The condition names a parameter that this case lacks, or is undefined for its value.
            return False


class _Format1Rule(MatchRule):
    """An entry of a file in format 1, whose ``message`` is a part of that format's message."""

    def _has_message(self, row: Result) -> bool:
        # `xgrad accept` may since have added entries that quote the detail.
        quoted = format1.entry_message(self.message)
        return super()._has_message(row) or quoted in format1.message_of(row)


Content = tuple[Sequence[KnownFinding], Sequence[MatchRule]]


class KnownFindings:
    """The findings and entries of some files, added to those of ``after``."""

    def __init__(
        self, contents: Iterable[Content] = (), after: KnownFindings | None = None
    ) -> None:
        self.causes: dict[str, KnownFinding] = dict(after.causes) if after else {}
        self.entries: list[MatchRule] = list(after.entries) if after else []
        for causes, entries in contents:
            for cause in causes:
                if self.causes.setdefault(cause.id, cause) != cause:
                    raise UsageError(f"two findings have the id {cause.id!r}")
            self.entries += entries
        for cause in self.causes.values():
            self._cause(cause.same_as or cause.id)
        self._places: dict[tuple[str, str], list[MatchRule]] = defaultdict(list)
        for entry in self.entries:
            backend = self._cause(entry.finding).backend
            for op in entry.ops:
                self._places[backend, op].append(entry)

    def _cause(self, name: str) -> KnownFinding:
        if (meant := choose("finding", name, self.causes)) != name:
            raise UsageError(f"unknown finding {name!r}. Did you mean {meant!r}?")
        return self.causes[name]

    def _entries(self, backend: str, op: str) -> list[MatchRule]:
        """Return an op's entries. A finding holds for every release, unless it names one."""
        names = dict.fromkeys((backend.partition("@")[0], backend))
        return [entry for name in names for entry in self._places.get((name, op), ())]

    def concerns(self, backend: str, op: str) -> bool:
        return bool(self._entries(backend, op))

    def cause(
        self, row: Result, facts: Mapping[str, Any], tensor: JudgedTensor | None = None
    ) -> str:
        """Return the id of a row's finding, or an empty string.

        Several defects may share a ``tensor``. Then the one with the most elements is named.
        """
        shares: list[tuple[Array, str]] = []
        for entry in self._entries(row.backend, row.op):
            if not entry.matches(row, facts):
                continue
            if not entry.elements:
                return entry.finding
            if tensor:
                shares.append((tensor.meeting(entry.elements)[tensor.wrong], entry.finding))
                if shares[-1][0].all():
                    return entry.finding
        if shares and np.any([explained for explained, _ in shares], 0).all():
            return max(shares, key=lambda share: int(share[0].sum()))[1]
        return ""


def read(path: Path) -> Content:
    """Return the findings and the entries of a file."""
    document = read_toml(path)
    with located(path):
        data = read_table(document, {"finding": Tables, "entry": Tables, "format": float}, "table")
        if (version := data.get("format", format1.FORMAT)) not in (format1.FORMAT, FORMAT):
            raise UsageError(f"its format is {version}, and this xgrad reads {FORMAT}")
        findings = read_records(KnownFinding, "finding", data.get("finding", []))
        rule = MatchRule if version == FORMAT else _Format1Rule
        return list(findings), list(read_records(rule, "entry", data.get("entry", [])))


@functools.cache
def shipped() -> KnownFindings:
    """Return the known findings of the stock frameworks."""
    return KnownFindings(map(read, sorted((Path(__file__).parents[1] / "known").glob("*.toml"))))
