"""The default cases of an op. They depend on its spec alone; the seed picks values."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from .._errors import UsageError
from . import covering
from .case import Case
from .families import GIVEN, VALUE_FAMILIES
from .inputs import Example, InvalidCase
from .pins import Pins
from .registry import catalogue
from .space import Choice, Space
from .spec import Spec
from .stretching import stretched_cases


def default_cases(spec: Spec, pins: Pins | None = None) -> list[Case]:
    """Return the examples, every pair of parameter values, and every input family."""
    pins = pins or Pins()
    space, rows = covered(spec, pins)
    cases = [space.case(space.choice(row)) for row in rows]
    if pins.arrays:
        return _distinct([dataclasses.replace(case, family=GIVEN.name) for case in cases])
    varied = [k for k, factor in enumerate(space.factors) if factor.kind != "size"]
    # Families reuse these few settings, since some frameworks compile each shape.
    settings = [space.choice(row) for row in covering.each_value(rows, varied)]
    examples = [example_case(spec, example) for example in spec.examples if not pins.shapes]
    examples = [case for case in examples if pins.params.items() <= case.params.items()]
    return _distinct(
        [*examples, *cases, *_values(space, settings), *stretched_cases(space, settings)]
    )


def space_of(spec: Spec, pins: Pins) -> Space:
    """Return a space that has a valid case, or raise UsageError with the reason."""
    stock = not pins and catalogue().get(spec.name) is spec
    return Space(spec, pins) if stock else covered(spec, pins)[0]


def backend_of(spec: Spec) -> str:
    """Name the backend that a spec is written in. Trying a case decides among several."""
    if len(spec.formula.candidates) > 1:
        covered(spec, Pins())
    return spec.formula.candidates[0]


def _distinct(cases: Sequence[Case]) -> list[Case]:
    return list({case.id: case for case in cases}.values())


def covered(spec: Spec, pins: Pins) -> tuple[Space, list[covering.Row]]:
    """Return a spec's space and rows that hold every valid pair of levels, or raise UsageError."""
    reasons: list[str] = []
    for solve_params in (False, True):
        space = Space(spec, pins, solve_params=solve_params)

        def valid(row: covering.Row, space: Space = space) -> bool:
            try:
                space.traced(space.choice(row))
            except InvalidCase as error:
                reasons.append(str(error))
                return False
            return True

        if rows := covering.pairwise([len(factor.levels) for factor in space.factors], valid):
            return space, rows
    # A wrong rank may only mean that another form was meant, so prefer any other reason.
    specific = [reason for reason in reasons if "it needs" not in reason] or reasons
    forms = dict.fromkeys(
        ", ".join(f"{name}: {one.shape or 'scalar'}" for name, one in form.items())
        for form in spec.forms
    )
    patterns = "\nIts shapes are " + "\n  or ".join(forms) if pins.shapes else ""
    raise UsageError(f"{spec.name} has no such case: {specific[0]}.{patterns}")


def example_case(spec: Spec, example: Example) -> Case:
    shapes = {
        name: example.shapes.get(name)
        for name in spec.inputs
        if spec.optional(name) or name in example.shapes
    }
    params = {name: spec.defaults.get(name, levels[0]) for name, levels in spec.params.items()}
    space = Space(spec, Pins(shapes, {**params, **example.params}))
    reasons = []
    for form in range(len(spec.forms)):
        try:
            case, _ = space.traced(Choice(form))
        except InvalidCase as error:
            reasons.append(str(error))
        else:
            return dataclasses.replace(
                case, example=example, family=example.family, loss=example.loss
            )
    raise UsageError(f"spec {spec.name}, example {example.name!r}: {'; '.join(reasons)}")


def _values(space: Space, settings: Sequence[Choice]) -> Iterator[Case]:
    """Yield the cases of the families that change values and layouts, not sizes."""
    plain = [space.case(choice) for choice in settings]
    first, *others = plain
    for turn, family in enumerate(VALUE_FAMILIES):
        rest = others if family.crossed or not others else [others[turn % len(others)]]
        for case, everywhere in [(first, False), *((case, True) for case in rest or [first])]:
            if family.layout != "channels_last" or max(map(len, case.shapes.values())) > 3:
                yield case.in_family(family.name, everywhere)
