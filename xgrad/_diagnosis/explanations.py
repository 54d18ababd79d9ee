"""Explaining a row of a run, with reruns on other seeds as the fresh cases."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._dtypes import Array
from .._engine.prepared_task import PreparedTask
from .._engine.replies import TargetJudgements
from .._explain.explanation import Explanation, explain, located, remembered
from .._explain.failing_case import FailingCase, Variant
from .._explain.observed import by_reason
from .._oracle.verdicts import FAILURES
from .._results.rows import Result
from .._tensors import TensorId
from .rerunner import RerunLimitReached, Rerunner, RerunResult

Control = Callable[[Mapping[str, Any]], bool]


def _variants(prepared: PreparedTask, is_right: Control) -> Iterator[Variant]:
    case, spec = prepared.task.case, prepared.task.case.spec
    for name in spec.params:
        value = case.params[name]
        options = [spec.defaults.get(name, value)]
        if isinstance(value, bool):
            options = [not value]
        elif isinstance(value, tuple) and len(set(value)) > 1:
            options += [value[0], value[-1], value[::-1]]
        for option in dict.fromkeys(options):
            if option != value:
                traced = functools.partial(prepared.traced_with, {name: option})
                default = name in spec.defaults and option == spec.defaults[name]
                variant = Variant(name, repr(value), repr(option), traced, default)
                control = functools.partial(is_right, {**case.params, name: option})
                yield replace(variant, control=control) if default else variant
    for name in filter(spec.optional, case.shapes) if prepared.in_numpy else ():
        yield Variant(name, "", "", functools.partial(prepared.traced_with, {name: None}))


def failing_case(
    prepared: PreparedTask, actual: Mapping[int, Array], is_right: Control = bool
) -> FailingCase:
    """Return a task's tensors as hypotheses are tested on them.

    ``is_right`` says whether the backend passes under other parameters.
    """
    return FailingCase(prepared.reference, actual, list(_variants(prepared, is_right)))


def _values(answer: TargetJudgements) -> dict[int, Array]:
    return {k: j.comparison.actual for k, j in answer.judgements.items() if j.comparison}


def explanation_of(rerunner: Rerunner, result: RerunResult, row: Result) -> Explanation:
    """Explain a row that has values. The message of any other failure is its explanation."""
    answer, prepared = result.answer_of(row), result.prepared
    k = prepared.problem.tensors.index(TensorId(row.tensor))
    judgement = answer.judgements[k]
    if not judgement.comparison or answer.drew:
        return Explanation(by_reason(judgement, k))

    def fresh() -> Iterator[FailingCase]:
        with contextlib.suppress(RerunLimitReached):
            for seed in itertools.count(result.rerun.task.seed + 1):
                other = rerunner.run(result.rerun.with_case(given={}).with_task(seed=seed))
                same = [one for one in other.answers if one.binding == row.binding]
                yield from (failing_case(other.prepared, _values(one)) for one in same)
                if not same:
                    return

    def is_right(params: Mapping[str, Any]) -> bool:
        try:
            rows = rerunner.run(result.rerun.with_case(params=params)).rows
        except RerunLimitReached:
            return False
        return not any(one.tensor == row.tensor and one.verdict in FAILURES for one in rows)

    found = explain(failing_case(prepared, _values(answer), is_right), k, remembered(fresh()))
    return found if found.fault else located(judgement.comparison)
