"""The verdicts, and what each counts as."""

from __future__ import annotations

from enum import StrEnum


class Verdict(StrEnum):
    """The verdicts, from the least severe to the most."""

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
CONCLUSIVE = frozenset(Verdict) - {Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE}
