"""From the user's choice of ops and options to a list of tasks."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from .._dtypes import FLOAT32, FLOAT64, Dtype
from .._errors import UsageError, choose
from .._modes import Derivative, Mode
from .._specs.case import Case
from .._specs.cases import default_cases
from .._specs.families import FAMILIES
from .._specs.pins import Pins
from .._specs.spec import Spec
from .task import Task

_WARM_CALLS = 5
# Inductor takes seconds for each shape, so compiled mode gets this many settings of an op.
_COMPILED_SETTINGS = 2
# The families that those settings meet: what fusion and reassociation tend to break.
_COMPILED_FAMILIES = ("normal", "large", "ties")


@dataclass(frozen=True, kw_only=True)
class Selection:
    specs: Sequence[Spec]
    pins: Pins = field(default_factory=Pins)
    dtypes: Sequence[Dtype] = (FLOAT64, FLOAT32)
    modes: Sequence[Mode] = (Mode.EAGER,)
    derivatives: Sequence[Derivative] = (Derivative.REVERSE,)
    seeds: Sequence[int] = (0,)
    losses: Sequence[str] = ()
    families: Sequence[str] = ()
    ids: Sequence[str] = ()
    named: bool = True  # Whether each op was asked for, so that none may be left without cases.

    @property
    def ops(self) -> list[str]:
        return [spec.name for spec in self.specs]

    def tasks(self) -> list[Task]:
        pins = self.pins.for_each(self.specs)
        cases = [self._cases(spec, its) for spec, its in zip(self.specs, pins, strict=True)]
        known = [case.id for some in cases for case in some]
        if self.ids:
            ids = {_case_id(text, known) for text in self.ids}
            cases = [[case for case in some if case.id in ids] for some in cases]
        tasks = [task for some in cases for task in self._tasks(some)]
        busy = {task.op for task in tasks}
        idle = [spec.name for spec in self.specs if spec.name not in busy]
        if not tasks or (idle and self.named and not self.ids):
            if all(one.is_complex for one in self.dtypes):
                for spec in (one for one in self.specs if not one.takes_complex):
                    raise UsageError(f"{spec.name} takes no complex inputs")
            given = "; your own arrays have the family given" if self.pins.arrays else ""
            raise UsageError(f"{idle[0]} has no case of that family{given}")
        return tasks

    def _cases(self, spec: Spec, pins: Pins) -> list[Case]:
        cases = default_cases(spec, pins)
        if self.losses:
            varied = (dataclasses.replace(c, loss=loss) for c in cases for loss in self.losses)
            cases = list({case.id: case for case in varied}.values())
        return [case for case in cases if not self.families or case.family in self.families]

    def _tasks(self, cases: Sequence[Case]) -> Iterator[Task]:
        compiled = cases if self.ids or self.families else _worth_compiling(cases)
        for case in cases:
            modes = tuple(m for m in self.modes if m is not Mode.COMPILED or case in compiled)
            # Only a 16-bit count or sum needs an axis that long.
            everywhere = case.family != "longest" or self.ids or self.families
            for seed in self.seeds if modes else ():
                repeats = _WARM_CALLS * (case is cases[0] and seed == self.seeds[0])
                for dtype in (d for d in self.dtypes if (d.half or everywhere) and _suits(case, d)):
                    for derivative in self.derivatives:
                        yield Task(case, dtype, seed, derivative, modes, repeats)


def _suits(case: Case, dtype: Dtype) -> bool:
    """A complex tensor is made from its parts, and so would have no other layout."""
    if not dtype.is_complex:
        if any(map(np.iscomplexobj, case.given.values())):
            raise UsageError("complex inputs need --dtype complex64 or --dtype complex128")
        return True
    is_plain = FAMILIES[case.family].layout == "contiguous" and not case.is_unusual
    return case.spec.takes_complex and is_plain


def _case_id(text: str, known: Sequence[str]) -> str:
    try:
        return choose("case", text, known)
    except UsageError:
        raise UsageError(
            f"there is no case {text!r}. A case's id is in the results, and goes with the "
            "--shape, --param, --loss and --inputs of its run."
        ) from None


def _worth_compiling(cases: Sequence[Case]) -> list[Case]:
    """Return the first case, and the settings that differ most in a few families each."""
    settings: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        if case.family in (*_COMPILED_FAMILIES, "given") and not case.example:
            settings.setdefault((case.shapes_text, case.params_text), []).append(case)
    fullest = sorted(settings.values(), key=len, reverse=True)[:_COMPILED_SETTINGS]
    return [*cases[:1], *(case for setting in fullest for case in setting)]
