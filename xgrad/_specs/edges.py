"""The families of inputs without elements or without axes, for the specs that ask for them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from .._dtypes import FLOAT64, is_real
from .._errors import UsageError
from .._program.graph import Program
from .._program.primitives import compute
from .case import Case
from .inputs import InvalidCase
from .pins import Pins
from .space import Choice, Space


def _valid(space: Space, choices: Sequence[Choice]) -> Iterator[tuple[Case, Program]]:
    for choice in choices:
        try:
            yield space.traced(choice, declared=False)
        except (InvalidCase, UsageError):
            continue


def _has_true_values(case: Case, program: Program) -> bool:
    """Frameworks may differ on the mean of nothing, and the log-sum of nothing has no tangent."""
    reals = [x for x in case.arguments(case.arrays(FLOAT64, 0)).values() if is_real(x)]
    with np.errstate(all="ignore"):
        return all(np.isfinite(y).all() for y in program.run(reals, compute))


def _empty(space: Space, choices: Sequence[Choice], name: str) -> list[Case]:
    """Return a case whose output is empty too, and one that reduces the axis, if there are such."""
    emptied = [dataclasses.replace(one, sizes={**one.sizes, name: 0}) for one in choices]
    found: dict[bool, Case] = {}
    for case, program in _valid(space, emptied):
        reduces = all(program.output_shapes[0])
        is_new = reduces not in found and not all(map(all, case.shapes.values()))
        if is_new and _has_true_values(case, program):
            found[reduces] = case
    return list(found.values())


def _scalar(space: Space, choices: Sequence[Choice]) -> list[Case]:
    spec = space.spec
    shapes = {name: None if spec.optional(name) else () for name in spec.inputs}
    found = _valid(Space(spec, Pins(shapes, space.pins.params)), choices)
    return next(([case] for case, _ in found), [])


def edge_cases(space: Space, choices: Sequence[Choice]) -> Iterator[Case]:
    for name in space.spec.empty:
        yield from (case.in_family("empty", False) for case in _empty(space, choices, name))
    if space.spec.scalar:
        yield from (case.in_family("scalar", False) for case in _scalar(space, choices))
