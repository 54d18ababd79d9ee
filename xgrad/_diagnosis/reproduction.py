"""Getting a row's script: transcribed by the worker, and run there before it is trusted."""

from __future__ import annotations

import contextlib
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._causes.explanation import gist
from .._errors import UsageError
from .._modes import NATIVE, Mode
from .._oracle.judge import Comparison
from .._oracle.verdicts import Verdict
from .._runs.lanes import Lane
from .._tables.records import Result
from .._workers.messages import Call, Ending, Failure, RunScript, Transcribe
from .._workers.worker import Death
from .laboratory import Laboratory, Witness
from .scripts import Showing, script

# Beyond this, nobody would paste it, and a report would grow by too much.
_LONGEST = 64_000


def _transcript(lane: Lane, call: Call) -> list[str]:
    """Return a forward pass as source. One that raises or crashes ends with that call."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transcript")
        path.touch()
        ending = lane.ask(Transcribe(call, str(path)))
        lines = path.read_text("utf-8").splitlines()
    if not lines or (isinstance(ending, Ending) and ending.message.startswith("Unwritable")):
        return []
    last = re.match(r"\s*(t\d+) = ", lines[-1])
    return [*lines, f"return [{last[1]}]"] if last else lines


def _is_same(got: np.ndarray | None, comparison: Comparison) -> bool:
    """Say whether a script's result is wrong in the way that the row's was."""
    if got is None or got.size not in (1, comparison.actual.size):
        return False
    at = comparison.worst
    value = got.reshape(comparison.actual.shape)[at] if got.size > 1 else got.item()
    seen = comparison.actual[at]
    if not np.isfinite([value, seen]).all():
        return not np.isfinite([value, seen]).any()
    return not abs(value - seen) >= abs(value - comparison.expected[at])


def _fails(lane: Lane, showing: Showing, text: str) -> bool:
    judgement = showing.judgement
    if judgement.verdict is Verdict.TIMEOUT:  # It would take as long again.
        return True
    ending = lane.ask(RunScript(text))
    if judgement.verdict is Verdict.CRASH:
        return isinstance(ending, Death)
    if isinstance(ending, Failure):
        return judgement.verdict is Verdict.ERROR
    if not (isinstance(ending, Ending) and ending.asserted):
        return False
    if judgement.comparison and not judgement.message.startswith("overwrites"):
        return _is_same(ending.got, judgement.comparison)
    raised = re.match(r"\w+(Error|Exception)\b", judgement.message)
    return not raised or ending.message.startswith(raised[0])


def showings(laboratory: Laboratory, witness: Witness, row: Result, title: str) -> list[Showing]:
    """Return the ways to show a row, the most faithful first."""
    trial, column = witness.trial, witness.probe.column
    lane = laboratory.lane(column.backend)
    if not lane or not (phrases := lane.ready.phrases):
        return []
    k, code, found = trial.tensors.index(row.tensor), lane.subject.implementation, []
    programs = [None] if row.binding == NATIVE else filter(None, (trial.with_calls, trial.program))
    for program in programs:
        call = trial.call(lane.device(column), column.mode, program, lane.timeout)
        if body := _transcript(lane, call):
            showing = Showing(
                title=title,
                call=call,
                k=k,
                judgement=witness.answer_of(row).judgements[k],
                expected=trial.reference.values[k],
                body=body,
                phrases=phrases,
                implementation=(code.path, code.names[row.op]) if code else None,
                timeout=lane.timeout,
                tf32=column.tf32,
            )
            found.append(showing)
            if call.mode is Mode.COMPILED and phrases.compile:
                found.append(replace(showing, call=replace(call, mode=Mode.EAGER)))
    return found


def script_of(laboratory: Laboratory, witness: Witness, row: Result, cause: str) -> str:
    """Return a script that was seen to fail as the row did, or nothing."""
    heading = f"{row.op} on {row.backend} {row.version}, in {row.dtype}: {row.tensor}"
    title = f"{heading}: {row.message[:300]}." + f" Cause: {cause}." * bool(gist(cause))
    lane = laboratory.lane(row.backend)
    for showing in showings(laboratory, witness, row, title):
        assert lane
        with contextlib.suppress(UsageError):  # The user's file was broken or moved meanwhile.
            if len(text := script(showing)) <= _LONGEST and _fails(lane, showing, text):
                return text
    return ""
