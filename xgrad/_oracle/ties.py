"""Kinks and ties: where they are, and which derivatives are valid there.

At a tie, a branch node's mask may be any mixture of the tied sides. A backend passes
if one such mixture explains all its tensors together, so the shares of one tie always
total its cotangent.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._dtypes import Array
from .._program.graph import BRANCHES, Node, Program
from .._program.precision import wide_steps
from .._program.primitives import EXACT, compute
from .._program.quantization import boundaries
from .._program.rounding import needs_no_rounding
from .evaluation import Evaluation, Masks, finite, norm

# A nudge only decides ties, so its size need only stand out from float64's rounding.
_NUDGE = 2.0**-20
# A computed value is near a kink if it is within this many times its largest deviation
# in this many probes, which comes to about the budget.
_NEAR, _NEAR_PROBES = 4, 8


def margins(node: Node, operands: list[Array]) -> Array:
    """Return how far each element is from taking the other side."""
    if node.op == "greater":
        return np.asarray(operands[0] - operands[1])
    if node.op == "winner":
        return np.asarray(operands[0] - operands[0].max(-1, keepdims=True))
    return np.diff(np.sort(operands[0]))


def tied(node: Node, close: Array) -> Array:
    """Return which elements of a branch node are in a tie."""
    if node.op == "winner":
        return np.asarray(close & (close.sum(-1, keepdims=True) > 1))
    if node.op == "argsort":  # Marks the places, in sorted order, that tie with the one before.
        return np.concatenate([np.zeros((*close.shape[:-1], 1), bool), close], -1)
    return close


@dataclass(frozen=True, eq=False)
class Ties:
    """The tied elements of each branch node, and the masks as the spec writes them."""

    program: Program
    inputs: Sequence[Array]
    written: Masks
    places: Mapping[int, Array]

    def op(self, index: int) -> str:
        return self.program.nodes[index].op

    @cached_property
    def are_kinks(self) -> bool:
        """Whether every tie is with a constant, as relu's is with 0."""
        varies: list[bool] = []
        for node in self.program.nodes:
            varies.append(node.op == "input" or any(varies[arg] for arg in node.args))
        nodes = (self.program.nodes[index] for index in self.places)
        return all(n.op == "greater" and not all(varies[arg] for arg in n.args) for n in nodes)

    def masks(self, shares: Mapping[int, Array]) -> dict[int, Array]:
        """Return all masks, given a weight for each element of each tie."""
        masks = dict(self.written)
        for index, weights in shares.items():
            place, written = self.places[index], self.written[index]
            if self.op(index) == "argsort":
                rank = np.argsort(np.cumsum(~place, -1) - weights / 2, -1, kind="stable")
                masks[index] = np.take_along_axis(written, rank, -1)
                continue
            if self.op(index) == "winner":
                weights = weights * place
                weights = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
            masks[index] = np.where(place, weights, written)
        return masks

    def following(self, share: float) -> dict[int, Array]:
        """Return the masks in which the first of the tied gets a share of 1, 0 or 0.5."""
        shares = {}
        for index, place in self.places.items():
            if self.op(index) == "greater":
                shares[index] = np.full(place.shape, share)
                continue
            rank = np.arange(place.shape[-1]) / place.shape[-1]
            shares[index] = 1 + (1 - 2 * share) * rank / 2
            if self.op(index) == "winner":
                weights = shares[index] * place
                shares[index] = (weights == weights.max(-1, keepdims=True)).astype(float)
        return self.masks(shares)

    def at_random(self, random: np.random.RandomState) -> dict[int, Array]:
        return self.masks(
            {i: np.asarray(random.random_sample(p.shape)) for i, p in self.places.items()}
        )

    def values(self, masks: Masks) -> list[Array]:
        return self.program.run(
            self.inputs, lambda i, node, xs: masks[i] if i in masks else compute(i, node, xs)
        )

    def along(
        self, direction: Sequence[Array | float], otherwise: bool | None = None
    ) -> dict[int, Array]:
        """Return the masks that hold just beside the inputs, in some direction.

        Unlike a free mixture, they are consistent: where only the spelling has a kink,
        every direction gives the same derivative. A comparison that is still tied, as when a
        far larger term absorbs the step, takes the side ``otherwise``, if that is given.
        """
        masks = dict(self.written)

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            if index in self.places:
                place, value = self.places[index], compute(index, node, operands)
                if node.op == "greater" and otherwise is not None:
                    value = np.where(margins(node, operands) == 0, otherwise, value)
                if node.op == "winner":
                    value = compute(index, node, [np.where(place, operands[0], -np.inf)])
                if node.op == "argsort":
                    sorted_ = np.take_along_axis(operands[0], masks[index].astype(np.intp), -1)
                    rank = np.lexsort((sorted_, np.cumsum(~place, -1)))
                    masks[index] = np.take_along_axis(masks[index], rank, -1)
                else:
                    masks[index] = np.where(place, value, masks[index])
            return masks[index] if index in masks else compute(index, node, operands)

        nudged = [
            x + _NUDGE * scale * d
            for x, scale, d in zip(self.inputs, self.scales, direction, strict=True)
        ]
        self.program.run(nudged, step)
        return masks

    @cached_property
    def scales(self) -> list[Array]:
        return [step_scale(x) for x in self.inputs]

    def downhill(self) -> dict[int, Array]:
        """Return consistent masks in which, mostly, the first of the tied wins."""
        ramps = (np.arange(x.size).reshape(x.shape) / x.size for x in self.inputs)
        return self.along([-1 - k - ramp for k, ramp in enumerate(ramps)])


