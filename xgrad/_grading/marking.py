"""Turning a layer's attempts into rows, with hints and in the class's own layout."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._diagnosis.explanations import failing_case
from .._dtypes import shape_text
from .._engine.row_builder import RowBuilder
from .._engine.task import Task
from .._explain.explanation import explain, remembered
from .._explain.failing_case import matches
from .._oracle.judgement import Judgement
from .._oracle.verdicts import FAILURES, PASSES, Verdict
from .._reasons import Reason
from .._results.grades import hinted
from .._results.known import KnownFindings
from .._results.rows import TaskRows
from . import exercises, hints
from .hints import GradedTensor
from .layers import INPUT, Layer
from .submission_worker import Attempt, arranged, arranged_shape

# The number of an attempt, and of a tensor in it.
Place = tuple[int, int]
Run = Callable[[Task], Attempt]
CauseOf = Callable[[int, int], str]


def _is_wrong(attempt: Attempt, k: int) -> bool:
    judgement = attempt.answer.judgements[k]
    return judgement.verdict is Verdict.MISMATCH and judgement.comparison is not None


def _cause(attempt: Attempt, k: int, run: Run) -> str:
    """Explain a tensor as ``compare`` and ``check`` would, or return nothing."""
    task = attempt.prepared.task
    again = (run(replace(task, seed=seed)) for seed in itertools.count(task.seed + 1))
    alive = itertools.takewhile(lambda one: one.values, again)
    fresh = remembered(failing_case(one.prepared, one.values) for one in alive)
    cause = explain(failing_case(attempt.prepared, attempt.values), k, fresh)
    return cause.text if cause.fault else ""


def _causes(attempts: Sequence[Attempt], run: Run) -> dict[Place, str]:
    """Explain each tensor's first failure. An unknown cause is left out, as a hint may name it."""
    causes, seen = {}, set[int]()
    for number, attempt in enumerate(attempts):
        for k in attempt.answer.judgements:
            if k not in seen and _is_wrong(attempt, k):
                seen.add(k)
                causes[number, k] = _cause(attempt, k, run)
    return {place: cause for place, cause in causes.items() if cause}


def _general_cause(
    attempts: Sequence[Attempt], causes: Mapping[Place, str], run: Run, number: int, k: int
) -> str:
    """Return a failure's cause if it holds for the most unlike one too: a factor may be a size."""
    if not (cause := causes.get((number, k), "")):
        return ""

    def unlikeness(one: Attempt) -> int:
        shapes = (it.prepared.task.case.shapes[INPUT] for it in (attempts[number], one))
        return sum(a != b for a, b in itertools.zip_longest(*shapes))

    wrong = (one for one in attempts if k in one.answer.judgements and _is_wrong(one, k))
    other = max(wrong, key=unlikeness)
    return cause if not unlikeness(other) or _cause(other, k, run) == cause else ""


def _ignores_input(layer: Layer, one: GradedTensor, run: Run) -> str:
    """Return a hint if a gradient stays the same for another input, although it should not."""
    tensor, task = one.tensors[one.k], one.prepared.task
    if tensor.is_output:
        return ""
    other = run(replace(task, case=exercises.negated(task.case)))
    if one.k not in other.values or not np.array_equal(other.values[one.k], one.values):
        return ""
    redrawn = not np.array_equal(one.problem.cotangents[0], other.prepared.problem.cotangents[0])
    if redrawn or matches(other.prepared.reference, one.k, one.expected(one.k)):
        return ""
    return (
        f"{layer.called(tensor)} is the same whatever the input was; {layer.backward} must use "
        f"what {layer.forward} saved, and not only its own argument"
    )


def _hints_of_tensor(
    layer: Layer, cases: Mapping[int, GradedTensor], cause_of: CauseOf, run: Run
) -> dict[int, str]:
    """Return the hint for each failing case. Training and evaluation may have a mistake each."""
    failed = [number for number, one in cases.items() if not one.passed]
    if not failed:
        return {}
    first, tensors = cases[failed[0]], [*cases.values()]
    if hint := hints.named_mistake(layer, tensors) or _ignores_input(layer, first, run):
        return dict.fromkeys(failed, hint)
    found: dict[int, str] = {}
    for training in {hints.is_training(cases[number]) for number in failed}:
        its = {n: one for n, one in cases.items() if hints.is_training(one) == training}
        if len(its) < len(cases) and (hint := hints.named_mistake(layer, [*its.values()])):
            found |= {number: hint for number in failed if number in its}
    if rest := [number for number in failed if number not in found]:
        others = [one for number, one in cases.items() if number not in found]
        cause = cause_of(rest[0], first.k)
        found |= dict.fromkeys(rest, hints.description(layer, others, cause))
    return found


def _slope_at_zero(attempt: Attempt, k: int) -> str:
    """Say which of ReLU's valid slopes a submission takes."""
    problem = attempt.prepared.problem
    at_zero = problem.inputs[0] == 0
    slopes = attempt.values[k][at_zero] / problem.cotangents[0][at_zero]
    return f"the slope at 0 is {np.median(slopes):.3g}"


