"""Faults in a tensor's form rather than in its values. Scripts and grades read these words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._dtypes import Shape, shape_text
from .judge import Judgement
from .verdicts import FAILURES, Verdict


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
