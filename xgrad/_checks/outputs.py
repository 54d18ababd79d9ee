"""Matching a reference's outputs to those of the function under test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._dtypes import Shape
from .._oracle.problem import Problem
from .._tensors import TensorId


class ReferenceFailed(Exception):
    """The reference does not run on this kind of array."""


def matched(
    problem: Problem, names: Sequence[TensorId], shapes: Sequence[Shape], has_scalars: bool
) -> tuple[Problem, list[int]]:
    """Return the problem with a reference's outputs, and each one's place among those.

    They are matched by name if they can be, and otherwise in order. Unless both frameworks
    have scalars, a scalar also matches the shape (1,).
    """
    own, order = problem.outputs, list(range(len(names)))
    if {*names} == {*own}:
        order = [names.index(name) for name in own]
    true = [shapes[k] for k in order]
    if len(names) == len(own) and not has_scalars:
        pairs = zip(problem.output_shapes, true, strict=True)
        true = [ours if {ours, theirs} <= {(), (1,)} else theirs for ours, theirs in pairs]
    if true == list(problem.output_shapes):
        return problem, order
    # The function's cotangents do not fit, but the judge will not look at its derivatives.
    return replace(
        problem,
        outputs=own if len(names) == len(own) else names,
        output_shapes=true,
        input_dtypes=(),
        result_dtypes=(),
        cotangents=[np.zeros(shape) for shape in true[: len(true) - problem.state]]
        if problem.cotangents
        else (),
        allowed_dtypes=[*[problem.dtypes_of(0)] * len(true), *problem.allowed_dtypes[len(own) :]],
    ), order
