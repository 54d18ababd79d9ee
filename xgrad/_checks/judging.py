"""The calls of a check, and the judgements on their float and their exact tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import COMPLEX, Array, Dtype, coarsest
from .._engine.indices import fault_in_indices
from .._errors import UsageError
from .._explain.failing_case import Allowance, FailingCase
from .._observation import Observation, Observed
from .._oracle.approximation import Approximate, statistically
from .._oracle.extra_calls import ExtraCallJudge
from .._oracle.judge import (
    held_to,
    judge,
    judge_tensors,
    judge_values,
    overruled,
    values_in,
    with_in_place_noted,
)
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._oracle.reference import Reference
from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .._specs.families import GIVEN, Family
from .._specs.spec import Spec
from .._status import status
from .._tensors import OUTPUT, TensorId
from .._workers.failures import failure_of, is_declared
from .complex_numbers import Pairing
from .exact_outputs import ExactFunction, ExactReference
from .explanations import explanations
from .families import Redraw
from .function_under_test import Cotangents, FunctionUnderTest
from .precisions import precision_named, with_dtypes, with_dtypes_judged
from .references import Chosen, choose_exact_reference, choose_reference, exact_values
from .rows import Judged, JudgedCall
from .spec_reference import arguments_of, validate

# A family is drawn at most this often, until its inputs can tell right from wrong.
_DRAWS = 4


class _Call(NamedTuple):
    """A call, with the reference of its float tensors if it has any."""

    problem: Problem
    observation: Observation
    exact: Mapping[TensorId, Observed]
    chosen: Chosen | None


@dataclass
class Judging:
    """One check. ``candidates`` are the frameworks that the ``reference`` may be written in.

    ``spec`` is the reference as the user gave it, if that is one. Judging the given inputs sets
    the ``notes`` for the user.
    """

    tested: FunctionUnderTest
    reference: Callable[..., Any] | None
    candidates: Sequence[str]
    stated: Dtype | None
    approximate: Approximate | None
    random: np.random.RandomState
    spec: Spec | None = None
    pairing: Pairing | None = None
    notes: list[str] = field(default_factory=list, init=False)
    _allowance: Allowance = field(default_factory=Allowance, init=False)

    def given(self, cotangents: Cotangents) -> JudgedCall:
        call = self._call(self.tested.inputs, cotangents, GIVEN)
        self.notes += [call.chosen.note] if call.chosen and call.chosen.note else []
        return self._judged(call, GIVEN)

    def redrawn(self, redraw: Redraw, cotangents: Cotangents, seed: int) -> JudgedCall | None:
        """Judge other inputs, unless the reference takes none of their draws."""
        best, fewest = None, math.inf
        for attempt in range(_DRAWS if redraw.family.layout == "contiguous" else 1):
            status(f"the family {redraw.family.name}")
            try:
                call = self._call(
                    redraw.inputs(self.tested, seed, attempt), cotangents, redraw.family
                )
            except UsageError:
                continue
            undecidable = call.chosen.reference.count_undecidable() if call.chosen else 0
            if undecidable < fewest:
                best, fewest = call, undecidable
            if not fewest:
                break
        return best and self._judged(best, redraw.family)

    def _call(self, inputs: Sequence[Array], cotangents: Cotangents, family: Family) -> _Call:
        def run(cotangents: Cotangents) -> _Call:
            tested, is_given = self.tested, family is GIVEN
            flags = {"generated": not is_given, "has_nonfinite_inputs": family.name == "nonfinite"}
            try:
                problem, observation, exact = tested.run_thoroughly(inputs, cotangents, is_given)
            except Exception as error:
                refuses = is_declared(error, tested.refuses) and self.reference is not None
                if isinstance(error, UsageError) or (is_given and not refuses):
                    raise
                return self._failed(inputs, error, flags)
            problem = replace(problem, **flags)  # type: ignore[arg-type]
            chosen = self._typed(problem, observation) if problem.primal else None
            return _Call(problem, observation, exact, chosen)

        if self.spec and not self.pairing:
            validate(self.spec, self.tested, inputs)
        call = run(cotangents)
        if call.chosen and (true := _true_outputs_if_lost(call.chosen.reference, call.observation)):
            return run(lambda _, dtypes: cotangents(true, dtypes))
        return call

    def _failed(self, inputs: Sequence[Array], error: Exception, flags: Mapping[str, Any]) -> _Call:
        """Return a call that raised. Its outputs are those of the reference."""
        tested, slots = self.tested, self.tested.slots.values()
        dtypes = [slot.dtype for slot in slots]
        observation = Observation.failed(failure_of(tested.adapter, error, dtypes, tested.refuses))
        problem = Problem(
            inputs=inputs,
            names=[slot.name for slot in slots],
            dtype=coarsest(dtypes or ["float64"]),
            outputs=[TensorId(OUTPUT)],
            output_shapes=[()],
            **flags,
        )
        return _Call(problem, observation, {}, self._chosen(problem, observation))

    def _judged(self, call: _Call, family: Family) -> JudgedCall:
        parts, dtype = [], call.problem.dtype.name
        if call.chosen:
            parts.append(self._floats(call.chosen, call.observation))
            dtype = call.chosen.reference.problem.dtypes_of(0)[0]
        if any(name in self.tested.pairs for name in call.problem.names):
            dtype = next((k for k, one in COMPLEX.items() if one.real.name == dtype), dtype)
        if call.exact:
            exact = self._exact(call.problem, call.observation, call.exact)
            parts.append(self._with_indices_judged(call, exact))
        return JudgedCall(family, call.problem.inputs, dtype, call.observation, parts)

    def _chosen(self, problem: Problem, observation: Observation) -> Chosen:
        status("running the reference")
        chosen = choose_reference(
            self.tested, problem, observation, self.reference, self.candidates, self.random
        )
        self.candidates = [chosen.framework]
        return chosen

    def _typed(self, problem: Problem, observation: Observation) -> Chosen:
        spec, tested = self.spec, self.tested
        named = tested.arguments.keywords.get("dtype") if spec and "dtype" in spec.added else None
        converted = precision_named(named).name if named else ""
        problem = with_dtypes(problem, observation, tested, self.stated, bool(spec), converted)
        return self._chosen(problem, observation)

    def _floats(self, chosen: Chosen, observation: Observation) -> Judged:
        def refer(problem: Problem) -> Reference:
            _, its = self.tested.run(problem.inputs, lambda *_: problem.cotangents)
            return self._chosen(problem, its).reference

        def case_of(one: Chosen, its: Observation) -> FailingCase:
            return FailingCase(one.reference, values_in(one.reference.problem, its), one.variants)

        def rerun(inputs: Sequence[Array], cotangents: Cotangents) -> FailingCase:
            problem, its = self.tested.run(inputs, cotangents)
            return case_of(self._typed(problem, its), its)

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
            found = _held_to_reference(chosen, judge(chosen.reference, observation, refer=refer))
            case = replace(case_of(chosen, observation), allowance=self._allowance)
            causes = explanations(self.tested, case, found, observation, rerun)
        found = with_dtypes_judged(found, observation, chosen, self.stated)
        if self.pairing:
            found = self.pairing.with_kinds_judged(chosen.reference.problem, found)
        return Judged(chosen.reference, found, causes)

    def _with_indices_judged(self, call: _Call, exact: Judged) -> Judged:
        """Judge the indices that a spec does not give by the values that they select."""
        spec = self.spec
        if not (spec and spec.selected and call.chosen) or self.approximate or len(call.exact) > 1:
            return exact
        arguments = arguments_of(spec, self.tested, call.problem.inputs)
        select = functools.partial(spec.selected, **arguments)
        if fault := fault_in_indices(
            call.chosen.reference, next(iter(call.exact.values())), select
        ):
            found = Judgement(Verdict.MISMATCH, Reason.INDICES, (fault,))
        elif exact.judgements[0].reason is Reason.ONLY_REPEATED:
            found = Judgement(Verdict.AGREE, error=0.0, relative=0.0)
        else:
            return exact
        return Judged(exact.reference, [found])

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


def _held_to_reference(chosen: Chosen, found: list[Judgement]) -> list[Judgement]:
    """Make an overflow a mismatch in each tensor that the reference's own run keeps."""
    if not any(one.verdict is Verdict.OVERFLOW for one in found):
        return found
    own = judge_values(chosen.reference, chosen.own_values())
    return [
        held_to(one, own[k], "the reference") if k in own else one for k, one in enumerate(found)
    ]


def _true_outputs_if_lost(reference: Reference, observation: Observation) -> Sequence[Array]:
    """Return the true outputs if the function's own are wrongly infinite, and so had no weight."""
    true = reference.values[: len(reference.problem.cotangents)]
    actual = values_in(reference.problem, observation)
    pairs = [(actual[k], y) for k, y in enumerate(true) if k in actual]
    lost = len(pairs) == len(true) and any((np.isinf(a) & ~np.isinf(y)).any() for a, y in pairs)
    return true if lost else ()
