"""A program: a list of primitive operations on arrays of fixed shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from .._dtypes import Shape

T = TypeVar("T")

# Primitives that choose a side of a kink. Their results are masks or, for argsort,
# positions. They are nodes so that every derivative of a program shares one choice.
BRANCHES = frozenset({"greater", "winner", "argsort"})


@dataclass(frozen=True, eq=False)
class Node:
    """One primitive applied to the results of earlier nodes.

    ``dtype`` is the one in which a framework computed it, if it was captured from one.
    """

    op: str
    args: tuple[int, ...]
    shape: Shape
    attrs: Mapping[str, Any]
    dtype: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Program:
    """Nodes in the order of execution, and the indices of those that are given and returned.

    ``algorithms`` are other programs for the same outputs.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    algorithms: tuple[Algorithm, ...] = ()

    @property
    def output_shapes(self) -> list[Shape]:
        return [self.nodes[i].shape for i in self.outputs]

    @cached_property
    def elements(self) -> int:
        """The elements in all results, a measure of what one run costs."""
        return sum(node.size for node in self.nodes)

    @cached_property
    def last_uses(self) -> list[list[int]]:
        last = {arg: i for i, node in enumerate(self.nodes) for arg in node.args}
        uses: list[list[int]] = [[] for _ in self.nodes]
        for arg in last.keys() - set(self.outputs):
            uses[last[arg]].append(arg)
        return uses

    def run(self, inputs: Sequence[T], step: Callable[[int, Node, list[T]], T]) -> list[T]:
        """Interpret the program, freeing each value after its last use.

        ``step(index, node, operands)`` computes a node. An input node's one operand is
        the value given for it.
        """
        given = dict(zip(self.inputs, inputs, strict=True))
        values: dict[int, T] = {}
        for i, (node, finished) in enumerate(zip(self.nodes, self.last_uses, strict=True)):
            operands = [given[i]] if i in given else [values[a] for a in node.args]
            values[i] = step(i, node, operands)
            for arg in finished:
                del values[arg]
        return [values[i] for i in self.outputs]


class Algorithm(NamedTuple):
    """A program, and the names of the algorithms in which it differs from the written one."""

    names: tuple[str, ...]
    program: Program


class Substitution(NamedTuple):
    """Some algorithms' names, and for each copy of a call's output, the node with their value."""

    names: tuple[str, ...]
    nodes: Mapping[int, int]

    @classmethod
    def of(cls, parts: Sequence[Substitution]) -> Substitution:
        """Return several substitutions as one."""
        names = tuple(name for part in parts for name in part.names)
        return cls(names, {old: new for part in parts for old, new in part.nodes.items()})


class Builder:
    """A program under construction.

    With ``keep_calls``, a call of another spec stays one node, which an adapter can
    hand to its framework's own op. Otherwise ``calls`` lists each call's other algorithms.
    New nodes get the ``dtype``, if one is set.
    """

    def __init__(self, start: Program | None = None, *, keep_calls: bool = False) -> None:
        self.nodes = list(start.nodes) if start else []
        self.inputs = list(start.inputs) if start else []
        self.keep_calls, self.dtype = keep_calls, ""
        self.calls: list[list[Substitution]] = []
        self._branches = {
            self._identity(node): i for i, node in enumerate(self.nodes) if node.op in BRANCHES
        }

    def _identity(self, node: Node) -> tuple[Any, ...]:
        """Return what makes two branches the same. Each use of a number is a new node."""
        args = (
            ("number", float(operand.attrs["value"]))
            if (operand := self.nodes[a]).op == "constant" and not operand.shape
            else a
            for a in node.args
        )
        return node.op, tuple(args), tuple(node.attrs.items())

    def add(self, node: Node) -> int:
        index = len(self.nodes)
        if node.op in BRANCHES:
            index = self._branches.setdefault(self._identity(node), index)
        if index == len(self.nodes):
            self.nodes.append(replace(node, dtype=self.dtype) if self.dtype else node)
        if node.op == "input":
            self.inputs.append(index)
        return index

    def finish(self, outputs: Sequence[int], *, prune: bool = True) -> Program:
        """Return the program, without the nodes that no output needs."""
        if not prune:
            return Program(tuple(self.nodes), tuple(self.inputs), tuple(outputs))
        live = {*outputs, *self.inputs}
        for i in reversed(range(len(self.nodes))):
            if i in live:
                live.update(self.nodes[i].args)
        place = {old: new for new, old in enumerate(sorted(live))}
        nodes = tuple(
            Node(node.op, tuple(place[a] for a in node.args), node.shape, node.attrs, node.dtype)
            for node in (self.nodes[old] for old in place)
        )
        return Program(
            nodes, tuple(place[i] for i in self.inputs), tuple(place[i] for i in outputs)
        )
