"""The cases next to a case: one size, parameter or kind of input apart."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._dtypes import Array, Dtype
from .._errors import UsageError
from .._modes import Derivative, Mode
from .._specs.case import Case
from .._specs.families import FAMILIES, VALUE_FAMILIES
from .._specs.inputs import InvalidCase, Real
from .._specs.shapes import BATCH, names_in
from .._specs.space import Choice, Space
from .rerunner import Rerun

# Small sizes, and those around the blocks of vectorised kernels.
SIZES = (1, 2, 3, 4, 7, 8, 16, 17, 32, 33, 64, 65, 96, 128, 129, 192, 256)
_FEW_SIZES = (1, 2, 4, 33)
_FEW_FAMILIES = ("large", "small", "ties", "negative", "positive", "transposed")
_BATCHES = ((), (1,), (3,), (2, 3))
_SCALES = (1e-3, 0.1, 0.2, 0.5, 0.8, 10.0)
# What a varied case may cost, in elements of its forward program, if its origin costs less.
_AFFORDABLE = 200_000


@dataclass(frozen=True)
class Axes:
    """The ways of running that a region tells apart."""

    dtypes: Sequence[Dtype] = ()
    modes: Sequence[Mode] = ()
    derivatives: Sequence[Derivative] = ()
    devices: Sequence[str] = ()


def sizes_of(case: Case) -> dict[str, Any]:
    """Return the sizes that a case's shapes depend on."""
    form = case.spec.forms[case.form]
    names = names_in(str(form[name].shape) for name in case.shapes)
    return {k: case.names[k] for k in names if k in case.names and k not in case.params}


def choice_of(case: Case) -> Choice:
    spec = case.spec
    absent = frozenset(k for k in spec.inputs if spec.optional(k) and k not in case.shapes)
    sizes = {k: v for k, v in case.names.items() if k not in case.params}
    return Choice(case.form, {k: case.params[k] for k in spec.params}, sizes, absent)


def elements(case: Case) -> int:
    return sum(map(math.prod, case.shapes.values()))


