"""Hypotheses that another formula was computed: a neighbour of the right one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .._dtypes import Array
from .._program.graph import Program
from .._program.rewrite import Edit
from .editing import from_constants, nodes_of, number
from .failing_case import FailingCase, Hypotheses, Hypothesis
from .roundings import steps_of_roundings

_CUBIC, _SLOPE = 0.044715, math.sqrt(2 / math.pi)
_QUICK_GELU = 1.702
# An epsilon is small beside what it is added to.
LARGEST_EPSILON = 0.5
_MOST_STEPS = 16
_VERBS = {"add": "add", "subtract": "subtract", "multiply": "multiply by", "divide": "divide by"}
_LOG_FLOORS = (1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-12)


def _edits(k: int, id: str, text: str, edits: Callable[[Program], dict[int, Edit]]) -> Hypothesis:
    return Hypothesis(id, text, lambda one: one.with_edits(k, edits(one.forward)))


def _each(edit: Edit, *ops: str) -> Callable[[Program], dict[int, Edit]]:
    return lambda program: dict.fromkeys(nodes_of(program, *ops), edit)


def _inner(x: Any) -> Any:
    return _SLOPE * (x + _CUBIC * x**3)


def _tanh_gelus(failing: FailingCase) -> dict[int, Edit]:
    """Find each tanh or sigmoid of GELU's cubic, and give the edit that makes it exact."""
    forward, edits = failing.forward, dict[int, Edit]()
    if not any(number(forward, index) == _CUBIC for index in nodes_of(forward, "constant")):
        return edits
    values = failing.forward_values(lambda index: True)
    for index in nodes_of(forward, "tanh", "sigmoid"):
        node = forward.nodes[index]
        scale = 1 if node.op == "tanh" else 2
        for source in range(index):
            x = values[source]
            if x.shape == node.shape and np.allclose(scale * _inner(x), values[node.args[0]]):
                edits[index] = lambda node, _, earlier, at=source, scale=scale: (  # type: ignore[misc]
                    (scale - 1 + special.erf(earlier[at] / math.sqrt(2))) / scale
                )
    return edits


def gelus(failing: FailingCase, k: int) -> Hypotheses:
    subject = failing.subject(k)
    if exact := _tanh_gelus(failing):
        text = f"{subject} uses the other GELU, the exact one with erf; use the tanh form"
        yield _edits(k, "exact_gelu", text, lambda _: exact)
    if not nodes_of(failing.forward, "erf", "erfc"):
        return
    forms: dict[str, Callable[[Any], Any]] = {
        "the tanh approximation": lambda x: np.tanh(_inner(x)),
        f"x * sigmoid({_QUICK_GELU} x)": lambda x: np.tanh(_QUICK_GELU * x / 2),
    }
    for name, form in forms.items():

        def edit(node: Any, operands: list[Any], _: Any, form: Any = form) -> Any:
            erf = form(operands[0] * math.sqrt(2))
            return erf if node.op == "erf" else 1 - erf

        text = f"{subject} uses the other GELU, {name}; use the exact one with erf"
        yield _edits(k, "approximate_gelu", text, _each(edit, "erf", "erfc"))


def _epsilon(program: Program, index: int) -> tuple[int, float] | None:
    """If a node adds a small number to something, return that and the number."""
    node = program.nodes[index]
    for a, b in (node.args, node.args[::-1]) if node.op == "add" else ():
        if 0 < (value := number(program, b) or 0) <= LARGEST_EPSILON:
            return a, value
    return None


def _outside(program: Program) -> dict[int, Edit]:
    edits: dict[int, Edit] = {}
    for index in nodes_of(program, "sqrt", "power"):
        node = program.nodes[index]
        power = 0.5 if node.op == "sqrt" else number(program, node.args[1])
        if power in (0.5, -0.5) and (found := _epsilon(program, node.args[0])):
            edits[index] = lambda n, o, earlier, found=found, power=power: (  # type: ignore[misc]
                (np.sqrt(earlier[found[0]]) + found[1]) ** (2 * power)
            )
    return edits


def _inside(program: Program) -> dict[int, Edit]:
    edits: dict[int, Edit] = {}
    for index in nodes_of(program, "add"):
        if (found := _epsilon(program, index)) and (root := program.nodes[found[0]]).op == "sqrt":
            edits[index] = lambda n, o, earlier, at=root.args[0], eps=found[1]: (  # type: ignore[misc]
                np.sqrt(earlier[at] + eps)
            )
    return edits


def epsilons(failing: FailingCase, k: int) -> Hypotheses:
    subject = failing.subject(k)
    if _outside(failing.forward):
        text = f"{subject} adds epsilon outside the square root; use sqrt(x + eps)"
        yield _edits(k, "epsilon_outside", text, _outside)
    if _inside(failing.forward):
        text = f"{subject} adds epsilon inside the square root; use sqrt(x) + eps"
        yield _edits(k, "epsilon_inside", text, _inside)


def _arguments(failing: FailingCase, k: int, *, default: bool) -> Hypotheses:
    def predict(at: int, one: FailingCase) -> Array:
        return one.run(k, program=one.problem.differentiate(one.variants[at].trace()))

    for at, variant in enumerate(failing.variants):
        if variant.default == default:
            name, given, supposed = variant.name, variant.given, variant.supposed
            text = f"acts as if {name} were {supposed}, not {given}; see how it is passed on"
            if default:
                acts = f"={given} and acts as if it were {supposed}" if supposed else ""
                text = f"ignores {name}{acts}; pass {name} through"
            id = "ignored_argument" if default else "misread_argument"
            text, predicted = f"{failing.subject(k)} {text}", functools.partial(predict, at)
            yield Hypothesis(id, text, predicted, value=name, control=variant.control)


ignored_arguments = functools.partial(_arguments, default=True)
misread_arguments = functools.partial(_arguments, default=False)


def left_out(failing: FailingCase, k: int) -> Hypotheses:
    forward = failing.forward
    fixed, hidden = from_constants(forward), steps_of_roundings(forward)
    steps = [i for i in nodes_of(forward, *_VERBS) if not fixed[i] and i not in hidden]
    for index in () if failing.only_derivative_is_wrong(k) else steps[::-1][:_MOST_STEPS]:
        node = forward.nodes[index]
        for lost in (1, 0) if node.op in ("add", "multiply") and len({*node.args}) > 1 else (1,):

            def edit(node: Any, operands: list[Any], _: Any, kept: int = 1 - lost) -> Any:
                return np.broadcast_to(operands[kept], node.shape)

            text = f"the function does not {_VERBS[node.op]} {failing.in_words(node.args[lost])}"
            found = functools.partial(lambda edits, _: edits, {index: edit})
            yield _edits(k, "left_out", f"{text}; put that step in", found)


def floors(failing: FailingCase, k: int) -> Hypotheses:
    def guarded(guard: Any, floor: float, node: Any, operands: list[Any], _: Any) -> Any:
        return np.log(guard(operands[0], floor))

    logs = set(nodes_of(failing.forward, "log")) - steps_of_roundings(failing.forward)
    for floor in _LOG_FLOORS if logs else ():
        for id, guard, what in (
            ("log_clamp", np.maximum, f"clamps the argument of log at {floor:g}; remove the clamp"),
            ("log_epsilon", np.add, f"adds {floor:g} to the argument of log; remove it"),
        ):
            edit = functools.partial(guarded, guard, floor)
            yield _edits(k, id, f"{failing.subject(k)} {what}", _each(edit, "log"))
