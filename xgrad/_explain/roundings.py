"""Roundings to whole numbers and to narrow floats: their steps, and their direction."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._dtypes import Array
from .._program.graph import Program
from .editing import from_constants, nodes_of, number
from .failing_case import FailingCase, Hypotheses, Hypothesis

_ROUNDINGS = ("floor", "spacing")
_MOST_ROUNDINGS = 3
# A value within this many roundoffs of a whole number may be cut to either side.
_NEAR_WHOLE = 4
_DIRECTIONS: dict[str, Callable[[Any], Any]] = {
    "down": np.floor,
    "up": np.ceil,
    "toward zero": lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
}


def steps_of_roundings(program: Program) -> set[int]:
    """Return the nodes that act only through a rounding, or only on rounded values.

    No hypothesis may change these. Many are the capture's own spelling of one op, and a rounding
    gives the same result for many different changes.
    """
    if not nodes_of(program, *_ROUNDINGS):
        return set()
    fixed, rounded, direct = from_constants(program), set[int](), set(program.outputs)
    # The first operand of these only chooses, or only carries the derivative.
    values = [n.args[1:] if n.op in ("where", "quantize") else n.args for n in program.nodes]
    for index, node in enumerate(program.nodes):
        varying = {arg for arg in values[index] if not fixed[arg]}
        if node.op in _ROUNDINGS or (varying and varying <= rounded):
            rounded.add(index)
    for index in reversed(range(len(program.nodes))):
        if index in direct and program.nodes[index].op not in _ROUNDINGS:
            direct.update(values[index])
    # A value that a cast has rounded is data again, as is a sum of rounded values.
    data = set(nodes_of(program, "quantize", "sum", "matmul"))
    for index in sorted(rounded):
        if program.nodes[index].op not in _ROUNDINGS and not data.isdisjoint(values[index]):
            data.add(index)
    return (rounded - data) | (set(range(len(program.nodes))) - direct)


def _to_nearest(program: Program) -> Iterator[tuple[int, int]]:
    """Yield each choice between ``floor(x) + 1`` and ``floor(x)``, with its ``x``."""
    for index in nodes_of(program, "where"):
        _, above, below = program.nodes[index].args
        up, down = program.nodes[above], program.nodes[below]
        is_next = up.op == "add" and up.args[0] == below and number(program, up.args[1]) == 1
        if is_next and down.op == "floor":
            yield index, down.args[0]


def directions(failing: FailingCase, k: int) -> Hypotheses:
    near = _NEAR_WHOLE * failing.dtype.accumulator.roundoff

    def predict(places: dict[int, int], cut: Callable[[Any], Any], one: FailingCase) -> Array:
        def edit(source: int, nudge: float, _: Any, __: Any, earlier: Any) -> Any:
            return cut(earlier[source] * nudge)

        low, high = (
            one.with_edits(k, {i: functools.partial(edit, x, nudge) for i, x in places.items()})
            for nudge in (1 - near, 1 + near)
        )
        return np.where(abs(low - one.actual[k]) < abs(high - one.actual[k]), low, high)

    found = dict(_to_nearest(failing.forward))
    choices = {
        failing.in_words(source): {index: source}
        for index, source in list(found.items())[:_MOST_ROUNDINGS]
    }
    choices |= {"its values": found} if len(found) > 1 else {}
    for what, places in choices.items() if not failing.only_derivative_is_wrong(k) else ():
        for direction, cut in _DIRECTIONS.items():
            text = f"the function rounds {what} {direction}; round to the nearest value"
            predicted = functools.partial(predict, places, cut)
            yield Hypothesis("rounding_direction", text, predicted, value=direction)
