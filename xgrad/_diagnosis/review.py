"""After a comparison: an explanation and a script for each failure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._causes.explanation import gist
from .._modes import Mode
from .._oracle.verdicts import FAILURES, Verdict
from .._runs.task import Task
from .._specs.pins import Pins
from .._specs.space import Space
from .._tables import frames
from .._tables.diagnoses import Diagnosis, key_of
from .._tables.findings import Finding, kind_of
from .laboratory import Laboratory, Probe, Symptom, Witness
from .reproduction import script_of
from .samples import explanation_of
from .shrinking import Shrinker
from .variations import Axes, Variations

# Beyond this many new failures, something larger is wrong, and the rest get no diagnosis.
_MOST_FINDINGS = 25
# Calls for each step. A new shape may cost a compilation, and a death costs a restart.
_CALLS, _CALLS_IF_COSTLY = 40, 4
_DEATHS = (Verdict.CRASH, Verdict.TIMEOUT)


def _probe(laboratory: Laboratory, tasks: Sequence[Task], row: Mapping[str, Any]) -> Probe | None:
    wanted, lane = tuple(row[name] for name in frames.TASK), laboratory.lane(row["backend"])
    for task in tasks:
        if lane and task.key == wanted:
            mode = Mode(row["mode"])
            return Probe(
                replace(task, modes=(mode,), repeats=0, duration=0.0),
                lane.column(row["device"], mode),
            )
    return None


def _other_ending(rerun: Witness) -> str:
    """Say what a rerun did in place of failing as before. One that was not judged says nothing."""
    if rerun.passes:
        return "it did not fail when it was run again"
    if row := next(rerun.faults(), None):
        return f"it gave another result when it was run again: {row.tensor}: {row.message}"
    return ""


def _diagnosis(laboratory: Laboratory, probe: Probe, finding: Finding) -> Diagnosis:
    shown = finding.row
    kind = kind_of(shown["verdict"], shown["message"], shown["error"], shown["cause"])
    symptom = Symptom(kind, shown["tensor"], shown["verdict"])
    laboratory.allow(_CALLS)
    if lane := laboratory.lane(probe.column.backend):
        lane.forget_deaths(probe.task.op, probe.column)
    witness = laboratory.run(probe)
    if not (row := witness.showing(symptom)):
        return Diagnosis(key_of(shown), _other_ending(witness))
    explanation = explanation_of(laboratory, witness, row)
    shrinker = Shrinker(laboratory, Variations(Space(probe.case.spec, Pins()), Axes()), symptom)
    dies = finding.verdict in _DEATHS
    calls = 0 if dies else _CALLS_IF_COSTLY if row.mode == Mode.COMPILED else _CALLS
    laboratory.allow(calls)
    small = shrinker.structure(witness)
    # The script's heading must hold the figures of its own case.
    laboratory.allow(_CALLS)
    own = (
        explanation_of(laboratory, small, small.showing(symptom) or row)
        if gist(explanation)
        else ""
    )
    laboratory.allow(calls)
    smallest = shrinker.values(small)
    note = own if gist(own) == gist(explanation) else ""
    script = script_of(laboratory, smallest, smallest.showing(symptom) or row, note)
    return Diagnosis(key_of(shown), explanation, script)


def review(
    laboratory: Laboratory, tasks: Sequence[Task], findings: Sequence[Finding]
) -> Iterator[Diagnosis]:
    failures = [f for f in findings if f.decides and f.verdict in FAILURES]
    causes = laboratory.recorder.known.causes
    for finding in failures:
        if finding.known:
            yield Diagnosis(key_of(finding.row), script=causes[finding.cause].script)
    for finding in [f for f in failures if not f.known][:_MOST_FINDINGS]:
        # A hang would cost its timeout again.
        probe = finding.verdict != Verdict.TIMEOUT and _probe(laboratory, tasks, finding.row)
        if probe:
            yield _diagnosis(laboratory, probe, finding)
