"""Editing programs, and reading them in a normal form that many spellings share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .graph import Builder, Node, Program
from .traced import Traced, emit, lift

# Takes the node, its operands, and the new value of each earlier node.
Edit = Callable[[Node, list[Traced], Sequence[Traced]], object]


def edited(program: Program, edits: dict[int, Edit]) -> Program:
    """Return the program with some nodes computed otherwise."""
    builder, values = Builder(), list[Traced]()
    for index, node in enumerate(program.nodes):
        builder.dtype = node.dtype if index in edits else ""
        if index in edits:
            values.append(lift(builder, edits[index](node, [values[a] for a in node.args], values)))
        else:
            args = tuple(values[a].index for a in node.args)
            values.append(Traced(builder, builder.add(replace(node, args=args))))
    return builder.finish([values[index].index for index in program.outputs])


def substituted(program: Program, nodes: Mapping[int, int]) -> Program:
    """Return the program in which some nodes take the values of earlier ones."""

    def value_of(index: int) -> Edit:
        return lambda node, operands, earlier: earlier[index]

    return edited(program, {old: value_of(new) for old, new in nodes.items()})


def held(x: Traced) -> Traced:
    """Return the same values with no derivative."""
    return emit("reshape", [x], x.shape, held=True)


def detach(x: Any) -> Any:
    """Return, inside a spec, the same values with no derivative."""
    return held(x) if isinstance(x, Traced) else x


def holding(program: Program, indices: Collection[int]) -> Program:
    """Return the program with some nodes that no derivative passes through."""
    nodes = (
        replace(node, attrs={**node.attrs, "held": True}) if i in indices else node
        for i, node in enumerate(program.nodes)
    )
    return replace(program, nodes=tuple(nodes))


def without_holding(program: Program) -> Program:
    """Return the program in which derivatives pass through every node."""
    nodes = (
        replace(node, attrs={name: value for name, value in node.attrs.items() if name != "held"})
        for node in program.nodes
    )
    return replace(program, nodes=tuple(nodes))


class Multiple(NamedTuple):
    """A number times the elements of a node, in any arrangement."""

    factor: float
    of: int


def multiples(program: Program) -> list[Multiple]:
    """Return each node as a multiple of the earliest node possible.

    This looks through reshapes, transposes, broadcasts, negations and products with a
    number, so that ``-m[:, None]`` and ``(-1 * m).reshape(-1, 1)`` read alike.
    """
    found: list[Multiple] = []
    for index, node in enumerate(program.nodes):
        if step := as_multiple(program, node):
            factor, of = found[step.of]
            found.append(Multiple(step.factor * factor, of))
        else:
            found.append(Multiple(1.0, index))
    return found


def as_multiple(program: Program, node: Node) -> Multiple | None:
    """Return a node as a multiple of one of its operands, if it is one."""
    if node.op in ("reshape", "transpose", "broadcast", "negative", "cast"):
        return Multiple(-1.0 if node.op == "negative" else 1.0, node.args[0])
    if node.op in ("multiply", "scale", "divide"):
        a, b = node.args
        if number := _number(program.nodes[b]):
            return Multiple(1 / number if node.op == "divide" else number, a)
        if node.op != "divide" and (number := _number(program.nodes[a])):
            return Multiple(number, b)
    return None


def _number(node: Node) -> float | None:
    return float(node.attrs["value"]) if node.op == "constant" and not node.shape else None


def terms(node: Node, normal: Sequence[Multiple]) -> list[Multiple]:
    """Return the two signed terms of an addition or subtraction, and none of another node.

    ``normal`` holds the program's ``multiples``.
    """
    if node.op not in ("add", "subtract"):
        return []
    first, second = (normal[arg] for arg in node.args)
    return [first, second if node.op == "add" else Multiple(-second.factor, second.of)]
