"""Grouping one backend's faults on one op, so that one cause gives one finding."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .._diagnosis.explanations import explanation_of
from .._diagnosis.regions import Explorer, Region
from .._diagnosis.reproduction import script_of
from .._diagnosis.rerunner import Rerunner, RerunResult, Symptom
from .._diagnosis.shrinking import Shrinker
from .._diagnosis.traits import Traits, traits_of
from .._diagnosis.variations import Variations, elements
from .._explain.explanation import Explanation
from .._oracle.verdicts import FAILURES, SEVERITY, Verdict
from .._results.diagnoses import Diagnosis, Key, key_of
from .._results.rows import Result
from . import earlier_failures

# The search's own passes that are kept as evidence for regions.
_MOST_PASSES = 400
# An explanation needs a few calls, which it gets even when the time is up.
_LAST_CALLS = 12
_SHRINKING_SHARE = 0.6


@dataclass(eq=False)
class FailureGroup:
    """Rows that seem to have one cause, and what is known of it."""

    region: Region
    shown: Key  # A row that is stored.
    members: list[Key] = field(default_factory=list)
    explanation: Explanation = field(default_factory=Explanation)
    script: str = ""
    explorer: Explorer | None = None

    def admits(self, row: Result, traits: Traits) -> bool:
        region = self.region
        # A wrong output makes any derivative wrong.
        reached = row.tensor in region.tensors or region.symptom.tensor.is_output
        inside = not region.core or region.core.holds(traits)
        return Symptom.of(row).kind in region.kinds and reached and inside

    def causes(self, warning: FailureGroup) -> bool:
        """Say whether a warning is a milder form of this failure, or lies in its region."""
        mine, theirs = self.region, warning.region
        inside = bool(mine.core) and all(map(mine.holds, theirs.failing))
        known = any(row.known for row in theirs.smallest.faults())
        return bool(mine.kinds & theirs.kinds) or (inside and not known)

    def is_like(self, other: FailureGroup) -> bool:
        mine, theirs = self.explanation.fault, other.explanation.fault
        if mine and theirs:
            return mine == theirs
        a, b = self.region, other.region
        if not (a.core and b.core and b.explored):  # Then only the symptom can tell them apart.
            return bool(a.kinds & b.kinds) and (a.core == b.core or not b.explored)
        return any(all(map(x.core.holds, y.failing)) for x, y in ((a, b), (b, a)) if x.core)


class FailureGroups:
    """The groups of one backend and op. ``keep`` stores a shrunk case's rows.

    New failures are diagnosed at once; warnings and known findings, the lesser ones, in ``close``.
    """

    def __init__(
        self, rerunner: Rerunner, variations: Variations, keep: Callable[[RerunResult], None]
    ) -> None:
        self._rerunner, self._variations, self._keep = rerunner, variations, keep
        self._passing: list[Traits] = []
        self._failures: list[FailureGroup] = []
        self._lesser_groups: dict[str, FailureGroup] = {}

    def observe(self, result: RerunResult, seconds: Callable[[], float]) -> None:
        """Put a result's faults into groups. ``seconds`` gives the time for a new failure."""
        faults = [row for row in result.faults() if row.verdict != Verdict.INCONCLUSIVE]
        if not faults and not (result.passes and len(self._passing) < _MOST_PASSES):
            return
        traits = traits_of(result.rerun, result.prepared.arguments)
        if not faults:
            self._passing.append(traits)
        counted: list[FailureGroup] = []
        for row in sorted(faults, key=lambda row: -SEVERITY[row.verdict]):
            group = next((one for one in self._failures if one.admits(row, traits)), None)
            if not group and row.verdict in FAILURES and not row.known:
                group = self._new_failure(result, row, seconds())
            group = group or self._lesser(result, row)
            group.members.append(key_of(vars(row)))
            if group not in counted and group.region.smallest is not result:
                group.region.add(result)
                counted.append(group)

    def _group(self, result: RerunResult, row: Result) -> FailureGroup:
        return FailureGroup(Region(result, Symptom.of(row), self._passing), key_of(vars(row)))

    def _lesser(self, result: RerunResult, row: Result) -> FailureGroup:
        symptom = Symptom.of(row)
        if symptom.kind not in self._lesser_groups:
            self._lesser_groups[symptom.kind] = self._group(result, row)
        group = self._lesser_groups[symptom.kind]
        region = group.region

        def plainness(one: RerunResult, its: Symptom) -> tuple[int, ...]:
            return -SEVERITY[its.verdict], not its.tensor.is_output, elements(one.rerun.case)

        if plainness(result, symptom) < plainness(region.smallest, region.symptom):
            region.add(result)
            region.smallest, region.symptom = result, symptom
            group.shown = key_of(vars(row))
        return group

    def _new_failure(self, result: RerunResult, row: Result, seconds: float) -> FailureGroup:
        group = self._group(result, row)
        self._diagnose(group, seconds, replay=True)
        if not (same := next((one for one in self._failures if one.is_like(group)), None)):
            self._failures.append(group)
            return group
        self._merge(same, group)
        return same

    def _merge(self, group: FailureGroup, other: FailureGroup) -> None:
        if other.region.explored and other.explanation.fault and not group.explanation.fault:
            group.region, other.region = other.region, group.region
            group.explanation, group.script = other.explanation, other.script
            group.explorer, group.shown = other.explorer, other.shown
        group.members += other.members
        group.region.absorb(other.region)

    def _explained(self, result: RerunResult, symptom: Symptom) -> Explanation:
        self._rerunner.allow(_LAST_CALLS)
        row = result.showing(symptom)
        return explanation_of(self._rerunner, result, row) if row else Explanation()

    def _diagnose(self, group: FailureGroup, seconds: float, *, replay: bool = False) -> None:
        rerunner, region = self._rerunner, group.region
        first, symptom = region.smallest, region.symptom
        shrinker = Shrinker(rerunner, self._variations, symptom)
        end = rerunner.now() + seconds
        rerunner.allow(seconds=seconds * _SHRINKING_SHARE)
        region.smallest = small = shrinker.structure(first)
        rerunner.allow(seconds=end - rerunner.now())
        smallest = shrinker.values(small)
        if small is not first:
            region.add(small)
        if replay:
            earlier_failures.remember(small.rerun.task)
        group.explorer = Explorer(rerunner, self._variations, region)
        group.explorer.explore()
        region.smallest = smallest
        row = smallest.showing(symptom)
        assert row
        if smallest is not first:
            self._keep(smallest)
            group.shown = key_of(vars(row))
            kinds = (one for one in smallest.faults() if Symptom.of(one).kind == symptom.kind)
            group.members += [key_of(vars(one)) for one in kinds]
        if row.known:
            group.script = rerunner.row_builder.known.causes[row.cause].script
            return
        # In the smallest case many causes look alike, so take only the figures from it.
        if row.verdict in (Verdict.MISMATCH, Verdict.IMPRECISE):
            group.explanation = self._explained(group.explorer.enlarged or first, symptom)
        fault = group.explanation.fault
        if fault and (own := self._explained(small, symptom)).fault == fault:
            group.explanation = own
        group.script = script_of(rerunner, smallest, row, group.explanation)

    @property
    def unfinished(self) -> int:
        """Count the findings that ``close`` has work on."""
        return len(self._lesser_groups) + len(self._failures)

    def close(self, seconds: float) -> None:
        """Spend ``seconds`` on each finding."""
        failures: list[FailureGroup] = []
        for group in self._failures:  # Regions have grown since they were first compared.
            if same := next((one for one in failures if one.is_like(group)), None):
                self._merge(same, group)
            else:
                failures.append(group)
        self._failures = failures
        for group in failures:  # The search may have brought new conditions.
            assert group.explorer
            self._rerunner.allow(seconds=seconds)
            group.explorer.explore()
        for kind, group in list(self._lesser_groups.items()):
            if same := next((one for one in failures if one.causes(group)), None):
                same.members += self._lesser_groups.pop(kind).members
            else:
                self._diagnose(group, seconds)

    def diagnoses(self) -> Iterator[Diagnosis]:
        for group in (*self._failures, *self._lesser_groups.values()):
            group.region.infer()
            text, region = group.explanation.text, group.region.describe()
            yield Diagnosis(group.shown, text, group.script, region, group.members)
