"""The shapes and parameters that a spec allows, under the user's pins."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _expressions as expressions
from .._dtypes import FLOAT32, Array, Shape
from .._errors import UsageError, describe
from .._limits import INTERMEDIATE_ELEMENTS, check_size
from .._modes import NUMPY
from .._program.graph import Program
from .._program.trace import culprit, trace
from .._program.traced import Untraceable
from . import shapes
from .case import Case
from .inputs import Index, InvalidCase, Mask, Real, require
from .pins import Pins
from .spec import Spec

# Sizes for the names that a spec leaves open. They differ, so that swapped axes show.
_USUAL_SIZES = (4, 7, 3, 5, 2, 6)
# The shape of an input that is all batch: enough for vector lanes and a remainder.
_ELEMENTWISE = (6, 11)


@dataclass(frozen=True)
class Choice:
    """One level of every factor. ``sizes`` may also stretch sizes that are not listed."""

    form: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Factor:
    """One thing that cases vary: the form, a parameter, a size, or an input's absence."""

    kind: str
    name: str
    levels: Sequence[Any]


class Space:
    """The factors of a spec's cases, and the case for each choice of their levels.

    With ``solve_params``, parameters in the patterns follow from pinned shapes.
    """

    def __init__(self, spec: Spec, pins: Pins, *, solve_params: bool = False) -> None:
        self.spec, self.pins = spec, pins
        names = shapes.names_in(str(one.shape) for form in spec.forms for one in form.values())
        self._solved = [
            k for k in names if solve_params and k in spec.params and k not in pins.params
        ]
        open_names = [k for k in names if k not in spec.params]
        listed = {k: v for k, v in spec.sizes.items() if not isinstance(v, int)}
        self.stretchable = [k for k in open_names if k not in listed]
        self.usual: dict[str, Any] = dict(zip(open_names, itertools.cycle(_USUAL_SIZES)))
        if any(next(iter(form.values())).shape == shapes.BATCH for form in spec.forms):
            self.usual[shapes.BATCH] = _ELEMENTWISE
        self.usual |= {k: v if isinstance(v, int) else v[0] for k, v in spec.sizes.items()}
        # Arrays for all required inputs are a whole call: the others are left out.
        whole = bool(pins.arrays) and all(k in pins.arrays or spec.optional(k) for k in spec.inputs)
        optional = [k for k in spec.inputs if spec.optional(k) and k not in pins.shapes]
        self._left_out = {k for k, v in pins.shapes.items() if v is None}
        self._left_out.update(optional if whole else ())
        # Added parameters that keep their defaults are no factors, and so move no case.
        self._idle = {k: v for k, v in spec.added.items() if spec.params.get(k) == (v,)}
        self.factors = [
            Factor("form", "", range(len(spec.forms))),
            *(
                Factor("param", k, v)
                for k, v in spec.params.items()
                if k not in {*pins.params, *self._solved, *self._idle}
            ),
            *(Factor("absent", k, (False, True)) for k in optional if not whole),
            *(Factor("size", k, v) for k, v in listed.items()),
        ]

    def choice(self, row: Sequence[int]) -> Choice:
        def of(kind: str) -> dict[str, Any]:
            return {
                f.name: f.levels[k]
                for f, k in zip(self.factors, row, strict=True)
                if f.kind == kind
            }

        absent = frozenset(name for name, gone in of("absent").items() if gone)
        return Choice(of("form")[""], of("param"), of("size"), absent)

    def case(self, choice: Choice) -> Case:
        """Return a choice's case, or raise InvalidCase if the patterns forbid it."""
        spec, pins, form = self.spec, self.pins, self.spec.forms[choice.form]
        params = {**self._idle, **choice.params, **pins.params}
        pinned: dict[str, Shape] = {k: v for k, v in pins.shapes.items() if v is not None}
        pinned |= {k: params[k] for k in spec.shape_params if k in params}
        for name in self._left_out:
            require(spec.optional(name), f"{name} is not optional")
        for name in pinned:
            require(name in form, f"{name} does not go with the other shapes")
        given = {k: (str(form[k].shape), shape) for k, shape in pinned.items()}
        defaults = {**self.usual, **{k: spec.params[k][0] for k in self._solved}, **choice.sizes}
        names = shapes.match(given, params, defaults)
        least = 0 if any(choice.sizes.get(name) == 0 for name in spec.empty) else 1
        filled = {
            k: pinned[k] if k in pinned else shapes.fill(str(v.shape), names, least)
            for k, v in form.items()
        }
        params |= {k: names[k] for k in self._solved} | {
            k: filled.get(k) for k in spec.shape_params
        }
        present = [
            k for k in spec.inputs if k in form and k not in {*choice.absent, *self._left_out}
        ]
        for name in present:
            check_size(name, filled[name])
        case = Case(
            spec,
            choice.form,
            {name: filled[name] for name in present},
            {name: params[name] for name in spec.signature.parameters if name in params},
            names,
            loss=spec.loss,
        )
        given_arrays = {k: _fitted(case, k, v) for k, v in pins.arrays.items()}
        return dataclasses.replace(case, given=given_arrays)

    def traced(self, choice: Choice, *, declared: bool = True) -> tuple[Case, Program]:
        """Return a choice's case and program, or raise InvalidCase.

        If the spec fails on a choice that it ``declared`` itself, the spec is at fault.
        """
        try:
            case = self.case(choice)
            if [*self.spec.formula.candidates] == [NUMPY]:
                program = trace(self.spec.function, case.arguments(case.outline()))
            else:  # A framework runs the function, and so needs values.
                arguments = case.arguments(case.arrays(FLOAT32, 0))
                program = self.spec.formula.record(arguments, FLOAT32).program
        except (InvalidCase, UsageError):
            raise
        except Untraceable as error:
            raise UsageError(f"spec {self.spec.name}: {error}\n  at {culprit(error)}") from None
        except Exception as error:
            if self.pins or not declared:
                raise InvalidCase(describe(error)) from None
            raise UsageError(
                f"spec {self.spec.name} fails on a case that it declares: {describe(error)}\n"
                f"  at {culprit(error)}\n"
                "If that case is not valid, say so in the spec with xgrad.require."
            ) from None
        if all(map(all, case.shapes.values())):
            require(all(map(all, program.output_shapes)), "the output would be empty")
        largest = max(node.size for node in program.nodes)
        if largest > INTERMEDIATE_ELEMENTS:
            raise (UsageError if declared else InvalidCase)(
                f"{self.spec.name} needs an array of {largest:,} elements with {case.shapes_text}; "
                f"the limit is {INTERMEDIATE_ELEMENTS:,}"
            )
        return case, program


def _fitted(case: Case, name: str, array: Array) -> Array:
    """Check a user's array against its declaration."""
    declared = case.declared(name)
    if declared.validate:
        declared.validate(array, {**case.names, **case.params})
    if isinstance(declared, Mask):
        require(array.dtype.kind == "b", f"{name} must be boolean, not {array.dtype}")
        return array
    if isinstance(declared, Index):
        require(array.dtype.kind in "iu", f"{name} must hold integers, not {array.dtype}")
        low, below, also = (
            expressions.evaluate(str(v), {**case.names, **case.params})
            for v in (declared.low, declared.below, declared.also)
        )
        inside = (array >= low) & (array < below) | (array == also)
        require(inside.all(), f"{name} must lie from {low} to {below - 1}")
        return array.astype(np.int64)
    assert isinstance(declared, Real)
    if np.iscomplexobj(array):
        require(case.spec.takes_complex, f"{name} is complex, and this op takes real numbers")
        return array.astype(np.complex128)
    outside = (array < declared.low) | (array > declared.high)
    require(not outside.any(), f"{name} must lie between {declared.low} and {declared.high}")
    return array.astype(np.float64)
