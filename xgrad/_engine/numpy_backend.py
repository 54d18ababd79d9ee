"""The numpy backend: the spec's own function, and its finite differences.

These rows test the reference, by means that share no derivative rule with it. A second
derivative is differenced from the first, which the other rows test.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from .._dtypes import FLOAT64, Array
from .._errors import describe
from .._modes import NATIVE, NUMPY, Derivative
from .._observation import Failure, Observation
from .._oracle.budget import MISMATCH_FACTOR
from .._oracle.differences import CLOSE, LONGEST_STEP, QUICK_STEP, DirectionalCheck, Line, Slope
from .._oracle.directions import random_signs
from .._oracle.evaluation import finite, norm
from .._oracle.judge import judge, judge_values
from .._oracle.judgement import Judgement
from .._oracle.ties import step_scale
from .._oracle.verdicts import Verdict
from .._program.primitives import compute
from .._reasons import Reason
from .prepared_task import PreparedTask
from .replies import TargetJudgements
from .task import Target

TARGET = Target(NUMPY, NUMPY, np.__version__)
# Differences that could not show a relative error of this size decide nothing.
_COARSEST = 1e-2
# A sweep's last steps are shorter than this many roundoffs.
_SHORTEST_STEPS = 2**12
# A step that leaves a tie, and is too short to change a slope.
_OFF_THE_TIE = 2.0**-44


def judge_numpy_backend(prepared: PreparedTask) -> TargetJudgements:
    dtype, problem = prepared.task.case.computed_in(prepared.task.dtype), prepared.problem
    # NumPy has no bfloat16, and sums float16 in float16 along most axes.
    inputs, seconds = [x.astype(dtype.accumulator.name) for x in prepared.reals.values()], []
    backward = 0.0 if problem.derivative is Derivative.NONE else math.nan  # It has none to time.
    try:
        for _ in range(1 + prepared.task.repeats):
            started = time.perf_counter()
            outputs = prepared.plain(inputs)
            seconds.append((time.perf_counter() - started, backward))
    except MemoryError:
        raise
    except Exception as error:
        failed = Observation.failed(Failure(Reason.EXCEPTION, (describe(error),)))
        return TargetJudgements(TARGET, NATIVE, dict(enumerate(judge(prepared.reference, failed))))
    judgements = judge_values(
        prepared.reference, {k: dtype.round(y) for k, y in enumerate(outputs)}
    )
    with np.errstate(all="ignore"):
        judgements |= {
            k: _differenced(prepared, k) for k in range(problem.primal, len(problem.tensors))
        }
    return TargetJudgements(TARGET, NATIVE, judgements, tuple(seconds))


def _differenced(prepared: PreparedTask, k: int) -> Judgement:
    """Judge the reference's derivative ``k`` by finite differences."""
    if prepared.problem.has_nonfinite_inputs or prepared.problem.has_nan:
        return Judgement(Verdict.UNSUPPORTED, Reason.NO_DIFFERENCES)
    if not all(prepared.problem.shapes[k]):
        return Judgement(Verdict.AGREE)
    if any(node.op == "quantize" for node in prepared.forward.nodes):
        return Judgement(Verdict.UNSUPPORTED, Reason.QUANTIZES)
    if any("held" in node.attrs for node in prepared.forward.nodes):
        return Judgement(Verdict.UNSUPPORTED, Reason.DETACHES)
    reference, mismatch = prepared.reference, None
    one_sided = reference.ties is not None
    for line, expected in _lines(prepared, k):
        claimed, size = float(expected.sum()), norm(expected)
        if math.isnan(claimed):  # The rules give no slope, as for the std of one value.
            continue
        try:
            quick = None if one_sided else line.quick_slope(claimed, size)
            measured = quick or line.slope(one_sided=one_sided)
        except (TypeError, np.linalg.LinAlgError):  # No extended precision, or no value there.
            continue
        # Where the true slope vanishes, what the rules give is their own rounding.
        vanishes = not quick and reference.vanishes(k)
        least = max(CLOSE * size, FLOAT64.tiny, abs(claimed) if vanishes else 0)
        if vanishes or not size:  # A slope of zero is measured against the function's own size.
            size = max(size, line.size(0))
        if not size:  # A stationary point at zero is measured against the function beside it.
            size = line.size(LONGEST_STEP) or FLOAT64.tiny / CLOSE
            least = max(least, CLOSE * size)
        check = DirectionalCheck(Slope(claimed, 0), measured, size, _COARSEST, least)
        resolution = MISMATCH_FACTOR * check.resolution
        if check.verdict is Verdict.AGREE:
            return check.judgement(Verdict.AGREE, math.inf if vanishes else resolution)
        wrong = check.verdict is Verdict.MISMATCH and math.isfinite(check.error)
        wrong = wrong and not _too_steep(line, expected)
        mismatch = check.judgement(Verdict.MISMATCH, resolution) if wrong else None
    # Steps of about 1 are lost in huge inputs. A soft maximum's corner needs such steps, and all
    # but reverse mode take them. And where even zeros would pass, rounding may swamp the rules.
    largest = max(abs(finite(x)).max(initial=0) for x in prepared.reals.values())
    short_steps = one_sided or prepared.task.derivative is not Derivative.REVERSE
    unresolved = short_steps and largest * _SHORTEST_STEPS * FLOAT64.roundoff > 1
    if mismatch and not (
        unresolved or reference.zeros_would_pass(k) or reference.lacks_derivative(k)
    ):
        return mismatch
    return Judgement(Verdict.INCONCLUSIVE, Reason.UNRESOLVED)


