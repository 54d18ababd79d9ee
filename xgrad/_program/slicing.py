"""Cutting a large program into slices that share no work, as the rows of a batch do.

A value is split along a *batch axis*, or is shared by all slices, or is a sum over the batch of
which each slice computes its part. A program can be sliced if such parts are only added and scaled.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import Array, Shape
from .graph import Builder, Node, Program
from .primitives import LINEAR_ALGEBRA, PRIMITIVES

Key = tuple[slice, ...]
# One for each axis. Axes with the same label go together, and one with None cannot be split.
Labels = Sequence[Hashable]

_ALONG_LAST_AXIS = frozenset({"max", "winner", "cumsum", "argsort", "permute"})
_LINEAR = frozenset({"reshape", "transpose", "broadcast", "negative", "cast", "slice", "embed"}) | {
    "sum",
    "take",
    "scatter",
    "overlap_add",
}


class _Unsliceable(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Slice:
    """A program, and where its inputs and results lie in the whole program's.

    Each result is to be added to what the other slices give for the same elements.
    """

    program: Program
    inputs: Sequence[Key]
    results: Sequence[Key]

    def first_outputs(self, inputs: int, outputs: int) -> Program:
        """Return the program that takes only the first inputs, and gives the first results."""
        builder = Builder(replace(self.program, inputs=self.program.inputs[:inputs]))
        return builder.finish(self.program.outputs[:outputs])


class _Place(NamedTuple):
    """The axis that holds the batch index. Each step of that takes ``width`` places along it."""

    axis: int
    width: int


def _place(shape: Shape, count: int, stride: int) -> _Place:
    """Find a batch index by its ``stride`` through the flattened elements."""
    for axis, length in enumerate(shape):
        width, rest = divmod(stride, math.prod(shape[axis + 1 :]))
        if width and not rest and length % (width * count) == 0:
            return _Place(axis, width)
    raise _Unsliceable


def _stride(shape: Shape, place: _Place) -> int:
    return place.width * math.prod(shape[place.axis + 1 :])


def _subscript_labels(key: Sequence[Any], whole: Shape) -> tuple[Labels, Labels]:
    """Label an array and a basic slice of it. Only the axes that are taken whole go together."""
    named = sum(part is not None and part is not ... for part in key)
    parts: list[Any] = [*key] if ... in key else [*key, ...]
    parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * (len(whole) - named)
    outer, inner = list[Hashable](), list[Hashable]()
    for part in parts:
        if part is None:
            inner.append(None)
            continue
        length, is_slice = whole[len(outer)], isinstance(part, slice)
        outer.append(len(outer) if is_slice and part.indices(length) == (0, length, 1) else None)
        inner += outer[-1:] if is_slice else []
    return outer, inner


def _labels(node: Node, shapes: Sequence[Shape]) -> list[Labels]:
    """Label the axes of a node's result and operands, as in an einsum."""
    rank, attrs = len(node.shape), node.attrs
    axes = list[Hashable](range(rank))
    if node.op == "transpose":
        return [attrs["axes"], axes]
    if node.op == "sum":
        return [[None if a in attrs["axes"] else a for a in axes], axes]
    if node.op == "matmul":
        return ["bij", "bik", "bkj"]
    if node.op in ("slice", "embed", "write"):
        outer, inner = _subscript_labels(
            attrs["key"], shapes[0] if node.op == "slice" else node.shape
        )
        return {"slice": [inner, outer], "embed": [outer, inner]}.get(
            node.op, [outer, outer, inner]
        )
    whole = [node.shape, *shapes]
    if node.op in _ALONG_LAST_AXIS or node.op in ("concat", "windows", "overlap_add"):
        fixed = {attrs.get("axis", rank - 1), min(map(len, whole))}
        return [[None if a in fixed else a for a in range(len(shape))] for shape in whole]
    is_opaque = node.op == "opaque" and not attrs["elementwise"]
    if node.op in LINEAR_ALGEBRA or is_opaque or node.op not in PRIMITIVES:
        return [[None] * len(shape) for shape in whole]
    return [range(-len(shape), 0) for shape in whole]


