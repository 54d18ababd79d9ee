"""Finding the groups of primitives that kernels compute by another algorithm."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .graph import Algorithm, Node, Program
from .moves import MOVES
from .numpy_linalg import stacked_matmul
from .primitives import TRANSCENDENTAL
from .rewrite import Edit, Multiple, edited, held, holding, multiples, terms
from .traced import Traced

Found = Iterator[tuple[int, Node]]
CONSTANT_SHIFT = ("constant_shift",)
_NEAR_ONE = TRANSCENDENTAL.keys() - {"exp", "power", "cosh", "arctan2"}


def composites(program: Program) -> dict[int, Node]:
    """Return, by its index, a stand-in for the last node of each composite.

    A stand-in has the same value. Its ``op`` names the algorithm, and its rounding rule.
    """
    normal, products = multiples(program), _products_behind(program)
    found = _biases(program, normal, products), _softmax_sums(program, normal, products)
    return dict(itertools.chain(*found, _log_sums(program)))


def softmax_maxima(program: Program) -> set[int]:
    """Return the maxima that are subtracted before an exponential. Their ties change nothing."""
    return {shift.of for shift in _shifts(program, multiples(program)).values()}


def constant_shift(program: Program) -> list[Algorithm]:
    """Return the algorithm with no derivative through the softmaxes' shifts, if there are any.

    Kernels hold the shift constant, and so round the largest logit's tangent, which the
    derivative of the shift would cancel exactly.
    """
    maxima = softmax_maxima(program)
    return [Algorithm(CONSTANT_SHIFT, holding(program, maxima))] if maxima else []


def cancelling(program: Program) -> set[int]:
    """Return the library functions whose standard formulas add or subtract 1, and so may cancel.

    ``exp(x) - 1`` and ``(1 + tanh(x / 2)) / 2`` are such formulas. An exponential counts only as
    a part of a sigmoid or a softplus.
    """
    nodes = program.nodes
    added = {arg for node in nodes if node.op in ("add", "log1p") for arg in node.args}
    names = (node.attrs["function"] if node.op == "holomorphic" else node.op for node in nodes)
    return {
        index
        for index, name in enumerate(names)
        if name in _NEAR_ONE or (name == "exp" and index in added)
    }


def _products_behind(program: Program) -> list[int]:
    """Return the matrix products that each node is computed from, as a set of bits."""
    behind, numbers = list[int](), itertools.count()
    for node in program.nodes:
        behind.append(1 << next(numbers) if node.op == "matmul" else 0)
        for arg in node.args:
            behind[-1] |= behind[arg]
    return behind


def _biases(program: Program, normal: Sequence[Multiple], products: Sequence[int]) -> Found:
    """Find each sum or difference of a matrix product and a term that is known before it."""
    nodes = program.nodes
    for index, node in enumerate(nodes):
        lengths = [
            nodes[nodes[at].args[0]].shape[-1]
            for (factor, at), bias in itertools.permutations(terms(node, normal), 2)
            if nodes[at].op == "matmul" and abs(factor) == 1 and products[at] & ~products[bias.of]
        ]
        if max(lengths, default=1) > 1:
            yield index, replace(node, op="fused_bias", attrs={"terms": max(lengths)})


def _log_sums(program: Program) -> Found:
    """Find each ``logaddexp`` of two log-sums, which takes a step per term of the shorter."""
    lengths: list[int] = []
    for index, node in enumerate(program.nodes):
        counts = [lengths[arg] for arg in node.args]
        if node.op != "logaddexp":
            lengths.append(max(counts) if node.op in MOVES else 1)
            continue
        lengths.append(sum(counts))
        if min(counts) > 1:
            yield index, replace(node, op="running_log_sum", attrs={"steps": min(counts)})


def _shifts(program: Program, normal: Sequence[Multiple]) -> dict[int, Multiple]:
    """Return the multiple of a maximum that each ``exp(s - max(s))`` subtracts, by its index."""
    nodes, shifts = program.nodes, {}
    for index, node in enumerate(nodes):
        if node.op == "exp":
            scale, difference = normal[node.args[0]]
            for factor, term in terms(nodes[difference], normal):
                if nodes[term].op == "max" and scale * factor < 0:
                    shifts[index] = Multiple(-scale * factor, term)
    return shifts


def _softmax_sums(program: Program, normal: Sequence[Multiple], products: Sequence[int]) -> Found:
    """Find each ``sum(exp(s - max(s)))`` whose log is taken, or whose scores are products."""
    nodes, shifts = program.nodes, _shifts(program, normal)
    logged = {normal[node.args[0]].of for node in nodes if node.op == "log"}
    for index, node in enumerate(nodes):
        if node.op == "sum" and (shift := shifts.get(normal[node.args[0]].of)):
            factor, top = shift
            if (products[top] or index in logged) and nodes[top].size == node.size:
                attrs = {"factor": factor, "stored": index in logged}
                yield index, replace(node, op="saved_log_sum", args=(*node.args, top), attrs=attrs)


def dividing_last(program: Program) -> Program:
    """Return the program with each ``(e / sum(e)) @ v`` as ``(e @ v) / sum(e)``.

    Fused attention does that, and so takes its backward row sums from its rounded output.
    """
    nodes, edits = program.nodes, dict[int, Edit]()

    def source(index: int) -> Node:
        node, size = nodes[index], nodes[index].size
        while node.op in ("reshape", "broadcast", "cast") and "held" not in node.attrs:
            if nodes[node.args[0]].size != size:
                break
            node = nodes[node.args[0]]
        return node

    def edit(exponentials: int, total: int) -> Edit:
        def product(node: Node, operands: list[Traced], earlier: Sequence[Traced]) -> Traced:
            weights, values = operands
            whole = stacked_matmul(earlier[exponentials].reshape(weights.shape), values)
            result: Traced = whole / earlier[total].reshape(*weights.shape[:-1], 1)
            return result

        return product

    for index, node in enumerate(nodes):
        if node.op == "matmul" and (weights := source(node.args[0])).op == "divide":
            exponentials, total = weights.args
            rows = (*weights.shape[:-1], 1)
            if (
                nodes[exponentials].op == "exp"
                and (source(total).op, source(total).args) == ("sum", (exponentials,))
                and (nodes[total].shape, weights.shape[-1]) == (rows, nodes[node.args[0]].shape[-1])
            ):
                edits[index] = edit(exponentials, total)
    return replace(edited(program, edits), algorithms=program.algorithms) if edits else program


def with_saved_means(program: Program) -> Program:
    """Return the program with no derivative through the mean in ``sum((x - mean(x)) ** 2)``.

    That derivative is zero, so kernels leave it out. In a probe it would cancel the rounding of
    the mean. Second derivatives do need it.
    """
    nodes, normal, edits = program.nodes, multiples(program), dict[int, Edit]()
    uses = Counter([*program.outputs, *(arg for node in nodes for arg in node.args)])

    def edit(values: int, mean: int) -> Edit:
        def square(node: Node, operands: list[Traced], earlier: Sequence[Traced]) -> Any:
            centred = earlier[values] - held(earlier[mean])
            return centred * centred

        return square

    for total in (node for node in nodes if node.op == "sum" and uses[node.args[0]] == 1):
        square = nodes[total.args[0]]
        if square.op == "multiply" and len({*square.args}) == 1:
            centred = nodes[square.args[0]]
            if centred.op == "subtract" and nodes[centred.args[1]].shape == total.shape:
                factor, at = normal[centred.args[1]]
                is_mean = math.isclose(factor * square.size, total.size)
                same = nodes[at].op == "sum" and nodes[at].attrs == total.attrs
                if is_mean and same and nodes[at].args == centred.args[:1]:
                    edits[total.args[0]] = edit(*centred.args)
    return replace(edited(program, edits), algorithms=program.algorithms) if edits else program