def step_scale(x: Array) -> Array:
    """Return a natural size for a step in each element."""
    values = finite(x)
    return np.asarray(np.maximum(abs(values), norm(values) / np.sqrt(x.size) or 1.0))


def _computed_branches(program: Program) -> Iterator[int]:
    """Yield the branch nodes whose operands are subject to rounding."""
    exact: list[bool] = []
    for index, node in enumerate(program.nodes):
        given = node.op == "input" or (
            node.op == "constant" and needs_no_rounding(node.attrs["value"])
        )
        exact.append(given or (node.op in EXACT and all(exact[a] for a in node.args)))
        if node.op in BRANCHES and not exact[-1]:
            yield index


def _near(evaluation: Evaluation, branches: set[int], wide: Container[int]) -> dict[int, Array]:
    """Mark the elements of some branch nodes that are within rounding of a tie."""
    program = evaluation.program
    if not branches:
        return {}
    clean: dict[int, Array] = {}
    reach: dict[int, Array] = {}

    def record(index: int, node: Node, operands: list[Array]) -> Array:
        if index in branches:
            clean[index], reach[index] = margins(node, operands), np.zeros(())
        return evaluation.step(index, node, operands)

    def watch(index: int, node: Node, operands: list[Array], value: Array) -> None:
        if index in branches:
            deviation = finite(abs(margins(node, operands) - clean[index])) / evaluation.gain
            if node.op == "winner":  # The maximum's own margin is zero whatever its noise.
                deviation = np.maximum(
                    deviation, evaluation.dtype.roundoff * finite(abs(operands[0]))
                )
            reach[index] = np.maximum(reach[index], deviation)

    program.run(evaluation.inputs, record)
    for number in range(_NEAR_PROBES):
        evaluation.probe(number, watch, wide=wide)
    return {i: tied(program.nodes[i], abs(clean[i]) <= _NEAR * reach[i]) for i in branches}


def near_ties(
    evaluation: Evaluation, written: Masks, exact: Mapping[int, Array], *, stated: bool
) -> Ties | None:
    """Return the ties, if a computed value within rounding of a kink adds to them.

    Unless the precision is ``stated``, a value is quantized as precisely as the reference has
    it. In 16 bits, most values would be within rounding of a boundary.
    """
    program, branches = evaluation.program, set(_computed_branches(evaluation.program))
    jumps = branches & boundaries(program)
    steps = set() if stated else wide_steps(program, jumps)
    near = _near(evaluation, branches - jumps, ()) | _near(evaluation, jumps, steps)
    # Rounding may also move a computed value that is exactly on a boundary, and so an output.
    known = {i: place for i, place in exact.items() if i not in jumps}
    wider = {i: place for i, place in near.items() if (place & ~known.get(i, np.False_)).any()}
    return Ties(program, evaluation.inputs, written, {**exact, **wider}) if wider else None
