"""Keeping and replaying the random numbers of Python, NumPy and the frameworks."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._errors import UsageError
from .._oracle.evaluation import finite
from ..adapter import Adapter
from .function_under_test import FunctionUnderTest


@contextlib.contextmanager
def frozen(adapters: Iterable[Adapter]) -> Iterator[Callable[[], None]]:
    """Yield a function that rewinds to the present state, and call it at the end."""
    python, numpy = random.getstate(), np.random.get_state()
    others = [adapter.random_state() for adapter in adapters]

    def rewind() -> None:
        random.setstate(python)
        np.random.set_state(numpy)
        for restore in others:
            restore()

    try:
        yield rewind
    finally:
        rewind()


def make_repeatable(tested: FunctionUnderTest, seed: int) -> None:
    """Where rewinding does not replay a framework's random numbers, seed it for each call."""

    def repeats() -> bool:
        one, other = (tested.outputs(tested.inputs) for _ in range(2))
        # Atomic sums on a GPU differ by rounding, and masks by far more.
        return all(
            np.allclose(a, b, 1e-2, 1e-3 * abs(finite(a)).max(), equal_nan=True)
            for a, b in zip(one, other, strict=True)
        )

    if repeats():
        return
    rewind = tested.rewind

    def reseed() -> None:
        rewind()
        tested.adapter.seed(seed % 2**31)

    tested.rewind = reseed
    if not repeats():
        raise UsageError(
            "two calls with the same inputs and random state give different results. If the "
            "function has its own generator or state, reset that inside it."
        )
