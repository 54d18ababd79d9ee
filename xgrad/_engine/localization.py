"""Which call is at fault, in a spec that is written from other specs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import UsageError
from .._oracle.verdicts import Verdict
from .._program.graph import Node, Program
from .._program.primitives import compute
from .._results.rows import NO_CALL
from .._specs.cases import default_cases
from .._specs.pins import Pins
from .._specs.registry import catalogue
from .prepared_task import PreparedTask
from .replies import TargetJudgements


def _calls(program: Program, inputs: list[Any]) -> tuple[list[tuple[str, dict[str, Any]]], Any]:
    """Return each call's name and true arguments in order, and the program's outputs."""
    calls: list[tuple[str, dict[str, Any]]] = []

    def step(index: int, node: Node, operands: list[Any]) -> Any:
        if node.op == "item":
            return operands[0][node.attrs["at"]]
        if node.op != "call":
            return compute(index, node, operands)
        named = dict(zip(node.attrs["operands"], operands, strict=True))
        calls.append((node.attrs["name"], {**node.attrs["others"], **named}))
        return _calls(node.attrs["body"], operands)[1]

    with np.errstate(all="ignore"):
        return calls, program.run(inputs, step)


def _alone(prepared: PreparedTask, name: str, arguments: dict[str, Any]) -> Iterator[PreparedTask]:
    """Yield one call as a case of its own op. Some faults need a cotangent of ones."""
    if not (spec := catalogue().get(name)):
        return
    arrays = {k: np.asarray(v) for k, v in arguments.items() if k in spec.inputs and v is not None}
    params = {k: v for k, v in arguments.items() if k not in spec.inputs}
    try:
        case, *_ = default_cases(
            spec, Pins({k: v.shape for k, v in arrays.items()}, params, arrays)
        )
    except UsageError:  # The call lies outside the patterns that its spec declares.
        return
    for loss in ("random", "ones"):
        yield PreparedTask(
            replace(prepared.task, case=replace(case, loss=loss), repeats=0, duration=0.0)
        )


def localized(
    prepared: PreparedTask,
    answer: TargetJudgements,
    run: Callable[[PreparedTask], TargetJudgements],
) -> TargetJudgements:
    """Replay each call on its true inputs, and add to a mismatch which diverges first.

    Outputs are computed from the first call to the last, and gradients the other way.
    """
    wrong = [k for k, j in answer.judgements.items() if j.verdict is Verdict.MISMATCH]
    if not wrong or not prepared.with_calls:
        return answer
    calls, _ = _calls(prepared.with_calls, list(prepared.reals.values()))
    forward, backward = list[tuple[str, str, int]](), list[tuple[str, str, int]]()
    for number, (name, arguments) in enumerate(calls, start=1):
        for part in _alone(prepared, name, arguments):
            for k, judgement in run(part).judgements.items():
                if judgement.verdict is Verdict.MISMATCH:
                    tensor = part.problem.tensors[k]
                    (forward if tensor.is_output else backward).append((name, tensor, number))
    call, note = NO_CALL, "no call diverges alone"
    if places := forward or (backward[::-1] if prepared.task.derivative.reverse else backward):
        name, where, number = places[0]
        call = f"{name} {where} {number} {len(calls)}"
        note = f"the first to diverge is call {number} of {len(calls)}, {name}, in {where}"
    noted = {k: replace(answer.judgements[k], call=call, notes=(note,)) for k in wrong}
    return replace(answer, judgements={**answer.judgements, **noted})
