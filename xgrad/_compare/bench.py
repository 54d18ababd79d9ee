"""``xgrad bench``: one backend at a time, at realistic sizes, and every case judged."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .._engine.numpy_backend import judge_numpy_backend
from .._engine.prepared_task import PreparedTask
from .._engine.replies import TargetJudgements, judged
from .._engine.request import Request
from .._engine.task import Task
from .._errors import UsageError
from .._limits import cores
from .._modes import NUMPY, Mode
from .._oracle.verdicts import SEVERITY
from .._results import frames
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.writer import Destination
from .._specs.workloads import workloads
from .compare import run_locally
from .local_runner import LocalRunner, ProgressCallback, known_to

# The backends take turns, so that a drift of the machine shows as spread and favours none.
_ROUNDS = 5
# In each round: calls that are not counted, and the least calls and seconds that are.
_WARM_UP, _REPEATS, _SECONDS = 2, 5, 0.1
# Idle OpenMP threads spin for a while, on the cores that the next backend needs.
_SETTLING_SECONDS = 0.05


def _joined(first: TargetJudgements, rounds: Sequence[TargetJudgements]) -> TargetJudgements:
    """Return the first call's time, the rounds', and each tensor's most severe judgement."""
    answers = [first, *rounds]
    judgements = {
        k: max((one.judgements[k] for one in answers), key=lambda j: SEVERITY[j.verdict])
        for k in first.judgements
    }
    warm = [one.seconds[_WARM_UP:] or one.seconds[-1:] for one in rounds if one.seconds]
    return replace(first, judgements=judgements, rounds=warm if first.seconds else ())


class _TimingRunner(LocalRunner):
    def run(self, tasks: Mapping[int, Task]) -> Iterator[tuple[int, frames.Rows]]:
        for number, task in tasks.items():
            prepared = PreparedTask(task)
            firsts = self._round(prepared.timed(0, 0.0))
            rounds = [self._round(prepared) for _ in range(_ROUNDS)]
            later = [[one[key] for one in rounds if key in one] for key in firsts]
            yield number, self.rows_of(prepared, list(map(_joined, firsts.values(), later)))

    def _round(self, prepared: PreparedTask) -> dict[object, TargetJudgements]:
        backends, answers = self.pool.backends, []
        plain = self.pool.numpy and prepared.in_numpy and Mode.EAGER in prepared.task.modes
        if NUMPY in backends.named and plain:
            answers.append(judge_numpy_backend(prepared))
        for queue in self.pool.queues:
            for target in queue.targets(prepared.task, backends.devices):
                time.sleep(_SETTLING_SECONDS)
                answers += [judged(prepared, reply) for reply in queue.replies(prepared, target)]
        return {(answer.target, answer.binding): answer for answer in answers}


def bench(
    request: Request,
    threads: int | None,
    destination: Destination,
    command: str,
    on_progress: ProgressCallback,
) -> RunData:
    if threads is not None and not 1 <= threads <= cores():
        raise UsageError(f"--threads must be from 1 to {cores()}, the cores that are available")
    request = replace(request, dtypes=request.dtypes or ["float32"])
    selection, baseline = request.selection(), Baseline.chosen(request.baseline)
    runner = _TimingRunner(
        request, selection, known_to(baseline), reruns=False, alone=threads or cores()
    )
    destination.check()
    pins = selection.pins.for_each(selection.specs)
    tasks = [
        Task(case, dtype, seed, derivative, tuple(selection.modes), _WARM_UP + _REPEATS, _SECONDS)
        for spec, its in zip(selection.specs, pins, strict=True)
        for case in workloads(spec, its)
        for seed in selection.seeds
        for dtype in selection.dtypes
        for derivative in selection.derivatives
    ]
    with runner:
        on_progress(0, len(tasks), f"starting {runner.description}")
        return run_locally(
            runner, request, selection, tasks, baseline, destination, command, on_progress
        )
