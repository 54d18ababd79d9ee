"""One judgement on each tensor, from those on the case at each place of each batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .._oracle.judgement import Judgement
from .._oracle.verdicts import FAILURES, PASSES, SEVERITY, WARNINGS, Verdict


def _rank(judgement: Judgement) -> tuple[bool, bool, int]:
    verdict = judgement.verdict
    return verdict in FAILURES | WARNINGS, verdict in PASSES, SEVERITY[verdict]


def worst_of(judgements: Mapping[str, Judgement]) -> Judgement:
    """Return the most severe judgement. Unless all are alike, it names its batch.

    One that passes says which batch was refused, if any was.
    """
    batch, worst = max(judgements.items(), key=lambda item: _rank(item[1]))
    if all(one.verdict is worst.verdict for one in judgements.values()):
        return worst
    if worst.verdict not in PASSES:
        return replace(worst, notes=(*worst.notes, f"as {batch}"))
    for batch, one in judgements.items():
        if one.verdict is Verdict.UNSUPPORTED:
            return replace(worst, notes=(*worst.notes, f"refused as {batch}: {one.message}"))
    return worst
