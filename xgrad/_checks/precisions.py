"""The precision that each tensor of a check is held to, and the dtype that it must have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._dtypes import BFLOAT16, DTYPE_ALIASES, DTYPES, FLOAT64, PRECISIONS, Dtype, coarsest
from .._engine.request import name_of
from .._errors import choose
from .._observation import Observation
from .._oracle.judge import overruled
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._oracle.verdicts import PASSES, Verdict
from .._reasons import Reason
from .function_under_test import FunctionUnderTest
from .references import Chosen


def precision_named(value: Any) -> Dtype:
    return PRECISIONS[choose("precision", name_of(value), PRECISIONS, DTYPE_ALIASES)]


def with_dtypes(
    problem: Problem,
    observation: Observation,
    tested: FunctionUnderTest,
    stated: Dtype | None,
    has_spec: bool,
    converted: str = "",
) -> Problem:
    """Set each tensor's precision, and the dtypes that it may have.

    A gradient has its input's dtype. An output has an input's or the stated one; unless the
    reference is a spec, which promises that, it may also have any finer one. If the call names
    a dtype that its input is ``converted`` to, it is computed in that. A ``stated``
    precision holds for every value. Otherwise float8 only stores values: nothing is computed in it.
    """
    given = [slot.dtype for slot in tested.slots.values()]
    named = [*(given or [problem.dtype.name]), *([stated.name] if stated else [])]
    dtype = coarsest(named)
    if converted and not stated and {*given} == {dtype.name} != {converted}:
        return replace(problem, dtype=dtype).converted_to(DTYPES[converted])
    finer = [name for name, one in DTYPES.items() if one.roundoff < dtype.roundoff and not has_spec]
    allowed = [dtype.name, *named, *finer, *filter(None, [converted])]
    problem = replace(problem, allowed_dtypes=[*[allowed] * problem.primal, *([k] for k in given)])
    if stated and (stated.name == dtype.name or not dtype.is_float8):
        dtype = stated if stated.name == dtype.name else dtype
        return replace(problem, dtype=dtype, has_stated_dtype=dtype is stated)
    outputs = [
        y.dtype if y and y.dtype in allowed else dtype.name
        for y in observation.tensors[: problem.primal]
    ]
    if {*given, *outputs} == {dtype.name} and not dtype.is_float8:
        return replace(problem, dtype=dtype)
    inputs, results = ([DTYPES[name] for name in names] for names in (given, [*outputs, *given]))
    if dtype.is_float8:
        wider = [one.name for one in (*results, *filter(None, [stated])) if not one.is_float8]
        dtype = coarsest(wider or [BFLOAT16.name])
        inputs = [dtype if one.is_float8 else one for one in inputs]
    return replace(problem, dtype=dtype, input_dtypes=inputs, result_dtypes=results)


def with_dtypes_judged(
    judgements: Sequence[Judgement], observation: Observation, chosen: Chosen, stated: Dtype | None
) -> list[Judgement]:
    """Hold the outputs to the dtypes that a framework's reference gives, and add advice."""
    problem, found = chosen.reference.problem, list(judgements)
    expected = () if stated else chosen.output_dtypes
    # A reference may compute in a finer dtype throughout, to be nearer the truth.
    widens = all(DTYPES[name].roundoff < problem.dtype.roundoff for name in expected)
    for k, y in enumerate(observation.tensors[: problem.primal]):
        if found[k].reason is Reason.DTYPE:
            found[k] = replace(
                found[k], notes=(f"if that is meant, pass precision={found[k].details[0]!r}",)
            )
        elif y and expected and y.dtype != expected[k] and found[k].comparison:
            details = y.dtype, expected[k]
            if not widens or DTYPES[y.dtype].roundoff < DTYPES[expected[k]].roundoff:
                found[k] = overruled(found[k], Reason.DTYPE, *details)
            elif found[k].verdict in PASSES and expected[k] != FLOAT64.name:
                found[k] = replace(
                    found[k], verdict=Verdict.IMPRECISE, reason=Reason.DTYPE, details=details
                )
    return found
