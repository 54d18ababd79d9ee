"""Comparing backends with each other."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._modes import COMPOSED, NATIVE, NUMPY
from .._oracle.budget import difference
from .._oracle.evaluation import finite, norm
from .._oracle.judgement import Judgement
from .._oracle.verdicts import PASSES, Verdict
from .replies import TargetJudgements
from .task import Target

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
    return (one.verdict, one.reason, one.details) == (other.verdict, other.reason, other.details)


def _by_tensor(answers: Sequence[TargetJudgements]) -> list[dict[int, TargetJudgements]]:
    """Return, for each target, the answer that has each tensor's values: the native one if any."""
    targets: dict[Target, dict[int, TargetJudgements]] = {answer.target: {} for answer in answers}
    for answer in sorted(answers, key=lambda answer: answer.binding != NATIVE):
        for k, judgement in answer.judgements.items():
            if judgement.comparison:
                targets[answer.target].setdefault(k, answer)
    return [{k: a for k, a in chosen.items() if not a.drew} for chosen in targets.values()]


def _rank(found: tuple[TargetJudgements, TargetJudgements, int, Gap]) -> tuple[int, int, float]:
    a, b, _, apart = found
    composed = [a.binding, b.binding].count(COMPOSED) if apart.verdict == AGREE else 0
    return (AGREE, CONVENTION, DIFFER).index(apart.verdict), composed, apart.excess


def widest_gaps(
    answers: Sequence[TargetJudgements],
) -> Iterator[tuple[TargetJudgements, TargetJudgements, int, Gap]]:
    """Yield each pair of backends with the tensor on which they are furthest apart.

    If they agree and some tensors are composed, it is one of those, so that the row shows it.
    """
    for one, other in itertools.combinations(_by_tensor(answers), 2):
        gaps = [
            (one[k], other[k], k, apart)
            for k in sorted(one.keys() & other.keys())
            if (apart := gap(one[k].judgements[k], other[k].judgements[k]))
        ]
        if gaps:
            yield max(gaps, key=_rank)


def _close(one: Judgement, other: Judgement) -> bool:
    """Say whether two results are near each other, whatever their budgets."""
    assert one.comparison
    assert other.comparison
    a, b = finite(one.comparison.actual), finite(other.comparison.actual)
    return norm(a - b) <= (norm(a) + norm(b)) / 4


def frameworks_that_agree(answers: Sequence[TargetJudgements], k: int) -> list[str]:
    """Return the frameworks, if several agree on a tensor and only the reference differs.

    Composed results follow the spec, so they have no vote.
    """
    voters = {
        a.target.framework.partition("@")[0]: a.judgements[k]
        for a in answers
        if a.target.stock
        and a.binding == NATIVE
        and a.target.backend != NUMPY
        and a.judgements[k].comparison
    }
    unanimous = all(j.verdict is Verdict.MISMATCH for j in voters.values()) and all(
        alike(a, b) and _close(a, b) for a, b in itertools.combinations(voters.values(), 2)
    )
    return list(voters) if unanimous and len(voters) > 1 else []
