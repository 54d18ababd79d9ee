"""Causes that need no hypothesis, since the judge has seen them."""

from __future__ import annotations

import numpy as np

from .._observation import Observation, Observed
from .._oracle.evaluation import finite, norm
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._reasons import Reason

# Each of these calls differs from the main one, which passed, in one way only.
_BY_REASON = {
    Reason.REPEATED: "the same call gives different results; look for a race, or for kept state",
    Reason.AFTER_OTHER_INPUTS: "an earlier call leaves state behind; reset it in each call",
    Reason.REMEMBERED: "something from an earlier call is used again; look at the keys of caches",
    Reason.NEXT_CALL: "two calls share a buffer; give each call its own results and saved tensors",
    Reason.UNWRITTEN_MEMORY: "it reads memory before writing it; use zeros where it uses empty",
    Reason.COTANGENT_STRIDES: (
        "the backward pass assumes a contiguous cotangent; use its strides, or make it contiguous"
    ),
    Reason.BROADCAST_COTANGENT: (
        "the backward pass misreads a cotangent of stride 0; use its strides, or make it contiguous"
    ),
    Reason.NO_GRADIENTS: "the path without gradients computes something else; look at that branch",
    Reason.FROZEN_INPUTS: (
        "the result depends on which gradients are asked for; look at each use of needs_input_grad"
    ),
    Reason.OVERWRITES: "it writes into {0}, which the caller still holds; use a new tensor",
    Reason.BACKWARD_OVERWRITES: (
        "the backward pass writes into the {0}, which other ops may still read; use a new tensor"
    ),
    Reason.MISSING: "the backward pass returns no gradient for this input; return one in its place",
}
_ADDS_UP = "each call adds to what the one before it left; zero the accumulator in each call"
# Two results are the same if they differ by less than this share of their norm.
_SAME = 0.02


def _doubles(observation: Observation, k: int) -> bool:
    """Say whether the first repetition gave twice the main call's tensor."""
    first, again = observation.tensors[k], observation.extra[0].tensors.get(k)
    if not (first and isinstance(again, Observed) and again.values.shape == first.values.shape):
        return False
    return norm(finite(again.values - 2 * first.values)) < _SAME * norm(finite(first.values))


def by_reason(judgement: Judgement, k: int, observation: Observation | None = None) -> str:
    if judgement.reason is Reason.REPEATED and observation and _doubles(observation, k):
        return _ADDS_UP
    return _BY_REASON.get(judgement.reason, "").format(*judgement.details)


def hidden_nan(problem: Problem, judgement: Judgement) -> str:
    """Say so if all that is wrong is that numbers stand where a NaN input should have spread."""
    arrays = judgement.comparison
    names = [
        name for name, x in zip(problem.names, problem.inputs, strict=False) if np.isnan(x).any()
    ]
    if not (arrays and names and (wrong := arrays.errors > arrays.budget).any()):
        return ""
    if not (np.isnan(arrays.expected[wrong]).all() and np.isfinite(arrays.actual[wrong]).all()):
        return ""
    return f"the NaN in {names[0]} should spread, but gives numbers; look for a step that drops it"
