"""References that have no derivatives, so that gradients are judged by finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._dtypes import FLOAT32, FLOAT64, USUAL_DTYPES, Array, Dtype, coarsest
from .._observation import Failure, Observation
from .._reasons import Reason
from .budget import SIGMAS, difference
from .directions import ComputedGradient, GradientCheck, LossFunction
from .evaluation import finite, norm, root_mean_square
from .judge import judge_values, values_in
from .judgement import Comparison, Judgement
from .problem import Problem
from .sampled_reference import Function, SampledReference, deviations, sampled_sigma
from .verdicts import Verdict

# Runs the function under test on some inputs, in a dtype or else their own. The last argument
# says whether to run backward too, with the problem's cotangents.
Run = Callable[[Sequence[Array], str | None, bool], Observation]

# A function follows a step if twice the step changes it twice as much, to within
# half of this, or of what the dtype's own rounding allows.
_LINEAR = 0.2
# Two calls may always be this many roundings apart. Where terms cancel, they may be further.
_ROUNDINGS = 16


def _loss_terms(problem: Problem, outputs: Sequence[Array]) -> Array:
    outputs = outputs[: len(outputs) - problem.state]
    pairs = zip(outputs, problem.cotangents or [np.ones(())] * len(outputs), strict=True)
    return np.concatenate([np.ravel(np.where(g == 0, 0, y) * g) for y, g in pairs])


def true_precision(
    problem: Problem, function: Function, stated: Dtype, random: np.random.RandomState
) -> Dtype:
    """Return the precision that a function really has: it may cast down inside.

    That is the finest one, from the stated on, whose small steps it follows in a line.
    """
    steps = [finite(x) * random.uniform(-1, 0, x.shape) for x in problem.inputs]

    def terms(t: float) -> Array:
        moved = [x + t * step for x, step in zip(problem.inputs, steps, strict=True)]
        return _loss_terms(problem, function(moved))

    try:
        with np.errstate(all="ignore"):
            base = terms(0.0)
            for dtype in (d for d in USUAL_DTYPES if d.roundoff >= stated.roundoff):
                length = dtype.roundoff**0.55
                once, twice = finite(terms(length) - base), finite(terms(2 * length) - base)
                limit = max(_LINEAR, 8 * dtype.roundoff / length)
                if norm(twice - 2 * once) < limit * norm(twice) / 2:
                    return dtype
    except Exception:  # It takes no other inputs than these.
        pass
    return stated  # It is flat here, or has steps of its own.


class DifferencedReference(SampledReference):
    """A function that gives only outputs. Its finite differences judge the gradients.

    ``exact`` is the function in the given ``precision``, and ``rounded`` is the same with the
    rounding of the problem's dtype. ``run`` is the function under test.
    """

    def __init__(
        self,
        problem: Problem,
        exact: Function,
        rounded: Function,
        precision: Dtype,
        run: Run,
        random: np.random.RandomState,
    ) -> None:
        coarser = coarsest([problem.dtype.name, precision.name])
        allowed = [problem.dtypes_of(k) for k in range(len(problem.tensors))]
        if coarser.roundoff > problem.dtype.roundoff:
            problem = replace(
                problem, dtype=coarser, allowed_dtypes=allowed, input_dtypes=(), result_dtypes=()
            )
        super().__init__(problem, exact(problem.inputs), rounded, random)
        self.precision, self._exact, self._run = precision, exact, run

    def _check(self, k: int, function: Function, precision: Dtype) -> GradientCheck:
        """Return the check of one gradient against a function's slopes."""
        problem = self.problem
        at, inputs = problem.wrt[k - problem.primal], problem.inputs

        def terms(x: Array) -> Array:
            return _loss_terms(problem, function([*inputs[:at], x, *inputs[at + 1 :]]))

        loss = LossFunction(terms, np.array(inputs[at]), precision.roundoff)
        return GradientCheck(loss, self._random)

    def _gradients(self, inputs: Sequence[Array], dtype: str | None = None) -> dict[int, Array]:
        found = values_in(self.problem, self._run(inputs, dtype, True))
        return {k: x for k, x in found.items() if k >= self.problem.primal}

    @cached_property
    def _gradient_spreads(self) -> dict[int, Array]:
        """How far the gradients under test move on nudged inputs."""
        own = self._gradients(self.problem.inputs)

        def again(inputs: Sequence[Array]) -> list[Array]:
            found = self._gradients(inputs)
            return [found.get(k, x) for k, x in own.items()]

        found = deviations(again, self.problem, list(own.values()), self._random)
        return {k: root_mean_square(runs) for k, runs in zip(own, found, strict=True)}

    def _computed(self, k: int, actual: Array) -> ComputedGradient:
        spread = self._gradient_spreads.get(k, np.zeros(actual.shape))
        return ComputedGradient(actual, sampled_sigma(spread, actual, self.dtype), self.dtype)

    def judge_otherwise(self, k: int, actual: Array) -> Judgement:
        return self._check(k, self._exact, self.precision).judge(self._computed(k, actual))

    def _own_sigma(self, k: int, first: Array) -> Array:
        """Return how far a tensor under test moves on nudged inputs."""
        if k >= self.problem.primal:
            return self._computed(k, first).sigma

        def output(inputs: Sequence[Array]) -> list[Array]:
            return [_outputs(self._run(inputs, None, False))[k]]

        (runs,) = deviations(output, self.problem, [first], self._random)
        return sampled_sigma(root_mean_square(runs), first, self.dtype)

    def judge_beside(self, k: int, actual: Array, first: Array) -> Judgement:
        errors, size = difference(actual, first), abs(finite(first))
        bounds = _ROUNDINGS * self.dtype.noise * (size + np.median(size)) + self.dtype.tiny
        if (errors > bounds).any():
            # A function that does not repeat has a wide spread, which must not excuse it.
            sources = self.problem.inputs if k < self.problem.primal else self.problem.cotangents
            scale = max(norm(finite(x)) / x.size**0.5 for x in (first, *sources))
            most = self.dtype.roundoff**0.5 * np.maximum(size, scale)
            bounds = np.maximum(bounds, np.minimum(SIGMAS * self._own_sigma(k, first), most))
        if not (beyond := int((errors > bounds).sum())):
            return Judgement(Verdict.AGREE)
        comparison = Comparison(actual, first, bounds, errors)
        return Judgement(
            Verdict.MISMATCH, Reason.BEYOND_BUDGET, (beyond, errors.size), comparison=comparison
        )


