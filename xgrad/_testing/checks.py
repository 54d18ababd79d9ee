"""``xgrad.check`` as an assertion, and freezing the random state."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .._checks import frameworks
from .._checks.checking import check
from .._checks.randomness import frozen
from .._run import Run
from . import seeds


def assert_check(fn: Any, /, *inputs: Any, seed: int | None = None, **options: Any) -> Run:
    """Call ``xgrad.check`` with these arguments, and return its run if that passed.

    The seed is by default pytest's ``--xgrad-seed``, or else 0.

    Raises:
        AssertionError: With the printed table, if the run is not ``ok``.
        UsageError: For bad input.
    """
    __tracebackhide__ = True
    run = check(fn, *inputs, seed=seeds.default() if seed is None else seed, **options)
    if not run.ok:
        error = AssertionError(str(run))
        error.add_note(seeds.reminder(seeds.default()) if seed is None else f"The seed was {seed}")
        raise error
    return run


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[Callable[[], None]]:
    """Put the global random state back at the end, and give a function that does so sooner.

    It covers Python, NumPy, and PyTorch, TensorFlow and Keras if they are imported by
    then. JAX has no such state, and MXNet's cannot be read.
    """
    with frozen(map(frameworks.adapter_named, frameworks.imported())) as rewind:
        yield rewind
