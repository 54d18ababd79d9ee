"""What a backend returned or raised in one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ._dtypes import Array
from ._reasons import CRASHES, Reason


@dataclass(frozen=True)
class Failure:
    """Why a call gave no result. After a ``fatal`` one, its worker must restart.

    ``text`` takes the place of the reason's own wording.
    """

    reason: Reason
    details: tuple[str, ...] = ()
    fatal: bool = False
    text: str = ""

    @property
    def message(self) -> str:
        return self.text or self.reason.worded(self.details)

    @property
    def ended_worker(self) -> bool:
        return self.reason in CRASHES or self.reason is Reason.TIMEOUT


@dataclass(frozen=True, eq=False)
class Observed:
    """A tensor, with the dtype and device that the framework says it has."""

    values: Array
    dtype: str
    device: str


# What a call gave for one tensor. A derivative is None if the backward pass did not reach it.
Outcome: TypeAlias = Observed | Failure | None


@dataclass(frozen=True, eq=False)
class ExtraCall:
    """One more call of a user's function, with those ``tensors`` that are not the main call's.

    ``reason`` and ``details`` say which call it was. It had the main call's ``inputs`` and
    ``cotangents`` unless others are given. ``control`` is what those cotangents gave when they
    were contiguous.
    """

    reason: Reason
    tensors: Mapping[int, Outcome]
    details: tuple[str, ...] = ()
    inputs: Sequence[Array] = ()
    cotangents: Sequence[Array] = ()
    control: Mapping[int, Outcome] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """The results of one call. A derivative is None if the backward pass did not reach it.

    ``changed`` names the inputs that were overwritten. Each of the ``seconds`` is one run's
    forward and backward time; the first run is cold. ``reused`` names what else the backward
    pass overwrote: the cotangent or the output. ``broken`` says that one of the ``extra`` calls
    had a fatal failure. Under the vectorising map, ``batches`` has what each batch gave for the
    case, by its description, and the rest repeats the one that gave most. ``indices`` are those
    that a user's function returned after the op's outputs.
    """

    outputs: Sequence[Observed] | Failure
    derivatives: Sequence[Observed | None] | Failure
    changed: Sequence[str] = ()
    seconds: Sequence[tuple[float, float]] = ()
    reused: Sequence[str] = ()
    extra: Sequence[ExtraCall] = ()
    broken: bool = False
    batches: Mapping[str, Observation] = field(default_factory=dict)
    indices: Observed | None = None

    @staticmethod
    def failed(failure: Failure) -> Observation:
        return Observation(failure, failure)

    @property
    def failures(self) -> list[Failure]:
        return [part for part in (self.outputs, self.derivatives) if isinstance(part, Failure)]

    @property
    def fatal(self) -> bool:
        return self.broken or any(failure.fatal for failure in self.failures)

    @property
    def ended_worker(self) -> bool:
        return any(failure.ended_worker for failure in self.failures)

    @property
    def tensors(self) -> list[Observed | None]:
        """The outputs and then the derivatives, as far as there are any."""
        parts = (self.outputs, self.derivatives)
        return [tensor for part in parts if not isinstance(part, Failure) for tensor in part]
