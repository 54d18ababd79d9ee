"""The default cases of an op. They depend on its spec alone; the seed picks values."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from .._errors import UsageError
from . import covering
from .case import Case
from .edges import edge_cases
from .families import GIVEN, VALUE_FAMILIES
from .inputs import Example, InvalidCase
from .pins import Pins
from .registry import catalogue
from .shapes import WrongRank, WrongShape
from .space import Choice, Space
from .spec import Spec
from .stretching import stretched_cases

# A shape that does not fit may only mean that another form was meant, so any other reason wins.
_MISFITS: dict[type, int] = {WrongShape: 1, WrongRank: 2}


def default_cases(spec: Spec, pins: Pins | None = None) -> list[Case]:
    """Return the examples, every pair of parameter values, every family, and the variants."""
    main, *others = _fitting(spec, pins or Pins())
    return _distinct([*_all_cases(*main), *(case for one in others for case in _few_cases(*one))])


def _fitting(spec: Spec, pins: Pins) -> list[tuple[Space, list[covering.Row]]]:
    """Cover each declaration that the pins allow. Pinned shapes get only the first."""
    if not pins:
        return [covered(one, pins) for one in spec.declarations]
    found, errors = [], []
    for one in filter(pins.fit, spec.declarations):
        try:
            found.append(covered(one, pins))
        except UsageError as error:
            errors.append(error)
        if found and pins.shapes:
            break
    if found:
        return found
    names = ", ".join([*pins.shapes, *pins.params])
    raise errors[0] if errors else UsageError(f"{spec.name} has no case that sets all of {names}")


def _settings(space: Space, rows: Sequence[covering.Row]) -> list[Choice]:
    """Return a few choices that show every level of all factors but the sizes."""
    varied = [k for k, factor in enumerate(space.factors) if factor.kind != "size"]
    return [space.choice(row) for row in covering.each_value(rows, varied)]


def _few_cases(space: Space, rows: Sequence[covering.Row]) -> Iterator[Case]:
    for case in map(space.case, _settings(space, rows)):
        yield case
        yield from (case.in_family(family, everywhere=True) for family in space.spec.families)


def _all_cases(space: Space, rows: Sequence[covering.Row]) -> list[Case]:
    spec, pins = space.spec, space.pins
    cases = [space.case(space.choice(row)) for row in rows]
    if pins.arrays:
        return [dataclasses.replace(case, family=GIVEN.name) for case in cases]
    # Families reuse these few settings, since some frameworks compile each shape.
    settings = _settings(space, rows)
    examples = [example_case(spec, example) for example in spec.examples if not pins.shapes]
    examples = [case for case in examples if pins.params.items() <= case.params.items()]
    edges = () if pins.shapes else edge_cases(space, [space.choice(row) for row in rows])
    return [*examples, *cases, *_values(space, settings), *stretched_cases(space, settings), *edges]


def spaces_of(spec: Spec, pins: Pins) -> list[Space]:
    """Return the spaces of a spec and its variants that have a valid case, or raise UsageError."""
    if not pins and catalogue().get(spec.name) is spec:
        return [Space(one, pins) for one in spec.declarations]
    return [space for space, _ in _fitting(spec, pins)]


def backend_of(spec: Spec) -> str:
    """Name the backend that a spec is written in. Trying a case decides among several."""
    if len(spec.formula.candidates) > 1:
        covered(spec, Pins())
    return spec.formula.candidates[0]


def _distinct(cases: Sequence[Case]) -> list[Case]:
    return list({case.id: case for case in cases}.values())


def covered(spec: Spec, pins: Pins) -> tuple[Space, list[covering.Row]]:
    """Return a spec's space and rows that hold every valid pair of levels, or raise UsageError."""
    reasons: list[tuple[int, str]] = []
    for solve_params in (False, True):
        space = Space(spec, pins, solve_params=solve_params)

        def valid(row: covering.Row, space: Space = space) -> bool:
            try:
                space.traced(space.choice(row))
            except InvalidCase as error:
                reasons.append((_MISFITS.get(type(error), 0), str(error)))
                return False
            return True

        if rows := covering.pairwise([len(factor.levels) for factor in space.factors], valid):
            return space, rows
    _, reason = min(reasons, key=lambda pair: pair[0])
    forms = dict.fromkeys(
        ", ".join(f"{name}: {one.shape or 'scalar'}" for name, one in form.items())
        for form in spec.forms
    )
    patterns = "\nIts shapes are " + "\n  or ".join(forms) if pins.shapes else ""
    raise UsageError(f"{spec.name} has no such case: {reason}.{patterns}")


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