class SelfReference(DifferencedReference):
    """The function under test as its own reference, in the widest dtype that it accepts.

    Such a run cannot confirm an output, but it shows overflow and lost accuracy.
    """

    def __init__(
        self, problem: Problem, observation: Observation, run: Run, random: np.random.RandomState
    ) -> None:
        self.wider, stated = _widest(problem, run)
        self._own = lambda inputs: _outputs(run(inputs, None, False))

        def wide(inputs: Sequence[Array]) -> list[Array]:
            return _outputs(run(inputs, self.wider, False))

        precision = true_precision(problem, wide, stated, random)
        super().__init__(problem, wide, wide, precision, run, random)
        compared = judge_values(self, dict(enumerate(_outputs(observation)))) if self.wider else {}
        self._on_outputs = {k: self._on_output(one) for k, one in compared.items()}
        self.values = ()

    def _on_output(self, compared: Judgement) -> Judgement | None:
        if compared.verdict is not Verdict.MISMATCH or not (arrays := compared.comparison):
            return None
        lost = not np.isfinite(arrays.actual[np.isfinite(arrays.expected)]).all()
        verdict = Verdict.OVERFLOW if lost else Verdict.INCONCLUSIVE
        reason = Reason.LOST_UNLESS_WIDER if lost else Reason.UNLIKE_WIDER
        return replace(compared, verdict=verdict, reason=reason, details=(self.wider,))

    @cached_property
    def _wide_gradients(self) -> dict[int, Array]:
        return self._gradients(self.problem.inputs, self.wider) if self.wider else {}

    def judge_otherwise(self, k: int, actual: Array) -> Judgement:
        if k < self.problem.primal:
            return self._on_outputs.get(k) or Judgement(Verdict.INCONCLUSIVE, Reason.NO_REFERENCE)
        # Most frameworks draw other random numbers in another dtype. That is another function.
        apart = any(one and one.reason is Reason.UNLIKE_WIDER for one in self._on_outputs.values())
        computed, widely = self._computed(k, actual), self._check(k, self._exact, self.precision)
        found = (self._check(k, self._own, self.dtype) if apart else widely).judge(computed)
        sharper = not self.precision.half and (apart or self.dtype.half)
        if not sharper or found.verdict is Verdict.MISMATCH or k not in self._wide_gradients:
            return found
        # The wider run is another program, but it shows a wrong formula far better. It gets
        # float32's rounding, since its float64 code may hold float32 constants.
        gradient = self._wide_gradients[k]
        spread = computed.sigma * FLOAT32.roundoff / self.dtype.roundoff
        other = widely.judge(
            ComputedGradient(gradient, sampled_sigma(spread, gradient, FLOAT32), FLOAT32)
        )
        rounds_inside = self.dtype.half and np.array_equal(self.dtype.round(gradient), gradient)
        wrong = other.verdict is Verdict.MISMATCH and not rounds_inside
        settles = apart and found.verdict is Verdict.INCONCLUSIVE and other.verdict is Verdict.AGREE
        return replace(other, notes=(f"when run in {self.wider}",)) if wrong or settles else found


def _outputs(observation: Observation) -> list[Array]:
    assert not isinstance(observation.outputs, Failure)
    return [y.values for y in observation.outputs]


def _widest(problem: Problem, run: Run) -> tuple[str | None, Dtype]:
    """Return a wider dtype that the function accepts, if any, and its outputs' dtype then."""
    for dtype in (d for d in (FLOAT64, FLOAT32) if d.roundoff < problem.dtype.roundoff):
        try:
            outputs = run(problem.inputs, dtype.name, False).outputs
        except Exception:
            continue
        assert not isinstance(outputs, Failure)
        if [y.values.shape for y in outputs] == list(problem.output_shapes):
            return dtype.name, coarsest(y.dtype for y in outputs)
    return None, problem.dtype
