"""Finding the first hypothesis that predicts a wrong tensor, also on fresh inputs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._dtypes import Array
from .._oracle.budget import difference, signed
from .._oracle.evaluation import finite, norm, slope
from .._oracle.judgement import Comparison
from . import (
    arithmetic,
    backward,
    blocks,
    constants,
    conventions,
    formulas,
    masks,
    patterns,
    roundings,
    variances,
)
from .failing_case import FailingCase, Hypotheses, Hypothesis, WorkLimitReached
from .places import place_of

# How many fresh cases a hypothesis is tested on, and how many may be drawn to get them.
_CONFIRMATIONS, _MOST_DRAWS = 3, 6
# A hypothesis must account for all but this share of the error.
_LEFT_OVER = 0.25
# Predicted rounding errors must correlate with the real ones this much, over enough elements to
# rule chance out, and their norms may differ by this factor.
_CORRELATION, _ENOUGH_ELEMENTS, _NORM_FACTOR = 0.4, 256, 1.5
# Each fresh case of a program with more elements costs about a second, so one is enough.
_COSTLY = 4_000_000
# A tensor may be a sum of many terms if an input has this many times its elements.
_MANY_TERMS = 16

T = TypeVar("T")
Fresh = Callable[[], Iterable[FailingCase]]
Source = Callable[[FailingCase, int], Hypotheses]
_OF_DERIVATIVES: tuple[Source, ...] = (
    backward.cotangents,
    backward.conjugates,
    backward.ties,
    backward.overwrites,
    backward.missing_terms,
)
_OF_VALUES = (
    patterns.zeros,
    patterns.tails,
    patterns.factors,
    patterns.moves,
    patterns.copies,
    patterns.clamps,
)
# Where two hypotheses predict the same, the earlier says more about what to change.
_SOURCES: tuple[Source, ...] = (
    patterns.zeros,
    patterns.tails,
    backward.ties,
    backward.cotangents,
    backward.conjugates,
    formulas.gelus,
    formulas.epsilons,
    formulas.ignored_arguments,
    constants.counts,
    arithmetic.float32_constants,
    arithmetic.narrow_products,
    arithmetic.unshifted,
    arithmetic.overflows,
    arithmetic.accumulators,
    blocks.dropped_tails,
    blocks.padded_rows,
    roundings.directions,
    patterns.factors,
    blocks.block_accumulators,
    formulas.misread_arguments,
    patterns.moves,
    constants.paddings,
    masks.masks,
    masks.causal_masks,
    masks.one_sided_padding,
    blocks.neighbours,
    variances.one_pass,
    backward.overwrites,
    arithmetic.narrow_results,
    formulas.floors,
    patterns.clamps,
    backward.missing_terms,
    constants.usual_values,
    constants.fitted,
    formulas.left_out,
    patterns.copies,
)
# For a layer of a ported model. Conventions come before the slips of a kernel's author.
_CONVENTIONS: tuple[Source, ...] = (
    formulas.gelus,
    conventions.activations,
    conventions.momenta,
    conventions.weights,
    conventions.offsets,
    conventions.batch_statistics,
    masks.masks,
    conventions.attention_scales,
    conventions.feature_orders,
    masks.one_sided_padding,
    constants.counts,
    formulas.epsilons,
    constants.usual_values,
)
LAYER_SOURCES = tuple(dict.fromkeys((*_CONVENTIONS, *_SOURCES)))
# What a hypothesis raises where it has no meaning. That must not cost the user the verdict.
_MEANINGLESS = ValueError, IndexError, KeyError, TypeError


@dataclass(frozen=True)
class Explanation:
    """Why a tensor is wrong. ``fault`` is the id and value of the hypothesis, if one held."""

    text: str = ""
    fault: tuple[str, object] | None = None


UNKNOWN = Explanation("the cause is unknown")


def located(comparison: Comparison | None, true: Array | None = None) -> Explanation:
    """Say where the error lies, for lack of its cause. See ``place_of`` for ``true``."""
    place = place_of(comparison, true) if comparison else ""
    return (
        Explanation(f"no usual mistake fits, but the error lies only in {place}")
        if place
        else UNKNOWN
    )


def _accounts_for(predicted: Array, failing: FailingCase, k: int, is_wrong: bool) -> bool:
    """Say whether a prediction is within rounding of a tensor, and far nearer than the truth.

    The second is asked only of a tensor that ``is_wrong``.
    """
    actual, expected = failing.actual[k], failing.expected(k)
    if predicted.shape != actual.shape:
        return False
    residual, error = difference(actual, predicted), difference(actual, expected)
    if not np.isfinite(residual).all():
        return False
    if is_wrong and np.isfinite(error).all() and norm(residual) > _LEFT_OVER * norm(error):
        return False
    # The supposed computation rounds too, in proportion to its own size.
    size, true_size = norm(finite(predicted)), norm(finite(expected))
    sigma = failing.reference.sigma(k) * (max(1, size / true_size) if true_size else 1)
    sigma = np.maximum(sigma, 2 * failing.dtype.roundoff * abs(finite(predicted)))
    sigma = np.maximum(sigma, norm(sigma) / sigma.size**0.5)  # Its errors may lie elsewhere.
    budget = replace(failing.reference.budget(k), values=predicted, sigma=sigma)
    return not budget.fault(signed(residual, actual, predicted))


def _rounds_alike(predicted: Array, failing: FailingCase, k: int) -> bool:
    """Say whether predicted rounding errors have the pattern and the size of the real ones."""
    expected = failing.expected(k)
    if predicted.shape != expected.shape or expected.size < _ENOUGH_ELEMENTS:
        return False
    ours, theirs = (finite(y - expected) for y in (predicted, failing.actual[k]))
    if not norm(theirs) / _NORM_FACTOR < norm(ours) < norm(theirs) * _NORM_FACTOR:
        return False
    # Any fault that shrinks the tensor would share its scale with a sum that stalls.
    ours, theirs = ((e - slope(e, expected) * finite(expected)).ravel() for e in (ours, theirs))
    return bool(np.corrcoef(ours, theirs)[0, 1] > _CORRELATION)


def _holds(hypothesis: Hypothesis, failing: FailingCase, k: int, is_wrong: bool = True) -> bool:
    assert hypothesis.predict
    try:
        predicted = np.asarray(hypothesis.predict(failing))
        alike = hypothesis.rounds and _rounds_alike(predicted, failing, k)
        return alike or _accounts_for(predicted, failing, k, is_wrong)
    except _MEANINGLESS:
        return False


def _fitting(failing: FailingCase, k: int, sources: Sequence[Source]) -> Iterator[Hypothesis]:
    forward_is_right = failing.is_traced and failing.only_derivative_is_wrong(k)
    for source in sources if failing.is_traced else _OF_VALUES:
        if forward_is_right or source not in _OF_DERIVATIVES:
            failing.allowance.start_kind()
            with contextlib.suppress(WorkLimitReached, *_MEANINGLESS):
                yield from (one for one in source(failing, k) if _holds(one, failing, k))


def _is_confirmed(hypothesis: Hypothesis, k: int, fresh: Iterable[FailingCase]) -> bool:
    confirmations = 0
    for one in itertools.islice(fresh, _MOST_DRAWS):
        if one.has(k) and one.is_wrong(k):
            if not _holds(hypothesis, one, k):
                return False
            confirmations += 1
            if confirmations == _CONFIRMATIONS or (
                one.is_traced and one.program.elements > _COSTLY
            ):
                break
        del one  # Before the next is made.
    return bool(confirmations)


def _holds_unevenly(
    hypothesis: Hypothesis, failing: FailingCase, k: int, uneven: Fresh | None
) -> bool:
    """Say whether a hypothesis about a long sum also holds where its terms differ in size.

    Among like terms, losing some is much the same as losing others, or as a factor. Here the
    hypothesis must hold even if the tensor is right, since the lost terms may be small ones.
    """
    largest = max((x.size for x in failing.problem.inputs), default=0)
    if not uneven or hypothesis.rounds or largest < _MANY_TERMS * failing.actual[k].size:
        return True
    return all(_holds(hypothesis, one, k, one.is_wrong(k)) for one in uneven() if one.has(k))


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
    failing: FailingCase,
    k: int,
    fresh: Fresh,
    uneven: Fresh | None = None,
    sources: Sequence[Source] = _SOURCES,
) -> Explanation:
    """Say why a tensor is wrong and what to change, or that the cause is unknown.

    ``fresh`` gives the same function on other inputs, and is read only as far as needed.
    ``uneven`` gives it on inputs whose rows and columns differ in size.
    """
    if not failing.has(k):
        return UNKNOWN
    with np.errstate(all="ignore"), contextlib.suppress(WorkLimitReached):
        for hypothesis in _fitting(failing, k, sources):
            if (
                _is_confirmed(hypothesis, k, fresh())
                and _holds_unevenly(hypothesis, failing, k, uneven)
                and hypothesis.control()
            ):
                return Explanation(hypothesis.text, (hypothesis.id, hypothesis.value))
    return UNKNOWN
