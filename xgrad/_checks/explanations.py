"""The explanations for a check, whose fresh inputs are made from the given ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import DTYPES, Array, Dtype
from .._explain.explanation import UNKNOWN, explain, remembered
from .._explain.failing_case import FailingCase
from .._oracle.judgement import Judgement
from .._oracle.verdicts import Verdict
from .function_under_test import Cotangents, FunctionUnderTest

# Explain only this many tensors, since each takes seconds in a large model.
_MOST_TENSORS = 4
# Fresh cases are kept for the next hypothesis only if their programs have fewer elements.
_MOST_REMEMBERED = 2_000_000
# Below 1, so that probabilities and other bounded inputs stay in their domain.
_SCALES = (0.85, 0.7, 0.95, 0.6, 0.9, 0.8)

# Runs the function and its reference on other inputs.
Rerun = Callable[[Sequence[Array], Cotangents], FailingCase]


def _fresh(tested: FunctionUnderTest, rerun: Rerun) -> Iterator[FailingCase]:
    """Yield cases on shuffled inputs, which keeps their ties and their range.

    If the function does not take those, as where they have a structure, they are only scaled.
    """
    random, shuffle = np.random.RandomState(0), True

    def cotangents(outputs: Sequence[Array], dtypes: Sequence[Dtype]) -> list[Array]:
        drawn = (np.where(np.isfinite(y), random.standard_normal(y.shape), 0) for y in outputs)
        return [dtype.round(g) for g, dtype in zip(drawn, dtypes, strict=True)]

    for scale in _SCALES:
        inputs = [np.empty_like(x) for x in tested.inputs]
        for new, x, slot in zip(inputs, tested.inputs, tested.slots.values(), strict=True):
            values = random.permutation(x.ravel()).reshape(x.shape) if shuffle else x
            new[...] = DTYPES[slot.dtype].round(scale * values)
        try:
            case = rerun(inputs, cotangents)
        except Exception:
            case = None
        if case and not any(np.isnan(y).any() for y in case.reference.values):
            yield case
        else:
            shuffle = False


def explanations(
    tested: FunctionUnderTest, case: FailingCase, judgements: Sequence[Judgement], rerun: Rerun
) -> dict[int, str]:
    """Return the explanation of each of the first tensors whose values are wrong."""
    wrong = [k for k, one in enumerate(judgements) if one.verdict is Verdict.MISMATCH]
    wrong = [k for k in wrong if not np.isnan(judgements[k].error)][:_MOST_TENSORS]
    if not wrong or not case.reference.values:
        return dict.fromkeys(wrong, UNKNOWN.text)
    size = case.program.elements if case.is_traced else sum(y.size for y in case.reference.values)
    shared = remembered(_fresh(tested, rerun))

    def fresh() -> Callable[[], Iterator[FailingCase]]:
        """Give each tensor copies of the cases, whose allowance of work is unspent."""
        if size > _MOST_REMEMBERED:
            return lambda: _fresh(tested, rerun)
        return remembered(map(replace, shared()))

    return {k: explain(replace(case), k, fresh()).text for k in wrong}
