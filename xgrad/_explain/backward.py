"""Hypotheses about a derivative alone: its cotangents, its ties, its sums and its terms."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from .._dtypes import Array
from .._oracle.traced_reference import TracedReference
from .._program.graph import BRANCHES, Node
from .._program.moves import MOVES, sources
from .editing import nodes_of
from .failing_case import FailingCase, Hypotheses, Hypothesis, matches

_MOST_TERMS = 40


@functools.lru_cache  # All the submissions of a class share their references.
def with_cotangents_of_ones(reference: TracedReference) -> TracedReference:
    ones = [*map(np.ones_like, reference.problem.cotangents)]
    return TracedReference(replace(reference.problem, cotangents=ones), reference.forward)


def cotangents(failing: FailingCase, k: int) -> Hypotheses:
    first, count = len(failing.problem.names), len(failing.problem.cotangents)

    def filled(value: float, places: range, one: FailingCase) -> Array:
        inputs = list(one.problem.arrays)
        for j in places:
            inputs[first + j] = np.full(inputs[first + j].shape, value)
        return one.run(k, inputs=inputs)

    def passes(one: FailingCase) -> bool:
        return matches(with_cotangents_of_ones(one.traced), k, one.actual[k])

    if count:
        text = "the backward pass ignores its cotangent, as if it were all ones; multiply by it"
        yield Hypothesis("cotangent", text, functools.partial(filled, 1, range(count)), passes)
    for j in range(count if count > 1 else 0):
        text = f"the backward pass ignores the cotangent of {failing.tensors[j]}; add its part"
        yield Hypothesis("one_cotangent", text, functools.partial(filled, 0, range(j, j + 1)))


def conjugates(failing: FailingCase, k: int) -> Hypotheses:
    first, problem = len(failing.problem.names), failing.problem

    def conjugated(pairs: Array, tensor: int) -> Array:
        return pairs * [1, -1] if problem.is_complex(tensor) else pairs

    def predict(one: FailingCase) -> Array:
        inputs = list(one.problem.arrays)
        for j in range(len(problem.cotangents)):
            inputs[first + j] = conjugated(inputs[first + j], j)
        return conjugated(one.run(k, inputs=inputs), k)

    if problem.pairs and problem.cotangents:
        text = "the backward pass conjugates the derivative where the framework does not, or the "
        text += "reverse; PyTorch and TensorFlow multiply by its conjugate, and JAX does not"
        yield Hypothesis("conjugate", text, predict)


def ties(failing: FailingCase, k: int) -> Hypotheses:
    def predict(one: FailingCase) -> Array:
        tied: dict[int, Array] = {}

        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if node.op == "winner":
                return np.asarray(operands[0] == operands[0].max(-1, keepdims=True), float)
            if node.op == "greater":
                tied[index] = operands[0] == operands[1]
            if node.op == "where" and index >= one.backward_from and node.args[0] in tied:
                # One of the two sides is zero, and the other is the cotangent.
                mask, a, b = operands
                return np.where(tied[node.args[0]], a + b, np.where(mask, a, b))
            return None

        return one.run(k, override)

    if failing.traced.ties:
        text = f"{failing.subject(k)} counts a tie twice: each tied element gets the whole "
        text += "cotangent; give it to one of them, or share it out"
        yield Hypothesis("tie_twice", text, predict)


def _written(node: Node, values: Array, order: int) -> Array:
    """Return an adjoint in which the last write that is not zero wins, or the first."""
    if node.op == "scatter":
        places = node.attrs["index"]
    else:
        places = sources(Node("windows", (), values.shape, node.attrs), [node.shape]) - 1
    places, values = places.ravel()[::order], values.ravel()[::order]
    result = np.zeros(node.size)
    result[places[values != 0]] = values[values != 0]
    return result.reshape(node.shape)


def overwrites(failing: FailingCase, k: int) -> Hypotheses:
    def predict(order: int, one: FailingCase) -> Array:
        nodes = one.program.nodes

        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if index < one.backward_from:
                return None
            if node.op in ("scatter", "overlap_add"):
                return _written(node, operands[0], order)
            if node.op == "add" and any(nodes[arg].op == "embed" for arg in node.args):
                a, b = operands[::order]
                return np.where(a != 0, a, b)
            return None

        return one.run(k, override)

    if nodes_of(failing.program, "scatter", "overlap_add", "embed"):
        text = f"{failing.subject(k)} overwrites where several results land on one element, as "
        text += "with overlapping windows or repeated indices; add them up"
        for order in (1, -1):
            yield Hypothesis("overwrite", text, functools.partial(predict, order))


def missing_terms(failing: FailingCase, k: int) -> Hypotheses:
    forward = failing.forward

    def predict(index: int, one: FailingCase) -> Array:
        value = one.forward_values(index.__eq__)[index]
        return one.with_edits(k, {index: lambda *_: value})

    idle = {*MOVES, *BRANCHES, "input", "constant", "equal", "cast"}
    computed = [index for index, node in enumerate(forward.nodes) if node.op not in idle]
    # All nodes of a chain lose the same term, and the last has the most complete formula.
    for index in computed[::-1][:_MOST_TERMS]:
        formula = failing.in_words(index)
        text = f"{failing.subject(k)} treats {formula} as a constant; add the missing term, "
        text, op = text + "its derivative", forward.nodes[index].op
        yield Hypothesis("missing_term", text, functools.partial(predict, index), value=op)
