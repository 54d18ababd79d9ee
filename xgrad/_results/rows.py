"""The rows of a run's tables. Their fields are the stored columns."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

# The bounds between the levels of a heat map or a histogram, in budgets.
DECADES = (0.01, 0.1, 1.0, 10.0, 1e2, 1e3, 1e4, 1e6)
# The values of the columns ``got`` and ``expected``.
CLASSES = ("nan", "infinite", "zero", "finite")
# In the column ``call``: a spec that is made of other specs is wrong, but none of its calls is.
NO_CALL = "none"


def class_of(value: float) -> str:
    nan, infinite, zero, finite = CLASSES
    return (
        nan if math.isnan(value) else infinite if math.isinf(value) else finite if value else zero
    )


@dataclass(frozen=True)
class Evidence:
    """A discrepancy's worst element, and its errors as levels of ``DECADES``.

    ``heat`` has one digit per cell. A row without values has only its ``rerun`` command.
    A row that was diagnosed is the one ``shown`` for its finding, and may have a ``script``.
    Rows that the fuzzer traced to one cause have the same ``finding``.
    """

    rerun: str
    shape: Sequence[int] = ()
    index: Sequence[int] = ()
    actual: float = math.nan
    expected: float = math.nan
    budget: float = math.nan
    heat: Sequence[str] = ()
    histogram: Sequence[int] = ()
    script: str = ""
    shown: bool = False
    finding: str = ""

    @staticmethod
    def parse(text: str) -> Evidence:
        return Evidence(**json.loads(text)) if text else Evidence("")


@dataclass(frozen=True, kw_only=True)
class Result:
    """One judged tensor. docs/commands.md describes the columns."""

    op: str
    case: str
    example: str
    seed: int
    family: str
    loss: str
    shapes: str
    params: str
    backend: str
    version: str
    device: str
    dtype: str
    mode: str
    derivative: str
    binding: str
    tensor: str
    verdict: str
    known: bool = False
    cause: str = ""
    error: float
    relative: float
    excess: float
    resolution: float
    error_ratio: float = math.nan
    elements: int = 0
    message: str
    explanation: str = ""
    region: str = ""
    reason: str = ""
    detail: str = ""
    got: str = ""
    expected: str = ""
    call: str = ""
    hint: str = ""
    algorithms: str = ""
    layer: str = ""
    layer_type: str = ""
    evidence: Evidence | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Pair:
    """The bindings are those of ``tensor``, and empty in a run stored without them."""

    op: str
    case: str
    seed: int
    dtype: str
    derivative: str
    backend: str
    device: str
    mode: str
    binding: str = ""
    other_backend: str
    other_device: str
    other_mode: str
    other_binding: str = ""
    tensor: str
    verdict: str
    error: float
    excess: float


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Medians of the warm calls, and the whole first call, in seconds.

    ``spread`` is the interquartile range of forward plus backward. The quartiles of every
    round of calls lie from ``low`` to ``high``. ``alone`` says that nothing else was running.
    """

    op: str
    case: str
    example: str = ""
    seed: int
    shapes: str
    params: str
    backend: str
    device: str
    dtype: str
    mode: str
    derivative: str
    binding: str
    verdict: str
    forward: float
    backward: float
    spread: float = math.nan
    low: float = math.nan
    high: float = math.nan
    first: float
    speedup: float = math.nan
    repeats: int
    threads: int = 0
    cpu: str = ""
    alone: bool = False


@dataclass(frozen=True, kw_only=True)
class Change:
    """A tensor, or a timing, that is not as it was ``since`` the baseline or an earlier run.

    One that ``fails`` is a new failure, or was judged then and is not now.
    """

    since: str
    change: str
    fails: bool
    op: str
    case: str
    seed: int
    backend: str
    device: str
    dtype: str
    mode: str
    derivative: str
    binding: str
    tensor: str
    before: str
    after: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Statistic:
    """A tensor of an approximate op. ``histogram`` is its bins' counts, apart by spaces."""

    op: str
    case: str
    seed: int
    backend: str
    device: str
    dtype: str
    mode: str
    derivative: str
    tensor: str
    verdict: str
    median: float
    p95: float
    largest: float
    signs: float
    scale: float
    histogram: str


@dataclass(frozen=True)
class TaskRows:
    """All the rows of one task. It is stored whole or not at all."""

    results: Sequence[Result]
    pairs: Sequence[Pair] = ()
    timings: Sequence[Timing] = ()
    statistics: Sequence[Statistic] = ()
    changes: Sequence[Change] = ()
