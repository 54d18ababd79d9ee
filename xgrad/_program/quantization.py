"""Rounding to whole numbers and to narrow floats, written so that each boundary is a tie.

A value within rounding of a boundary may then go to either side, and no other may.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._dtypes import DTYPES
from .graph import Node, Program
from .moves import MOVES
from .traced import Traced, Untraceable, elementwise, handles, register

_KEEP_WHOLE = frozenset(
    {
        *MOVES,
        "add",
        "subtract",
        "multiply",
        "negative",
        "abs",
        "maximum",
        "minimum",
        "max",
        "sum",
        "matmul",
    }
)


def _is_whole(nodes: list[Node], index: int, known: dict[int, bool]) -> bool:
    """Say whether a node holds whole numbers, whatever the inputs."""
    if index not in known:
        node = nodes[index]
        if node.op == "constant":
            known[index] = bool(np.all(node.attrs["value"] == np.floor(node.attrs["value"])))
        elif node.op in _KEEP_WHOLE or node.op in ("where", "cast"):
            args = node.args[1:] if node.op == "where" else node.args
            known[index] = all(_is_whole(nodes, arg, known) for arg in args)
        else:
            known[index] = node.op in ("floor", "greater", "equal")
    return known[index]


def floor(x: Any) -> Any:
    whole = np.floor(x + 0.5)
    return np.where(x >= whole, whole, whole - 1)


@handles(np.rint)
def nearest(x: Any) -> Any:
    """A half goes to the even neighbour."""
    below = np.floor(x)
    rest, is_odd = x - below, np.floor(below / 2) != below / 2
    return np.where(np.where(is_odd, rest >= 0.5, rest > 0.5), below + 1, below)


@handles(np.round, np.around)
def _round(x: Any, decimals: int = 0) -> Any:
    return nearest(x * 10.0**decimals) / 10.0**decimals if decimals else nearest(x)


@handles(np.trunc, np.fix)
def truncated(x: Traced) -> Any:
    """Values that were rounded before lie on every boundary, and stay as they are."""
    if _is_whole(x.builder.nodes, x.index, {}):
        return Traced(x.builder, x.index)
    return np.where(x < 0, -floor(-x), floor(x))


def quantized(x: Traced, dtype: str) -> Traced:
    """Round to a dtype. As in the frameworks, the cotangent is rounded likewise."""
    spacing: Any = elementwise("spacing", x, dtype=dtype)
    return elementwise("quantize", x, nearest(x / spacing) * spacing, dtype=dtype)


def boundaries(program: Program) -> set[int]:
    """Return the branch nodes at which a program rounds. Each compares a value with a floor."""
    nodes = [*enumerate(program.nodes)]
    floors = {i for i, node in nodes if node.op == "floor"}
    floors |= {i for i, node in nodes if node.op == "subtract" and floors & {*node.args}}
    return {i for i, node in nodes if node.op == "greater" and floors & {*node.args}}


def _converted(x: Traced, dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "iu":
        return truncated(x)
    if dtype.name in DTYPES:
        return quantized(x, dtype.name)
    raise Untraceable(f"astype({dtype.name}) cannot be traced")


register({"astype": _converted})
