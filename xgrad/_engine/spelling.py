"""Derivatives that are wrong because of how a spec is written, where autodiff runs through it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._dtypes import Array
from .._oracle.budget import difference, signed
from .._oracle.judgement import Judgement
from .._oracle.subgradients import Subgradients
from .._oracle.traced_reference import TracedReference
from .._oracle.verdicts import Verdict
from .._program.graph import Node
from .._program.primitives import compute
from .._reasons import Reason

_KINKS = "it has kinks here that cancel in the function, and autodiff takes each by itself"
_UNUSED_SIDE = "a side that a where does not take has no finite slope here, and 0 times that is NaN"


def _fits(reference: TracedReference, k: int, actual: Array, values: Array, sigma: Array) -> bool:
    budget = replace(reference.budget(k), values=values, sigma=sigma)
    return not budget.fault(signed(difference(actual, values), actual, values))


def _at_cancelling_kinks(reference: TracedReference, actual: Mapping[int, Array]) -> set[int]:
    """Pick the tensors that valid slopes at the spelling's kinks give, if those are independent."""
    ties = reference.ties and Subgradients(reference, reference.ties).resolve(actual, freely=True)
    if not ties:
        return set()
    return {k for k, y in ties.values.items() if _fits(reference, k, actual[k], y, ties.sigmas[k])}


def _from_unused_sides(reference: TracedReference, actual: Mapping[int, Array]) -> set[int]:
    """Pick the tensors that are right but for the NaNs of a zero cotangent times no slope."""

    def step(index: int, node: Node, operands: list[Array]) -> Array:
        return operands[0] * operands[1] if node.op == "scale" else compute(index, node, operands)

    lost = {k: np.isnan(x) for k, x in actual.items() if np.isnan(x).any()}
    if not lost or not any(node.op == "where" for node in reference.forward.nodes):
        return set()
    plain, true = reference.program.run(reference.inputs, step), reference.values
    return {
        k
        for k, nan in lost.items()
        if np.isnan(plain[k][nan]).all()
        and _fits(reference, k, np.where(nan, true[k], actual[k]), true[k], reference.sigma(k))
    }


def with_spelling_blamed(reference: TracedReference, found: list[Judgement]) -> list[Judgement]:
    """Clear a framework of the mismatches that any autodiff of this spelling would give."""
    actual = {
        k: one.comparison.actual
        for k, one in enumerate(found)
        if k >= reference.problem.primal and one.verdict is Verdict.MISMATCH and one.comparison
    }
    if not actual:
        return found
    with np.errstate(all="ignore"):
        causes = dict.fromkeys(_at_cancelling_kinks(reference, actual), _KINKS)
        causes |= dict.fromkeys(_from_unused_sides(reference, actual), _UNUSED_SIDE)
    return [
        replace(one, verdict=Verdict.INCONCLUSIVE, reason=Reason.SPELLING, details=(causes[k],))
        if k in causes
        else one
        for k, one in enumerate(found)
    ]
