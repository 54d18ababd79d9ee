"""Which elements of a program's results are computed from some marked values."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from .._dtypes import Array
from .._program.graph import BRANCHES, Node, Program
from .._program.moves import ADJOINTS, MOVES
from .._program.primitives import LINEAR_ALGEBRA, PRIMITIVES, compute
from .evaluation import Masks

# The marks, besides 0 for an independent element. A DEPENDENT one follows IEEE arithmetic: a
# right kernel gives the reference's value, or no finite one. An AMBIGUOUS one may have any value.
DEPENDENT, AMBIGUOUS = 1, 2
# Frameworks differ on whether a NaN is larger than a number, smaller, or left out.
_ORDERING = BRANCHES | {"max", "maximum", "minimum"}
_LINEAR = frozenset({*MOVES, *ADJOINTS, "sum", "cumsum"})


def propagate(
    program: Program, inputs: Sequence[Array], masks: Masks, sources: Mapping[int, Array]
) -> list[Array]:
    """Return the marks of each result, given the marks that start at some nodes.

    ``masks`` overrule branch nodes, as in an evaluation.
    """

    def step(index: int, node: Node, operands: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        values, marks = [x for x, _ in operands], [mark for _, mark in operands]
        value = masks[index] if index in masks else compute(index, node, values)
        mark = np.maximum(_mark(node, values, marks), sources.get(index, 0), dtype=np.int8)
        return value, mark

    with np.errstate(all="ignore"):
        results = program.run([(x, np.zeros(x.shape, np.int8)) for x in inputs], step)
    return [mark for _, mark in results]


def _mark(node: Node, values: list[Array], marks: list[Array]) -> Array:
    if not any(mark.any() for mark in marks):
        return np.zeros(node.shape, np.int8)
    dependent, ambiguous = (
        reached(node, values, [mark >= level for mark in marks]) for level in (DEPENDENT, AMBIGUOUS)
    )
    if node.op in _ORDERING:
        ambiguous = dependent
    elif node.op == "equal":  # As in isnan and isfinite, on which all frameworks agree.
        dependent = ambiguous
    return np.where(ambiguous, AMBIGUOUS, np.where(dependent, DEPENDENT, 0))


def reached(node: Node, values: Sequence[Array], marked: Sequence[Array]) -> Array:
    """Return which elements of one node are computed from a marked element of an operand."""
    first, last = marked[0], marked[-1]
    found: Array | np.bool
    if node.op == "where":  # It reads only the side that it takes, or both at a tie.
        found = first | marked[1] & (values[0] > 0) | last & (values[0] < 1)
    elif node.op == "permute":
        found = PRIMITIVES[node.op](node, first, values[1]) | last
    elif node.op in _LINEAR:
        found = PRIMITIVES[node.op](node, *(np.asarray(x, np.float32) for x in marked)) > 0
    elif node.op == "matmul":
        found = first.any(-1, keepdims=True) | last.any(-2, keepdims=True)
    elif node.op in ("max", "winner", "argsort"):
        found = first.any(-1, keepdims=True)
    elif node.op == "opaque" and not (node.attrs["elementwise"] and node.shape == first.shape):
        found = np.bool_(any(x.any() for x in marked))
    elif node.op == "solve":
        found = first.any((-2, -1), keepdims=True) | last.any(-2, keepdims=True)
    elif node.op in LINEAR_ALGEBRA:
        found = first.any((-2, -1), keepdims=len(node.shape) == first.ndim)
    else:
        found = functools.reduce(np.logical_or, marked)
    return np.broadcast_to(found, node.shape)
