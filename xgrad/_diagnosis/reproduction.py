"""Getting a row's script: transcribed by the worker, and run there before it is trusted."""

from __future__ import annotations

import contextlib
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._engine.worker_queue import WorkerQueue
from .._errors import UsageError
from .._explain.explanation import Explanation
from .._modes import NATIVE, Mode
from .._observation import Failure
from .._oracle.judgement import Comparison
from .._oracle.verdicts import Verdict
from .._reasons import EXCEPTIONS
from .._results.rows import Result
from .._tensors import TensorId
from .._workers.batches import batches_of, stacked
from .._workers.literals import Unwritable
from .._workers.messages import Call, Ending, RunScript, Transcribe
from .rerunner import Rerunner, RerunResult
from .scripts import ScriptInput, script

# Longer scripts are dropped: nobody would paste one, and the report would grow too much.
_LONGEST = 64_000


def _transcript(queue: WorkerQueue, call: Call) -> list[str]:
    """Return a forward pass as source. One that raises or crashes ends with that call."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transcript")
        path.touch()
        ending = queue.ask(Transcribe(call, str(path)))
        lines = path.read_text("utf-8").splitlines()
    if not lines or (isinstance(ending, Ending) and ending.exception == Unwritable.__name__):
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


def _fails(queue: WorkerQueue, script_input: ScriptInput, text: str) -> bool:
    judgement = script_input.judgement
    if judgement.verdict is Verdict.TIMEOUT:  # It would take as long again.
        return True
    ending = queue.ask(RunScript(text))
    if isinstance(ending, Failure):
        crashes = judgement.verdict is Verdict.CRASH and ending.ended_worker
        return crashes or (judgement.verdict is Verdict.ERROR and ending.fatal)
    if judgement.verdict is Verdict.CRASH or not ending.asserted:
        return False
    if judgement.comparison:
        return _is_same(ending.got, judgement.comparison)
    raised = judgement.reason in EXCEPTIONS
    # An exception's detail starts with the name of its class.
    return not raised or str(judgement.details[0]).partition(":")[0] == ending.exception


def script_inputs(
    rerunner: Rerunner, result: RerunResult, row: Result, title: str
) -> list[ScriptInput]:
    """Return the ways to show a row, the most faithful first."""
    prepared, target = result.prepared, result.rerun.target
    queue = rerunner.queue(target.backend)
    if not queue or not (phrases := queue.ready.phrases):
        return []
    k = prepared.problem.tensors.index(TensorId(row.tensor))
    code, found = queue.config.implementation, []
    if not (code or prepared.in_numpy):  # The spec is itself the code that was run.
        return []
    composed = row.binding != NATIVE
    for program in filter(None, (prepared.with_calls, prepared.forward)) if composed else [None]:
        call = prepared.call(queue.device(target), target.mode, program, queue.timeout)
        if body := _transcript(queue, call):
            script_input = ScriptInput(
                title=title,
                call=call,
                k=k,
                judgement=result.answer_of(row).judgements[k],
                expected=prepared.reference.values[k],
                body=body,
                phrases=phrases,
                implementation=(code.path, code.names[row.op]) if code else None,
                timeout=queue.timeout,
                tf32=target.tf32,
            )
            if call.mode is Mode.VMAP:
                found += [
                    replace(script_input, call=stacked(call, batch), member=batch.position)
                    for batch in batches_of(call)
                    if phrases.vmap
                ]
                continue
            found.append(script_input)
            if call.mode is Mode.COMPILED and phrases.compile:
                found.append(replace(script_input, call=replace(call, mode=Mode.EAGER)))
    return found


def script_of(rerunner: Rerunner, result: RerunResult, row: Result, cause: Explanation) -> str:
    """Return a script that was seen to fail as the row did, or nothing."""
    heading = f"{row.op} on {row.backend} {row.version}, in {row.dtype}: {row.tensor}"
    title = f"{heading}: {row.message[:300]}." + (f" Cause: {cause.text}." if cause.fault else "")
    queue = rerunner.queue(row.backend)
    for script_input in script_inputs(rerunner, result, row, title):
        assert queue
        with contextlib.suppress(UsageError):  # The user's file was broken or moved meanwhile.
            if len(text := script(script_input)) <= _LONGEST and _fails(queue, script_input, text):
                return text
    return ""
