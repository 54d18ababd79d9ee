"""The calls of a check, and the judgements on their float and their exact tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._dtypes import Array, Dtype
from .._explain.failing_case import FailingCase
from .._observation import Observation, Observed
from .._oracle.approximation import Approximate, statistically
from .._oracle.extra_calls import ExtraCallJudge
from .._oracle.judge import judge, judge_tensors, overruled, values_in, with_in_place_noted
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._oracle.reference import Reference
from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .._specs.spec import Spec
from .._tensors import TensorId
from .exact_outputs import ExactFunction, ExactReference
from .explanations import explanations
from .function_under_test import Cotangents, FunctionUnderTest
from .precisions import with_dtypes, with_dtypes_judged
from .references import Chosen, choose_exact_reference, choose_reference, exact_values
from .rows import Judged


@dataclass
class Judging:
    """One check. ``candidates`` are the frameworks that the ``reference`` may be written in.

    Its run sets ``dtype``, which the rows give, and the ``notes`` for the user.
    """

    tested: FunctionUnderTest
    reference: Callable[..., Any] | None
    candidates: Sequence[str]
    stated: Dtype | None
    approximate: Approximate | None
    random: np.random.RandomState
    dtype: str = field(default="", init=False)
    notes: list[str] = field(default_factory=list, init=False)

    def run(self, cotangents: Cotangents) -> tuple[Observation, list[Judged]]:
        problem, observation, exact = self.tested.run_thoroughly(cotangents)
        parts, self.dtype = [], problem.dtype.name
        if problem.primal:
            chosen, case = self._case(problem, observation)
            if true := _true_outputs_if_lost(case):
                problem, observation, exact = self.tested.run_thoroughly(
                    lambda _, dtypes: cotangents(true, dtypes)
                )
                chosen, case = self._case(problem, observation)
            parts.append(self._floats(chosen, case, observation))
            self.dtype = case.problem.dtypes_of(0)[0]
            self.notes += [chosen.note] if chosen.note else []
        if exact:
            parts.append(self._exact(problem, observation, exact))
        return observation, parts

    def _chosen(self, problem: Problem, observation: Observation) -> Chosen:
        chosen = choose_reference(
            self.tested, problem, observation, self.reference, self.candidates, self.random
        )
        self.candidates = [chosen.framework]
        return chosen

    def _case(self, problem: Problem, observation: Observation) -> tuple[Chosen, FailingCase]:
        has_spec = isinstance(self.reference, Spec)
        problem = with_dtypes(problem, observation, self.tested, self.stated, has_spec)
        chosen = self._chosen(problem, observation)
        actual = values_in(chosen.reference.problem, observation)
        return chosen, FailingCase(chosen.reference, actual, chosen.variants)

    def _floats(self, chosen: Chosen, case: FailingCase, observation: Observation) -> Judged:
        def refer(problem: Problem) -> Reference:
            _, its = self.tested.run(problem.inputs, lambda *_: problem.cotangents)
            return self._chosen(problem, its).reference

        def rerun(inputs: Sequence[Array], cotangents: Cotangents) -> FailingCase:
            return self._case(*self.tested.run(inputs, cotangents))[1]

        if self.approximate:
            main = dict(enumerate(judge(chosen.reference, replace(observation, extra=()))))
            found = [*self._approximated(chosen.reference, main).values()]
            extra = ExtraCallJudge(
                chosen.reference,
                observation,
                lambda one, tensors: self._approximated(one, judge_tensors(one, tensors)),
                None,  # Its limits are stated for the given inputs only.
            )
            found, causes = extra.revised(found), {}
        else:
            found = judge(chosen.reference, observation, refer=refer)
            causes = explanations(self.tested, case, found, rerun)
        found = with_dtypes_judged(found, observation, chosen, self.stated)
        return Judged(chosen.reference, found, causes)

    def _approximated(
        self, reference: Reference, found: Mapping[int, Judgement]
    ) -> dict[int, Judgement]:
        assert self.approximate
        unknown = Judgement(Verdict.INCONCLUSIVE, Reason.NO_STATISTICS)
        # A gradient that finite differences judged has figures, but no true values to compare with.
        return {
            k: unknown
            if not one.comparison and not math.isnan(one.error)
            else statistically(self.approximate, one, k >= reference.problem.primal)
            for k, one in found.items()
        }

    def _exact(
        self, problem: Problem, observation: Observation, own: Mapping[TensorId, Observed]
    ) -> Judged:
        function: ExactFunction = functools.partial(exact_values, self.tested, None)
        if self.reference is not None:
            function = choose_exact_reference(
                self.tested, self.reference, self.candidates, needed=not problem.primal
            )
        if self.stated and self.stated.roundoff >= problem.dtype.roundoff:
            problem = replace(problem, dtype=self.stated)
        # An approximate function may choose otherwise, so it only has to repeat.
        reference = ExactReference(
            problem, own, function, self.reference is None or bool(self.approximate)
        )
        found = reference.judgements(observation)
        if (names := observation.changed) and not problem.primal:
            wrong = overruled(found[0], Reason.OVERWRITES, ", ".join(names))
            found[0] = with_in_place_noted(wrong, names)
        return Judged(reference, found)


def _true_outputs_if_lost(case: FailingCase) -> Sequence[Array]:
    """Return the true outputs if the function's own are wrongly infinite, and so had no weight."""
    true = case.reference.values[: len(case.problem.cotangents)]
    pairs = [(case.actual[k], y) for k, y in enumerate(true) if k in case.actual]
    lost = len(pairs) == len(true) and any((np.isinf(a) & ~np.isinf(y)).any() for a, y in pairs)
    return true if lost else ()
