"""The units of a run: what is computed, and by whom."""

from __future__ import annotations

from dataclasses import dataclass

from .._dtypes import Dtype
from .._modes import Derivative, Mode
from .._specs.case import Case


@dataclass(frozen=True)
class Task:
    """One set of arrays with one reference. ``repeats`` warm calls are timed."""

    case: Case
    dtype: Dtype
    seed: int = 0
    derivative: Derivative = Derivative.REVERSE
    modes: tuple[Mode, ...] = (Mode.EAGER,)
    repeats: int = 0

    @property
    def op(self) -> str:
        return self.case.spec.name


@dataclass(frozen=True)
class Column:
    """One way to run a task. ``framework`` is the backend that a user's function runs in."""

    backend: str
    framework: str
    version: str
    device: str = "cpu"
    mode: Mode = Mode.EAGER
    stock: bool = True
    tf32: bool = False
