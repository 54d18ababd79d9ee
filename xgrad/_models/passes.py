"""The forward and the backward pass of the original, each as problems between known values."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._dtypes import Array, Dtype, as_judged
from .._modes import Derivative
from .._oracle.judge import judge_values
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._oracle.reference import Reference
from .._oracle.sliced_reference import traced_reference
from .._oracle.traced_reference import programs_of
from .._oracle.verdicts import PASSES, Verdict
from .._program.graph import BRANCHES, Builder, Node, Program
from .._program.primitives import compute
from .._program.traced import placeholder
from .._reasons import Reason
from .._tensors import OUTPUT, TensorId
from .original import Original, Role, Value

Known = Mapping[Value, Array]

# The slopes that frameworks give a ReLU at zero, the commonest first.
_EVEN = 0.5
_SHARES = (0.0, _EVEN, 1.0)
# The gradient of a weight with more elements takes most of its layer's time, and is judged apart.
_LARGE = 2**15
_KINKS = frozenset({"maximum", "minimum", "max", "abs", "greater"})


def cut(
    original: Original, starts: Sequence[Value], made: Sequence[Value], ends: Sequence[Value]
) -> Program:
    """Return the program that computes the values ``made`` from ``starts``, and gives ``ends``."""
    nodes, builder, given, new = (
        original.program.nodes,
        Builder(),
        dict[int, int](),
        dict[int, int](),
    )
    for value in starts:
        x = placeholder(builder, value.shape)
        shapes = [nodes[value.node].shape, *(move.shape for move in value.moves)]
        for move, shape in reversed([*zip(value.moves, shapes, strict=False)]):
            is_transpose = move.op == "transpose"
            x = x.transpose(np.argsort(move.attrs["axes"])) if is_transpose else x.reshape(shape)
        given[value.node] = x.index
    for index in sorted({index for value in made for index in original.steps(value)[0]}):
        args = tuple(given[arg] if arg in given else new[arg] for arg in nodes[index].args)
        new[index] = builder.add(replace(nodes[index], args=args))
    outputs = []
    for value in ends:
        index = new[value.node]
        for move in value.moves:
            index = builder.add(Node(move.op, (index,), move.shape, move.attrs))
        outputs.append(index)
    return builder.finish(outputs)


def _short_names(starts: Sequence[Value]) -> list[str]:
    """Name a program's inputs as a formula would: ``x``, ``weight``, ``query``."""
    paths = [one.name.replace("/", ".").split(".") for one in starts]
    is_only = sum(not one.is_given for one in starts) == 1

    def name(value: Value, path: list[str]) -> str:
        if is_only and not value.is_given:
            return "x"
        is_clear = path[-1].isidentifier() and [other[-1] for other in paths].count(path[-1]) == 1
        return path[-1] if is_clear else ".".join(path[-2:])

    return [*map(name, starts, paths)]


