"""A backend's tensors in one case, and the hypotheses that are tested on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._dtypes import Array, Dtype
from .._modes import Derivative
from .._oracle.budget import difference, signed
from .._oracle.judge import judge_values
from .._oracle.problem import Problem
from .._oracle.reference import Reference
from .._oracle.sliced_reference import SlicedReference
from .._oracle.traced_reference import TracedReference
from .._oracle.verdicts import PASSES, Verdict
from .._program.graph import Node, Program
from .._program.primitives import compute
from .._program.rewrite import Edit, edited
from .._tensors import TensorId
from .editing import in_words

# Gives another value for a node, or None to leave it as it is.
Override = Callable[[int, Node, list[Array]], Array | None]

# What the search for causes may cost, in elements: a few seconds in all, of which each kind of
# hypothesis may take a share. A node costs some too, and more if the program is rewritten.
_MOST_WORK, _MOST_FOR_ONE_KIND, _NODE_WORK, _REWRITING_WORK = 2 * 10**9, 2 * 10**8, 5_000, 20_000


class WorkLimitReached(Exception):
    """Raised when the hypotheses have used up the runs that they are allowed."""


class Allowance:
    """The work that is left for the search."""

    def __init__(self) -> None:
        self._left = self._left_for_kind = _MOST_WORK

    def start_kind(self) -> None:
        self._left_for_kind = _MOST_FOR_ONE_KIND

    def spend(self, work: int) -> None:
        if work > min(self._left, self._left_for_kind):
            raise WorkLimitReached
        self._left, self._left_for_kind = self._left - work, self._left_for_kind - work


def matches(reference: Reference, k: int, values: Array) -> bool:
    """Say whether the judge takes some values for a reference's tensor, if only imprecisely."""
    truths = reference.values
    if k >= len(truths) or values.shape != truths[k].shape or not np.isfinite(values).all():
        return False
    return judge_values(reference, {k: values})[k].verdict in PASSES | {Verdict.IMPRECISE}


@dataclass(frozen=True)
class Variant:
    """The function with another value for one argument. ``trace`` gives its program.

    ``control`` says whether the backend is right when it is really given that value.
    """

    name: str
    given: str
    supposed: str
    trace: Callable[[], Program]
    default: bool = True
    control: Callable[[], bool] = lambda: True


