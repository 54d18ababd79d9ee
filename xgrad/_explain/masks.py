"""Hypotheses about masks and padding: left out, added, or off by one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._dtypes import MASK_FILL, Array
from .._program.graph import Node
from .editing import from_constants, nodes_of, recomputed
from .failing_case import FailingCase, Hypotheses, Hypothesis

_MOST_MASKS = 4


def _masks(failing: FailingCase) -> Iterator[tuple[int, int, Array]]:
    """Yield each node that applies a fixed mask, which operand that is, and the mask."""
    nodes, fixed = failing.forward.nodes, from_constants(failing.forward)
    uses = [
        (index, position)
        for index in nodes_of(failing.forward, "where", "add")
        for position, arg in enumerate(nodes[index].args[: 1 if nodes[index].op == "where" else 2])
        if fixed[arg] and nodes[arg].size > 1 and not fixed[index]
    ]
    wanted = {nodes[index].args[position] for index, position in uses}
    values = failing.forward_values(wanted.__contains__) if uses else {}
    for index, position in uses:
        mask = values[nodes[index].args[position]]
        if nodes[index].op == "where" or mask.min() <= MASK_FILL:
            yield index, position, mask


def _shifted(values: Array, step: int, axis: int) -> Array:
    """Move by one place, and repeat the edge."""
    length = values.shape[axis]
    return np.take(values, np.clip(np.arange(length) - step, 0, length - 1), axis)


def masks(failing: FailingCase, k: int) -> Hypotheses:
    subject, nodes, fixed = (
        failing.subject(k),
        failing.forward.nodes,
        from_constants(failing.forward),
    )

    def using(index: int, position: int, mask: Array, id: str, text: str) -> Hypothesis:
        def edit(node: Node, operands: list[Any], _: Any) -> Any:
            return recomputed(node, [*operands[:position], mask, *operands[position + 1 :]])

        return Hypothesis(id, f"{subject} {text}", lambda one: one.with_edits(k, {index: edit}))

    for index, position, mask in itertools.islice(_masks(failing), _MOST_MASKS):
        node, using_mask = nodes[index], functools.partial(using, index, position)
        fills = [fixed[arg] for arg in node.args[1:]] if node.op == "where" else [False, True]
        if any(fills):
            keeps = float(node.op == "where" and not fills[0])
            text = "leaves out the mask; apply it there too"
            yield using_mask(np.full(mask.shape, keeps), "no_mask", text)
        for step, side in ((1, "later"), (-1, "earlier")):
            text = f"has the mask off by one: its edge lies one place {side} along the last axis; "
            yield using_mask(_shifted(mask, step, -1), "mask_off_by_one", text + "look at < and <=")
            if mask.shape[-1] > 1:  # The first or last row may then have nothing left.
                moved = _shifted(mask, step, -1)
                edge = 0 if step > 0 else -1
                moved[..., edge] = _shifted(mask, -step, -2)[..., edge] if mask.ndim > 1 else 0
                yield using_mask(moved, "mask_off_by_one", text + "look at < and <=")


def causal_masks(failing: FailingCase, k: int) -> Hypotheses:
    """The function, or its backward pass alone, masks attention where the reference does not."""
    backward = failing.only_derivative_is_wrong(k)
    program = failing.program if backward else failing.forward

    def in_forward(at: int, one: FailingCase) -> Array:
        mask = np.tril(np.ones(program.nodes[at].shape[-2:]))
        return one.with_edits(k, {at: lambda node, xs, _: recomputed(node, xs) * mask})

    def in_backward(at: int, one: FailingCase) -> Array:
        shape, weights = program.nodes[at].shape, {at}
        for index, node in enumerate(program.nodes[: one.backward_from]):
            if node.op in ("reshape", "cast", "divide", "broadcast") and node.args[0] in weights:
                weights.add(index)
        mask = np.tril(np.ones(shape))

        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if node.op == "mirror":  # Kernels take no derivative through the maximum.
                return np.zeros(node.shape)
            for position, arg in enumerate(node.args if index >= one.backward_from else ()):
                if arg in weights:
                    operands[position] = operands[position] * mask.reshape(operands[position].shape)
            return None

        return one.run(k, override)

    for index in nodes_of(program, "exp")[:_MOST_MASKS] if nodes_of(program, "matmul") else ():
        if len(shape := program.nodes[index].shape) > 1 and min(shape[-2:]) > 1:
            text = f"{failing.subject(k)} applies a causal mask that the reference does not have"
            predict = functools.partial(in_backward if backward else in_forward, index)
            yield Hypothesis("causal_mask", f"{text}; pass the flag on to it", predict)


def one_sided_padding(failing: FailingCase, k: int) -> Hypotheses:
    """A convolution or a pooling reads its input as if that were shifted."""
    problem, expected = failing.problem, failing.expected(k)
    windowed = nodes_of(failing.forward, "windows", "take", "opaque")
    if k >= problem.primal or not windowed or not problem.inputs:
        return
    if (x := problem.inputs[0]).ndim != expected.ndim or x.ndim < 3:
        return

    def predict(axes: tuple[int, ...], step: int, one: FailingCase) -> Array:
        moved = one.problem.inputs[0]
        for axis in axes:
            moved = _shifted(moved, step, axis)
            np.moveaxis(moved, axis, 0)[0 if step > 0 else -1] = 0
        found = np.array(one.run(k, inputs=[moved, *one.problem.arrays[1:]]))
        for axis in axes:  # What was shifted out is still read at that edge, so it says nothing.
            edge = -1 if step > 0 else 0
            np.moveaxis(found, axis, 0)[edge] = np.moveaxis(one.actual[k], axis, 0)[edge]
        return found

    # Channels come first or last.
    groups = [tuple(range(2, x.ndim)), tuple(range(1, x.ndim - 1))]
    for axes in dict.fromkeys([*groups, *((axis,) for axis in range(1, x.ndim))]):
        for step, side in (
            ((1, "more"), (-1, "less")) if min(expected.shape[a] for a in axes) > 2 else ()
        ):
            where = f"ax{'i' if len(axes) == 1 else 'e'}s {' and '.join(map(str, axes))}"
            text = f"the function pads one {side} at the start of {where} than the reference does; "
            text += 'an uneven "same" padding puts the extra one at the end'
            yield Hypothesis("padding_side", text, functools.partial(predict, axes, step))
