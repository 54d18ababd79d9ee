"""The dtype in which each node of a program may be rounded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from .._dtypes import DTYPES, FLOAT64, Dtype
from .graph import BRANCHES, Program
from .primitives import EXACT, LINEAR_ALGEBRA, SUMS

_MASKS = BRANCHES | {"equal"}
_COMBINING = SUMS | LINEAR_ALGEBRA | {"opaque"}


def _coarsest(dtypes: Iterable[Dtype | None]) -> Dtype | None:
    return max(filter(None, dtypes), key=lambda one: (one.roundoff, one.operands), default=None)


def _reached(program: Program, inputs: Sequence[Dtype]) -> list[Dtype | None]:
    """Return the coarsest dtype among the data that reach each node. A mask carries none."""
    given, found = dict(zip(program.inputs, inputs, strict=True)), list[Dtype | None]()
    for index, node in enumerate(program.nodes):
        own = given.get(index) or (None if node.op in EXACT else DTYPES.get(node.dtype))
        found.append(
            None if node.op in _MASKS else _coarsest([own, *(found[a] for a in node.args)])
        )
    return found


def _written_in_half(program: Program, index: int) -> bool:
    node = program.nodes[index]
    return node.op not in EXACT and node.dtype in DTYPES and DTYPES[node.dtype].half


def _kept_wide(program: Program, results: Sequence[int]) -> set[int]:
    """Return the nodes that are not rounded to 16 bits, although such data reach them.

    Those are the last step before a wide result, and all steps from the last sum on. A node
    that the reference itself computes in 16 bits is never among them.
    """
    nodes, last, tail = program.nodes, set(results), set(results)
    narrow = set[int]()
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if index in tail and _written_in_half(program, index):
            narrow.add(index)
        if index in narrow or (index in tail and node.op in _COMBINING):
            narrow.update(node.args)
        elif index in tail:
            tail.update(node.args)
            last.update(node.args if index in last and node.op in EXACT else ())
    tail -= narrow
    held = set[int]()
    for index in sorted(tail):
        if nodes[index].op in _COMBINING or held.intersection(nodes[index].args):
            held.add(index)
    return held | (last & tail)


def node_dtypes(
    program: Program, inputs: Sequence[Dtype], results: Sequence[int], stored: Dtype
) -> Mapping[int, Dtype]:
    """Return each node's dtype, on the way to some ``results`` that are ``stored`` in one dtype.

    A node has the coarsest dtype of the data that reach it. A constant has that of its uses.
    """
    nodes, dtypes = program.nodes, _reached(program, inputs)
    if not stored.half:
        for index in _kept_wide(program, results):
            dtypes[index] = (dtype := dtypes[index]) and dtype.accumulator
    constant = [True] * len(nodes)
    for index, node in enumerate(nodes):
        constant[index] = node.op != "input" and all(constant[a] for a in node.args)
    for index in reversed(range(len(nodes))):
        node, used_as = nodes[index], dtypes[index] or stored
        if constant[index] and node.op not in EXACT:  # A table is built before it is rounded.
            used_as = used_as.accumulator
        for arg in (a for a in node.args if constant[a]):
            dtypes[arg] = _coarsest([dtypes[arg], used_as])
    found = {index: dtype or stored for index, dtype in enumerate(dtypes)}
    if not stored.half:  # An input's noise would be as large as a last rounding to 16 bits.
        found |= {index: found[index].accumulator for index in program.inputs}
    # Rounding again to the same dtype changes nothing.
    again = (
        index
        for index, node in enumerate(nodes)
        if node.op == "cast" and found[node.args[0]].roundoff >= found[index].roundoff
    )
    return found | dict.fromkeys(again, FLOAT64)


def wide_steps(program: Program, ends: Iterable[int]) -> set[int]:
    """Return the steps to some nodes that a framework's reference takes in a wide dtype.

    They reach back to an input, to a sum, or to a step that it computes in 16 bits.
    """
    nodes = program.nodes
    steps, narrow = {index for index in ends if nodes[index].dtype}, set[int]()
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if index in steps and _written_in_half(program, index):
            narrow.add(index)
        if index in narrow:
            narrow.update(node.args)
        elif index in steps and node.op not in _COMBINING:
            steps.update(node.args)
    return steps - narrow


def rounds_narrow_values(program: Program, boundaries: set[int]) -> bool:
    """Say whether some boundaries may round a value whose last steps are in 16 bits."""
    nodes, wide = program.nodes, wide_steps(program, boundaries)
    operands = {
        arg for index in wide if nodes[index].op not in _COMBINING for arg in nodes[index].args
    }
    return any(
        nodes[index].op not in ("input", "constant") for index in (boundaries | operands) - wide
    )
