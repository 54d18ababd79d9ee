"""Choosing a check's reference: in NumPy, in a framework, or the function itself."""

from __future__ import annotations

import functools
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dtypes import DTYPES, FLOAT64, Array
from .._errors import UsageError, describe
from .._explain.failing_case import Variant
from .._modes import NUMPY
from .._observation import Observation
from .._oracle.differenced_reference import SelfReference
from .._oracle.problem import SAME_FUNCTION, Problem, same_results
from .._oracle.reference import Reference
from .._tensors import TensorId
from . import frameworks
from .complex_numbers import FoundComplex
from .exact_outputs import ExactFunction
from .framework_reference import FrameworkReference, in_framework
from .function_under_test import FunctionUnderTest
from .numpy_reference import NumPyReference, numpy_exact_outputs, numpy_outputs
from .outputs import ReferenceFailed

# A result in a narrow dtype may be off by this many of its roundoffs, and still be the same.
_ROUNDOFFS = 100


@dataclass(frozen=True)
class Chosen:
    """A reference, with what to tell the user about it, and the framework that it ran in.

    A framework's reference has ``output_dtypes`` and ``own_values``, from a run in those.
    """

    reference: Reference
    note: str = ""
    framework: str = ""
    variants: Sequence[Variant] = ()
    output_dtypes: Sequence[str] = ()
    own_values: Callable[[], Mapping[int, Array]] = dict


def refuse_two_meanings(tested: FunctionUnderTest, function: Callable[..., Any], own: str) -> None:
    """Raise UsageError for a reference that runs in NumPy and in a framework, but not alike.

    Methods such as ``var`` and ``transpose`` have the same names in both.
    """
    inputs = tested.inputs
    try:
        with warnings.catch_warnings(action="ignore"):
            ours = numpy_outputs(tested, function, [*map(np.array, inputs)]).values()
            # NumPy's own functions take PyTorch's tensors too, unless those are differentiated.
            original = in_framework(tested, tested.adapter, function, differentiable=True)
            problem, run = original.run(
                inputs, lambda ys, _: [*map(np.ones_like, ys)], FLOAT64.name
            )
            theirs = [y for y in run.tensors[: problem.primal] if y]
    except Exception:  # It runs in one of them at most.
        return
    if run.failures:
        return
    share = max(SAME_FUNCTION, *(_ROUNDOFFS * DTYPES[y.dtype].roundoff for y in theirs))
    if not same_results(
        [*map(np.squeeze, ours)], [y.values.squeeze() for y in theirs], inputs, share
    ):
        raise UsageError(
            f"the reference gives one result on NumPy arrays and another on {own} tensors; "
            f"pass reference_backend={NUMPY!r} or reference_backend={own!r}"
        )


def choose_reference(
    tested: FunctionUnderTest,
    problem: Problem,
    observation: Observation,
    function: Callable[..., Any] | None,
    candidates: Sequence[str],
    random: np.random.RandomState,
) -> Chosen:
    """Make the reference in the first of the ``candidates`` whose arrays the function takes."""

    def run(inputs: Sequence[Array], dtype: str | None, backward: bool) -> Observation:
        return tested.run(inputs, (lambda *_: problem.cotangents) if backward else None, dtype)[1]

    if function is None:
        alone = SelfReference(problem, observation, run, random)
        return Chosen(alone, _without_reference(problem, alone))
    failures = {}
    for name in candidates:
        try:
            if name == NUMPY:
                maker = NumPyReference(tested, problem, function)
                return Chosen(*maker.reference(run, random), name, list(maker.variants()))
            adapter, gradients = frameworks.adapter_named(name), not observation.failures
            port = FrameworkReference(tested, problem, adapter, function, gradients)
            found = port.reference(observation, random)
            return Chosen(*found, name, (), port.output_dtypes, port.own_values)
        except ReferenceFailed as error:
            if isinstance(error.__cause__, FoundComplex):
                raise error.__cause__ from None
            failures[name] = error
            if error.__cause__:  # Its frames hold copies of the inputs.
                traceback.clear_frames(error.__cause__.__traceback__)
    raise _fails_everywhere(failures) from failures[candidates[0]].__cause__


def _fails_everywhere(failures: Mapping[str, object]) -> UsageError:
    reasons = "".join(f"\n  on {name} arrays: {str(e)[:300]}" for name, e in failures.items())
    return UsageError(f"the reference fails:{reasons}")


def exact_values(
    tested: FunctionUnderTest, dtype: str | None, inputs: Sequence[Array]
) -> dict[TensorId, Array]:
    return {k: y.values for k, y in tested.exact_outputs(inputs, dtype).items()}


def choose_exact_reference(
    tested: FunctionUnderTest, function: Callable[..., Any], candidates: Sequence[str], needed: bool
) -> ExactFunction:
    """Return the reference's integer and boolean outputs, as a function of the float inputs.

    If they are ``needed``, a framework in which it returns none does not count.
    """
    failures = {}
    for name in candidates:
        for dtype in [None] if name == NUMPY else [FLOAT64.name, None]:
            try:
                exact: ExactFunction = functools.partial(numpy_exact_outputs, tested, function)
                if name != NUMPY:
                    original = in_framework(tested, frameworks.adapter_named(name), function, False)
                    exact = functools.partial(exact_values, original, dtype)
                if exact(tested.inputs) or not needed:
                    return exact
                failures[name] = "it returned no integers or booleans"
            except Exception as error:
                failures[name] = describe(error)
    raise _fails_everywhere(failures)


def _without_reference(problem: Problem, alone: SelfReference) -> str:
    note = "with no reference, only the gradients were judged, by differences of the function"
    if alone.precision.roundoff > problem.dtype.roundoff:
        note += f", which is only as precise as {alone.precision.name} inside"
    elif alone.wider:
        note += f" run in {alone.precision.name}"
    return note if alone.dtype is FLOAT64 else f"{note}; inputs in float64 would see more"
