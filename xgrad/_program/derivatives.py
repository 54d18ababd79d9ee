"""Derivatives as transformations of programs. All are built from reverse mode."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._dtypes import Shape
from .._modes import Derivative
from .graph import Builder, Node, Program
from .numpy_reductions import total
from .numpy_shapes import broadcast_to, reshape
from .rules import RULES, Rule, concat_rule, opaque_rule
from .traced import Traced, lift, placeholder


def _rule(node: Node, position: int) -> Rule | None:
    if node.op == "concat":
        return concat_rule(position)
    if node.op == "opaque":
        return opaque_rule(position) if node.attrs["gradients"][position] else None
    return RULES[node.op][position] if node.op in RULES and "held" not in node.attrs else None


def _unbroadcast(g: Traced, shape: Shape) -> Traced:
    if g.shape == shape:
        return g
    g = broadcast_to(g, np.broadcast_shapes(g.shape, shape))
    padded = (1,) * (g.ndim - len(shape)) + shape
    return reshape(total(g, [a for a, n in enumerate(padded) if n == 1], keepdims=True), shape)


def _zeros(builder: Builder, shape: Shape) -> Traced:
    return broadcast_to(lift(builder, 0), shape)


def pull_back(
    builder: Builder, outputs: Sequence[int], cotangents: Sequence[Traced], wrt: Sequence[int]
) -> list[Traced]:
    """Append the vector-Jacobian product of some nodes with respect to earlier ones."""
    nodes = builder.nodes[: max(outputs, default=-1) + 1]
    active = set(wrt)
    for i, node in enumerate(nodes):
        if any(a in active and _rule(node, k) for k, a in enumerate(node.args)):
            active.add(i)
    sums: dict[int, Traced] = {}

    def accumulate(i: int, g: Traced) -> None:
        g = _unbroadcast(g, nodes[i].shape)
        sums[i] = sums[i] + g if i in sums else g

    for output, cotangent in zip(outputs, cotangents, strict=True):
        accumulate(output, cotangent)
    for i in reversed(range(len(nodes))):
        if i not in sums:
            continue
        operands, builder.dtype = [Traced(builder, a) for a in nodes[i].args], nodes[i].dtype
        for k, arg in enumerate(nodes[i].args):
            if arg in active and (rule := _rule(nodes[i], k)):
                accumulate(arg, rule(sums[i], Traced(builder, i), *operands, **nodes[i].attrs))
    builder.dtype = ""
    return [sums[i] if i in sums else _zeros(builder, builder.nodes[i].shape) for i in wrt]


def push_forward(
    builder: Builder, outputs: Sequence[int], tangents: Sequence[Traced], wrt: Sequence[int]
) -> list[Traced]:
    """Append the Jacobian-vector product: the pullback is linear, so pull it back."""
    seeds = [_zeros(builder, builder.nodes[i].shape) for i in outputs]
    gradients = pull_back(builder, outputs, seeds, wrt)
    return pull_back(builder, _indices(gradients), tangents, _indices(seeds))


def _indices(values: Sequence[Traced]) -> list[int]:
    return [value.index for value in values]


def differentiate(
    program: Program, derivative: Derivative, wrt: Sequence[int], of: Sequence[int]
) -> Program:
    """Return a program that gives the outputs and then their derivatives.

    ``wrt`` and ``of`` are positions among the inputs and outputs. The new program also
    takes cotangents (one per ``of``) and then tangents (one per ``wrt``), as far as
    the derivative uses them.
    """
    if derivative is Derivative.NONE:
        return program
    builder = Builder(program)
    inputs, outputs = [program.inputs[k] for k in wrt], [program.outputs[k] for k in of]

    def seeds(nodes: list[int], used: bool) -> list[Traced]:
        return [placeholder(builder, builder.nodes[i].shape) for i in nodes if used]

    cotangents = seeds(outputs, derivative.reverse)
    tangents = seeds(inputs, derivative.takes_tangents)
    if derivative.reverse:
        results = pull_back(builder, outputs, cotangents, inputs)
    else:
        results = push_forward(builder, outputs, tangents, inputs)
    if derivative is Derivative.SECOND:
        results = pull_back(builder, _indices(results), tangents, inputs)
    elif derivative is Derivative.SECOND_FORWARD:
        results = push_forward(builder, _indices(results), tangents, inputs)
    return builder.finish([*program.outputs, *_indices(results)])
