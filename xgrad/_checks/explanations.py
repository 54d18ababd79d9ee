"""The explanations for a check, whose fresh inputs are made from the given ones."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import DTYPES, Array, Dtype, is_exact
from .._explain.explanation import UNKNOWN, Explanation, Fresh, explain, located, remembered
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
# In uneven inputs, some places along each axis of at least this length are scaled by this.
_LONG_AXIS, _SHRINKING = 8, 0.25

# Runs the function and its reference on other inputs.
Rerun = Callable[[Sequence[Array], Cotangents], FailingCase]


def _case_on(
    tested: FunctionUnderTest,
    given: Sequence[Array],
    rerun: Rerun,
    change: Callable[[Array], Array],
    random: np.random.RandomState,
) -> FailingCase | None:
    """Return the case on changed inputs, if it has true values. Masks and labels are kept."""

    def cotangents(outputs: Sequence[Array], dtypes: Sequence[Dtype]) -> list[Array]:
        drawn = (np.where(np.isfinite(y), random.standard_normal(y.shape), 0) for y in outputs)
        return [dtype.round(g) for g, dtype in zip(drawn, dtypes, strict=True)]

    inputs = [*map(widened, given)]  # Copies with the same strides.
    for new, x, slot in zip(inputs, given, tested.slots.values(), strict=False):
        values = change(x)
        new[...] = x if is_exact(x) and len(given) > 1 else DTYPES[slot.dtype].round(values)
    try:
        case = rerun(inputs, cotangents)
    except Exception:
        return None
    return None if any(np.isnan(y).any() for y in case.reference.values) else case


def _shuffled(
    tested: FunctionUnderTest, given: Sequence[Array], rerun: Rerun
) -> Iterator[FailingCase]:
    """Yield cases on shuffled inputs, which keeps their ties and their range.

    If the function does not take those, as where they have a structure, they are only scaled.
    """
    random, shuffle = np.random.RandomState(0), True

    def change(scale: float, x: Array) -> Array:
        return scale * (random.permutation(x.ravel()).reshape(x.shape) if shuffle else x)

    for scale in _SCALES:
        if scale == 1 and not shuffle:
            continue
        if case := _case_on(tested, given, rerun, functools.partial(change, scale), random):
            yield case
        else:
            shuffle = False


def _uneven(
    tested: FunctionUnderTest, given: Sequence[Array], rerun: Rerun
) -> Iterator[FailingCase]:
    """Yield a case in which some rows and columns are smaller: every other, and early ones."""
    random = np.random.RandomState(0)

    def change(x: Array) -> Array:
        for axis, length in enumerate(x.shape):
            if length >= _LONG_AXIS:
                shrunk = np.arange(length) < random.uniform(0, length, length)
                shrunk[-2::-2] = True
                x = x * np.where(shrunk, _SHRINKING, 1).reshape(-1, *[1] * (x.ndim - axis - 1))
        return x

    if case := _case_on(tested, given, rerun, change, random):
        yield case


def _cases(
    draw: Callable[[FunctionUnderTest, Sequence[Array], Rerun], Iterator[FailingCase]],
    tested: FunctionUnderTest,
    case: FailingCase,
    rerun: Rerun,
) -> Fresh:
    """Return a function that gives some fresh cases, each with an allowance of its own."""
    size = case.program.elements if case.is_traced else sum(y.size for y in case.reference.values)
    anew = functools.partial(draw, tested, case.problem.inputs[: len(tested.inputs)], rerun)
    cases = anew if size > _MOST_REMEMBERED else remembered(anew())
    return lambda: (replace(one, allowance=Allowance()) for one in cases())


def _in_slices(case: FailingCase, k: int, arrays: Comparison, uneven: Fresh) -> Explanation:
    """Explain a split tensor. If it is wrong throughout, other slices serve as fresh inputs."""
    reference = case.reference
    assert isinstance(reference, SlicedReference)
    ends = reference.slices[0].results[k], reference.slices[-1].results[k]
    is_partly_right = not all((arrays.errors[key] > arrays.budget[key]).any() for key in ends)
    if is_partly_right and located(arrays) is not UNKNOWN:
        return UNKNOWN
    first, *rest = np.linspace(0, len(reference.slices) - 1, 1 + _OTHER_SLICES).round().astype(int)
    others = [case.part(number) for number in dict.fromkeys(rest) if number != first]
    sample = replace(case.part(first), allowance=case.allowance)
    if not all(one.is_wrong(k) for one in (sample, *others)):
        return UNKNOWN
    return explain(
        sample, k, lambda: others, lambda: (one.part(first) for one in uneven() if one.is_split(k))
    )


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
    fresh, uneven = (_cases(draw, tested, case, rerun) for draw in (_shuffled, _uneven))
    for k in wrong:
        arrays = judgements[k].comparison
        if text := hidden_nan(case.problem, judgements[k]):
            found[k] = text
            continue
        if case.is_split(k):
            cause = _in_slices(case, k, arrays, uneven) if arrays else UNKNOWN
        else:
            cause = explain(case, k, fresh, uneven)
        if cause is UNKNOWN and arrays:
            origin = _origin(tested, case, k, arrays)
            true = case.reference.values[k] if case.has(k) else None
            cause = Explanation(origin) if origin else located(arrays, true)
        # A wrong output whose cause is known is reason enough for wrong gradients.
        follows = any(j < case.problem.primal <= k and found.get(j) != UNKNOWN.text for j in found)
        found |= {} if cause is UNKNOWN and follows else {k: cause.text}
    return found
