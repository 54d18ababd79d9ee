"""Faults in a tensor's form rather than in its values. Scripts and grades read these words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._dtypes import Shape, shape_text
from .judge import Judgement
from .verdicts import FAILURES, Verdict

# With fewer elements in its inputs and outputs, a function has no reason to run out of memory.
_MANY_ELEMENTS = 2**20


def out_of_memory(message: str, elements: int, *, stock: bool) -> Judgement:
    """A user's function that runs out of memory on a small case is at fault."""
    if stock or elements >= _MANY_ELEMENTS:
        return Judgement(Verdict.INCONCLUSIVE, f"out of memory: {message}")
    return Judgement(Verdict.ERROR, f"runs out of memory on a small case: {message}")


def wrong_shape(got: Shape, wanted: Shape) -> Judgement:
    return Judgement(Verdict.MISMATCH, f"has shape {shape_text(got)}, not {shape_text(wanted)}")


def wrong_dtype(got: str, wanted: str) -> Judgement:
    return Judgement(Verdict.MISMATCH, f"has dtype {got}, not {wanted}")


def overwritten(inputs: Sequence[str]) -> Judgement:
    return Judgement(Verdict.MISMATCH, f"overwrites its input {', '.join(inputs)}")


def absent(as_zeros: Judgement) -> Judgement:
    """A derivative that is not there is right if the true one is zero."""
    failed = as_zeros.verdict in FAILURES
    return replace(as_zeros, message=f"is missing: {as_zeros.message}") if failed else as_zeros
