"""A backend's answer, as the explanations read it."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from .._causes.explanation import explain
from .._causes.sample import Sample, Variant
from .._dtypes import Array
from .._program.graph import Program
from .._program.trace import trace
from .._runs.answers import Answer
from .._runs.trial import Trial
from .._tables.records import Result
from .laboratory import Exhausted, Laboratory, Witness


def _traced_with(trial: Trial, name: str, value: Any) -> Program:
    function = trial.task.case.spec.function
    return trace(lambda **arguments: function(**{**arguments, name: value}), trial.arguments)


def _variants(trial: Trial) -> Iterator[Variant]:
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
                yield Variant(name, repr(value), repr(option), traced)
    for name in filter(spec.optional, case.shapes):
        yield Variant(name, "", "", functools.partial(_traced_with, trial, name, None))


def sample_of(trial: Trial, actual: Mapping[int, Array]) -> Sample:
    return Sample(
        forward=trial.program,
        derive=functools.partial(trial.derived, derivative=trial.task.derivative),
        reference=trial.reference,
        names=list(trial.reals),
        tensors=trial.tensors,
        cotangents=len(trial.cotangents),
        actual=actual,
        variants=list(_variants(trial)),
    )


def _answered(trial: Trial, answer: Answer) -> Sample:
    found = {k: j.comparison.actual for k, j in answer.judgements.items() if j.comparison}
    return sample_of(trial, found)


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

    return explain(_answered(trial, answer), k, fresh())
