"""Integer and boolean outputs, which are judged exactly unless rounding could decide them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._dtypes import Array, Dtype, is_exact, shape_text
from .._observation import Failure, Observation, Observed
from .._oracle.budget import Budget
from .._oracle.evaluation import finite
from .._oracle.extra_calls import of_raised, overruled_by
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._oracle.reference import Exemption, Reference
from .._oracle.verdicts import FAILURES, Verdict
from .._reasons import Reason
from .._tensors import TensorId

# Gives a function's integer and boolean outputs for some float inputs.
ExactFunction = Callable[[Sequence[Array]], Mapping[TensorId, Array]]

_NUDGED_PAIRS = 32
# Inputs move by up to this many roundoffs. Sums in a wide dtype lose more of them.
_HALF_NUDGE, _WIDE_NUDGE = 4, 64
# If nudges give an element no more values than this, they have shown all that it can have.
_FEW_VALUES = 4
# Rounding changes at most this many times as many elements as the worst nudge does, and some.
_MORE_CHANGES, _SOME_CHANGES = 1.5, 8


def _nudged(
    inputs: Sequence[Array], dtype: Dtype, random: np.random.RandomState, zeros: bool
) -> Iterator[list[Array]]:
    """Yield inputs in pairs with opposite steps, so that every tie falls both ways.

    With ``zeros``, those move too.
    """
    length = (_HALF_NUDGE if dtype.half else _WIDE_NUDGE) * max(dtype.roundoff, dtype.operands)
    fixed = [is_exact(x) for x in inputs]
    sizes = [
        0 * finite(x)
        if held and not all(fixed)
        else length * abs(finite(x)) + (4 * dtype.tiny if zeros else 0)
        for x, held in zip(inputs, fixed, strict=True)
    ]
    for pair in range(_NUDGED_PAIRS):
        # The first pair favours the first and the last of the tied, however many those are.
        steps = [
            random.uniform(-1, 1, x.shape) if pair else np.linspace(-1, 1, x.size).reshape(x.shape)
            for x in inputs
        ]
        for sign in (1, -1):
            yield [
                x + sign * size * step for x, size, step in zip(inputs, sizes, steps, strict=True)
            ]


def _changes(values: Array, expected: Array) -> Array:
    """Return how many elements differ, and by how many those on one side outnumber the others."""
    signs = np.sign(values.ravel().astype(float) - expected.ravel())
    return np.array([np.count_nonzero(signs), abs(signs.sum())])


class ExactReference(Reference):
    """The true values of the exact outputs, which have a problem of their own and no budget.

    ``function`` is the reference, or if there is none (``alone``) the function under test.
    """

    def __init__(
        self,
        problem: Problem,
        own: Mapping[TensorId, Observed],
        function: ExactFunction,
        alone: bool,
    ) -> None:
        exact = Problem(
            inputs=problem.inputs,
            names=problem.names,
            dtype=problem.dtype,
            outputs=list(own),
            output_shapes=[y.values.shape for y in own.values()],
        )
        super().__init__(exact, ())
        self._own, self._function, self._alone = list(own.values()), function, alone
        self._floats = problem

    def _run(self, inputs: Sequence[Array]) -> list[Array | None]:
        """Return the function's outputs, matched by name if they can be, and else in order."""
        found, names = self._function(inputs), self.problem.outputs
        in_order = len(found) == len(names) and not found.keys() >= {*names}
        return [*found.values()] if in_order else [found.get(name) for name in names]

    @cached_property
    def _true(self) -> list[Array | None]:
        return [None] * len(self._own) if self._alone else self._run(self.problem.inputs)

    def judgements(self, observation: Observation) -> list[Judgement]:
        """Judge the main call's exact outputs, and those of the extra calls."""
        found = [self.judge_otherwise(k, y.values) for k, y in enumerate(self._own)]
        start, floats = len(self._floats.tensors), range(self._floats.primal)
        for call in (one for one in observation.extra if not one.inputs):
            # The function cannot vouch for itself where it does not even repeat.
            same_floats = not any(k in call.tensors for k in floats)
            firm = self._alone and call.reason is Reason.REPEATED and same_floats
            for k, own in enumerate(self._own):
                again, true = call.tensors.get(start + k), self._true[k]
                if isinstance(again, Failure):
                    found[k] = overruled_by(found[k], call, of_raised(again))
                elif again and found[k].verdict not in FAILURES:
                    expected = own.values if true is None else true
                    wrong = self._compared(k, again.values, expected, nudge=not firm)
                    found[k] = overruled_by(found[k], call, wrong)
        return found

    def judge_otherwise(self, k: int, actual: Array) -> Judgement:
        if (true := self._true[k]) is None:
            return Judgement(Verdict.INCONCLUSIVE, Reason.ONLY_REPEATED)
        return self._compared(k, actual, true, nudge=True)

    def _beside(self, k: int) -> Iterator[Array]:
        """Yield an output on inputs that are a few roundoffs away."""
        inputs = self.problem.inputs
        # Zeros may tie for an index, but no rounding changes how a zero compares.
        zeros, random = self._own[k].dtype != "bool", np.random.RandomState(0)
        for moved in _nudged(inputs, self.dtype, random, zeros) if inputs else ():
            found = None
            with contextlib.suppress(Exception):  # A step may leave the domain.
                found = self._run(moved)[k]
            if found is not None:
                yield found

    def _compared(self, k: int, actual: Array, expected: Array, nudge: bool) -> Judgement:
        beside = self._beside(k) if nudge else iter(())
        if {actual.shape, expected.shape} == {(), (1,)}:  # Not every framework has scalars.
            expected = expected.reshape(actual.shape)
        if actual.shape != expected.shape:
            shapes = shape_text(actual.shape), shape_text(expected.shape)
            wrong = Judgement(Verdict.MISMATCH, Reason.SHAPE, shapes)
            varies = any(y.shape != expected.shape for y in beside)
            return replace(wrong, verdict=Verdict.INCONCLUSIVE) if varies else wrong
        if not (places := np.flatnonzero(actual != expected)).size:
            return Judgement(Verdict.AGREE, error=0.0, relative=0.0)
        got, seen = actual.ravel()[places], [expected.ravel()[places]]
        unseen, changes, most = np.ones(places.size, bool), _changes(actual, expected), np.zeros(2)
        for y in (y for y in beside if y.size == expected.size):
            seen.append(y.ravel()[places])
            most = np.maximum(most, _MORE_CHANGES * _changes(y, expected) + _SOME_CHANGES)
            if not (unseen := unseen & (seen[-1] != got)).any() and all(changes <= most):
                return Judgement(Verdict.AGREE, Reason.ROUNDING_DECIDES, (places.size, actual.size))
        ordered = np.sort(seen, 0)
        wrong_ones = places[unseen & ((ordered[1:] != ordered[:-1]).sum(0) < _FEW_VALUES)]
        if any(changes > most):  # Rounding could decide each of them, but not all at once.
            wrong_ones = wrong_ones if wrong_ones.size else places
        if not wrong_ones.size:
            counts = int(unseen.sum()), actual.size
            return Judgement(Verdict.INCONCLUSIVE, Reason.ROUNDING_DECIDES, counts)
        at = np.unravel_index(wrong_ones[0], actual.shape)
        place = f"element [{','.join(map(str, at))}]: " if at else ""
        element = f"{place}got {actual[at]}, expected {expected[at]}"
        return Judgement(Verdict.MISMATCH, Reason.UNEQUAL, (wrong_ones.size, actual.size, element))

    def budget(self, k: int) -> Budget:
        raise NotImplementedError("an exact output has no budget")

    def vanishes(self, k: int) -> bool:
        return False

    def overflowed(self, k: int) -> Array:
        return np.zeros(self.problem.shapes[k], bool)

    def exemptions(
        self, k: int, actual: Array, expected: Array, budget: Array
    ) -> Iterator[Exemption]:
        yield from ()
