"""A backend's answer, as the explanations read it."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._causes.explanation import explain, remembered
from .._causes.sample import Sample, Variant
from .._dtypes import Array
from .._oracle.verdicts import FAILURES
from .._program.graph import Program
from .._program.trace import trace
from .._runs.answers import Answer
from .._runs.trial import Trial
from .._tables.records import Result
from .laboratory import Exhausted, Laboratory, Witness

Control = Callable[[Mapping[str, Any]], bool]


def _traced_with(trial: Trial, name: str, value: Any) -> Program:
    function = trial.task.case.spec.function
    return trace(lambda **arguments: function(**{**arguments, name: value}), trial.arguments)


def _variants(trial: Trial, is_right: Control) -> Iterator[Variant]:
    case, spec = trial.task.case, trial.task.case.spec
    for name in spec.params:
        value = case.params[name]
        options = [spec.defaults.get(name, value)]
        if isinstance(value, bool):
            options = [not value]
        elif isinstance(value, tuple) and len(set(value)) > 1:
            options += [value[0], value[-1], value[::-1]]
        for option in dict.fromkeys(options):
            if option != value:
                traced = functools.partial(_traced_with, trial, name, option)
                default = name in spec.defaults and option == spec.defaults[name]
                control = (
                    functools.partial(is_right, {**case.params, name: option})
                    if default
                    else lambda: True
                )
                yield Variant(name, repr(value), repr(option), traced, default, control)
    for name in filter(spec.optional, case.shapes):
        yield Variant(name, "", "", functools.partial(_traced_with, trial, name, None))


def sample_of(trial: Trial, actual: Mapping[int, Array], is_right: Control = bool) -> Sample:
    """``is_right`` says whether the backend passes under other parameters."""
    return Sample(
        forward=trial.program,
        derive=functools.partial(trial.derived, derivative=trial.task.derivative),
        reference=trial.reference,
        names=list(trial.reals),
        tensors=trial.tensors,
        cotangents=len(trial.cotangents),
        actual=actual,
        variants=list(_variants(trial, is_right)),
    )


def _answered(trial: Trial, answer: Answer, is_right: Control = bool) -> Sample:
    found = {k: j.comparison.actual for k, j in answer.judgements.items() if j.comparison}
    return sample_of(trial, found, is_right)


def explanation_of(laboratory: Laboratory, witness: Witness, row: Result) -> str:
    """Explain a row that has values. Other failures say what they are."""
    answer, trial = witness.answer_of(row), witness.trial
    k = trial.tensors.index(row.tensor)
    if not answer.judgements[k].comparison or answer.drew:
        return ""

    def fresh() -> Iterator[Sample]:
        with contextlib.suppress(Exhausted):
            for seed in itertools.count(witness.probe.task.seed + 1):
                other = laboratory.run(witness.probe.with_case(given={}).with_task(seed=seed))
                same = [one for one in other.answers if one.binding == row.binding]
                yield from (_answered(other.trial, one) for one in same)
                if not same:
                    return

    def is_right(params: Mapping[str, Any]) -> bool:
        try:
            rows = laboratory.run(witness.probe.with_case(params=params)).rows
        except Exhausted:
            return False
        return not any(one.tensor == row.tensor and one.verdict in FAILURES for one in rows)

    return explain(_answered(trial, answer, is_right), k, remembered(fresh()))
