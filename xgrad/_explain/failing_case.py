"""What a backend computed in one case, and the means to suppose that it computed otherwise."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._dtypes import Array, Dtype
from .._oracle.budget import SIGMAS, classify_errors, difference
from .._oracle.judge import Comparison
from .._oracle.reference import Reference
from .._oracle.verdicts import Verdict
from .._program.graph import Node, Program
from .._program.primitives import compute
from .._program.trace import trace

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


@dataclass(eq=False, kw_only=True)
class FailingCase:
    """``derive`` turns a program like ``forward`` into one for all the ``tensors``.

    The reference's inputs are those in ``names``, then ``cotangents``, then any tangents.
    If it is not ``traced``, its program only hands on the true values.
    """

    forward: Program
    derive: Callable[[Program], Program]
    reference: Reference
    names: Sequence[str]
    tensors: Sequence[str]
    cotangents: int
    actual: Mapping[int, Array]
    variants: Sequence[Variant] = ()
    traced: bool = True
    _work: int = field(default=0, init=False)

    @property
    def program(self) -> Program:
        return self.reference.program

    @property
    def dtype(self) -> Dtype:
        return self.reference.dtype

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

        given = [np.asarray(x, np.float64) for x in inputs or self.reference.inputs]
        return program.run(given, step)[k]

    def with_forward(self, k: int, forward: Program) -> Array:
        return self.run(k, program=self.derive(forward))

    def forward_values(self, wanted: Callable[[int], bool]) -> dict[int, Array]:
        """Return the true values of some nodes of the forward program."""
        values = {}

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            value = compute(index, node, operands)
            if wanted(index):
                values[index] = value
            return value

        inputs = self.reference.inputs[: len(self.names)]
        self.forward.run([np.asarray(x, np.float64) for x in inputs], step)
        return values

    @cached_property
    def backward_from(self) -> int:
        """The first node of the program that only the derivatives need."""
        return max(self.program.outputs[: self.reference.primal]) + 1

    def has(self, k: int) -> bool:
        return k in self.actual and self.actual[k].shape == self.reference.values[k].shape

    def is_wrong(self, k: int) -> bool:
        errors = difference(self.actual[k], self.expected(k))
        return classify_errors(errors, self.reference.sigma(k)) is not Verdict.AGREE

    def subject(self, k: int) -> str:
        """Name the part that is at fault. Right outputs clear the forward pass."""
        outputs = [j for j in range(self.reference.primal) if self.has(j)]
        if k < self.reference.primal or any(map(self.is_wrong, outputs)):
            return "the function"
        return "the backward pass" if self.tensors[k].startswith("grad") else "the derivative"


class _Stated(Reference):
    def __init__(self, comparisons: Sequence[Comparison], dtype: Dtype, primal: int) -> None:
        values = {str(k): np.asarray(c.expected, np.float64) for k, c in enumerate(comparisons)}
        program = trace(lambda **given: list(given.values()), values)
        super().__init__(program, list(values.values()), dtype, primal)
        self._budgets = [comparison.budget for comparison in comparisons]

    def sigma(self, k: int, probes: int = 0) -> Array:
        return np.asarray(self._budgets[k] / SIGMAS)


def untraced(
    comparisons: Sequence[Comparison], tensors: Sequence[str], dtype: Dtype, primal: int
) -> FailingCase:
    """Return a sample for a reference that is a black box."""
    reference = _Stated(comparisons, dtype, primal)
    return FailingCase(
        forward=reference.program,
        derive=lambda program: program,
        reference=reference,
        names=(),
        tensors=tensors,
        cotangents=0,
        actual={k: comparison.actual for k, comparison in enumerate(comparisons)},
        traced=False,
    )


@dataclass(frozen=True)
class Hypothesis:
    """``text`` says what is wrong and what to change; ``predict`` gives the tensor under it."""

    text: str
    predict: Callable[[FailingCase], Array]
    control: Callable[[], bool] = lambda: True


Hypotheses = Iterator[Hypothesis]
