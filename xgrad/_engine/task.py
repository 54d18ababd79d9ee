"""The units of a run: what is computed, and where."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._dtypes import Dtype
from .._modes import Derivative, Mode
from .._specs.case import Case

TaskKey = tuple[str, str, int, str, str]


@dataclass(frozen=True)
class Task:
    """One set of arrays with one reference. ``repeats`` warm calls are timed.

    Those go on for at least ``duration`` seconds. Without ``devices``, it runs on the run's.
    ``functions``, if given, limits the user's functions to these labels, devices and modes.
    """

    case: Case
    dtype: Dtype
    seed: int = 0
    derivative: Derivative = Derivative.REVERSE
    modes: tuple[Mode, ...] = (Mode.EAGER,)
    repeats: int = 0
    duration: float = 0.0
    devices: tuple[str, ...] = ()
    functions: frozenset[tuple[str, str, Mode]] | None = None

    @property
    def op(self) -> str:
        return self.case.spec.name

    @property
    def key(self) -> TaskKey:
        """Its rows' values in the columns ``frames.TASK``."""
        return self.op, self.case.id, self.seed, self.dtype.name, str(self.derivative)

    @property
    def setting(self) -> tuple[str, str, str]:
        """Tasks with one setting share what frameworks compile, so they stay together."""
        return self.op, self.case.shapes_text, self.case.params_text


@dataclass(frozen=True)
class Target:
    """One way to run a task. ``framework`` is the backend that a user's function runs in."""

    backend: str
    framework: str
    version: str = field(compare=False)
    device: str = "cpu"
    mode: Mode = Mode.EAGER
    stock: bool = True
    tf32: bool = False
    threads: int = 1
