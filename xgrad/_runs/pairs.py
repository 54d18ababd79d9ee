"""Backend against backend."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._modes import NATIVE, NUMPY
from .._oracle.budget import difference
from .._oracle.evaluation import finite, norm
from .._oracle.judge import Judgement
from .._oracle.verdicts import PASSES, Verdict
from .answers import Answer

AGREE, CONVENTION, DIFFER = "agree", "convention", "differ"
_MATTERS_OF_CONVENTION = PASSES | {Verdict.NONFINITE}


@dataclass(frozen=True)
class Gap:
    """How far two backends are apart. ``excess`` is in units of both their budgets."""

    verdict: str
    error: float
    excess: float


def gap(one: Judgement, other: Judgement) -> Gap | None:
    """Return None unless both have values, and the case can tell right from wrong."""
    a, b, verdicts = one.comparison, other.comparison, {one.verdict, other.verdict}
    if not a or not b or Verdict.INCONCLUSIVE in verdicts:
        return None
    with np.errstate(all="ignore"):
        errors = difference(a.actual, b.actual)
        excess = float((errors / (a.budget + b.budget)).max())
    verdict = AGREE if excess <= 1 else CONVENTION if verdicts <= _MATTERS_OF_CONVENTION else DIFFER
    return Gap(verdict, float(errors.max()), excess)


def alike(one: Judgement, other: Judgement) -> bool:
    """Say whether two backends did the same, rightly or wrongly."""
    if apart := gap(one, other):
        return apart.verdict == AGREE
    return (one.verdict, one.message) == (other.verdict, other.message)


def _with_values(answers: Sequence[Answer]) -> list[Answer]:
    """Return one answer per column: of a native and a composed one, the fuller."""
    by_size = sorted(answers, key=lambda a: -sum(bool(j.comparison) for j in a.judgements.values()))
    fullest = {answer.column: answer for answer in reversed(by_size)}
    return [answer for answer in answers if fullest[answer.column] is answer and not answer.drew]


def widest_gaps(answers: Sequence[Answer]) -> Iterator[tuple[Answer, Answer, int, Gap]]:
    """Yield each pair of backends with the tensor on which they are furthest apart."""
    for a, b in itertools.combinations(_with_values(answers), 2):
        gaps = {k: g for k, j in a.judgements.items() if (g := gap(j, b.judgements[k]))}
        if gaps:
            k = max(gaps, key=lambda k: (gaps[k].verdict == DIFFER, gaps[k].excess))
            yield a, b, k, gaps[k]


def _close(one: Judgement, other: Judgement) -> bool:
    """A huge true value has a budget in which any two small results lie."""
    assert one.comparison
    assert other.comparison
    a, b = finite(one.comparison.actual), finite(other.comparison.actual)
    return norm(a - b) <= (norm(a) + norm(b)) / 4


def outvoted(answers: Sequence[Answer], k: int) -> list[str]:
    """Return the frameworks, if several agree on a tensor and only the reference differs.

    Composed results follow the spec, so they have no vote.
    """
    voters = {
        a.column.framework.partition("@")[0]: a.judgements[k]
        for a in answers
        if a.column.stock
        and a.binding == NATIVE
        and a.column.backend != NUMPY
        and a.judgements[k].comparison
    }
    unanimous = all(j.verdict is Verdict.MISMATCH for j in voters.values()) and all(
        alike(a, b) and _close(a, b) for a, b in itertools.combinations(voters.values(), 2)
    )
    return list(voters) if unanimous and len(voters) > 1 else []