def _too_steep(line: Line, expected: Array) -> bool:
    """Say whether the shortest steps carry the function through its range, as in sin(1e20)."""
    size = max(map(line.size, (0, QUICK_STEP)))
    return 0 < size < _SHORTEST_STEPS * line.roundoff * norm(expected)


def _lines(prepared: PreparedTask, k: int) -> Iterator[tuple[Line, Array]]:
    """Yield ways to difference one tensor, from the cheapest to the most precise."""
    values, derivative = prepared.reference.values, prepared.task.derivative
    names, at = prepared.task.case.differentiable, k - prepared.problem.primal
    signs = random_signs(prepared.random("differences", k), values[k].shape)
    if not derivative.reverse:
        signs = np.where(np.isinf(values[at]), 0, signs)
    for real in (np.float64, np.longdouble):
        # Steps in proportion to each element stay inside a domain such as log's.
        for scale in (step_scale, np.abs):
            if derivative is Derivative.REVERSE:
                step = signs * finite(scale(prepared.reals[names[at]]))
                yield _line(prepared, k, {names[at]: step}, step, real)
            else:
                sizes = [scale(x) for x in prepared.reals.values()]
                length = min(float(size[size > 0].min(initial=1)) for size in sizes)
                tangents = zip(names, prepared.problem.tangents, strict=True)
                yield _line(prepared, k, {n: length * v for n, v in tangents}, signs, real, length)


def _line(
    prepared: PreparedTask,
    k: int,
    steps: dict[str, Array],
    weights: Array,
    real: type[np.floating],
    length: float = 1.0,
) -> tuple[Line, Array]:
    """Return the function along some steps, and the terms of the slope that the rules give."""
    reference, problem, derivative = prepared.reference, prepared.problem, prepared.task.derivative
    values = reference.values[k]
    if ties := reference.ties:
        direction = [steps.get(name, 0.0) / step_scale(x) for name, x in prepared.reals.items()]
        seeds = [0.0] * (len(reference.inputs) - len(direction))
        values = ties.values(ties.along([*direction, *seeds]))[k]

    def moved(t: float) -> Sequence[Array]:
        return [
            x.astype(real) + real(t) * steps[name] if name in steps else x.astype(real)
            for name, x in prepared.reals.items()
        ]

    def loss(t: float) -> Array:
        pairs = zip(prepared.plain(moved(t)), problem.cotangents, strict=False)
        return np.concatenate([np.ravel(np.where(np.isinf(y), 0, y) * g) for y, g in pairs])

    def output(t: float) -> Array:
        y = prepared.plain(moved(t))[k - problem.primal]
        return np.ravel(np.where(np.isinf(y), 0, y) * weights)

    terms = loss if derivative is Derivative.REVERSE else output
    if derivative in (Derivative.SECOND, Derivative.SECOND_FORWARD):
        first = Derivative.REVERSE if derivative.reverse else Derivative.FORWARD
        program = problem.differentiate(prepared.forward, first)
        given = problem.cotangents or problem.tangents

        def terms(t: float) -> Array:
            inputs = [*moved(t + _OFF_THE_TIE if ties else t), *given]
            return np.ravel(program.run(inputs, compute)[k] * weights)

    expected = np.ravel(np.where(weights, values * weights, 0) * length)
    return Line(terms, float(np.finfo(real).eps) / 2), expected
