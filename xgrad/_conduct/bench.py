"""``xgrad bench``: one backend at a time, at realistic sizes, and every case judged."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .._errors import UsageError
from .._modes import NUMPY, Mode
from .._oracle.verdicts import GRAVITY
from .._runs.answers import Answer, judged
from .._runs.panel import cores
from .._runs.plain import plain_answer
from .._runs.request import Request
from .._runs.task import Task
from .._runs.trial import Trial
from .._specs.workloads import workloads
from .._tables import frames
from .._tables.baseline import Baseline
from .._tables.folder import Destination
from .._tables.run import Record
from .compare import conduct_at
from .station import Station, Watcher, known_to

# The backends take turns, so that a drift of the machine shows as spread and favours none.
_ROUNDS = 5
# In each round: calls that are not counted, and the least calls and seconds that are.
_WARM_UP, _REPEATS, _SECONDS = 2, 5, 0.1
# Idle OpenMP threads spin for a while, on the cores that the next backend needs.
_SETTLING_SECONDS = 0.05


def _joined(first: Answer, rounds: Sequence[Answer]) -> Answer:
    """Return the first call's time, the rounds', and each tensor's gravest judgement."""
    answers = [first, *rounds]
    judgements = {
        k: max((one.judgements[k] for one in answers), key=lambda j: GRAVITY[j.verdict])
        for k in first.judgements
    }
    warm = [one.seconds[_WARM_UP:] or one.seconds[-1:] for one in rounds if one.seconds]
    return replace(first, judgements=judgements, rounds=warm if first.seconds else ())


class _Stopwatch(Station):
    def run(self, tasks: Mapping[int, Task]) -> Iterator[tuple[int, frames.Rows]]:
        for number, task in tasks.items():
            trial = Trial(task)
            firsts = self._round(trial.timed(0, 0.0))
            rounds = [self._round(trial) for _ in range(_ROUNDS)]
            later = [[one[key] for one in rounds if key in one] for key in firsts]
            yield number, self.rows_of(trial, list(map(_joined, firsts.values(), later)))

    def _round(self, trial: Trial) -> dict[object, Answer]:
        roster, answers = self.panel.roster, []
        if NUMPY in roster.named and self.panel.numpy and Mode.EAGER in trial.task.modes:
            answers.append(plain_answer(trial))
        for lane in self.panel.lanes:
            for column in lane.columns(trial.task, roster.devices):
                time.sleep(_SETTLING_SECONDS)
                answers += [judged(trial, reply) for reply in lane.replies(trial, column)]
        return {(answer.column, answer.binding): answer for answer in answers}


def bench(
    request: Request, threads: int | None, destination: Destination, command: str, watch: Watcher
) -> Record:
    if threads is not None and not 1 <= threads <= cores():
        raise UsageError(f"--threads must be from 1 to {cores()}, the cores that are available")
    request = replace(request, dtypes=request.dtypes or ["float32"])
    selection, baseline = request.selection(), Baseline.chosen(request.baseline)
    station = _Stopwatch(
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
    with station:
        watch(0, len(tasks), f"starting {station.company}")
        return conduct_at(station, request, selection, tasks, baseline, destination, command, watch)
