"""Finding the valid derivative that is nearest to what a backend gave at its ties."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._dtypes import Array
from .._reasons import Reason
from .budget import ENOUGH_ELEMENTS, MISMATCH_FACTOR, difference, signed
from .dependence import AMBIGUOUS
from .evaluation import PROBES, Evaluation, finite, norm, slope
from .reference import TieResolution
from .shares import fit_orders, fit_shares
from .ties import Ties

if TYPE_CHECKING:
    from .traced_reference import TracedReference

# Fitted shares are found by iteration, to this part of what the ties can move.
_FIT_PRECISION = 1e-3
# The fit goes on until every element is within this many sigmas.
_FIT_SIGMAS = 2
# A mixture moves every tied element, but an order may leave one where it was.
_RANDOM_MIXTURES, _RANDOM_ORDERS = 2, 16
# Directions are tried until this many in a row show no further kink.
_FRUITLESS_DIRECTIONS = 4
# The share that each usual convention gives to the first of the tied.
_SHARES = {Reason.TIE_FIRST: 1.0, Reason.TIE_LAST: 0.0, Reason.TIE_EVEN: 0.5}


class Subgradients:
    """The valid derivatives at some ties. One instance serves every backend."""

    def __init__(self, reference: TracedReference, ties: Ties) -> None:
        self._reference, self._ties = reference, ties
        self._near = ties is not reference.ties
        self._conventions = {
            reason: reference.under(ties.following(share)) for reason, share in _SHARES.items()
        }
        self._conventions[Reason.TIE_AS_WRITTEN] = reference.under(ties.written)
        random = np.random.RandomState(0)
        sorts = any(ties.op(index) == "argsort" for index in ties.places)
        count = _RANDOM_ORDERS if sorts else _RANDOM_MIXTURES
        runs = itertools.chain(
            (evaluation.values for evaluation in self._conventions.values()),
            (ties.values(ties.at_random(random)) for _ in range(count)),
        )
        moved = range(0 if self._near else reference.problem.primal, len(reference.values))
        spans: dict[int, Array] = {k: np.zeros(()) for k in moved}
        for run in runs:
            spans = {
                k: np.maximum(spans[k], finite(abs(run[k] - reference.values[k]))) for k in moved
            }
        # An element that may have any value says nothing about how the ties were broken.
        excused = {
            k: (reference.nonfinite_marks[k] == AMBIGUOUS) | reference.overflowed(k) for k in moved
        }
        self._spans = {
            k: np.where((span > reference.sigma(k)) & ~excused[k], span, 0)
            for k, span in spans.items()
        }

    def resolve(self, actual: Mapping[int, Array], *, freely: bool = False) -> TieResolution | None:
        """Return the nearest valid way to break the ties, or None if no tie moves these tensors.

        With ``freely``, kinks that cancel in the function may take their sides independently.
        """
        reference = self._reference
        actual = {k: x for k, x in actual.items() if k in self._spans and self._spans[k].any()}
        if not actual:
            return None
        reason = min(
            self._conventions, key=lambda reason: self._distance(self._conventions[reason], actual)
        )
        chosen, slack, final = self._conventions[reason], 0.0, True
        orders: dict[int, Array] = {}
        if not self._fits(chosen, actual):
            if not (actual := {k: x for k, x in actual.items() if not self._is_scaled(k, x)}):
                return None
            orders = fit_orders(self._ties, actual)
            ties = replace(self._ties, written={**self._ties.written, **orders})
            # Within each element's budget is not enough: the errors' norm is judged too.
            weights = {
                k: (self._spans[k] > 0)
                / (_FIT_PRECISION * self._spans[k] + _FIT_SIGMAS * self._sigma(chosen, k))
                for k in actual
            }
            masks, final = fit_shares(ties, actual, weights)
            reason, chosen, slack = (
                Reason.TIE_OTHER,
                reference.under(masks),
                _FIT_PRECISION,
            )
        free = {k: self._spans[k] > 0 for k in actual}
        if not (self._near or freely):
            free = self._at_true_kinks(chosen, free)
        if orders:  # Random orders miss some of what a large tie can move.
            moved = self._ties.values({**reference.evaluation.masks, **orders})
            free = {k: free[k] | (abs(moved[k] - reference.values[k]) > 0) for k in actual}
        sigmas = {k: np.maximum(self._sigma(chosen, k), slack * self._spans[k] / 2) for k in actual}
        return TieResolution(
            reason,
            self._near,
            self._ties.are_kinks,
            {k: np.where(free[k], chosen.values[k], reference.values[k]) for k in actual},
            {k: np.where(free[k], sigmas[k], reference.sigma(k)) for k in actual},
            {k: free[k] & (not final) for k in actual},
        )

    def _is_scaled(self, k: int, actual: Array) -> bool:
        """Say whether an output is a wrong multiple of the true one.

        Rounding would not decide many ties so, though a fit of their shares may.
        """
        budget = self._reference.budget(k)
        if k >= self._reference.problem.primal or len(np.unique(budget.values)) < ENOUGH_ELEMENTS:
            return False
        errors = finite(actual - budget.values)
        rest = errors - slope(errors, budget.values) * finite(budget.values)
        return bool(budget.fault(errors)) and budget.covers(rest)

    def _sigma(self, chosen: Evaluation, k: int) -> Array:
        own = self._reference.floored(k, chosen.spread(PROBES)[k], chosen.values[k])
        return np.maximum(own, self._reference.sigma(k))

    def _distance(self, candidate: Evaluation, actual: Mapping[int, Array]) -> float:
        gaps = (difference(x, candidate.values[k]) / self._spans[k] for k, x in actual.items())
        return math.hypot(*(norm(finite(gap)) for gap in gaps))

    def _fits(self, chosen: Evaluation, actual: Mapping[int, Array]) -> bool:
        def fits(k: int, x: Array) -> bool:
            values, sigma = chosen.values[k], self._sigma(chosen, k)
            errors = finite(difference(x, values)) * (self._spans[k] > 0)
            budget = replace(self._reference.budget(k), values=values, sigma=sigma)
            return budget.covers(signed(errors, x, values))

        return all(fits(k, x) for k, x in actual.items())

    def _at_true_kinks(self, chosen: Evaluation, moved: Mapping[int, Array]) -> dict[int, Array]:
        """Keep the elements whose derivative depends on the direction of approach.

        ``max(x, 0) + log1p(exp(-abs(x)))`` has two kinks that cancel: mixing their
        sides freely moves its slope at 0, but no direction does. A second derivative
        is also kept where the first depends on the direction, since it does not exist there.
        """
        reference, ties, random = self._reference, self._ties, np.random.RandomState(0)
        noise = {k: MISMATCH_FACTOR * reference.sigma(k) for k in moved}
        suspects = {
            k: moved[k] & (abs(chosen.values[k] - reference.values[k]) > noise[k]) for k in moved
        }
        suspects = {k: suspects[k] & ~reference.first_derivative_jumps(k) for k in moved}
        # No few directions let each of many tied values win, so those keep their chosen shares.
        several = {i: chosen.masks[i] for i in ties.places if ties.op(i) != "greater"}
        fruitless = 0
        while fruitless < _FRUITLESS_DIRECTIONS and (
            count := sum(int(s.sum()) for s in suspects.values())
        ):
            direction = [self._aimed(x, suspects, random) for x in ties.inputs]
            for sign in (1, -1):
                masks = ties.along([sign * d for d in direction], otherwise=sign > 0)
                values = ties.values(masks | several)
                for k in moved:
                    suspects[k] = suspects[k] & ~(abs(values[k] - reference.values[k]) > noise[k])
            fruitless = (
                fruitless + 1 if sum(int(s.sum()) for s in suspects.values()) == count else 0
            )
        return {k: moved[k] & ~suspects[k] for k in moved}

    @staticmethod
    def _aimed(x: Array, suspects: Mapping[int, Array], random: np.random.RandomState) -> Array:
        """Return a random direction that moves the suspect elements furthest."""
        direction = np.asarray(random.standard_normal(x.shape))
        for suspect in suspects.values():
            if suspect.shape == x.shape:
                direction = np.where(suspect, direction * 16, direction / 16)
        return direction