class Variations:
    """Makes reruns that differ from a given one. An invalid one is None."""

    def __init__(self, space: Space, axes: Axes) -> None:
        self.space, self.axes = space, axes
        self.levels = {(factor.kind, factor.name): factor.levels for factor in space.factors}

    def made(self, rerun: Rerun, choice: Choice) -> Rerun | None:
        """Return the rerun with other shapes and parameters, if those are valid."""
        old = rerun.case
        try:
            if elements(self.space.case(choice)) > max(_AFFORDABLE, elements(old)):
                return None
            new, program = self.space.traced(choice, declared=False)
        except (InvalidCase, UsageError):
            return None
        if program.elements > _AFFORDABLE * 10 and elements(new) >= elements(old):
            return None
        same = new.shapes == old.shapes and new.form == old.form
        given = new.given or (old.given if same else {})
        # A structure or a range of indices may depend on the parameters.
        free = {k: v for k, v in given.items() if k in new.given or self.is_free(new, k)}
        kept = {k: getattr(old, k) for k in ("family", "loss", "everywhere", "strength", "plain")}
        return rerun.with_task(case=replace(new, given=free, **kept))

    @staticmethod
    def is_free(case: Case, name: str) -> bool:
        """Say whether any values in its bounds will do for an input."""
        declared = case.declared(name)
        return isinstance(declared, Real) and not declared.transform

    def resized(self, rerun: Rerun, sizes: Mapping[str, Any]) -> Rerun | None:
        choice = choice_of(rerun.case)
        return self.made(rerun, replace(choice, sizes={**choice.sizes, **sizes}))

    def with_params(self, rerun: Rerun, params: Mapping[str, Any]) -> Rerun | None:
        choice = choice_of(rerun.case)
        return self.made(rerun, replace(choice, params={**choice.params, **params}))

    def enlarged(self, rerun: Rerun) -> Rerun | None:
        """Return the rerun with no size below its usual one."""
        usual = self.space.usual
        sizes = {
            k: max(v, usual[k])
            for k, v in sizes_of(rerun.case).items()
            if k in self.space.stretchable and isinstance(v, int) and isinstance(usual[k], int)
        }
        return self.resized(rerun.with_case(given={}), sizes)

    def size_options(self, name: str, size: Any) -> Sequence[Any]:
        if ("size", name) in self.levels:
            return self.levels["size", name]
        if name == BATCH:
            return _BATCHES
        return sorted({*SIZES, size - 1, size + 1, 2 * size - 2} - {0})

    def param_options(self, name: str, value: Any) -> list[Any]:
        levels = list(self.levels.get(("param", name), ()))
        if levels and isinstance(value, tuple) and any(type(v) is int for v in levels):
            levels += [value[::-1], *(v for v in value if v is not None)]
        return levels

    def with_values(self, rerun: Rerun, name: str, values: Array) -> Rerun | None:
        """Return the rerun with an input's values replaced, if they are in its domain."""
        declared, rounded = rerun.case.declared(name), rerun.task.dtype.round(values)
        assert isinstance(declared, Real)
        ends = [end for end in (declared.low, declared.high) if math.isfinite(end)]
        outside = (rounded < declared.low) | (rounded > declared.high)
        if outside.any() or (not declared.closed and any((rounded == end).any() for end in ends)):
            return None
        if ((abs(rounded) == math.inf) & (abs(values) < math.inf)).any():
            return None
        return rerun.with_case(given={**rerun.case.given, name: rounded})

    def is_minor(self, origin: Case, move: str, value: Any) -> bool:
        """Say whether a move is unlikely to matter, to a fault whose smallest case is given."""
        kind, _, name = move.partition(":")
        if kind == "size" and name in self.space.stretchable and name != BATCH:
            return sizes_of(origin).get(name, 1) <= _FEW_SIZES[-2] and value not in _FEW_SIZES
        usual = origin.family == "normal"
        return usual and (kind == "scale" or (kind == "family" and value not in _FEW_FAMILIES))

    def moves(self, rerun: Rerun) -> Iterator[tuple[str, Any]]:
        """Yield what can be changed, as "kind:name", with each value that it can take."""
        case, axes = rerun.case, self.axes
        for name, value in choice_of(case).params.items():
            yield from ((f"param:{name}", v) for v in self.param_options(name, value) if v != value)
        yield from ((f"absent:{name}", None) for kind, name in self.levels if kind == "absent")
        yield from (("form:", k) for k in self.levels["form", ""] if k != case.form)
        yield from (("dtype:", one) for one in axes.dtypes if one != rerun.task.dtype)
        yield from (("derivative:", v) for v in axes.derivatives if v != rerun.task.derivative)
        yield from (("mode:", one) for one in axes.modes if one != rerun.target.mode)
        yield from (("device:", one) for one in axes.devices if one != rerun.target.device)
        if not self.space.pins.arrays:
            families = ("normal", *(family.name for family in VALUE_FAMILIES))
            yield from (("family:", name) for name in families)
            yield from (("scale:", scale) for scale in _SCALES)
        yield from (("loss:", loss) for loss in ("random", "ones") if loss != case.loss)
        for name, size in sizes_of(case).items():
            yield from ((f"size:{name}", v) for v in self.size_options(name, size) if v != size)

    def moved(self, rerun: Rerun, move: str, value: Any) -> Rerun | None:
        kind, _, name = move.partition(":")
        case, choice = rerun.case, choice_of(rerun.case)
        if kind == "param":
            return self.with_params(rerun, {name: value})
        if kind == "size":
            return self.resized(rerun, {name: value})
        if kind == "absent":
            return self.made(rerun, replace(choice, absent=choice.absent ^ {name}))
        if kind == "form":
            return self.made(rerun, replace(choice, form=value))
        if kind == "family":
            loss = FAMILIES[value].loss or case.loss
            return rerun.with_case(family=value, given={}, strength=1.0, loss=loss)
        if kind == "loss":
            return rerun.with_case(loss=value)
        if kind == "scale":
            first = next(iter(case.differentiable), "")
            if not first or not self.is_free(case, first):
                return None
            values = case.arrays(rerun.task.dtype, rerun.task.seed)[first]
            return self.with_values(rerun, first, value * values)
        if kind == "mode":
            return rerun.with_target(mode=value)
        if kind == "device":
            return rerun.with_target(device=value, tf32=rerun.target.tf32 and value != "cpu")
        if kind == "dtype" and not self.space.pins.arrays:  # Its range may be another.
            rerun = rerun.with_case(given={})
        return rerun.with_task(**{kind: value})
