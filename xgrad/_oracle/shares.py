"""Fitting the shares and the orders of ties to a backend that follows no common convention."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._dtypes import Array
from .._program.derivatives import pull_back
from .._program.graph import Builder, Node
from .._program.primitives import compute
from .._program.rewrite import without_holding
from .._program.traced import placeholder
from .evaluation import finite
from .ties import Ties

_MOST_ITERATIONS, _MOST_STARTS = 100, 6
# Weighted errors up to the margin cost nothing. Larger ones are capped, so that none overflows.
_MARGIN, _LARGEST_ERROR = 0.5, 1e30
_LEAST_WEIGHT = 1e-9  # Keeps the weights of a tie from all being zero.


def _order(ties: Ties, unsorting: int, actual: Mapping[int, Array]) -> Array:
    """Tied elements share out the cotangents of their places. Give the largest to those whose
    gradients lack the most without them."""
    program, sort = ties.program, ties.program.nodes[unsorting].args[1]
    place, written = ties.places[sort], ties.written[sort].astype(np.intp)
    cotangents: list[Array] = []

    def step(index: int, node: Node, operands: list[Array]) -> Array:
        if index == unsorting:
            cotangents.append(operands[0])
            operands = [np.where(place | np.roll(place, -1, -1), 0, operands[0]), operands[1]]
        return ties.written[index] if index in ties.written else compute(index, node, operands)

    without, builder = program.run(ties.inputs, step), Builder(program)
    outputs = [program.outputs[k] for k in actual]
    residuals = [placeholder(builder, program.nodes[i].shape) for i in outputs]
    (slope,) = pull_back(builder, outputs, residuals, [unsorting])
    (lacking,) = builder.finish([slope.index], prune=False).run(
        [*ties.inputs, *(finite(x - without[k]) for k, x in actual.items())], step
    )
    groups, order = np.cumsum(~place, -1), np.empty(written.shape)
    by_lack = np.lexsort((np.take_along_axis(lacking, written, -1), groups))
    elements = np.take_along_axis(written, by_lack, -1)
    np.put_along_axis(order, np.lexsort((cotangents[0], groups)), elements, -1)
    return order


def fit_orders(ties: Ties, actual: Mapping[int, Array]) -> dict[int, Array]:
    """Return, for each differentiated sort, the order of its ties that the tensors suggest."""
    return {
        node.args[1]: _order(ties, index, actual)
        for index, node in enumerate(ties.program.nodes)
        if node.op == "permute" and node.attrs["inverse"] and node.args[1] in ties.places
    }


def fit_shares(
    ties: Ties, actual: Mapping[int, Array], weights: Mapping[int, Array]
) -> tuple[dict[int, Array], bool]:
    """Return the masks nearest to explaining some tensors, and whether that is final.

    It minimises the weighted squared error, and stops once no element's exceeds 1. A
    failure is final only if it can be proved.
    """
    from scipy.optimize import Bounds, minimize

    program = ties.program
    fitted = [index for index in ties.places if ties.op(index) != "argsort"]
    if not fitted:
        return dict(ties.written), False
    builder = Builder(without_holding(program))  # A share moves held values too.
    outputs = [program.outputs[k] for k in actual]
    residuals = [placeholder(builder, program.nodes[i].shape) for i in outputs]
    slopes = pull_back(builder, outputs, residuals, fitted)
    backward = builder.finish([s.index for s in slopes], prune=False)
    ends = np.cumsum([ties.places[index].sum() for index in fitted])

    def unpack(vector: Array) -> dict[int, Array]:
        shares = {index: np.zeros(ties.places[index].shape) for index in fitted}
        for index, part in zip(fitted, np.split(vector, ends[:-1]), strict=True):
            shares[index][ties.places[index]] = part
        return shares

    def excesses(masks: Mapping[int, Array], beyond: float) -> tuple[list[Array], list[Array]]:
        """Return the weighted errors past a margin, and their half square's slope in each mask."""
        values = ties.values(masks)
        errors = (finite((values[k] - actual[k]) * weights[k]) for k in actual)
        excess = [np.sign(e) * np.clip(abs(e) - beyond, 0, _LARGEST_ERROR) for e in errors]
        gradients = backward.run(
            [*ties.inputs, *(e * weights[k] for e, k in zip(excess, actual, strict=True))],
            lambda i, node, xs: masks[i] if i in masks else compute(i, node, xs),
        )
        return excess, [*map(finite, gradients)]

    worst = np.inf

    def objective(vector: Array) -> tuple[float, Array]:
        nonlocal worst
        shares = unpack(vector)
        masks = ties.masks(shares)
        errors, gradients = excesses(masks, _MARGIN)
        worst = _MARGIN + max(abs(error).max() for error in errors)
        parts = []
        for index, gradient in zip(fitted, gradients, strict=True):
            if ties.op(index) == "winner":  # Through the division by the tie's total.
                total = np.maximum(shares[index].sum(-1, keepdims=True), _LEAST_WEIGHT)
                gradient = (gradient - (gradient * masks[index]).sum(-1, keepdims=True)) / total
            parts.append(gradient[ties.places[index]])
        loss = sum(float(np.sum(error * error)) for error in errors) / 2
        return loss, np.concatenate(parts).astype(np.float64)

    def stop_when_explained(_: Any) -> None:
        if worst <= 1:
            raise StopIteration

    def infeasible(masks: Mapping[int, Array]) -> bool:
        """Say whether no shares can fit: even the best move of every tie leaves an error.

        The values are linear in one node's shares, so this is Farkas's certificate.
        """
        errors, gradients = excesses(masks, 1)
        gain = 0.0
        for index, gradient in zip(fitted, gradients, strict=True):
            place = ties.places[index]
            best = np.minimum(gradient, 0)
            if ties.op(index) == "winner":
                best = np.where(place, gradient, np.inf).min(-1, keepdims=True) * masks[index]
            gain += float((gradient * masks[index] - best)[place].sum())
        return sum(float(np.sum(error * error)) for error in errors) > gain

    vector = np.full(ends[-1], 0.5)
    for _ in range(_MOST_STARTS):
        with np.errstate(all="ignore"):
            found = minimize(  # type: ignore[call-overload]
                objective,
                vector,
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(_LEAST_WEIGHT, 1),
                callback=stop_when_explained,
                options={"maxiter": _MOST_ITERATIONS, "maxcor": 5, "ftol": 1e-6},
            )
            masks = ties.masks(unpack(found.x))
            if worst <= 1 or infeasible(masks):
                return masks, len(fitted) == len(ties.places)
        # The search stalls where all of a tie's weights are near zero, so scale them up again.
        shares = np.concatenate([masks[index][ties.places[index]] for index in fitted])
        vector = np.clip(shares, _LEAST_WEIGHT, 1).astype(np.float64)
    return masks, False