class Pass(ABC):
    """Values that are computed one from another, and the reference for each of them.

    A value's reference starts from the nearest values that are ``known``.

    Attributes:
        order: The values, each after those that it needs.
        may_be_cut: Whether a port may stop short, and give zeros for all that follows.
    """

    order: Sequence[Value]
    may_be_cut = False

    def __init__(self, original: Original, dtype: Dtype) -> None:
        self.original, self.dtype = original, dtype

    @abstractmethod
    def needs(self, value: Value) -> Sequence[Value]:
        """Return the values of this pass that one is directly computed from."""

    @abstractmethod
    def problem(
        self, value: Value, known: Known, *, alone: bool = False
    ) -> tuple[Problem, Program, int]:
        """Return a problem, its forward program, and which of its tensors is the value.

        Unless the value is wanted ``alone``, the problem may serve others too.
        """

    @abstractmethod
    def has_weights(self, value: Value) -> bool:
        """Say whether the step to a value is unlike that to any other, because it has weights."""

    @cached_property
    def rank(self) -> dict[Value, int]:
        return {value: k for k, value in enumerate(self.order)}

    def unknown_before(self, value: Value, known: Collection[Value]) -> list[Value]:
        """Return the values that lie between one and those that are known, in their order."""
        found, waiting = set[Value](), [value]
        while waiting:
            new = {one for one in self.needs(waiting.pop()) if one not in known} - found
            found |= new
            waiting += new
        return sorted(found, key=self.rank.__getitem__)

    def true_value(self, value: Value, known: Known, share: float = _SHARES[0]) -> Array:
        """At a kink, the backward pass gives the first of the two sides some ``share``."""
        problem, forward, k = self.problem(value, known, alone=True)
        whole = problem.differentiate(forward)
        program = Builder(whole).finish([whole.outputs[k]])

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            if k and node.op == "greater" and node.attrs["inclusive"]:
                return np.where(operands[0] == operands[1], share, operands[0] > operands[1])
            if k and node.op == "winner" and share == _EVEN:
                tied = operands[0] == operands[0].max(-1, keepdims=True)
                return np.asarray(tied / np.maximum(tied.sum(-1, keepdims=True), 1))
            return compute(index, node, operands)

        with np.errstate(all="ignore"):
            return program.run(problem.arrays, step)[0]

    def at_other_ties(self, value: Value, known: Known) -> list[Array]:
        """Return the value as frameworks give it that break ties otherwise, if it may have any."""
        return []

    def reference(self, value: Value, known: Known) -> tuple[Reference, int]:
        problem, forward, k = self.problem(value, known)
        return traced_reference(problem, forward), k

    def judge(self, value: Value, actual: Array, known: Known) -> tuple[Judgement, Reference, int]:
        """Return the judgement on a tensor, its reference, and which tensor of that it is."""
        reference, k = self.reference(value, known)
        return judge_values(reference, {k: as_judged(actual)})[k], reference, k

    def _starts(self, made: Collection[Value], inside: Collection[Value]) -> list[Value]:
        """Return what some values are made from, with the weights last."""
        found = {one for value in made for one in self.original.steps(value)[1]} - set(inside)
        return sorted(
            found, key=lambda one: (one.is_given and one.role is not Role.INPUT, one.node)
        )

    def _problem(self, starts: Sequence[Value], known: Known, ends: Sequence[Value]) -> Problem:
        given = self.original.given
        arrays = (known[one] if one in known else given[one].values for one in starts)
        return Problem(
            inputs=[np.asarray(x, np.float64) for x in arrays],
            names=_short_names(starts),
            dtype=self.dtype,
            outputs=[TensorId.of(OUTPUT, one.name if len(ends) > 1 else "") for one in ends],
            output_shapes=[one.shape for one in ends],
        )


class Forward(Pass):
    def __init__(self, original: Original, dtype: Dtype) -> None:
        super().__init__(original, dtype)
        self.order = [value for value in original.values if not value.is_given]

    def needs(self, value: Value) -> Sequence[Value]:
        return [one for one in self.original.steps(value)[1] if not one.is_given]

    def has_weights(self, value: Value) -> bool:
        return any(
            one.is_given and one.role is not Role.INPUT for one in self.original.steps(value)[1]
        )

    def starts(self, value: Value, known: Collection[Value]) -> list[Value]:
        """Return the inputs of a value's problem."""
        made = [*self.unknown_before(value, known), value]
        return self._starts(made, made)

    def problem(
        self, value: Value, known: Known, *, alone: bool = False
    ) -> tuple[Problem, Program, int]:
        made = [*self.unknown_before(value, known), value]
        starts = self._starts(made, made)
        program = cut(self.original, starts, made, [value])
        return self._problem(starts, known, [value]), program, 0


def _is_large_weight(value: Value) -> bool:
    return value.role is Role.WEIGHT and math.prod(value.shape) > _LARGE


def _bare(problem: Problem, forward: Program, k: int) -> Reference | None:
    """Return the reference of one gradient without the other tensors, unless it may have ties."""
    whole = programs_of(problem, forward)[1]
    program = Builder(whole).finish([whole.outputs[k]])
    if any(node.op in BRANCHES for node in program.nodes):
        return None
    read = {*program.outputs, *(arg for node in program.nodes for arg in node.args)}
    inputs = {index: j for j, index in enumerate(program.inputs) if index in read}
    program = Builder(replace(program, inputs=tuple(inputs))).finish(program.outputs)
    alone = Problem(
        inputs=[problem.arrays[j] for j in inputs.values()],
        names=[f"input{j}" for j in inputs.values()],
        dtype=problem.dtype,
        outputs=[problem.tensors[k]],
        output_shapes=[problem.shapes[k]],
    )
    return traced_reference(alone, program)


