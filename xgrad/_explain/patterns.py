"""Hypotheses that make the wrong tensor from the right one: scaled, moved, cut or clamped."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from .._dtypes import BFLOAT16, Array
from .._oracle.evaluation import finite, norm, slope
from .._program.primitives import SUMS
from .editing import nodes_of
from .failing_case import FailingCase, Hypotheses, Hypothesis, matches

_LARGEST_DENOMINATOR = 4
# A factor of n / (n - 1) is named only if rounding is at most this share of 1 / n.
_COUNT_PRECISION = 0.04
_FEWEST_COPIED = 8
# A fitted factor may miss the true one by this many standard errors, if there are enough elements
# to estimate those, and by the roundings in 16 bits that all the elements share.
_STANDARD_ERRORS, _FEWEST_FITTED, _SHARED_ROUNDING = 4, 16, 2 * BFLOAT16.roundoff
# Kernels use exp2 and log2 for speed, and then need the first two.
USUAL_FACTORS = {
    "log2(e)": 1 / math.log(2),
    "ln(2)": math.log(2),
    "sqrt(2)": math.sqrt(2),
    "sqrt(1/2)": math.sqrt(0.5),
}
_BLOCKS = tuple(2**power for power in range(12, 0, -1))


Change = Callable[[Array], Array]


def _changed(
    k: int, id: str, text: str, change: Change, undo: Change | None = None, value: object = None
) -> Hypothesis:
    """Return the hypothesis that a tensor is a ``change`` of the right one."""

    def passes(one: FailingCase) -> bool:
        return undo is not None and matches(one.reference, k, undo(one.actual[k]))

    return Hypothesis(id, text, lambda one: change(one.expected(k)), passes, value)


def zeros(failing: FailingCase, k: int, least_size: int = 2) -> Hypotheses:
    def is_zero(one: FailingCase) -> bool:
        return one.actual[k].size >= least_size and not one.actual[k].any()

    if is_zero(failing):
        text = f"{failing.tensors[k]} is zero throughout; look for a result that is never written, "
        text += "or a special case that returns zeros"
        yield Hypothesis("zeros", text, lambda one: np.zeros_like(one.expected(k)), is_zero)


def _scaled(k: int, by: float, one: FailingCase) -> Array:
    """Scale the right tensor. Raise ValueError if the fitted factor can be told from this one.

    In a coarse dtype, the budget alone would let a usual factor stand for any that is near it.
    """
    predicted = by * one.expected(k)
    values, errors = finite(predicted), finite(one.actual[k] - predicted)
    if np.count_nonzero(values) >= _FEWEST_FITTED:
        off, size = slope(errors, values), norm(values)
        standard_error = norm((errors - off * values) * (values / size)) / size
        if abs(off) > _STANDARD_ERRORS * standard_error + _SHARED_ROUNDING:
            raise ValueError("it is another factor")
    return predicted


def factors(failing: FailingCase, k: int) -> Hypotheses:
    name, expected = failing.tensors[k], failing.expected(k)
    factor = 1 + slope(finite(failing.actual[k] - expected), expected)
    if not math.isfinite(factor) or not factor:
        return

    def times(id: str, by: float, text: str, value: object = None) -> Hypothesis:
        scaled = _changed(k, id, text, lambda x: by * x, lambda x: x / by, value)
        return replace(scaled, predict=functools.partial(_scaled, k, by))

    yield times("sign", -1, f"{name} has the wrong sign; negate it")
    simple = Fraction(factor).limit_denominator(_LARGEST_DENOMINATOR)
    if abs(factor) < 1 / _LARGEST_DENOMINATOR:
        simple = 1 / Fraction(round(1 / factor))
    # In 16 bits, many faults come close to some factor, so only a plain one counts.
    plain = max(abs(simple.numerator), simple.denominator) <= 16
    shapes = [x.shape for x in failing.problem.arrays]
    counts = {n for shape in shapes for n in (*shape, math.prod(shape)) if n > 2}
    for n in sorted(counts):
        for by, what in ((n / (n - 1), "n / (n - 1)"), ((n - 1) / n, "(n - 1) / n")):
            if (by != float(simple) or not plain) and n * failing.dtype.roundoff < _COUNT_PRECISION:
                text = f"{name} is {what} times the right value, with n = {n}"
                text += "; it divides by n - 1 for n, or by n for n - 1"
                yield times("count_factor", by, text, what)
    for words, by in USUAL_FACTORS.items():
        if abs(by - factor) < abs(simple - factor):
            text = (
                f"{name} is {by:.3f} times the right value, which is {words}; look for that factor"
            )
            yield times("factor", by, text, by)
    size = max(abs(simple), abs(1 / simple)) if simple else 0
    if simple and (plain or size in counts):
        kind = "mean" if abs(simple) < 1 else "sum"
        hint = f"; {size} counts elements, so look for a {kind} too many" if size in counts else ""
        text = f"{name} is {simple} times the right value; multiply it by {1 / simple}{hint}"
        yield times("factor", float(simple), text, float(simple))
    if not failing.problem.stored_in(k).half:
        shown = f"1 {factor - 1:+.3g}" if abs(factor - 1) < 1e-4 else f"{factor:.6g}"
        text = f"{name} is {shown} times the right value; look for a constant factor"
        yield times("factor", factor, text, float(f"{factor:.6g}"))


def transposed(failing: FailingCase, k: int, a: int, b: int) -> Hypothesis:
    def swap(values: Array) -> Array:
        return values.swapaxes(a, b) if values.ndim > b else values

    text = f"{failing.tensors[k]} is transposed: axes {a} and {b} are swapped; swap them back"
    return _changed(k, "transposed", text, swap, swap)


def moves(failing: FailingCase, k: int) -> Hypotheses:
    name, shape = failing.tensors[k], failing.expected(k).shape
    long = [axis for axis, size in enumerate(shape) if size > 1]

    def in_memory(a: int, b: int) -> Hypotheses:
        other = np.broadcast_to(0, shape).swapaxes(a, b).shape
        start = f"{name} is transposed in memory: axes {a} and {b} are"
        text = f"{start} written in the other order; transpose where it reshapes"
        yield _changed(k, "written_transposed", text, lambda x: x.swapaxes(a, b).reshape(shape))
        text = f"{start} read in the other order; reshape it without a transpose"
        yield _changed(k, "read_transposed", text, lambda x: x.reshape(other).swapaxes(a, b))

    def flipped(axes: tuple[int, ...]) -> Hypothesis:
        where = f"ax{'i' if len(axes) == 1 else 'e'}s {' and '.join(map(str, axes))}"
        text = f"{name} is flipped along {where}; reverse it there"
        return _changed(k, "flipped", text, lambda values: np.flip(values, axes))

    for a, b in itertools.combinations(long, 2):
        yield from [transposed(failing, k, a, b)] if shape[a] == shape[b] else in_memory(a, b)
    for count in (1, 2, 3):
        yield from map(flipped, itertools.combinations(long, count))
    for axis, step in itertools.product(long, (1, -1)):
        side = "before" if step > 0 else "after"
        text = f"each place along axis {axis} of {name} holds the one {side} it; look at the offset"
        yield _changed(k, "shifted", text, functools.partial(np.roll, shift=step, axis=axis))
    for j, other in enumerate(failing.tensors):
        if j != k and failing.expected(j).shape == shape and other.kind == name.kind:
            text = f"{name} holds the values of {other}; return them in the right order"
            yield Hypothesis("order", text, lambda one, j=j: one.expected(j))  # type: ignore[misc]


def copies(failing: FailingCase, k: int) -> Hypotheses:
    """The tensor holds what it was computed from, as when a write in place went to a copy."""
    problem, actual, name = failing.problem, failing.actual[k], failing.tensors[k]
    seeds = [f"the cotangent of {output}" for output in problem.outputs[: len(problem.cotangents)]]
    is_loss = k >= problem.primal and [g.size for g in problem.cotangents] == [1]

    def predict(at: int, factor: float | None, one: FailingCase) -> Array:
        by = one.problem.cotangents[0].item() if factor is None else factor
        return by * one.problem.arrays[at]

    for at, (source, values) in enumerate(
        zip([*problem.names, *seeds], problem.arrays, strict=False)
    ):
        if values.shape == actual.shape and actual.size >= _FEWEST_COPIED:
            factor = float(f"{slope(finite(actual), values):.3g}")
            ways: list[tuple[float | None, str]] = [(1.0, "")]
            ways += [(None, ", times the cotangent")] if is_loss else []
            for by, words in (*ways, (factor, f", times {factor:g}")):
                text = f"{name} only holds the values of {source}{words}; look for a result that "
                text += "is not computed, or is written into a copy"
                yield Hypothesis("copy", text, functools.partial(predict, at, by))


def tails(failing: FailingCase, k: int) -> Hypotheses:
    actual = failing.actual[k]

    def cut(axis: int | None) -> Hypotheses:
        along = actual.ravel()[:, None] if axis is None else np.moveaxis(actual, axis, 0)
        filled = np.flatnonzero(along.reshape(len(along), -1).any(1))
        if not filled.size or (kept := int(filled[-1]) + 1) == len(along):
            return

        def change(values: Array) -> Array:
            values = np.array(values, order="C")
            (values.reshape(-1) if axis is None else np.moveaxis(values, axis, 0))[kept:] = 0
            return values

        lost = len(along) - kept
        where = "elements" if axis is None else f"places along axis {axis}"
        sizes = [size for size in _BLOCKS if kept % size == 0 and lost < size]
        block = f", past the last whole block of {sizes[0]} or fewer" if sizes else ""
        text = (
            f"{failing.tensors[k]} is zero in its tail, the last {lost} of {len(along):,} {where}"
        )
        yield _changed(k, "tail", f"{text}{block}; handle the partial block too", change)

    for axis in (*range(actual.ndim if actual.ndim > 1 else 0), None):
        yield from cut(axis)


def clamps(failing: FailingCase, k: int) -> Hypotheses:
    actual, expected = failing.actual[k], failing.expected(k)
    low, high = float(actual.min()), float(actual.max())
    # A running total in 16 bits stalls, which looks just like a clamp.
    sums = not failing.is_traced or nodes_of(failing.program, *SUMS, "logaddexp")
    if not ((actual > low) & (actual < high)).any() or (failing.dtype.half and sums):
        return
    margin = 32 * failing.reference.sigma(k)
    low = low if (low - expected > margin).any() else -math.inf
    high = high if (expected - high > margin).any() else math.inf
    sides = {"below": low, "above": high}
    if bounds := [f"from {side} at {at:.6g}" for side, at in sides.items() if math.isfinite(at)]:
        text = f"{failing.tensors[k]} is clamped {' and '.join(bounds)}; remove the clamp"
        yield _changed(k, "clamp", text, lambda values: np.clip(values, low, high))
