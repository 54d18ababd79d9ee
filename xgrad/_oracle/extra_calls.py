"""Judging what more calls of a function gave, and what it overwrote."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import Array
from .._observation import ExtraCall, Failure, Observation, Observed, Outcome
from .._program.primitives import compute
from .._reasons import Reason
from .evaluation import finite, norm
from .judgement import Judgement
from .problem import Problem
from .reference import Reference
from .traced_reference import TracedReference
from .verdicts import FAILURES, PASSES, Verdict

# Makes the same function's reference for other inputs or cotangents.
Refer = Callable[[Problem], Reference]
# Judges the form and the values of some of a problem's tensors.
JudgeTensors = Callable[[Reference, Mapping[int, Observed | None]], Mapping[int, Judgement]]

# On other inputs, an error of this share of the result's true change is worth a second reference.
_SHARE_OF_CHANGE = 0.02
# Two results that are this many roundings apart are not worth a second reference.
_ROUNDINGS = 4
# A constant cotangent makes sums cancel, where a path for other strides may be less accurate. A
# misread stride is off by far more than this many budgets.
_MISREAD = 8


def overruled_by(first: Judgement, call: ExtraCall, wrong: Judgement) -> Judgement:
    """Return the judgement on a tensor of which an extra call gave a ``wrong`` one."""
    if first.verdict in FAILURES or wrong.verdict not in FAILURES:
        return first
    return Judgement(wrong.verdict, call.reason, call.details, notes=(wrong.message,))


def of_raised(failure: Failure) -> Judgement:
    verdict = Verdict.ERROR if failure.reason is Reason.EXCEPTION else Verdict.MISMATCH
    return Judgement(verdict, failure.reason, failure.details)


@dataclass(frozen=True)
class ExtraCallJudge:
    """Holds a function's extra calls to the reference of its main one."""

    reference: Reference
    observation: Observation
    judge_tensors: JudgeTensors
    refer: Refer | None

    def revised(self, judgements: Sequence[Judgement]) -> list[Judgement]:
        """Return the main call's judgements, overruled where another call was wrong."""
        found, calls = list(judgements), self.observation.extra
        if any(one.reason is Reason.DTYPE for one in found[: self.reference.problem.primal]):
            return found  # Their cotangents had that wrong dtype too.
        others = [call for call in calls if call.inputs]
        for call in (one for one in calls if not one.inputs or one is others[0]):
            tensors = {
                k: x
                for k, x in call.tensors.items()
                if k < len(found)
                and found[k].verdict not in FAILURES
                and found[k].reason is not Reason.MALFORMED_OUTPUT
            }
            with np.errstate(all="ignore"):
                if call.inputs:
                    wrong = self._on_other_inputs(others, tensors, found)
                elif call.cotangents:
                    wrong = self._with_other_cotangents(call, tensors)
                else:
                    main = dict(enumerate(self.observation.tensors))
                    wrong = self._judged(self.reference, tensors, main)
            for k, one in wrong.items():
                found[k] = overruled_by(found[k], call, one)
        return found

    def _judged(
        self, reference: Reference, tensors: Mapping[int, Outcome], first: Mapping[int, Outcome]
    ) -> dict[int, Judgement]:
        """Judge tensors by their true values, or for lack of those by their ``first`` ones."""
        found = {k: of_raised(x) for k, x in tensors.items() if isinstance(x, Failure)}
        given = {k: x for k, x in tensors.items() if not isinstance(x, Failure)}
        shapes = reference.problem.shapes
        for k, x in given.items():
            if k >= len(reference.values) and (not x or x.values.shape == shapes[k]):
                values = _values(x, shapes[k]), _values(first[k], shapes[k])
                found[k] = reference.judge_beside(k, *values)
        rest = {k: x for k, x in given.items() if k not in found}
        return {**found, **(self.judge_tensors(reference, rest) if rest else {})}

    def _other_reference(self, call: ExtraCall) -> Reference | None:
        problem = self.reference.problem
        if self.refer and len(call.inputs) in (0, len(problem.inputs)):
            inputs, cotangents = (
                call.inputs or problem.inputs,
                call.cotangents or problem.cotangents,
            )
            with contextlib.suppress(Exception):  # The inputs may be outside its domain.
                other = self.refer(replace(problem, inputs=inputs, cotangents=cotangents))
                return other if other.problem.shapes == problem.shapes else None
        return None

    def _with_other_cotangents(
        self, call: ExtraCall, tensors: Mapping[int, Outcome]
    ) -> Mapping[int, Judgement]:
        """Blame the layout only where the same values in the usual one give no failure."""
        problem = self.reference.problem
        tensors = {
            k: x
            for k, x in tensors.items()
            if not _are_close(x, call.control[k], problem.stored_in(k).noise)
        }
        if all(isinstance(x, Failure) for x in tensors.values()):
            return self._judged(self.reference, tensors, {})
        if not (other := self._other_reference(call)):
            return {}
        usual = self._judged(other, {k: call.control[k] for k in tensors}, call.control)
        found = self._judged(other, tensors, call.control)
        return {
            k: one
            for k, one in found.items()
            if usual[k].verdict not in FAILURES and not one.excess < _MISREAD
        }

    def _on_other_inputs(
        self, calls: Sequence[ExtraCall], tensors: Mapping[int, Outcome], main: Sequence[Judgement]
    ) -> Mapping[int, Judgement]:
        """Find the tensors that still depend on the main call's inputs.

        A right function may differ from its reference on inputs that lack some property, such as
        rows that sum to one. The two calls keep different properties. So a tensor is wrong only if
        it fails in both, or fails and has not changed at all.
        """
        reference, first = self.reference, self.observation.tensors
        if reference.problem.has_nonfinite_inputs or not reference.values:
            return {}
        given = {
            k: x
            for k, x in tensors.items()
            if isinstance(x, Observed)
            and x.values.shape == reference.problem.shapes[k]
            and main[k].verdict in {*PASSES, Verdict.IMPRECISE}
        }
        unchanged = {
            k
            for k, x in given.items()
            if (was := first[k]) and np.array_equal(x.values, was.values)
        }
        suspects = self._far_off(calls[0], given, main) if given else set()
        if suspects is None:
            suspects = unchanged
        wrong = self._failing(calls[0], suspects & (unchanged if len(calls) < 2 else suspects))
        doubtful = wrong.keys() - unchanged
        cleared = doubtful - self._failing(calls[-1], doubtful).keys()
        return {k: one for k, one in wrong.items() if k not in cleared}

    def _far_off(
        self, call: ExtraCall, tensors: Mapping[int, Observed], main: Sequence[Judgement]
    ) -> set[int] | None:
        """Pick the tensors that one plain run of the program contradicts, if there is a program."""
        reference, problem = self.reference, self.reference.problem
        if not isinstance(reference, TracedReference) or len(call.inputs) != len(problem.inputs):
            return None
        try:
            true = reference.program.run([*call.inputs, *problem.cotangents], compute)
        except Exception:
            return set()
        return {
            k
            for k, x in tensors.items()
            if (arrays := main[k].comparison)
            and (error := norm(finite(x.values - true[k]))) > norm(finite(arrays.budget))
            and error > _SHARE_OF_CHANGE * norm(finite(true[k] - arrays.expected))
        }

    def _failing(self, call: ExtraCall, places: set[int]) -> dict[int, Judgement]:
        tensors = {k: x for k in sorted(places) if isinstance(x := call.tensors.get(k), Observed)}
        if not tensors or not (other := self._other_reference(call)):
            return {}
        found = self.judge_tensors(other, tensors)
        return {k: one for k, one in found.items() if one.verdict is Verdict.MISMATCH}


def _values(tensor: Outcome, shape: tuple[int, ...]) -> Array:
    return (
        np.asarray(tensor.values, np.float64) if isinstance(tensor, Observed) else np.zeros(shape)
    )


def _are_close(a: Outcome, b: Outcome, noise: float) -> bool:
    if (
        not (isinstance(a, Observed) and isinstance(b, Observed))
        or a.values.shape != b.values.shape
    ):
        return False
    size = abs(np.asarray(b.values, np.float64))
    return bool((abs(a.values - b.values) <= _ROUNDINGS * noise * (size + np.median(size))).all())