class _Batch:
    """A batch index of ``count`` values, followed from one axis of one node through a program."""

    def __init__(self, program: Program, start: int, axis: int) -> None:
        nodes = self._nodes = program.nodes
        self._program, self.count = program, nodes[start].shape[axis]
        self.places, self.sums = {start: _Place(axis, 1)}, set[int]()
        users, pending = defaultdict(list), [start]
        for index, node in enumerate(nodes):
            for arg in node.args:
                users[arg].append(index)
        while pending:
            known = pending.pop()
            for index in (known, *users[known]):
                for other, place in self._implied(index, known):
                    pending += [] if other in self.places else [other]
                    if self.places.setdefault(other, place) != place:
                        raise _Unsliceable
        self._check_sums()

    def _implied(self, index: int, known: int) -> Iterator[tuple[int, _Place]]:
        """Yield the places among a node and its operands that follow from one ``known`` place."""
        node, (axis, width) = self._nodes[index], self.places[known]
        members = [index, *node.args]
        shapes = [self._nodes[one].shape for one in members]
        if node.op == "reshape":
            stride = _stride(self._nodes[known].shape, self.places[known])
            for one, shape in zip(members, shapes, strict=True):
                yield one, _place(shape, self.count, stride)
        elif node.op in ("take", "scatter"):
            yield from self._through_indices(index, known)
        elif node.args:
            labels = _labels(node, shapes[1:])
            length = self._nodes[known].shape[axis]
            for label in {
                its[axis] for one, its in zip(members, labels, strict=True) if one == known
            }:
                if label is None:
                    raise _Unsliceable
                for one, its, shape in zip(members, labels, shapes, strict=True):
                    if label in its and shape[its.index(label)] == length:
                        yield one, _Place(its.index(label), width)
                    elif one == index:
                        self.sums.add(index)

    def _numbers(self, shape: Shape, place: _Place) -> Array:
        """Return the batch index of each element, to be broadcast."""
        along = np.arange(shape[place.axis]) // place.width % self.count
        return along.reshape(-1, *[1] * (len(shape) - place.axis - 1))

    def _through_indices(self, index: int, known: int) -> Iterator[tuple[int, _Place]]:
        """Elements may be gathered from their own part of the batch, or from a shared table."""
        node = self._nodes[index]
        picked, source = (index, node.args[0]) if node.op == "take" else (node.args[0], index)
        positions, whole = node.attrs["index"], self._nodes[source].shape
        if positions.shape != self._nodes[picked].shape:
            raise _Unsliceable
        if known == source:
            numbers = positions // _stride(whole, self.places[source]) % self.count
            for axis, length in enumerate(positions.shape):
                place = _Place(axis, length // self.count)
                fits = length % self.count == 0
                if fits and (numbers == self._numbers(positions.shape, place)).all():
                    yield picked, place
                    return
            raise _Unsliceable
        numbers, size = self._numbers(positions.shape, self.places[picked]), math.prod(whole)
        if size % self.count == 0 and (positions // (size // self.count) == numbers).all():
            yield source, _place(whole, self.count, size // self.count)

    def _check_sums(self) -> None:
        parts = set[int]()
        for index, node in enumerate(self._nodes):
            if index not in self.places and any(arg in self.places for arg in node.args):
                self.sums.add(index)
            if not (given := [arg in parts for arg in node.args]) or not any(given):
                parts.update({index} & self.sums)
                continue
            linear = (
                node.op in _LINEAR
                or (node.op in ("add", "subtract", "concat") and all(given))
                or (node.op in ("multiply", "scale", "matmul") and not all(given))
                or (node.op == "divide" and not given[1])
            )
            if not linear or any(one in self.places for one in (index, *node.args)):
                raise _Unsliceable
            parts.add(index)
        if not all(index in self.places or index in parts for index in self._program.outputs):
            raise _Unsliceable
        for index in (*self._program.inputs, *self._program.outputs):
            place = self.places.get(index)
            if place and self._nodes[index].shape[place.axis] != self.count * place.width:
                raise _Unsliceable  # Its slices would not be runs along one axis.

    def _cut(self, values: Array, place: _Place, start: int, stop: int) -> Array:
        before, after = values.shape[: place.axis], values.shape[place.axis + 1 :]
        grouped = values.reshape(*before, -1, self.count, place.width, *after)
        part = grouped[(*[slice(None)] * (place.axis + 1), slice(start, stop))]
        return part.reshape(*before, -1, *after)

    def _attributes(self, index: int, start: int, stop: int) -> Mapping[str, Any]:
        node = self._nodes[index]
        if node.op == "constant" and index in self.places:
            return {"value": self._cut(node.attrs["value"], self.places[index], start, stop)}
        if node.op not in ("take", "scatter"):
            return node.attrs
        picked, source = (index, node.args[0]) if node.op == "take" else (node.args[0], index)
        positions = node.attrs["index"]
        if picked in self.places:
            positions = self._cut(positions, self.places[picked], start, stop)
        if source in self.places:
            stride = _stride(self._nodes[source].shape, self.places[source])
            outer, inner = np.divmod(positions, stride * self.count)
            positions = outer * stride * (stop - start) + inner - start * stride
        return {**node.attrs, "index": positions}

    def slice(self, start: int, stop: int) -> Slice:
        nodes = []
        for index, node in enumerate(self._nodes):
            shape = list(node.shape)
            if place := self.places.get(index):
                shape[place.axis] = shape[place.axis] // self.count * (stop - start)
            nodes.append(
                replace(node, shape=tuple(shape), attrs=self._attributes(index, start, stop))
            )

        def key(index: int) -> Key:
            found = [slice(0, length) for length in self._nodes[index].shape]
            if place := self.places.get(index):
                found[place.axis] = slice(start * place.width, stop * place.width)
            return tuple(found)

        program = replace(self._program, nodes=tuple(nodes))
        return Slice(program, [*map(key, program.inputs)], [*map(key, program.outputs)])


def _within(outer: Sequence[Key], inner: Sequence[Key]) -> list[Key]:
    return [
        tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(one, other, strict=True))
        for one, other in zip(outer, inner, strict=True)
    ]


def largest_node(program: Program) -> int:
    return max(node.size for node in program.nodes)


def _batches(program: Program) -> Iterator[_Batch]:
    """Try the axes of the inputs, from the largest input's first axis on."""
    for start in sorted(program.inputs, key=lambda index: -program.nodes[index].size)[:4]:
        for axis, length in enumerate(program.nodes[start].shape):
            try:
                yield from [_Batch(program, start, axis)] if length > 1 else []
            except _Unsliceable:
                continue


def slices(program: Program, elements: int) -> list[Slice]:
    """Cut a program until no value has many more than some ``elements``, as far as it can be cut.

    Every slice repeats the shared work, so none is made smaller than the largest shared value.
    """
    largest = largest_node(program)
    for batch in _batches(program) if largest > 2 * elements else ():
        nodes = enumerate(program.nodes)
        shared = max((node.size for index, node in nodes if index not in batch.places), default=0)
        if (wanted := largest // max(elements, shared)) < 2:
            continue
        ends = (
            np.linspace(0, batch.count, min(wanted, batch.count) + 1).round().astype(int).tolist()
        )
        return [
            Slice(
                inner.program,
                _within(outer.inputs, inner.inputs),
                _within(outer.results, inner.results),
            )
            for outer in map(batch.slice, ends, ends[1:])
            for inner in slices(outer.program, elements)
        ]

    def key(index: int) -> Key:
        return tuple(slice(0, length) for length in program.nodes[index].shape)

    return [Slice(program, [*map(key, program.inputs)], [*map(key, program.outputs)])]
