"""The explanations for a check, whose fresh inputs are made from the given ones."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import DTYPES, Array
from .._explain.explanation import UNKNOWN, explain, remembered
from .._explain.failing_case import FailingCase
from .._oracle.judge import Judgement
from .._oracle.verdicts import Verdict
from .situation import Situation

# Each takes seconds in a large model, where the first few are enough to go on.
_MOST_TENSORS = 4
# Elements in a sample's program.
_MOST_REMEMBERED = 2_000_000
# Below 1, so that probabilities and other bounded inputs stay in their domain.
_SCALES = (0.85, 0.7, 0.95, 0.6, 0.9, 0.8)

Sampler = Callable[[Situation], FailingCase | None]


def _fresh(situation: Situation, sampler: Sampler) -> Iterator[FailingCase]:
    """Shuffled values keep their ties and their range. Some inputs have a structure to keep."""
    random = np.random.RandomState(0)

    def cotangents(outputs: Sequence[Array]) -> list[Array]:
        return [np.where(np.isfinite(y), random.standard_normal(y.shape), 0) for y in outputs]

    shuffle = True
    for scale in _SCALES:
        specimen, inputs = copy.copy(situation.specimen), []
        for x, slot in zip(specimen.inputs, specimen.slots.values(), strict=True):
            inputs.append(np.empty_like(x))
            values = random.permutation(x.ravel()).reshape(x.shape) if shuffle else x
            inputs[-1][...] = DTYPES[slot.dtype].round(scale * values)
        specimen.inputs, failing = inputs, None
        try:
            observed = specimen.run(inputs, cotangents)
            failing = sampler(replace(situation, specimen=specimen, observed=observed))
        except Exception:  # The function does not take these inputs.
            shuffle = False
        if failing and not any(np.isnan(y).any() for y in failing.reference.values):
            yield failing
        else:
            shuffle = False


def explanations(
    situation: Situation, judgements: Sequence[Judgement], sampler: Sampler | None
) -> dict[int, str]:
    """Return the explanation of each of the first tensors whose values are wrong."""
    wrong = [k for k, j in enumerate(judgements) if j.verdict is Verdict.MISMATCH]
    wrong = [k for k in wrong if not np.isnan(judgements[k].error)][:_MOST_TENSORS]
    if not wrong or not sampler or not (failing := sampler(situation)):
        return dict.fromkeys(wrong, UNKNOWN)
    # Large samples are made again for each hypothesis that fits, to hold one at a time.
    large = failing.program.elements > _MOST_REMEMBERED
    shared = remembered(_fresh(situation, sampler))

    def fresh() -> Callable[[], Iterator[FailingCase]]:
        """Each tensor gets copies, whose allowance of work is unspent."""
        return (lambda: _fresh(situation, sampler)) if large else remembered(map(replace, shared()))

    return {k: explain(replace(failing), k, fresh()) for k in wrong}