def _value_hints(
    layer: Layer, attempts: Sequence[Attempt], cause_of: CauseOf, run: Run
) -> Iterator[tuple[Place, str]]:
    tensors: dict[int, dict[int, GradedTensor]] = defaultdict(dict)
    for number, attempt in enumerate(attempts):
        prepared = attempt.prepared
        for k, judgement in attempt.answer.judgements.items():
            passed = judgement.verdict not in FAILURES | {Verdict.OVERFLOW}
            if k in attempt.values and judgement.verdict is not Verdict.INCONCLUSIVE:
                tensors[k][number] = GradedTensor(
                    prepared.reference, attempt.values, prepared=prepared, k=k, passed=passed
                )
            elif judgement.verdict is Verdict.MISMATCH:
                yield (number, k), f"{layer.called(prepared.problem.tensors[k])} is None"
    for k, cases in tensors.items():
        lost = [n for n, one in cases.items() if hints.overflows(one, list(cases.values()))]
        yield from (((number, k), hints.OVERFLOW) for number in lost)
        rest = {number: one for number, one in cases.items() if number not in lost}
        found = _hints_of_tensor(layer, rest, cause_of, run)
        yield from (((number, k), hint) for number, hint in found.items())


def _error_hints(layer: Layer, attempts: Sequence[Attempt]) -> Iterator[tuple[Place, str]]:
    """Yield each exception as its own hint. Where only some cases raise, it says which."""
    raised: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for number, attempt in enumerate(attempts):
        for k, judgement in attempt.answer.judgements.items():
            if judgement.verdict is Verdict.ERROR:
                raised[k, judgement.reason, *judgement.details[:1]].append(number)
    for (k, *_), numbers in raised.items():
        first = attempts[numbers[0]].answer.judgements[k].message
        # What fails in the forward pass fails for all tensors, and should be said once.
        shared = first == attempts[numbers[0]].answer.judgements[0].message
        ran = [a.prepared for a in attempts if (0 if shared else k) in a.values]
        if ran:
            failed = [attempts[number].prepared for number in numbers]
            first += f". That happens {hints.extent(layer, failed, ran, 'runs', forward=shared)}"
        yield from (((number, k), first) for number in numbers)


def _in_their_layout(layer: Layer, attempt: Attempt, k: int) -> Judgement:
    judgement = attempt.answer.judgements[k]
    order = layer.order(attempt.prepared.problem.tensors[k])
    if ours := judgement.comparison:
        arrays = {
            name: arranged(x, order) for name, x in vars(ours).items() if isinstance(x, np.ndarray)
        }
        return replace(judgement, comparison=replace(ours, **arrays))
    if judgement.reason is Reason.SHAPE:
        tensors = attempt.values[k], attempt.prepared.reference.values[k]
        shapes = (shape_text(arranged(x, order).shape) for x in tensors)
        return replace(judgement, details=tuple(shapes))
    return judgement


def graded_rows(
    layer: Layer, attempts: Sequence[Attempt], notes: Mapping[str, str], rerun: str, run: Run
) -> Iterator[TaskRows]:
    """Yield each case's rows. ``notes`` are said of the tensors that pass."""
    causes = _causes(attempts, run)
    general = functools.partial(_general_cause, attempts, causes, run)
    found = dict([*_value_hints(layer, attempts, general, run), *_error_hints(layer, attempts)])
    row_builder = RowBuilder(KnownFindings())
    for number, attempt in enumerate(attempts):
        prepared, judgements, given = attempt.prepared, {}, {}
        where = hints.setting(layer, prepared)
        for k in attempt.answer.judgements:
            judgement, hint = _in_their_layout(layer, attempt, k), found.get((number, k))
            if attempt.changed and k == 0 and not hint:
                names = (layer.attributes.get(k, f"the caller's {k}") for k in attempt.changed)
                hint = f"the layer overwrites {', '.join(names)}; work on a copy"
                changed = ", ".join(attempt.changed)
                judgement = Judgement(Verdict.MISMATCH, Reason.OVERWRITES, (changed,))
            if hint:
                said = judgement.reason in (Reason.EXCEPTION, Reason.OVERWRITES)
                given[k] = hint
                detail = where if said else f"{where}: {judgement.message}"
                judgement = replace(judgement, text=hinted(hint, detail))
            elif judgement.verdict is Verdict.SUBGRADIENT and layer.op == "relu":
                judgement = replace(judgement, text=_slope_at_zero(attempt, k))
            elif judgement.verdict in PASSES and prepared.task.case.params.get("training"):
                judgement = replace(judgement, text=notes.get(prepared.problem.tensors[k], ""))
            judgements[k] = judgement
        answer, shapes = replace(attempt.answer, judgements=judgements), prepared.task.case.shapes
        text = " ".join(
            f"{k}={shape_text(arranged_shape(shapes[k], layer.order(k)))}" for k in shapes
        )
        rows = []
        for k, row in enumerate(row_builder.rows(prepared, [answer]).results):
            cause, hint = causes.get((number, k), ""), given.get(k, "")
            evidence = row.evidence and replace(row.evidence, rerun=rerun)
            rows.append(replace(row, shapes=text, explanation=cause, hint=hint, evidence=evidence))
        yield TaskRows(rows)
