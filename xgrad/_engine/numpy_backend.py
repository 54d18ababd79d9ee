"""The numpy backend: the spec's own function, and its finite differences.

These rows test the reference, by means that share no derivative rule with it. A second
derivative is differenced from the first, which the other rows test.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._dtypes import FLOAT64, Array
from .._errors import describe
from .._modes import NATIVE, NUMPY, Derivative
from .._observation import Failure, Observation
from .._oracle.budget import MISMATCH_FACTOR, SIGMAS
from .._oracle.differences import Slope, sweep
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
# One central difference with this step settles most tensors, to this relative error.
_STEP, _CLOSE = 2.0**-20, 1e-7
# Differences that could not show a relative error of this size decide nothing.
_COARSEST = 1e-2
# A sweep's last steps are shorter than this many roundoffs.
_SHORTEST_STEPS = 2**12
# A step that leaves a tie, and is too short to change a slope.
_OFF_THE_TIE = 2.0**-44


@dataclass(frozen=True)
class _Line:
    """A function along a line through the inputs, and the terms of its slope there."""

    terms: Callable[[float], Array]
    expected: Array
    roundoff: float


def judge_numpy_backend(prepared: PreparedTask) -> TargetJudgements:
    dtype, derivatives = (
        prepared.task.dtype,
        range(prepared.problem.primal, len(prepared.problem.tensors)),
    )
    # NumPy has no bfloat16, and sums float16 in float16 along most axes.
    inputs, seconds = [x.astype(dtype.accumulator.name) for x in prepared.reals.values()], []
    try:
        for _ in range(1 + prepared.task.repeats):
            started = time.perf_counter()
            outputs = prepared.plain(inputs)
            seconds.append((time.perf_counter() - started, math.nan))
    except MemoryError:
        raise
    except Exception as error:
        failed = Observation.failed(Failure(Reason.EXCEPTION, (describe(error),)))
        return TargetJudgements(TARGET, NATIVE, dict(enumerate(judge(prepared.reference, failed))))
    judgements = judge_values(
        prepared.reference, {k: dtype.round(y) for k, y in enumerate(outputs)}
    )
    with np.errstate(all="ignore"):
        judgements |= {k: _differenced(prepared, k) for k in derivatives}
    return TargetJudgements(TARGET, NATIVE, judgements, tuple(seconds))


def _differenced(prepared: PreparedTask, k: int) -> Judgement:
    if prepared.problem.has_nonfinite_inputs or prepared.problem.has_nan:
        return Judgement(Verdict.UNSUPPORTED, Reason.NO_DIFFERENCES)
    one_sided, found = prepared.reference.ties is not None, []
    for line in _lines(prepared, k):
        try:
            if not one_sided and (quick := _quickly(line)):
                return quick
            slope = sweep(line.terms, line.roundoff, one_sided=one_sided)
        except (TypeError, np.linalg.LinAlgError):  # No extended precision, or no value there.
            continue
        found.append(_against(line, slope, prepared.reference.vanishes(k)))
        if found[-1].verdict is Verdict.AGREE:
            return found[-1]
    # A soft maximum rounds its corner off within a distance of about 1, which no step resolves
    # among huge inputs. And where even zeros would pass, rounding may have swamped the rules.
    largest = max(abs(finite(x)).max() for x in prepared.reals.values())
    unresolved = one_sided and largest * _SHORTEST_STEPS * FLOAT64.roundoff > 1
    if (
        found
        and found[-1].verdict is Verdict.MISMATCH
        and not (unresolved or prepared.reference.zeros_would_pass(k))
    ):
        return found[-1]
    return Judgement(Verdict.INCONCLUSIVE, Reason.UNRESOLVED)


def _quickly(line: _Line) -> Judgement | None:
    value = float((line.terms(_STEP) - line.terms(-_STEP)).sum() / (2 * _STEP))
    slope = Slope(value, _CLOSE * norm(line.expected) / SIGMAS)
    judgement = _against(line, slope, vanishes=False)
    return judgement if judgement.verdict is Verdict.AGREE else None


def _against(line: _Line, slope: Slope, vanishes: bool) -> Judgement:
    expected, size = float(line.expected.sum()), norm(line.expected)
    error = abs(slope.value - expected)
    budget = max(SIGMAS * slope.error, _CLOSE * size, FLOAT64.tiny)
    if vanishes:  # What the rules give is then their own rounding.
        budget = max(budget, abs(expected))
    # A slope of zero is measured against the function's own size.
    size = max(size, norm(finite(line.terms(0.0)))) if vanishes or not size else size
    if not size:  # A stationary point at zero is measured against the function beside it.
        size = norm(finite(line.terms(2.0**-4)))
        budget = max(budget, _CLOSE * size)
    resolution = budget / size if size else 0.0 if budget == FLOAT64.tiny else math.inf
    figures = error, error / size if size else math.inf if error else 0.0, error / budget
    if error > MISMATCH_FACTOR * budget and math.isfinite(error) and not _too_steep(line):
        details = f"{expected:.9g}", f"{slope.value:.9g}", f"{budget:.2g}"
        return Judgement(
            Verdict.MISMATCH, Reason.SLOPE, details, *figures, MISMATCH_FACTOR * resolution
        )
    if error <= budget and resolution <= _COARSEST:
        return Judgement(
            Verdict.AGREE,
            Reason.NONE,
            (),
            *figures,
            math.inf if vanishes else MISMATCH_FACTOR * resolution,
        )
    return Judgement(Verdict.INCONCLUSIVE)


def _too_steep(line: _Line) -> bool:
    """Say whether the shortest steps carry the function through its range, as in sin(1e20)."""
    size = max(norm(finite(line.terms(t))) for t in (0.0, _STEP))
    return 0 < size < _SHORTEST_STEPS * line.roundoff * norm(line.expected)


def _lines(prepared: PreparedTask, k: int) -> Iterator[_Line]:
    """Yield ways to difference one tensor, from the cheapest to the most precise."""
    random, at = prepared.random("differences", k), k - prepared.problem.primal
    signs = np.asarray(random.uniform(0.5, 1, prepared.reference.values[k].shape))
    signs = np.where(random.random_sample(signs.shape) < 0.5, -signs, signs)
    if not prepared.task.derivative.reverse:
        signs = np.where(np.isinf(prepared.reference.values[at]), 0, signs)
    for real in (np.float64, np.longdouble):
        for relative in (False, True):
            if prepared.task.derivative is Derivative.REVERSE:
                x = prepared.reals[prepared.task.case.differentiable[at]]
                # Steps in proportion to each element stay inside a domain such as log's.
                step = signs * finite(abs(x) if relative else step_scale(x))
                yield _line(prepared, k, {prepared.task.case.differentiable[at]: step}, step, real)
            else:
                sizes = [abs(x) if relative else step_scale(x) for x in prepared.reals.values()]
                length = min(float(size[size > 0].min(initial=1)) for size in sizes)
                steps = {
                    name: length * v
                    for name, v in zip(
                        prepared.task.case.differentiable, prepared.problem.tangents, strict=True
                    )
                }
                yield _line(prepared, k, steps, signs, real, length)


def _line(
    prepared: PreparedTask,
    k: int,
    steps: dict[str, Array],
    weights: Array,
    real: type[np.floating],
    length: float = 1.0,
) -> _Line:
    reference, derivative, at = (
        prepared.reference,
        prepared.task.derivative,
        k - prepared.problem.primal,
    )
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
        pairs = zip(prepared.plain(moved(t)), prepared.problem.cotangents, strict=False)
        return np.concatenate([np.ravel(np.where(np.isinf(y), 0, y) * g) for y, g in pairs])

    def output(t: float) -> Array:
        y = prepared.plain(moved(t))[at]
        return np.ravel(np.where(np.isinf(y), 0, y) * weights)

    terms = loss if derivative is Derivative.REVERSE else output
    if derivative in (Derivative.SECOND, Derivative.SECOND_FORWARD):
        first = Derivative.REVERSE if derivative.reverse else Derivative.FORWARD
        program, given = (
            prepared.problem.differentiate(prepared.forward, first),
            prepared.problem.cotangents or prepared.problem.tangents,
        )

        def terms(t: float) -> Array:
            inputs = [*moved(t + _OFF_THE_TIE * bool(ties)), *given]
            return np.ravel(program.run(inputs, compute)[k] * weights)

    return _Line(
        terms,
        np.ravel(np.where(weights, values * weights, 0) * length),
        float(np.finfo(real).eps) / 2,
    )
