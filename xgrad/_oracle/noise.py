"""Random numbers that depend only on the probe, the node and the element."""

from __future__ import annotations

import functools
import hashlib
import math
from collections import Counter

import numpy as np

from .._dtypes import Array, Shape
from .._program.graph import Program
from .._program.rewrite import as_multiple

# Each run of this many elements is one slice of a pool, which is cheaper than fresh draws.
_RUN = 2**18


@functools.cache
def _pool() -> Array:
    return np.random.RandomState(0).uniform(-math.sqrt(3), math.sqrt(3), 2 * _RUN)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def node_keys(program: Program) -> list[str]:
    """Return a key for each node, made from the formula that it computes.

    A formula leaves out signs, shapes, rearrangements and the order of operands, so spellings
    that differ only in those draw the same noise. Nodes of one formula are numbered in order.
    """
    formulas, keys, seen = list[int](), list[str](), Counter[int]()
    for index, node in enumerate(program.nodes):
        if (copy := as_multiple(program, node)) and abs(copy.factor) == 1:
            formulas.append(formulas[copy.of])
            keys.append("")  # It is exact, and draws nothing.
            continue
        parts: object = sorted(formulas[arg] for arg in node.args)
        if node.op == "input":
            parts = program.inputs.index(index)
        elif node.op == "constant":
            parts = abs(node.attrs["value"].flat[:1]).tolist()
        formula = _digest(f"{'add' if node.op == 'subtract' else node.op} {parts}")
        formulas.append(formula)
        seen[formula] += 1
        keys.append(f"{formula} {seen[formula]}")
    return keys


def draw(probe: int, key: str, purpose: str, shape: Shape, first: int = 0) -> Array:
    """Return uniform noise of variance 1 for a node's elements, from a flat position on."""
    end, parts = first + math.prod(shape), []
    for run in range(first - first % _RUN, max(end, first + 1), _RUN):
        numbers = _pool()[_digest(f"{probe} {key} {purpose} {run}") % _RUN :][:_RUN]
        parts.append(numbers[max(first - run, 0) : end - run])
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(shape)
