"""Hypotheses about kernels that work in blocks and rows: tails, neighbours and running sums."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .._dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, Dtype
from .._program.graph import Node
from .._program.primitives import compute
from .._program.rewrite import multiples
from .editing import from_constants, in_words, longest_sums, nodes_of, recomputed, terms_of
from .failing_case import FailingCase, Hypotheses, Hypothesis

_BLOCKS = tuple(2**power for power in range(3, 13))
_MOST_SUMS = 4
# A sum with fewer blocks loses too little to be told from other rounding.
_FEWEST_BLOCKS = 8


def _start(failing: FailingCase, k: int) -> int:
    return failing.backward_from if failing.only_derivative_is_wrong(k) else 0


def _first_terms(node: Node, shape: tuple[int, ...], kept: int) -> Array:
    """Return the mask that keeps only the first terms of each sum, for its first operand."""
    axes = node.attrs["axes"] if node.op == "sum" else (len(shape) - 1,)
    lengths = [length if axis in axes else 1 for axis, length in enumerate(shape)]
    return (np.arange(math.prod(lengths)) < kept).reshape(lengths)


def dropped_tails(failing: FailingCase, k: int) -> Hypotheses:
    start = _start(failing, k)
    program = failing.program if start else failing.forward

    def predict(at: int, kept: int, one: FailingCase) -> Array:
        def cut(node: Node, operands: list[Any]) -> list[Any]:
            return [operands[0] * _first_terms(node, operands[0].shape, kept), *operands[1:]]

        if not start:
            return one.with_edits(k, {at: lambda node, xs, _: recomputed(node, cut(node, xs))})
        return one.run(k, lambda i, node, xs: compute(i, node, cut(node, xs)) if i == at else None)

    for index in longest_sums(program, start, _MOST_SUMS):
        count, formula = (
            terms_of(program, index),
            in_words(program, index, failing.problem.names, 2),
        )
        # A loop may round its number of blocks down, or stop one block or one term early.
        lost = {1: 0} | {count % size or size: size for size in _BLOCKS if size < count}
        for number, size in lost.items() if count > 1 else ():
            what = f"{number:,} of the {count:,} terms" if number > 1 else f"of the {count:,} terms"
            block = f", past the last whole block of {size} or fewer" if count % (size or 1) else ""
            text = f"{failing.subject(k)} leaves out the last {what} of {formula}{block}; "
            predicted = functools.partial(predict, index, count - number)
            yield Hypothesis("tail_terms", text + "sum over all of them", predicted)


def padded_rows(failing: FailingCase, k: int) -> Hypotheses:
    """A softmax's row is filled up to whole blocks with zeros, of which each adds exp(0)."""
    forward, normal = failing.forward, multiples(failing.forward)

    def predict(at: int, shift: int, share: float, one: FailingCase) -> Array:
        def padded(node: Node, operands: list[Any], earlier: Any) -> Any:
            return recomputed(node, [operands[0] + share * np.exp(-earlier[shift])])

        return one.with_edits(k, {at: padded})

    for index in nodes_of(forward, "sum"):
        terms = forward.nodes[normal[forward.nodes[index].args[0]].of]
        shifted = forward.nodes[normal[terms.args[0]].of] if terms.op == "exp" else terms
        if terms.op != "exp" or shifted.op != "subtract":
            continue
        count = terms_of(forward, index)
        for length in sorted({count + -count % size for size in _BLOCKS} - {count}):
            text = f"the function pads a row of {count:,} to {length:,} with 0, which then counts "
            predicted = functools.partial(predict, index, shifted.args[1], length / count - 1)
            yield Hypothesis("zero_padding", text + "in the sum of exp; pad with -inf", predicted)


def neighbours(failing: FailingCase, k: int) -> Hypotheses:
    forward, fixed = failing.forward, from_constants(failing.forward)
    rows = [
        i for i in nodes_of(forward, "sum", "max") if forward.nodes[i].size > 1 and not fixed[i]
    ]

    def predict(at: int, order: Array, one: FailingCase) -> Array:
        def moved(node: Node, operands: list[Any], _: Any) -> Any:
            return recomputed(node, operands).ravel()[order].reshape(node.shape)

        return one.with_edits(k, {at: moved})

    for index in rows[:_MOST_SUMS]:
        own = np.arange(forward.nodes[index].size)
        orders = {
            "the last row takes {} from the row before it": np.minimum(own, own[-2]),
            "the first row takes {} from the row after it": np.maximum(own, 1),
            "every row takes {} from the first row": 0 * own,
        }
        for step, side in ((1, "before"), (-1, "after")):
            words = f"each row takes {{}} from the row {side} it"
            yield from (
                Hypothesis(
                    "neighbour",
                    words.format(failing.in_words(index)) + "; look at the row's offset",
                    functools.partial(predict, index, order),
                )
                for order in (np.roll(own, step), np.clip(own - step, 0, own[-1]))
            )
        for words, order in orders.items():
            text = words.format(failing.in_words(index)) + "; look at the row's offset"
            yield Hypothesis("neighbour", text, functools.partial(predict, index, order))


def _in_blocks(node: Node, operands: list[Array], size: int, dtype: Dtype) -> Array:
    """Sum each block exactly, and round the running sum after each."""
    total = np.zeros(node.shape)
    if node.op == "matmul":
        a, b = operands
        for at in range(0, a.shape[-1], size):
            total = dtype.round(total + a[..., at : at + size] @ b[..., at : at + size, :])
        return total
    axes = node.attrs["axes"]
    terms = np.moveaxis(operands[0], axes, range(-len(axes), 0)).reshape(*node.shape, -1)
    for at in range(0, terms.shape[-1], size):
        total = dtype.round(total + terms[..., at : at + size].sum(-1))
    return total


def block_accumulators(failing: FailingCase, k: int) -> Hypotheses:
    dtype, start = failing.dtype, _start(failing, k)
    narrow = [dtype] if dtype.half else [FLOAT16, BFLOAT16] if dtype is FLOAT32 else [FLOAT32]
    cotangents = failing.problem.cotangents

    def predict(at: int, size: int, held: Dtype, late: bool, one: FailingCase) -> Array:
        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if index != at:
                return None
            one.allowance.spend(4 * node.size * terms_of(one.program, at) // size)
            return _in_blocks(node, operands, size, held)

        if not late:
            return one.run(k, override)
        (g,) = one.problem.cotangents
        return float(g.item()) * one.run(
            k, override, inputs=[*one.problem.inputs, np.ones(g.shape)]
        )

    # A fused loss sums its gradients in the forward pass, and applies the cotangent later.
    is_loss = k >= failing.problem.primal and [g.size for g in cotangents] == [1]
    for index in longest_sums(failing.program, start, 2):
        count = terms_of(failing.program, index)
        formula = in_words(failing.program, index, failing.problem.names, 2)
        for size in (size for size in _BLOCKS if count >= _FEWEST_BLOCKS * size):
            for held in narrow:
                text = f"{failing.subject(k)} rounds the running sum of {formula} to "
                text += f"{held.name} after each block of {size} terms; keep it in "
                text += dtype.accumulator.name
                for late in (True, False) if is_loss else (False,):
                    predicted = functools.partial(predict, index, size, held, late)
                    yield Hypothesis("accumulator", text, predicted, rounds=True)