@dataclass(eq=False)
class FailingCase:
    """A backend's ``actual`` tensors beside their reference.

    Only a traced reference has programs that a hypothesis can edit.
    """

    reference: Reference
    actual: Mapping[int, Array]
    variants: Sequence[Variant] = ()
    allowance: Allowance = field(default_factory=Allowance)

    @property
    def problem(self) -> Problem:
        return self.reference.problem

    @property
    def is_traced(self) -> bool:
        return isinstance(self.reference, TracedReference)

    @property
    def traced(self) -> TracedReference:
        assert isinstance(self.reference, TracedReference)
        return self.reference

    @property
    def forward(self) -> Program:
        return self.traced.forward

    @property
    def program(self) -> Program:
        return self.traced.program

    @property
    def dtype(self) -> Dtype:
        return self.reference.dtype

    @property
    def tensors(self) -> Sequence[TensorId]:
        """The names of the tensors that have true values."""
        return self.problem.tensors[: len(self.reference.values)]

    def expected(self, k: int) -> Array:
        return np.asarray(self.reference.values[k], np.float64)

    def run(
        self,
        k: int,
        override: Override | None = None,
        *,
        program: Program | None = None,
        inputs: Sequence[Array] | None = None,
    ) -> Array:
        """Return a tensor as it would be with other nodes, another program or other inputs."""
        program = program or self.program
        self.allowance.spend(program.elements + _NODE_WORK * len(program.nodes))

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            value = override(index, node, operands) if override else None
            return compute(index, node, operands) if value is None else np.asarray(value)

        given = [np.asarray(x, np.float64) for x in inputs or self.problem.arrays]
        return program.run(given, step)[k]

    def with_edits(self, k: int, edits: dict[int, Edit]) -> Array:
        """Return a tensor as it would be if some nodes of the forward program were replaced."""
        self.allowance.spend(_REWRITING_WORK * len(self.program.nodes))
        if k < self.problem.primal:
            return self.run(k, program=edited(self.forward, edits), inputs=self.problem.inputs)
        return self.run(k, program=self.problem.differentiate(edited(self.forward, edits)))

    def forward_values(self, wanted: Callable[[int], bool]) -> dict[int, Array]:
        """Return the true values of some nodes of the forward program."""
        values = {}
        self.allowance.spend(self.forward.elements + _NODE_WORK * len(self.forward.nodes))

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            value = compute(index, node, operands)
            if wanted(index):
                values[index] = value
            return value

        self.forward.run(self.problem.inputs, step)
        return values

    @cached_property
    def backward_from(self) -> int:
        """The first node of the program that only the derivatives need."""
        return max(self.program.outputs[: self.problem.primal]) + 1

    def has(self, k: int) -> bool:
        """Say whether a tensor has true values, and was returned in their shape."""
        return (
            k < len(self.tensors)
            and k in self.actual
            and self.actual[k].shape == self.problem.shapes[k]
        )

    def is_split(self, k: int) -> bool:
        """Say whether each slice of a large reference has its own part of a tensor."""
        return isinstance(self.reference, SlicedReference) and k in self.reference.split

    def part(self, number: int) -> FailingCase:
        """Return one slice of a large case, with the tensors that are split."""
        assert isinstance(self.reference, SlicedReference)
        keys = self.reference.slices[number].results
        actual = {k: self.actual[k][keys[k]] for k in self.reference.split if self.has(k)}
        return FailingCase(self.reference.part(number), actual)

    def is_wrong(self, k: int) -> bool:
        if isinstance(self.reference, SlicedReference) and self.is_split(k):
            return any(self.part(n).is_wrong(k) for n in range(len(self.reference.slices)))
        actual, expected = self.actual[k], self.expected(k)
        errors = signed(difference(actual, expected), actual, expected)
        with np.errstate(all="ignore"):
            return not self.reference.budget(k).covers(errors)

    def only_derivative_is_wrong(self, k: int) -> bool:
        """Say whether a wrong tensor is a derivative, and all the outputs are right."""
        outputs = filter(self.has, range(self.problem.primal))
        return k >= self.problem.primal and not any(map(self.is_wrong, outputs))

    def in_words(self, index: int) -> str:
        """Write a node of the forward program as a formula."""
        return in_words(self.forward, index, self.problem.names)

    def subject(self, k: int) -> str:
        """Name the part that is at fault."""
        if not self.only_derivative_is_wrong(k):
            return "the function"
        reverse = self.problem.derivative is Derivative.REVERSE
        return "the backward pass" if reverse else "the derivative"


@dataclass(frozen=True)
class Hypothesis:
    """A guess at why one tensor is wrong.

    Attributes:
        id: The kind of fault, whatever the case, the tensor and the wording.
        text: What is wrong, and what to change.
        predict: Gives the tensor under the hypothesis. ``explain`` tests this, which is cheap.
        passes: Says whether the judge passes a case once the fault is allowed for. ``grade``
            tests this, which also holds at ties and in cases where the fault does not show.
        value: What tells two faults of one kind apart, such as a factor.
        control: Says whether the backend is right where the fault could not show.
        rounds: Whether it predicts rounding errors, of which a part always comes out otherwise.
    """

    id: str
    text: str
    predict: Callable[[FailingCase], Array] | None = None
    passes: Callable[[Any], bool] | None = None
    value: object = None
    control: Callable[[], bool] = lambda: True
    rounds: bool = False


Hypotheses = Iterator[Hypothesis]
