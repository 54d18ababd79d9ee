"""What a backend computed in one case, and the means to suppose that it computed otherwise."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._dtypes import Array, Dtype
from .._modes import Derivative
from .._oracle.budget import classify_errors, difference
from .._oracle.problem import Problem
from .._oracle.reference import Reference
from .._oracle.traced_reference import TracedReference
from .._oracle.verdicts import Verdict
from .._program.graph import Node, Program
from .._program.primitives import compute
from .._tensors import TensorId

# Gives another value for a node, or None to leave it as it is.
Override = Callable[[int, Node, list[Array]], Array | None]

# What all runs on one sample may cost, in elements: a few seconds. A node costs some too.
_MOST_WORK, _NODE_WORK = 4 * 10**8, 5_000


class WorkLimitReached(Exception):
    """A sample has had all the runs that it may have."""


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

    Only a reference that is ``traced`` has programs that a hypothesis can edit.
    """

    reference: Reference
    actual: Mapping[int, Array]
    variants: Sequence[Variant] = ()
    _work: int = field(default=0, init=False)

    @property
    def problem(self) -> Problem:
        return self.reference.problem

    @property
    def traced(self) -> TracedReference | None:
        return self.reference if isinstance(self.reference, TracedReference) else None

    @property
    def forward(self) -> Program:
        assert self.traced
        return self.traced.forward

    @property
    def program(self) -> Program:
        assert self.traced
        return self.traced.program

    @property
    def elements(self) -> int:
        """A measure of the memory that it holds."""
        return self.program.elements if self.traced else sum(y.size for y in self.reference.values)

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
        self._work += program.elements + _NODE_WORK * len(program.nodes)
        if self._work > _MOST_WORK:
            raise WorkLimitReached

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            value = override(index, node, operands) if override else None
            return compute(index, node, operands) if value is None else np.asarray(value)

        given = [np.asarray(x, np.float64) for x in inputs or self.problem.arrays]
        return program.run(given, step)[k]

    def with_forward(self, k: int, forward: Program) -> Array:
        return self.run(k, program=self.problem.differentiate(forward))

    def forward_values(self, wanted: Callable[[int], bool]) -> dict[int, Array]:
        """Return the true values of some nodes of the forward program."""
        values = {}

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
        return (
            k < len(self.tensors)
            and k in self.actual
            and self.actual[k].shape == self.problem.shapes[k]
        )

    def is_wrong(self, k: int) -> bool:
        errors = difference(self.actual[k], self.expected(k))
        return classify_errors(errors, self.reference.sigma(k)) is not Verdict.AGREE

    def subject(self, k: int) -> str:
        """Name the part that is at fault. Right outputs clear the forward pass."""
        outputs = [j for j in range(self.problem.primal) if self.has(j)]
        if k < self.problem.primal or any(map(self.is_wrong, outputs)):
            return "the function"
        return (
            "the backward pass"
            if self.problem.derivative is Derivative.REVERSE
            else "the derivative"
        )


@dataclass(frozen=True)
class Hypothesis:
    """``text`` says what is wrong and what to change; ``predict`` gives the tensor under it."""

    text: str
    predict: Callable[[FailingCase], Array]
    control: Callable[[], bool] = lambda: True


Hypotheses = Iterator[Hypothesis]
