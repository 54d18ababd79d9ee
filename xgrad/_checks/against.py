"""Finding the framework that a reference is written in, and judging against it there."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import DTYPES, FLOAT64, Array
from .._errors import UsageError
from .._explain.failing_case import FailingCase, untraced
from .._modes import NUMPY
from .._oracle.evaluation import finite, norm
from .._oracle.judge import Judgement
from .._oracle.verdicts import Verdict
from . import frameworks, numpy_reference
from .explaining import Sampler
from .framework_reference import FrameworkReference, in_framework
from .situation import Situation

# Against the inputs' norm, a difference this small is rounding, even between two zeros.
_NOISE = 1e-10


def _refuse_two_meanings(situation: Situation, reference: Callable[..., Any], own: str) -> None:
    """Methods such as ``var`` and ``transpose`` run on any array, but not alike."""
    specimen = situation.specimen
    inputs, plain = specimen.inputs, numpy_reference.NumPyReference(situation, reference)
    try:
        with warnings.catch_warnings(action="ignore"):
            run = in_framework(specimen, specimen.adapter, reference).run(
                inputs, None, FLOAT64.name
            )
            ours = [np.squeeze(y) for _, y in plain.results(reference, [*map(np.array, inputs)])]
    except Exception:  # It runs in one of them at most.
        return
    share = max(
        numpy_reference.SAME_FUNCTION, *(100 * DTYPES[name].roundoff for name in run.dtypes)
    )
    noise = _NOISE * max((norm(finite(x)) for x in inputs), default=0)

    def alike(a: Array, b: Array) -> bool:
        a, b = finite(a), finite(np.squeeze(b))
        return a.shape == b.shape and norm(a - b) <= share * max(norm(a), norm(b)) + noise

    if len(ours) != len(run.outputs) or not all(map(alike, ours, run.outputs)):
        raise UsageError(
            f"the reference gives one result on NumPy arrays and another on {own} tensors; "
            f"pass reference_backend={NUMPY!r} or reference_backend={own!r}"
        )


def _judged(
    situation: Situation, reference: Callable[..., Any], home: str
) -> tuple[list[Judgement], str, FailingCase | None]:
    judge = (
        numpy_reference.NumPyReference(situation, reference)
        if home == NUMPY
        else FrameworkReference(situation, frameworks.adapter_named(home), reference)
    )
    judgements = judge.judge()
    failing = judge.failing if isinstance(judge, numpy_reference.NumPyReference) else None
    if not failing and any(one.verdict is Verdict.MISMATCH for one in judgements):
        # Finite differences give no whole gradient, so that leaves the outputs.
        whole = list(itertools.takewhile(bool, (one.comparison for one in judgements)))
        primal = len(situation.observed.outputs)
        if len(whole) >= primal:
            failing = untraced(
                [*filter(None, whole)], situation.names[: len(whole)], situation.dtype, primal
            )
    return judgements, judge.note, failing


def against(
    situation: Situation, reference: Callable[..., Any], own: str, named: str | None
) -> tuple[list[Judgement], str, Sampler | None]:
    """Judge against a reference, in the first framework whose arrays it takes and returns."""
    homes = [named] if named else list(dict.fromkeys([NUMPY, own, *frameworks.imported()]))
    misfits = {}
    if not named and situation.specimen.adapter.shadows_numpy:
        _refuse_two_meanings(situation, reference, own)
    for home in homes:
        try:
            judgements, note, failing = _judged(situation, reference, home)

            def sampler(
                one: Situation, home: str = home, first: FailingCase | None = failing
            ) -> FailingCase | None:
                if one is situation:
                    return first
                if first and first.traced:  # That needs no verdict.
                    (again := numpy_reference.NumPyReference(one, reference)).prepare()
                    return again.failing
                return _judged(one, reference, home)[2]

            return judgements, note, sampler
        except numpy_reference.OutputsDiffer as error:
            return numpy_reference.unlike(situation, error), "", None
        except numpy_reference.ReferenceFailed as error:
            misfits[home] = error
    reasons = "".join(f"\n  on {home} arrays: {str(e)[:300]}" for home, e in misfits.items())
    raise UsageError(f"the reference fails:{reasons}") from misfits[homes[0]].__cause__
