"""Hypotheses that one number of the formula is another."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._dtypes import FLOAT32, Array
from .._oracle.evaluation import finite, norm, slope
from .._program.graph import Node
from .._program.primitives import compute
from .editing import nodes_of, number, numbers
from .failing_case import FailingCase, Hypotheses, Hypothesis
from .formulas import LARGEST_EPSILON
from .patterns import USUAL_FACTORS
from .roundings import steps_of_roundings

_MOST_CONSTANTS, _FITTING_STEPS = 12, 8
_NUDGE = 1e-6
_EPSILONS = (1e-5, 1e-6, 1e-8, 1e-12, 1e-3, 1e-4, 1e-2)


@dataclass(frozen=True)
class _Use:
    """Some constant nodes of one value, as the nodes from ``start`` on read them."""

    nodes: frozenset[int]
    value: float
    start: int

    def predict(self, k: int, other: float, failing: FailingCase) -> Array:
        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if index < self.start or self.nodes.isdisjoint(node.args):
                return None
            pairs = zip(node.args, operands, strict=True)
            changed = [np.full(x.shape, other) if a in self.nodes else x for a, x in pairs]
            return compute(index, node, changed)

        if any(number(failing.program, index) != self.value for index in self.nodes):
            raise ValueError("the number depends on the inputs")
        return failing.run(k, override)


def _uses(failing: FailingCase, k: int) -> Iterator[_Use]:
    hidden, nodes = steps_of_roundings(failing.program), failing.program.nodes
    read = {arg for i, node in enumerate(nodes) if i not in hidden for arg in node.args}
    found = [
        (i, x) for i, x in numbers(failing.program) if i < failing.backward_from and x and i in read
    ]
    starts = [0, failing.backward_from] if failing.only_derivative_is_wrong(k) else [0]
    for value in list(dict.fromkeys(value for _, value in found))[:_MOST_CONSTANTS]:
        same = [index for index, other in found if other == value]
        groups = [[index] for index in same] if 1 < len(same) <= 4 else []
        for group in (*groups, same):
            yield from (_Use(frozenset(group), value, start) for start in starts)


def counts(failing: FailingCase, k: int) -> Hypotheses:
    nodes, subject = failing.program.nodes, failing.subject(k)
    sums = (nodes[index] for index in nodes_of(failing.program, "sum"))
    lengths = {nodes[node.args[0]].size // node.size for node in sums} - {1}
    for use in _uses(failing, k):
        for n in sorted(lengths):
            for right, wrong in ((n, n - 1), (n - 1, n), (1 / n, 1 / (n - 1))):
                used, wanted = ("n", "n - 1") if wrong == n else ("n - 1", "n")
                if use.value == right != 1:
                    text = f"{subject} divides by {used} where it should be {wanted} (n = {n}); "
                    text += f"divide by {wanted}"
                    predict = functools.partial(use.predict, k, wrong)
                    yield Hypothesis("count", text, predict, value=used)


def usual_values(failing: FailingCase, k: int) -> Hypotheses:
    """Another epsilon or scale. Unlike a fitted number, a usual one can be told in 16 bits."""
    nodes = failing.program.nodes
    for use in _uses(failing, k):
        ops = {node.op for node in nodes if not use.nodes.isdisjoint(node.args)}
        value, others = use.value, dict[float, str]()
        if "add" in ops and 0 < value <= LARGEST_EPSILON:
            # Where zero fits, so do several small ones, and none of them can be named.
            others = {0.0: "a far smaller epsilon, or none,"}
            others |= {one: f"an epsilon of {one:g}" for one in _EPSILONS}
        elif ops & {"multiply", "divide"} and 0 < value < math.inf and value != 1:
            scales = {"its square": value**2, "its root": value**0.5, "its inverse": 1 / value}
            scales |= {f"{name} times that": value * by for name, by in USUAL_FACTORS.items()}
            others = {one: f"{one:.4g}, {name}," for name, one in scales.items()}
        for other, words in others.items():
            if not math.isclose(other, value, rel_tol=0.01):
                text = f"{failing.subject(k)} has {words} where the formula has {value:.4g}"
                predict = functools.partial(use.predict, k, other)
                yield Hypothesis("constant", f"{text}; use {value:.4g}", predict)


def paddings(failing: FailingCase, k: int) -> Hypotheses:
    def override(index: int, node: Node, operands: list[Array]) -> Array | None:
        value = node.attrs["value"] if node.op == "constant" else None
        return None if value is None else np.where(np.isneginf(value), 0, value)

    constants = (failing.program.nodes[index] for index in nodes_of(failing.program, "constant"))
    if any(np.isneginf(node.attrs["value"]).any() for node in constants):
        text = f"{failing.subject(k)} pads or masks with 0, which then counts; use -inf"
        yield Hypothesis("zero_padding", text, lambda one: one.run(k, override))


def _fitted(failing: FailingCase, k: int, use: _Use) -> float | None:
    """Find the value that the tensor implies, by Gauss-Newton steps."""
    value, predicted = use.value, failing.expected(k)
    for _ in range(_FITTING_STEPS):
        residual = finite(failing.actual[k] - predicted)
        response = finite(use.predict(k, value * (1 + _NUDGE), failing) - predicted)
        if not (steps := slope(residual, response)):
            break
        if value == use.value and norm(residual - steps * response) > norm(residual) / 2:
            return None
        value *= 1 + _NUDGE * steps
        if abs(_NUDGE * steps) < failing.dtype.roundoff:
            break
        predicted = use.predict(k, value, failing)
    return value if math.isfinite(value) and value != use.value else None


def fitted(failing: FailingCase, k: int) -> Hypotheses:
    # In 16 bits, or with few elements, too many faults would fit some number.
    if failing.problem.stored_in(k).half or failing.actual[k].size < 4:
        return
    for use in _uses(failing, k):
        if math.isfinite(use.value) and (value := _fitted(failing, k, use)) is not None:
            id, start, right = "constant", failing.subject(k), f"{use.value:.9g}"
            text = f"{start} has {value:.6g} where the formula has {right}; use {right}"
            if abs(value / use.value - 1) <= 2 * FLOAT32.roundoff:
                text = f"{start} rounds the constant {right}, or a multiple of it, to float32 in "
                id, text = "float32_constant", text + "float64; write it as a double"
            yield Hypothesis(id, text, functools.partial(use.predict, k, value))
