"""Finding the first hypothesis that predicts a wrong tensor, also on fresh inputs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._dtypes import Array
from .._oracle.budget import difference, signed
from .._oracle.evaluation import finite, norm
from . import arithmetic, backward, constants, formulas, patterns
from .failing_case import FailingCase, Hypotheses, Hypothesis, WorkLimitReached

# How many fresh cases a hypothesis is tested on, and how many may be drawn to get them.
_CONFIRMATIONS, _MOST_DRAWS = 3, 6
# A hypothesis must account for all but this share of the error.
_LEFT_OVER = 0.25

T = TypeVar("T")
Source = Callable[[FailingCase, int], Hypotheses]
_OF_DERIVATIVES: tuple[Source, ...] = (
    backward.cotangents,
    backward.ties,
    backward.overwrites,
    backward.missing_terms,
)
_OF_VALUES = (patterns.zeros, patterns.tails, patterns.factors, patterns.moves, patterns.clamps)
# Where two hypotheses predict the same, the earlier says more about what to change.
_SOURCES: tuple[Source, ...] = (
    patterns.zeros,
    patterns.tails,
    backward.ties,
    backward.cotangents,
    formulas.gelus,
    formulas.epsilons,
    formulas.ignored_arguments,
    constants.counts,
    arithmetic.float32_constants,
    arithmetic.narrow_products,
    arithmetic.accumulators,
    arithmetic.unshifted,
    patterns.factors,
    formulas.misread_arguments,
    patterns.moves,
    constants.paddings,
    formulas.masks,
    backward.overwrites,
    arithmetic.narrow_results,
    formulas.floors,
    patterns.clamps,
    backward.missing_terms,
    constants.fitted,
)


@dataclass(frozen=True)
class Explanation:
    """Why a tensor is wrong. ``fault`` is the id and value of the hypothesis, if one held."""

    text: str = ""
    fault: tuple[str, object] | None = None


UNKNOWN = Explanation("the cause is unknown")


def _accounts_for(predicted: Array, failing: FailingCase, k: int) -> bool:
    """Say whether a prediction is within rounding of a tensor, where the truth is not."""
    actual, expected = failing.actual[k], failing.expected(k)
    if predicted.shape != actual.shape:
        return False
    residual, error = difference(actual, predicted), difference(actual, expected)
    if not np.isfinite(residual).all():
        return False
    if np.isfinite(error).all() and norm(residual) > _LEFT_OVER * norm(error):
        return False
    # The supposed computation rounds too, in proportion to its own size.
    size, true_size = norm(finite(predicted)), norm(finite(expected))
    sigma = failing.reference.sigma(k) * (max(1, size / true_size) if true_size else 1)
    sigma = np.maximum(sigma, 2 * failing.dtype.roundoff * abs(finite(predicted)))
    sigma = np.maximum(sigma, norm(sigma) / sigma.size**0.5)  # Its errors may lie elsewhere.
    budget = replace(failing.reference.budget(k), values=predicted, sigma=sigma)
    return not budget.fault(signed(residual, actual, predicted))


def _holds(hypothesis: Hypothesis, failing: FailingCase, k: int) -> bool:
    assert hypothesis.predict
    try:
        return _accounts_for(np.asarray(hypothesis.predict(failing)), failing, k)
    except (ValueError, IndexError, KeyError, TypeError):  # It has no meaning for this case.
        return False


def _fitting(failing: FailingCase, k: int) -> Iterator[Hypothesis]:
    forward_is_right = failing.only_derivative_is_wrong(k)
    for source in _SOURCES if failing.is_traced else _OF_VALUES:
        if forward_is_right or source not in _OF_DERIVATIVES:
            with contextlib.suppress(WorkLimitReached):
                yield from (one for one in source(failing, k) if _holds(one, failing, k))


def _is_confirmed(hypothesis: Hypothesis, k: int, fresh: Iterable[FailingCase]) -> bool:
    confirmations = 0
    for one in itertools.islice(fresh, _MOST_DRAWS):
        if one.has(k) and one.is_wrong(k):
            if not _holds(hypothesis, one, k):
                return False
            if (confirmations := confirmations + 1) == _CONFIRMATIONS:
                break
        del one  # Before the next is made.
    return bool(confirmations)


def remembered(cases: Iterator[T]) -> Callable[[], Iterator[T]]:
    """Return a function that gives the same cases at each call, and makes each only once."""
    drawn: list[T] = []

    def again() -> Iterator[T]:
        yield from drawn.copy()
        for one in cases:
            drawn.append(one)
            yield one

    return again


def explain(
    failing: FailingCase, k: int, fresh: Callable[[], Iterable[FailingCase]]
) -> Explanation:
    """Say why a tensor is wrong and what to change, or that the cause is unknown.

    ``fresh`` gives the same function on other inputs, and is read only as far as needed.
    """
    if not failing.has(k):
        return UNKNOWN
    with np.errstate(all="ignore"), contextlib.suppress(WorkLimitReached):
        for hypothesis in _fitting(failing, k):
            if _is_confirmed(hypothesis, k, fresh()) and hypothesis.control():
                return Explanation(hypothesis.text, (hypothesis.id, hypothesis.value))
    return UNKNOWN
