"""The cases that an op is timed on."""

from __future__ import annotations

import dataclasses
import math

from .._errors import UsageError
from .case import Case
from .cases import covered, example_case, spaces_of
from .families import GIVEN
from .inputs import InvalidCase
from .pins import Pins
from .space import Choice, Space
from .spec import Spec

# An op that declares none gets the largest case that can still be judged in seconds.
_SIZES = [size for power in range(3, 20) for size in (2**power, 3 * 2 ** (power - 1))]
_MOST_INPUTS, _MOST_ELEMENTS, _MOST_NODES = 2**19, 2**23, 5_000


def _enlarged(space: Space, choice: Choice) -> Case:
    """Give all the open sizes one value, as large as is affordable."""
    case = space.case(choice)
    for size in _SIZES:
        larger = dataclasses.replace(
            choice, sizes={**choice.sizes, **dict.fromkeys(space.stretchable, size)}
        )
        try:
            if sum(map(math.prod, space.case(larger).shapes.values())) > _MOST_INPUTS:
                break
            candidate, program = space.traced(larger, declared=False)
        except (InvalidCase, UsageError):
            continue
        if program.elements > _MOST_ELEMENTS or len(program.nodes) > _MOST_NODES:
            break
        case = candidate
    return case


def workloads(spec: Spec, pins: Pins) -> list[Case]:
    """Return the spec's own workloads, unless the user gives shapes or it declares none."""
    if spec.workloads and not pins.shapes:
        examples = (
            dataclasses.replace(one, params={**one.params, **pins.params}, loss=spec.loss)
            for one in spec.workloads
        )
        return [example_case(spec, example) for example in examples]
    spec = spaces_of(spec, pins)[0].spec
    defaults = {k: v for k, v in spec.defaults.items() if k in spec.params}
    try:
        space, rows = covered(spec, dataclasses.replace(pins, params={**defaults, **pins.params}))
    except UsageError:  # The defaults do not go with the user's shapes.
        space, rows = covered(spec, pins)
    choice = space.choice(rows[0])
    case = space.case(choice) if pins.shapes else _enlarged(space, choice)
    return [dataclasses.replace(case, family=GIVEN.name) if pins.arrays else case]
