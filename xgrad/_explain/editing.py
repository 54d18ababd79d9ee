"""Finding the nodes of a program, and writing them in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._program.graph import Node, Program
from .._program.moves import MOVES
from .._program.traced import emit

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "scale": "*", "divide": "/", "power": "**"}
_DEEPEST = 4


def nodes_of(program: Program, *ops: str) -> list[int]:
    return [index for index, node in enumerate(program.nodes) if node.op in ops]


def number(program: Program, index: int) -> float | None:
    """Return a node's value, if it is a constant with one value throughout."""
    node = program.nodes[index]
    if node.op != "constant" or not node.size:
        return None
    value = np.asarray(node.attrs["value"])
    first = float(value.flat[0])
    return first if (value == first).all() else None


def numbers(program: Program) -> Iterator[tuple[int, float]]:
    for index in nodes_of(program, "constant"):
        if (value := number(program, index)) is not None:
            yield index, value


def in_words(program: Program, index: int, names: Sequence[str], depth: int = _DEEPEST) -> str:
    """Write a node as a formula, leaving out moves and all but the nearest operands."""
    node = program.nodes[index]
    if node.op == "input":
        position = program.inputs.index(index)
        return names[position] if position < len(names) else "the cotangent"
    if node.op == "constant":
        value = number(program, index)
        return "c" if value is None else f"{value:g}"
    if node.op in MOVES or node.op in ("cast", "quantize"):
        return in_words(program, node.args[0], names, depth)
    if not depth:
        return "..."
    parts = [in_words(program, arg, names, depth - 1) for arg in node.args]
    if node.op in _SIGNS:
        formula = f" {_SIGNS[node.op]} ".join(parts)
        return formula if depth == _DEEPEST else f"({formula})"
    if node.op == "negative":
        return f"-{parts[0]}"
    bare = parts[0][1:-1] if len(parts) == 1 and parts[0].startswith("(") else ", ".join(parts)
    return f"{node.op}({bare})"


def recomputed(node: Node, operands: Sequence[Any]) -> Any:
    """Within an edit, compute a node as it is written."""
    return emit(node.op, operands, node.shape, **node.attrs)


def from_constants(program: Program) -> list[bool]:
    """Say for each node whether no input reaches it."""
    found: list[bool] = []
    for node in program.nodes:
        found.append(node.op != "input" and all(found[arg] for arg in node.args))
    return found


def terms_of(program: Program, index: int) -> int:
    """Return how many terms each element of a sum or a product of matrices has."""
    node = program.nodes[index]
    operand = program.nodes[node.args[0]]
    return operand.shape[-1] if node.op == "matmul" else operand.size // node.size


def longest_sums(program: Program, start: int, most: int) -> list[int]:
    """Return the sums and products of matrices with the most terms, from some node on."""
    fixed = from_constants(program)
    sums = [i for i in nodes_of(program, "sum", "matmul") if i >= start and not fixed[i]]
    return sorted(sums, key=lambda index: -terms_of(program, index))[:most]
