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
# Equal values are looked for among this many of the first elements, and as many spaced ones.
_SAMPLE = 16


@functools.cache
def _pool() -> Array:
    return np.random.RandomState(0).uniform(-math.sqrt(3), math.sqrt(3), 2 * _RUN)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


@functools.lru_cache(2**16)  # An op's cases have the same keys.
def _numbers(*names: object) -> Array:
    """Return the pool, from a place that some names choose."""
    return _pool()[_digest(" ".join(map(str, names))) % _RUN :]


def node_keys(program: Program) -> list[str]:
    """Return a key for each node, made from the formula that it computes.

    A formula leaves out signs, shapes, rearrangements and the order of operands, so spellings
    that differ only in those draw the same noise. Nodes of one formula are numbered in order.
    """
    formulas, keys, seen = list[int](), list[str](), Counter[int]()
    for index, node in enumerate(program.nodes):
        if (
            (copy := as_multiple(program, node))
            and abs(copy.factor) == 1
            and node.op not in ("cast", "divide")
        ):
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


def groups_of_equals(values: Array) -> Array | None:
    """Number the elements by their value, if a sample of them shows many that are equal."""
    if values.size < _SAMPLE // 2:
        return None
    spaced = values.flat[:: max(values.size // _SAMPLE, 1) | 1]
    samples = ([x for x in part.tolist() if x] for part in (values.flat[:_SAMPLE], spaced))
    if all(2 * len({*sample}) >= len(sample) for sample in samples):
        return None
    # Without its last bits, a value is the same on every machine.
    bits = np.array(values, np.float64, order="C").ravel().view(np.uint64) >> np.uint64(8)
    return (bits * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(48)).astype(np.uint16)


def draw(
    probe: int, key: str, groups: Array | None, purpose: str, shape: Shape, first: int = 0
) -> Array:
    """Return noise of variance 1 for a node's elements, from a flat position on.

    Equal values round alike, so half of a result's variance is common to each of its ``groups``.
    """
    end, run = first + math.prod(shape), first - first % _RUN
    if end <= run + _RUN:
        noise = _numbers(probe, key, purpose, run)[first - run : end - run]
    else:
        noise = np.concatenate(
            [
                _numbers(probe, key, purpose, start)[max(first - start, 0) : min(end - start, _RUN)]
                for start in range(run, end, _RUN)
            ]
        )
    if groups is not None and purpose in ("result", "sum"):
        noise = (noise + _numbers(probe, key, purpose)[groups[first:end]]) * math.sqrt(0.5)
    return noise.reshape(shape)
