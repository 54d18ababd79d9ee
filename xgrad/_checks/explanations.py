"""The explanations for a check, whose fresh inputs are made from the given ones."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import DTYPES, Array, Dtype, is_exact
from .._explain.explanation import UNKNOWN, Explanation, explain, located, remembered
from .._explain.failing_case import Allowance, FailingCase
from .._explain.observed import by_reason, hidden_nan
from .._observation import Observation
from .._oracle.judgement import Comparison, Judgement
from .._oracle.sliced_reference import SlicedReference
from .._oracle.verdicts import FAILURES, Verdict
from .._status import status
from .function_under_test import Cotangents, FunctionUnderTest, widened

# Explain only this many tensors, since each takes seconds in a large model.
_MOST_TENSORS = 4
# Fresh cases are kept for the next hypothesis only if their programs have fewer elements.
_MOST_REMEMBERED = 10_000_000
# At most 1, so that probabilities and other bounded inputs stay in their domain.
_SCALES = (0.85, 1.0, 0.7, 0.95, 0.6, 0.9)
# A cause is sought in one slice of a large tensor, and must hold in this many others.
_OTHER_SLICES = 3

# Runs the function and its reference on other inputs.
Rerun = Callable[[Sequence[Array], Cotangents], FailingCase]
Fresh = Callable[[], Iterator[FailingCase]]


def _fresh(
    tested: FunctionUnderTest, given: Sequence[Array], rerun: Rerun
) -> Iterator[FailingCase]:
    """Yield cases on shuffled inputs, which keeps their ties and their range.

    If the function does not take those, as where they have a structure, they are only scaled.
    Masks and labels stay as they are.
    """
    random, shuffle = np.random.RandomState(0), True

    def cotangents(outputs: Sequence[Array], dtypes: Sequence[Dtype]) -> list[Array]:
        drawn = (np.where(np.isfinite(y), random.standard_normal(y.shape), 0) for y in outputs)
        return [dtype.round(g) for g, dtype in zip(drawn, dtypes, strict=True)]

    for scale in _SCALES:
        if scale == 1 and not shuffle:
            continue
        inputs = [*map(widened, given)]  # Copies with the same strides.
        for new, x, slot in zip(inputs, given, tested.slots.values(), strict=False):
            values = random.permutation(x.ravel()).reshape(x.shape) if shuffle else x
            new[...] = (
                x if is_exact(x) and len(given) > 1 else DTYPES[slot.dtype].round(scale * values)
            )
        try:
            case = rerun(inputs, cotangents)
        except Exception:
            case = None
        if case and not any(np.isnan(y).any() for y in case.reference.values):
            yield case
        else:
            shuffle = False


def _fresh_cases(tested: FunctionUnderTest, case: FailingCase, rerun: Rerun) -> Fresh:
    size = case.program.elements if case.is_traced else sum(y.size for y in case.reference.values)
    anew = functools.partial(_fresh, tested, case.problem.inputs[: len(tested.inputs)], rerun)
    return anew if size > _MOST_REMEMBERED else remembered(anew())


def _in_slices(case: FailingCase, k: int, arrays: Comparison, fresh: Fresh) -> Explanation:
    """Explain a large tensor. If it is wrong throughout, other slices serve as fresh inputs."""
    reference = case.reference
    assert isinstance(reference, SlicedReference)
    if (place := located(arrays)) is not UNKNOWN and k in reference.split:
        key = reference.slices[0].results[k], reference.slices[-1].results[k]
        if not all((arrays.errors[one] > arrays.budget[one]).any() for one in key):
            return place

    def part(number: int, allowance: Allowance) -> FailingCase:
        keys = reference.slices[number].results
        actual = {j: x[keys[j]] for j, x in case.actual.items() if j in reference.split}
        return FailingCase(reference.part(number), actual, allowance=allowance)

    if k not in reference.split:
        return explain(case, k, fresh)
    first, *rest = np.linspace(0, len(reference.slices) - 1, 1 + _OTHER_SLICES).round().astype(int)
    others = [part(number, Allowance()) for number in dict.fromkeys(rest) if number != first]
    sample = part(first, case.allowance)
    if not all(one.is_wrong(k) for one in (sample, *others)):
        return UNKNOWN
    return explain(sample, k, lambda: iter(others))


def _origin(tested: FunctionUnderTest, case: FailingCase, k: int, arrays: Comparison) -> str:
    """Say which of the function's own ops makes the NaNs or infinities that should not be there."""
    if (~np.isfinite(arrays.actual) & np.isfinite(arrays.expected)).any():
        with contextlib.suppress(Exception):  # Not every function can be watched.
            if op := tested.origin_of_nonfinite(case.problem, k):
                return f"the NaN or infinity first arises in {op}"
    return ""


def explanations(
    tested: FunctionUnderTest,
    case: FailingCase,
    judgements: Sequence[Judgement],
    observation: Observation,
    rerun: Rerun,
) -> dict[int, str]:
    """Return the causes that the judge saw, and explain the first tensors with wrong values."""
    failing = {k: one for k, one in enumerate(judgements) if one.verdict in FAILURES}
    found = {k: text for k, one in failing.items() if (text := by_reason(one, k, observation))}
    wrong = [k for k, one in failing.items() if one.verdict is Verdict.MISMATCH and k not in found]
    wrong = [k for k in wrong if not np.isnan(judgements[k].error)][:_MOST_TENSORS]
    if not wrong or not case.reference.values:
        return found | dict.fromkeys(wrong, UNKNOWN.text)
    names = ", ".join(case.problem.tensors[k] for k in failing)
    status(f"FAILED in {names}; looking for the cause", important=True)
    cases = _fresh_cases(tested, case, rerun)

    def fresh() -> Iterator[FailingCase]:
        return (replace(one, allowance=Allowance()) for one in cases())

    for k in wrong:
        arrays = judgements[k].comparison
        if text := hidden_nan(case.problem, judgements[k]):
            found[k] = text
            continue
        is_sliced = arrays and isinstance(case.reference, SlicedReference)
        cause = (
            _in_slices(case, k, arrays, fresh) if arrays and is_sliced else explain(case, k, fresh)
        )
        if cause is UNKNOWN and arrays:
            origin = _origin(tested, case, k, arrays)
            cause = Explanation(origin) if origin else located(arrays)
        # A wrong output whose cause is known is reason enough for wrong gradients.
        follows = any(j < case.problem.primal <= k and found.get(j) != UNKNOWN.text for j in found)
        found |= {} if cause is UNKNOWN and follows else {k: cause.text}
    return found
