"""The verdicts, and what each counts as."""

from __future__ import annotations

from enum import StrEnum


class Verdict(StrEnum):
    """In rising order of gravity."""

    UNSUPPORTED = "unsupported"
    AGREE = "agree"
    SUBGRADIENT = "subgradient"
    INCONCLUSIVE = "inconclusive"
    NONFINITE = "nonfinite"
    OVERFLOW = "overflow"
    IMPRECISE = "imprecise"
    MISMATCH = "mismatch"
    ERROR = "error"
    TIMEOUT = "timeout"
    CRASH = "crash"


SEVERITY: dict[str, int] = {verdict: rank for rank, verdict in enumerate(Verdict)}
PASSES = frozenset({Verdict.AGREE, Verdict.SUBGRADIENT})
WARNINGS = frozenset({Verdict.INCONCLUSIVE, Verdict.NONFINITE, Verdict.OVERFLOW, Verdict.IMPRECISE})
FAILURES = frozenset({Verdict.MISMATCH, Verdict.ERROR, Verdict.TIMEOUT, Verdict.CRASH})
# The message of a derivative whose output is at fault, which is no finding of its own.
AFTER_MALFORMED = "cannot be had from a malformed output"
# How the message starts, in the cases of an op that has given nothing but deaths.
GIVEN_UP = "not run, since the first"
CONCLUSIVE = frozenset(Verdict) - {Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE}
