"""The reference of a function that is a program: budgets from noise on every intermediate."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from .._dtypes import FLOAT32, FLOAT64, Array, Dtype
from .._modes import Derivative
from .._program.composites import CONSTANT_SHIFT, constant_shift, dividing_last, with_saved_means
from .._program.graph import BRANCHES, Algorithm, Node, Program
from .._program.precision import rounds_narrow_values
from .._program.primitives import BLOCK, compute
from .._program.quantization import boundaries
from .._reasons import Reason
from .budget import (
    ELEMENT_LIMIT,
    HALF_LIMITS,
    MISMATCH_FACTOR,
    SIGMAS,
    WIDE_LIMITS,
    Budget,
    difference,
)
from .dependence import AMBIGUOUS, DEPENDENT, propagate, reached
from .evaluation import FIRST_PROBES, PROBES, Evaluation, Masks, finite
from .problem import Problem
from .reference import Exemption, Reference, TieResolution
from .subgradients import Subgradients
from .ties import Ties, margins, near_ties, tied
from .verdicts import Verdict

# Beyond these magnitudes, squares and products may leave float64's range.
_ORDINARY = (1e-60, 1e60)
_SECOND = (Derivative.SECOND, Derivative.SECOND_FORWARD)


def _typical_of_lines(sigma: Array, known: Array) -> Array:
    """Return, for each element, the least geometric mean of the known sigmas in its lines."""
    logs = np.log(np.where(known, sigma, 1))
    means = (
        logs.sum(axis, keepdims=True) / known.sum(axis, keepdims=True) for axis in range(logs.ndim)
    )
    least = reduce(np.fmin, means, np.nan)
    return np.asarray(np.exp(np.where(np.isnan(least), logs.sum() / known.sum(), least)))


def _extreme(x: Array) -> bool:
    size = abs(finite(x))
    return bool(((size > _ORDINARY[1]) | (size < _ORDINARY[0]) & (size > 0)).any())


def programs_of(
    problem: Problem, forward: Program, program: Program | None = None
) -> tuple[Program, Program]:
    """Return the programs of the outputs and of all the tensors, as kernels compute those."""
    forward = dividing_last(forward) if problem.dtype.half else forward
    first_order = problem.derivative in (Derivative.REVERSE, Derivative.FORWARD)
    return forward, program or problem.differentiate(
        with_saved_means(forward) if first_order else forward
    )


class TracedReference(Reference):
    """The true values of a ``forward`` program and of its derivatives.

    The rounding of its other algorithms is allowed too, and that of any more ``algorithms``.
    ``program`` computes all the tensors from ``inputs``; it is derived unless it is given.
    """

    def __init__(
        self,
        problem: Problem,
        forward: Program,
        algorithms: Mapping[str, Program] | None = None,
        program: Program | None = None,
    ) -> None:
        self.problem, self._given = problem, (forward, algorithms, program)
        self.forward, self.program = programs_of(problem, forward, program)
        self._algorithms = [
            *forward.algorithms,
            *(Algorithm((name,), program) for name, program in (algorithms or {}).items()),
            *(constant_shift(forward) if problem.derivative.takes_tangents else ()),
        ]
        self._rounded: dict[Dtype, Reference] = {}
        self._places: dict[int, Array] = {}
        self._overflows: dict[int, Array] = {}
        extreme = any(map(_extreme, problem.arrays))
        written = self._evaluate(np.longdouble if extreme else np.float64)
        if self._overflows and not extreme:
            written = self._evaluate(np.longdouble)
        self.inputs, self._written = written.inputs, written.masks
        self.ties = (
            Ties(self.program, self.inputs, written.masks, self._places) if self._places else None
        )
        with np.errstate(all="ignore"):
            masks = self.ties.downhill() if self.ties else None
            self.evaluation = self.under(masks) if masks else written
        # At a jump, an output has the value that the spec writes.
        values = [*written.values[: problem.primal], *self.evaluation.values[problem.primal :]]
        self._at_jumps = {
            k: written
            for k in range(problem.primal if masks else 0)
            if not np.array_equal(values[k], self.evaluation.values[k], equal_nan=True)
        }
        names = {node.op for node in self.evaluation.composites.values()}
        names.update(name for algorithm in self._algorithms for name in algorithm.names)
        super().__init__(problem, values, sorted(names))
        self._budgets: dict[tuple[int, int], Budget] = {}

    def _evaluate(self, real: type[np.floating]) -> Evaluation:
        """Evaluate as written, noting ties and overflows. Extended range avoids most of those."""
        self._places.clear()
        self._overflows.clear()
        raised: list[str] = []

        def watch(index: int, node: Node, operands: list[Array], value: Array) -> None:
            if raised:
                inherited = reached(node, operands, [~np.isfinite(x) for x in operands])
                self._overflows[index] = np.where(np.isfinite(value) | inherited, 0, AMBIGUOUS)
            if node.op in BRANCHES and (place := tied(node, margins(node, operands) == 0)).any():
                self._places[index] = place
            raised.clear()

        inputs = [np.asarray(x, real) for x in self.problem.arrays]
        with np.errstate(all="ignore", over="call", call=lambda kind, flag: raised.append(kind)):
            return self._evaluation(self.program, inputs, watch=watch)

    def under(self, masks: Masks) -> Evaluation:
        """Return the evaluation in which some branches take other sides."""
        return self._evaluation(self.program, self.inputs, masks=masks)

    def _evaluation(self, program: Program, inputs: Sequence[Array], **options: Any) -> Evaluation:
        problem = self.problem
        return Evaluation(program, inputs, problem.precision, data=len(problem.inputs), **options)

    def rounded_in(self, dtype: Dtype) -> Reference:
        if dtype not in self._rounded:
            problem = replace(self.problem, dtype=dtype, input_dtypes=(), result_dtypes=())
            self._rounded[dtype] = TracedReference(problem, *self._given)
        return self._rounded[dtype]

    # The rounding spread.

    @cached_property
    def _others(self) -> list[Evaluation]:
        # A constant shift takes the same steps as the spec, so they are rounded as its are.
        found = [
            self._evaluation(
                self.problem.differentiate(program), self.inputs, fused=names != CONSTANT_SHIFT
            )
            for names, program in self._algorithms
        ]
        # The cotangent of a softmax's shift is all rounding, and any of the tied maxima may get it.
        nodes, masks = self.program.nodes, self.evaluation.masks
        tied = {
            i: np.maximum(masks[i], at) for i, at in self._places.items() if nodes[i].op == "winner"
        }
        has_shifts = tied and constant_shift(self.forward)
        return [*found, self.under(masks | tied)] if has_shifts else found

    def _evaluation_of(self, k: int) -> Evaluation:
        """Return the evaluation that gave a tensor. The sides of a jump round differently."""
        return self._at_jumps.get(k, self.evaluation)

    def _widened_where_probes_overflow(self, k: int, spread: Array) -> Array:
        """Widen the spread of elements that no probe keeps finite, as with a huge exponent.

        Such probes count as no deviation, though rounding may do anything there.
        """
        sizes = abs(finite(self.values[k]))
        if self.problem.has_nonfinite_inputs or not (unmoved := (spread == 0) & (sizes > 0)).any():
            return spread
        with np.errstate(all="ignore"):
            lost = unmoved & ~np.isfinite(self._evaluation_of(k).probe(0)[k])
        return np.where(lost, sizes, spread)

    def budget(self, k: int, probes: int = PROBES) -> Budget:
        if (k, probes) not in self._budgets:
            evaluations, values = [self._evaluation_of(k), *self._others], self.values[k]
            spread = reduce(np.maximum, (one.spread(probes)[k] for one in evaluations))
            if probes == PROBES:
                spread = self._widened_where_probes_overflow(k, spread)
            sigma = self.floored(k, spread, values)
            zeros = (spread == 0) & (values == 0) if probes == PROBES else np.False_
            if zeros.any() and (others := np.isfinite(values) & ~zeros).any():
                # Another algorithm need not cancel exactly where this one has no term.
                sigma = np.where(zeros, _typical_of_lines(sigma, others), sigma)
            stored = self.problem.stored_in(k)
            self._budgets[k, probes] = Budget(
                values,
                sigma,
                stored.roundoff,
                HALF_LIMITS if self.evaluation.in_half[k] else WIDE_LIMITS,
                [[run[k] for run in one.deviations(probes)] for one in evaluations],
                tiny=stored.tiny if stored.tiny <= FLOAT32.tiny else 0.0,
            )
        return self._budgets[k, probes]

    def rough_budget(self, k: int) -> Budget:
        return self.budget(k, FIRST_PROBES)

    def finer_budget(self, k: int) -> Budget | None:
        # In 16 bits, a resolution is coarse enough for every digit of it to matter.
        return None if self.evaluation.in_half[k] else self.budget(k, 2 * FIRST_PROBES)

    def lower_bounds(self, k: int) -> Iterator[tuple[Budget, Callable[[], Budget]]]:
        # Among many elements, a few probes always leave some with far too small a sigma.
        for probes in (FIRST_PROBES, 2 * FIRST_PROBES)[: 1 + (self.values[k].size > BLOCK)]:
            rough, tiny = self.budget(k, probes), self.problem.stored_in(k).tiny
            least = rough.sigma * (probes / PROBES) ** 0.5 - tiny
            bound = replace(rough, sigma=self.floored(k, least, self.values[k]), probes=())
            yield bound, partial(self.budget, k, probes)

    def with_cancellation(self, k: int, budget: Budget, *, rough: bool = False) -> Budget:
        if not self.evaluation.cancelling:
            return budget
        spread = self._evaluation_of(k).spread(FIRST_PROBES if rough else PROBES, cancels=True)[k]
        # A formula that cancels for the whole tensor, as exp(x) - 1 does near 0, is a fault.
        return budget.with_sigma(np.clip(spread, budget.sigma, 2 * budget.sigma.max()))

    def vanishes(self, k: int) -> bool:
        sigma = self.rough_budget(k).sigma * (FLOAT64.roundoff / self.dtype.accumulator.roundoff)
        limit = MISMATCH_FACTOR * SIGMAS * (sigma + self.dtype.tiny)
        return bool(np.all(abs(finite(self.values[k])) <= limit))

    # Ties.

    @cached_property
    def _at_exact_ties(self) -> Subgradients | None:
        return Subgradients(self, self.ties) if self.ties else None

    @cached_property
    def _at_near_ties(self) -> Subgradients | None:
        stated = self.problem.has_stated_dtype
        ties = near_ties(self.evaluation, self._written, self._places, stated=stated)
        return Subgradients(self, ties) if ties else None

    @cached_property
    def has_wide_ties(self) -> bool:
        jumps = boundaries(self.program) if self.dtype.half else set()
        stated = self.problem.has_stated_dtype
        return bool(jumps) and (stated or rounds_narrow_values(self.program, jumps))

    def tie_resolutions(self, actual: Mapping[int, Array]) -> Iterator[TieResolution]:
        if self._at_exact_ties and (found := self._at_exact_ties.resolve(actual)):
            yield found
        if self._at_near_ties and (found := self._at_near_ties.resolve(actual)):
            yield found

    # Exemptions.

    def _marks(self, sources: Mapping[int, Array]) -> list[Array]:
        if not sources:
            return [np.zeros(np.shape(values), np.int8) for values in self.values]
        masks = self.ties.following(0.5) if self.ties else self._written
        return propagate(self.program, self.inputs, masks, sources)

    @cached_property
    def nonfinite_marks(self) -> list[Array]:
        """How each element depends on a NaN or a generated infinity, under any algorithm."""
        starts = [
            np.where(np.isfinite(x), 0, AMBIGUOUS)
            if self.problem.has_nonfinite_inputs
            else np.where(np.isnan(x), DEPENDENT, 0)
            for x in self.inputs
        ]
        if not any(start.any() for start in starts):
            return self._marks({})
        marks = self._marks(dict(zip(self.program.inputs, starts, strict=True)))
        for other in self._others:
            sources = dict(zip(other.program.inputs, starts, strict=True))
            marks = [*map(np.maximum, marks, propagate(other.program, self.inputs, {}, sources))]
        # A spec may also test for NaN, and write one of its own.
        return [
            np.where(np.isnan(y), AMBIGUOUS, m) for y, m in zip(self.values, marks, strict=True)
        ]

    @cached_property
    def _overflow_marks(self) -> list[Array]:
        return self._marks(self._overflows)

    def overflowed(self, k: int) -> Array:
        return self._overflow_marks[k] > 0

    def exemptions(
        self, k: int, actual: Array, expected: Array, budget: Array
    ) -> Iterator[Exemption]:
        problem, name = self.problem, (self.dtype.name,)
        marks, broken = self.nonfinite_marks[k], ~np.isfinite(actual)
        if problem.has_nonfinite_inputs and not all(np.isfinite(x).all() for x in self.inputs):
            # Frameworks multiply by zeros where the spec has no term, as in padding or a mask.
            spread = (marks == 0) & broken & ~self.out_of_range(k)
            yield Exemption(spread, Verdict.NONFINITE, Reason.NONFINITE_SPREADS)
        dependent = (marks == AMBIGUOUS) | (marks > 0) & (broken | ~np.isfinite(expected))
        yield Exemption(dependent, Verdict.NONFINITE, Reason.NONFINITE_INPUT)
        stored = (problem.stored_in(k).name,)
        yield Exemption(self.out_of_range(k), Verdict.INCONCLUSIVE, Reason.NO_TRUE_VALUE, stored)
        yield Exemption(self.overflowed(k), Verdict.INCONCLUSIVE, Reason.REFERENCE_OVERFLOW)
        lost = self._lost(k, broken, budget) & np.isfinite(expected)
        # Only in a case that xgrad made extreme is that no failure.
        verdict = Verdict.OVERFLOW if problem.generated else Verdict.MISMATCH
        yield Exemption(lost, verdict, Reason.OVERFLOW, name)
        if problem.derivative.takes_tangents and k >= problem.primal:
            yield Exemption(self._without_derivative[k], Verdict.INCONCLUSIVE, Reason.NO_DERIVATIVE)
            if problem.derivative is not Derivative.FORWARD:
                small = difference(actual, expected) <= self._first_derivative_rounding[k]
                yield Exemption(small, Verdict.IMPRECISE, Reason.FIRST_DERIVATIVE)

    def _lost(self, k: int, broken: Array, budget: Array) -> Array:
        """Mark what a kernel may lose because an intermediate leaves the dtype's range."""
        downstream = self.evaluation.after_overflow[k]
        # Where the spec's order of work hides an overflow, another order may show it.
        lost = self._beyond_range(k, budget) | downstream & broken
        if k >= self.problem.primal:  # A kernel builds derivatives on an output that it has lost.
            outputs = [
                self._beyond_range(j, SIGMAS * self.sigma(j))
                | self.overflowed(j) & self.out_of_range(j)
                for j in range(self.problem.primal)
            ]
            if any(y.any() for y in outputs):
                lost |= downstream | broken & self.evaluation.after_overflow_through_zeros[k]
            lost |= broken & all(y.size and y.all() for y in outputs)
            if (
                self.problem.derivative in _SECOND
            ):  # Its terms overflow if even their rounding does.
                derivatives = range(self.problem.primal, len(self.values))
                lost |= broken & any(
                    (self.sigma(j) > self.dtype.largest).any() for j in derivatives
                )
        return np.asarray(lost)

    def _beyond_range(self, k: int, budget: Array) -> Array:
        """Mark what the spec itself would lose if it had only the dtype's range."""
        evaluation = self.evaluation
        gaps = [difference(values[k], evaluation.values[k]) for values in evaluation.within_range]
        return np.asarray(np.maximum(*gaps) > budget / MISMATCH_FACTOR)

    def lacks_derivative(self, k: int) -> bool:
        """Say whether some element of a tangent or a second derivative does not exist."""
        return self.problem.derivative.takes_tangents and bool(self._without_derivative[k].any())

    @cached_property
    def _without_derivative(self) -> list[Array]:
        """What depends on an element that has no gradient, such as a norm's zero vector.

        The true tangent there is zero only because the rules take zero times infinity so.
        """
        problem, forward = self.problem, self.forward
        inputs: list[Array] = [np.asarray(x, np.longdouble) for x in problem.inputs]
        outputs = forward.run(inputs, compute)

        def derivatives(derivative: Derivative, seeds: list[Array]) -> list[Array]:
            program = problem.differentiate(forward, derivative)
            return program.run([*inputs, *seeds], compute)[problem.primal :]

        weights = [np.isfinite(outputs[k]) * 1.0 for k in problem.differentiated]
        marks = [
            np.where(np.isfinite(g), 0, np.nan) for g in derivatives(Derivative.REVERSE, weights)
        ]
        marked = self.program.run([*inputs, *problem.cotangents, *marks], compute)
        slopes = derivatives(Derivative.FORWARD, marks)
        # Where an output has no slope, a term that the spec cuts off may be infinite too.
        return [np.isnan(sum((x for x in slopes if x.shape == y.shape), y)) for y in marked]

    @cached_property
    def _first_order(self) -> TracedReference:
        """The reference of the first derivative, whose tensors have the shapes of the second's."""
        problem = replace(self.problem, derivative=Derivative.FORWARD)
        if self.problem.derivative.reverse:
            problem = replace(problem, derivative=Derivative.REVERSE, tangents=())
        return TracedReference(problem, replace(self.forward, algorithms=()))

    def first_derivative_jumps(self, k: int) -> Array:
        """Mark the elements of a second derivative whose first depends on the side of approach."""
        if self.problem.derivative not in _SECOND or not (ties := self._first_order.ties):
            return np.zeros(self.problem.shapes[k], bool)
        sides = (
            ties.values(
                ties.along([np.full(x.shape, sign) for x in ties.inputs], otherwise=sign > 0)
            )[k]
            for sign in (1.0, -1.0)
        )
        return np.asarray(difference(*sides) > SIGMAS * self._first_order.sigma(k))

    @cached_property
    def _first_derivative_rounding(self) -> list[Array]:
        """How much the rounding of each first derivative may cost the second.

        A framework differentiates its own formula, whose terms may then cancel where the
        reference's do not: ``(1 - y) * (1 + y)`` is as right a slope for tanh as ``1 - y * y``,
        but near zero its own slope is all rounding.
        """
        first = self._first_order
        step = max(float(abs(tangent).max(initial=0)) for tangent in self.problem.tangents)
        sigmas = (
            np.where(abs(values) <= self.dtype.largest, finite(first.sigma(k)), 0)
            for k, values in enumerate(first.values)
        )
        return [ELEMENT_LIMIT * SIGMAS * step * sigma for sigma in sigmas]
