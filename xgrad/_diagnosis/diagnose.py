"""After a comparison: an explanation and a script for each failure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._engine.task import Task
from .._explain.explanation import Explanation
from .._modes import Mode
from .._oracle.verdicts import FAILURES, Verdict
from .._results import frames
from .._results.diagnoses import Diagnosis, key_of
from .._results.findings import Finding, kind_of_row
from .._specs.pins import Pins
from .._specs.space import Space
from .._tensors import TensorId
from .explanations import explanation_of
from .reproduction import script_of
from .rerunner import Rerun, Rerunner, RerunResult, Symptom
from .shrinking import Shrinker
from .variations import Axes, Variations

# Beyond this many new failures, something larger is wrong, and the rest get no diagnosis.
_MOST_FINDINGS = 25
# Calls for each step. A new shape may cost a compilation, and a crash costs a restart.
_CALLS, _CALLS_IF_COSTLY = 40, 4
_CRASHES = (Verdict.CRASH, Verdict.TIMEOUT)


def _rerun(rerunner: Rerunner, tasks: Sequence[Task], row: Mapping[str, Any]) -> Rerun | None:
    wanted, queue = tuple(row[name] for name in frames.TASK), rerunner.queue(row["backend"])
    for task in tasks:
        if queue and task.key == wanted:
            mode = Mode(row["mode"])
            untimed = replace(task, modes=(mode,), repeats=0, duration=0.0)
            return Rerun(untimed, queue.target(row["device"], mode))
    return None


def _other_result(rerun: RerunResult) -> str:
    """Say what a rerun did in place of failing as before. One that was not judged says nothing."""
    if rerun.passes:
        return "it did not fail when it was run again"
    if row := next(rerun.faults(), None):
        return f"it gave another result when it was run again: {row.tensor}: {row.message}"
    return ""


def _diagnosis(rerunner: Rerunner, rerun: Rerun, finding: Finding) -> Diagnosis:
    shown = finding.row
    symptom = Symptom(kind_of_row(shown), TensorId(shown["tensor"]), shown["verdict"])
    rerunner.allow(_CALLS)
    if queue := rerunner.queue(rerun.target.backend):
        queue.reset_crash_count(rerun.task.op, rerun.target)
    result = rerunner.run(rerun)
    if not (row := result.showing(symptom)):
        return Diagnosis(key_of(shown), _other_result(result))
    explanation = explanation_of(rerunner, result, row)
    shrinker = Shrinker(rerunner, Variations(Space(rerun.case.spec, Pins()), Axes()), symptom)
    calls = _CALLS_IF_COSTLY if row.mode == Mode.COMPILED else _CALLS
    calls = 0 if finding.verdict in _CRASHES else calls
    rerunner.allow(calls)
    small = shrinker.structure(result)
    # The script's heading must hold the figures of its own case.
    rerunner.allow(_CALLS)
    own = Explanation()
    if explanation.fault:
        own = explanation_of(rerunner, small, small.showing(symptom) or row)
    rerunner.allow(calls)
    smallest = shrinker.values(small)
    note = own if own.fault == explanation.fault else Explanation()
    script = script_of(rerunner, smallest, smallest.showing(symptom) or row, note)
    return Diagnosis(key_of(shown), explanation.text, script)


def diagnose(
    rerunner: Rerunner, tasks: Sequence[Task], findings: Sequence[Finding]
) -> Iterator[Diagnosis]:
    failures = [f for f in findings if f.decides and f.verdict in FAILURES]
    causes = rerunner.row_builder.known.causes
    for finding in failures:
        if finding.known:
            yield Diagnosis(key_of(finding.row), script=causes[finding.cause].script)
    for finding in [f for f in failures if not f.known][:_MOST_FINDINGS]:
        # A hang would cost its timeout again.
        rerun = finding.verdict != Verdict.TIMEOUT and _rerun(rerunner, tasks, finding.row)
        if rerun:
            yield _diagnosis(rerunner, rerun, finding)
