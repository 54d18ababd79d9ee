"""Sorting one backend's faults on one op into findings, so that one cause is one finding."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .._causes.explanation import gist
from .._diagnosis.laboratory import Laboratory, Symptom, Witness
from .._diagnosis.regions import Explorer, Region
from .._diagnosis.reproduction import script_of
from .._diagnosis.samples import explanation_of
from .._diagnosis.shrinking import Shrinker
from .._diagnosis.traits import Traits, traits_of
from .._diagnosis.variations import Variations, elements
from .._oracle.verdicts import FAILURES, GRAVITY, Verdict
from .._tables.diagnoses import Diagnosis, Key, key_of
from .._tables.records import Result
from . import memory

# The search's own passes that are kept as evidence for regions.
_MOST_PASSES = 400
# An explanation needs a few calls, which it gets even when the time is up.
_LAST_CALLS = 12
_SHRINKING_SHARE = 0.6


@dataclass(eq=False)
class _Lead:
    region: Region
    shown: Key  # A row that is stored.
    members: list[Key] = field(default_factory=list)
    explanation: str = ""
    script: str = ""
    explorer: Explorer | None = None

    def admits(self, row: Result, traits: Traits) -> bool:
        region = self.region
        # A wrong output makes any derivative wrong.
        reached = row.tensor in region.tensors or region.symptom.tensor.startswith("output")
        inside = not region.core or region.core.holds(traits)
        return Symptom.of(row).kind in region.kinds and reached and inside

    def causes(self, warning: _Lead) -> bool:
        """Say whether a warning is this failure on the way to being wrong, or on odd inputs."""
        mine, theirs = self.region, warning.region
        inside = bool(mine.core) and all(map(mine.holds, theirs.failing))
        known = any(row.known for row in theirs.smallest.faults())
        return bool(mine.kinds & theirs.kinds) or (inside and not known)

    def is_like(self, other: _Lead) -> bool:
        mine, theirs = gist(self.explanation), gist(other.explanation)
        if mine and theirs:
            return mine == theirs
        a, b = self.region, other.region
        if not (a.core and b.core and b.explored):  # Then only the symptom can tell them apart.
            return bool(a.kinds & b.kinds) and (a.core == b.core or not b.explored)
        return any(all(map(x.core.holds, y.failing)) for x, y in ((a, b), (b, a)) if x.core)


class Leads:
    """New failures are worked out at once, and the rest when ``close`` finds time for them.

    ``keep`` stores a shrunk case's rows.
    """

    def __init__(
        self, laboratory: Laboratory, variations: Variations, keep: Callable[[Witness], None]
    ) -> None:
        self._laboratory, self._variations, self._keep = laboratory, variations, keep
        self._passing: list[Traits] = []
        self._failures: list[_Lead] = []
        self._lesser_leads: dict[str, _Lead] = {}

    def observe(self, witness: Witness, seconds: Callable[[], float]) -> None:
        """``seconds`` says how long a new failure may take to work out."""
        faults = [row for row in witness.faults() if row.verdict != Verdict.INCONCLUSIVE]
        if not faults and not (witness.passes and len(self._passing) < _MOST_PASSES):
            return
        traits = traits_of(witness.probe, witness.trial.arguments)
        if not faults:
            self._passing.append(traits)
        counted: list[_Lead] = []
        for row in sorted(faults, key=lambda row: -GRAVITY[row.verdict]):
            lead = next((one for one in self._failures if one.admits(row, traits)), None)
            if not lead and row.verdict in FAILURES and not row.known:
                lead = self._new_failure(witness, row, seconds())
            lead = lead or self._lesser(witness, row)
            lead.members.append(key_of(vars(row)))
            if lead not in counted and lead.region.smallest is not witness:
                lead.region.add(witness)
                counted.append(lead)

    def _lesser(self, witness: Witness, row: Result) -> _Lead:
        symptom = Symptom.of(row)
        if symptom.kind not in self._lesser_leads:
            self._lesser_leads[symptom.kind] = _Lead(
                Region(witness, symptom, self._passing), key_of(vars(row))
            )
        region = self._lesser_leads[symptom.kind].region

        def plainness(one: Witness, its: Symptom) -> tuple[int, ...]:
            return (
                -GRAVITY[its.verdict],
                not its.tensor.startswith("output"),
                elements(one.probe.case),
            )

        if plainness(witness, symptom) < plainness(region.smallest, region.symptom):
            region.add(witness)
            region.smallest, region.symptom = witness, symptom
            self._lesser_leads[symptom.kind].shown = key_of(vars(row))
        return self._lesser_leads[symptom.kind]

    def _new_failure(self, witness: Witness, row: Result, seconds: float) -> _Lead:
        lead = _Lead(Region(witness, Symptom.of(row), self._passing), key_of(vars(row)))
        self._work_out(lead, seconds, replay=True)
        if not (same := next((one for one in self._failures if one.is_like(lead)), None)):
            self._failures.append(lead)
            return lead
        self._merge(same, lead)
        return same

    def _merge(self, lead: _Lead, other: _Lead) -> None:
        if other.region.explored and gist(other.explanation) and not gist(lead.explanation):
            lead.region, other.region = other.region, lead.region
            lead.explanation, lead.script = other.explanation, other.script
            lead.explorer, lead.shown = other.explorer, other.shown
        lead.members += other.members
        lead.region.absorb(other.region)

    def _explained(self, witness: Witness, symptom: Symptom) -> str:
        self._laboratory.allow(_LAST_CALLS)
        row = witness.showing(symptom)
        return explanation_of(self._laboratory, witness, row) if row else ""

    def _work_out(self, lead: _Lead, seconds: float, *, replay: bool = False) -> None:
        laboratory, region = self._laboratory, lead.region
        first, symptom = region.smallest, region.symptom
        shrinker = Shrinker(laboratory, self._variations, symptom)
        end = laboratory.now() + seconds
        laboratory.allow(seconds=seconds * _SHRINKING_SHARE)
        region.smallest = small = shrinker.structure(first)
        laboratory.allow(seconds=end - laboratory.now())
        smallest = shrinker.values(small)
        if small is not first:
            region.add(small)
        if replay:
            memory.remember(small.probe.task)
        lead.explorer = Explorer(laboratory, self._variations, region)
        lead.explorer.explore()
        region.smallest = smallest
        row = smallest.showing(symptom)
        assert row
        if smallest is not first:
            self._keep(smallest)
            lead.shown = key_of(vars(row))
            kinds = (one for one in smallest.faults() if Symptom.of(one).kind == symptom.kind)
            lead.members += [key_of(vars(one)) for one in kinds]
        if row.known:
            lead.script = laboratory.recorder.known.causes[row.cause].script
            return
        # In the smallest case, many causes look alike. It gives only its own figures.
        if row.verdict in (Verdict.MISMATCH, Verdict.IMPRECISE):
            lead.explanation = self._explained(lead.explorer.roomy or first, symptom)
        if (core := gist(lead.explanation)) and gist(
            own := self._explained(small, symptom)
        ) == core:
            lead.explanation = own
        lead.script = script_of(laboratory, smallest, row, lead.explanation)

    @property
    def unfinished(self) -> int:
        """Count the findings that ``close`` has work on."""
        return len(self._lesser_leads) + len(self._failures)

    def close(self, seconds: float) -> None:
        """Spend ``seconds`` on each finding."""
        failures: list[_Lead] = []
        for lead in self._failures:  # Regions have grown since they were first held together.
            if same := next((one for one in failures if one.is_like(lead)), None):
                self._merge(same, lead)
            else:
                failures.append(lead)
        self._failures = failures
        for lead in failures:  # The search may have brought new conditions.
            assert lead.explorer
            self._laboratory.allow(seconds=seconds)
            lead.explorer.explore()
        for kind, lead in list(self._lesser_leads.items()):
            if same := next((one for one in failures if one.causes(lead)), None):
                same.members += self._lesser_leads.pop(kind).members
            else:
                self._work_out(lead, seconds)

    def diagnoses(self) -> Iterator[Diagnosis]:
        for lead in (*self._failures, *self._lesser_leads.values()):
            lead.region.infer()
            yield Diagnosis(
                lead.shown, lead.explanation, lead.script, lead.region.describe(), lead.members
            )