class Backward(Pass):
    """The gradients of the ``held`` values of the forward pass, and of some ``sources``.

    Here a value stands for its gradient, and the known ones are cotangents. The ``seeded``
    outputs are known from the start.
    """

    may_be_cut = True

    def __init__(
        self, forward: Forward, held: Known, seeded: Collection[Value], sources: Collection[Value]
    ) -> None:
        super().__init__(forward.original, forward.dtype)
        self._forward, self._held, self._given = forward, held, (seeded, sources)
        self._users: dict[Value, list[Value]] = defaultdict(list)
        self._made: dict[Value, list[Value]] = {}
        reached = set(seeded)
        for value in reversed(forward.order):
            if value in reached:
                self._made[value] = [*forward.unknown_before(value, held), value]
                for start in forward.starts(value, held):
                    self._users[start].append(value)
                    reached.add(start)
        # A gradient is complete once those of all the value's uses are. Weights come first.
        wanted = [one for one in self._users if one in sources or not one.is_given]
        self.order = sorted(wanted, key=lambda one: (-self._users[one][-1].node, not one.is_given))
        self._last: tuple[list[int], list[Value], Reference, Known] | None = None

    def needs(self, value: Value) -> Sequence[Value]:
        return self._users[value]

    def has_weights(self, value: Value) -> bool:
        return value.is_given or any(map(self._forward.has_weights, self._users[value]))

    def at_other_ties(self, value: Value, known: Known) -> list[Array]:
        made = (one for user in self._users[value] for one in self._made[user])
        steps = (index for one in made for index in self.original.steps(one)[0])
        if all(self.original.program.nodes[index].op not in _KINKS for index in steps):
            return []
        return [self.true_value(value, known, share) for share in _SHARES[1:]]

    def holding(self, value: Value, actual: Array) -> Backward:
        """Return the pass of a port that holds one more value."""
        return Backward(self._forward, {**self._held, value: actual}, *self._given)

    def made_for(self, user: Value) -> Sequence[Value]:
        """Return the values of the forward pass that are computed on the way to a held one."""
        return self._made[user]

    def _siblings(self, value: Value, known: Known) -> list[Value]:
        """Return the values whose gradients come from the same known cotangents as this one's."""
        users = self._users[value]
        if _is_large_weight(value) or not all(one in known for one in users):
            return [value]
        others = self._forward.starts(users[0], self._held)
        alike = (one for one in others if one in self.rank and self._users[one] == users)
        return [one for one in alike if not _is_large_weight(one)]

    def between(
        self, wrt: Sequence[Value], inside: Sequence[Value], ends: Sequence[Value], known: Known
    ) -> tuple[Problem, Program]:
        """Return the problem of the gradients that come from ``ends``, through those ``inside``."""
        made = [one for user in (*inside, *ends) for one in self._made[user]]
        starts = self._starts(made, [one for one in made if one not in ends])
        problem = replace(
            self._problem(starts, self._held, ends),
            derivative=Derivative.REVERSE,
            wrt=[*map(starts.index, wrt)],
            cotangents=[np.asarray(known[one], np.float64) for one in ends],
        )
        return problem, cut(self.original, starts, made, ends)

    def problem(
        self, value: Value, known: Known, *, alone: bool = False
    ) -> tuple[Problem, Program, int]:
        inside = self.unknown_before(value, known)
        users = {user for one in (value, *inside) for user in self._users[one]}
        ends = sorted(users.difference(inside), key=lambda one: one.node)
        wrt = [value] if alone else self._siblings(value, known)
        return *self.between(wrt, inside, ends, known), len(ends) + wrt.index(value)

    def reference(self, value: Value, known: Known) -> tuple[Reference, int]:
        """A layer's weights and input share one reference."""
        users, siblings = self._users[value], self._siblings(value, known)
        cotangents = {one: known[one] for one in users if one in known}
        key = [*map(id, cotangents.values())]
        if _is_large_weight(value) and (bare := _bare(*self.problem(value, known))):
            return bare, 0
        if len(siblings) == 1:
            return super().reference(value, known)
        if not (self._last and self._last[:2] == (key, siblings)):
            self._last = None  # Free it before the next is made.
            self._last = key, siblings, super().reference(value, known)[0], cotangents
        return self._last[2], len(users) + siblings.index(value)

    def judge(self, value: Value, actual: Array, known: Known) -> tuple[Judgement, Reference, int]:
        """JAX sums the gradient of a broadcast in its own dtype, and a port cannot choose that."""
        found, reference, k = super().judge(value, actual, known)
        if self.dtype.half and found.verdict in (Verdict.IMPRECISE, Verdict.MISMATCH):
            problem, forward, j = self.problem(value, known, alone=True)
            narrow = traced_reference(replace(problem, has_narrow_sums=True), forward)
            if judge_values(narrow, {j: as_judged(actual)})[j].verdict in PASSES:
                reason, details = Reason.NARROW_SUMS, (self.dtype.name,)
                found = replace(found, verdict=Verdict.IMPRECISE, reason=reason, details=details)
        return found, reference, k
