"""From the seconds of single calls to rows of timings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._results.rows import Timing
from .environment import cpu_model
from .replies import TargetJudgements
from .task import Task


def _timing(task: Task, answer: TargetJudgements) -> Timing:
    rounds = [np.array(one) for one in answer.rounds or [answer.seconds[1:]]]
    calls = np.concatenate(rounds)
    forward, backward = np.median(calls, axis=0).tolist()
    quartiles = np.array([np.percentile(np.nansum(one, axis=1), (25, 75)) for one in rounds])
    lower, upper = np.percentile(np.nansum(calls, axis=1), (25, 75)).tolist()
    return Timing(
        op=task.op,
        case=task.case.id,
        example=task.case.name,
        seed=task.seed,
        shapes=task.case.shapes_text,
        params=task.case.params_text,
        backend=answer.target.backend,
        device=answer.target.device,
        dtype=task.dtype.name,
        mode=answer.target.mode,
        derivative=task.derivative,
        binding=answer.binding,
        verdict=answer.most_severe,
        forward=forward,
        backward=backward,
        spread=upper - lower,
        low=float(quartiles.min()),
        high=float(quartiles.max()),
        first=math.fsum(s for s in answer.seconds[0] if not math.isnan(s)),
        repeats=len(calls),
        threads=answer.target.threads,
        cpu=cpu_model(),
        alone=bool(answer.rounds),
    )


def timings_of(task: Task, answers: Sequence[TargetJudgements]) -> list[Timing]:
    rows = [_timing(task, one) for one in answers if one.rounds or len(one.seconds) > 1]
    on_cpu = {(t.backend, t.mode): t.forward + t.backward for t in rows if t.device == "cpu"}
    return [
        replace(t, speedup=on_cpu.get((t.backend, t.mode), math.nan) / (t.forward + t.backward))
        if t.device != "cpu"
        else t
        for t in rows
    ]
