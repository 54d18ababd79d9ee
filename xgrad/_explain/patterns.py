"""Hypotheses that make the wrong tensor from the right one: scaled, moved, cut or clamped."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from .._dtypes import Array
from .._oracle.evaluation import finite, slope
from .._program.primitives import SUMS
from .editing import nodes_of
from .failing_case import FailingCase, Hypotheses, Hypothesis

_LARGEST_DENOMINATOR = 4
_BLOCKS = tuple(2**power for power in range(12, 0, -1))


def _changed(k: int, text: str, change: Callable[[Array], Array]) -> Hypothesis:
    return Hypothesis(text, lambda failing: change(failing.expected(k)))


def zeros(failing: FailingCase, k: int) -> Hypotheses:
    if failing.actual[k].size > 1 and not failing.actual[k].any():
        text = f"{failing.tensors[k]} is zero throughout; look for a result that is never written, "
        text += "or a special case that returns zeros"
        yield _changed(k, text, np.zeros_like)


def factors(failing: FailingCase, k: int) -> Hypotheses:
    name, expected = failing.tensors[k], failing.expected(k)
    factor = 1 + slope(finite(failing.actual[k] - expected), expected)
    if not math.isfinite(factor) or not factor:
        return

    def times(by: float, text: str) -> Hypothesis:
        return _changed(k, text, lambda values: by * values)

    yield times(-1, f"{name} has the wrong sign; negate it")
    simple = Fraction(factor).limit_denominator(_LARGEST_DENOMINATOR)
    if abs(factor) < 1 / _LARGEST_DENOMINATOR:
        simple = 1 / Fraction(round(1 / factor))
    # In 16 bits, many faults come close to some factor, so only a plain one counts.
    plain = max(abs(simple.numerator), simple.denominator) <= 16
    shapes = [x.shape for x in failing.problem.arrays]
    counts = {n for shape in shapes for n in (*shape, math.prod(shape)) if n > 2}
    for n in sorted(counts):
        for by, what in ((n / (n - 1), "n / (n - 1)"), ((n - 1) / n, "(n - 1) / n")):
            if by != float(simple) or not plain:
                text = f"{name} is {what} times the right value, with n = {n}"
                yield times(by, f"{text}; it divides by n - 1 for n, or by n for n - 1")
    size = max(abs(simple), abs(1 / simple)) if simple else 0
    if simple and (plain or size in counts):
        kind = "mean" if abs(simple) < 1 else "sum"
        hint = f"; {size} counts elements, so look for a {kind} too many" * (size in counts)
        text = f"{name} is {simple} times the right value; multiply it by {1 / simple}{hint}"
        yield times(float(simple), text)
    if not failing.dtype.half:
        shown = f"1 {factor - 1:+.3g}" if abs(factor - 1) < 1e-4 else f"{factor:.6g}"
        yield times(factor, f"{name} is {shown} times the right value; look for a constant factor")


def moves(failing: FailingCase, k: int) -> Hypotheses:
    name, shape = failing.tensors[k], failing.expected(k).shape
    long = [axis for axis, size in enumerate(shape) if size > 1]

    def swapped(a: int, b: int) -> Hypothesis:
        text = f"{name} is transposed: axes {a} and {b} are swapped; swap them back"
        if shape[a] != shape[b]:
            text = f"{name} is transposed in memory: axes {a} and {b} are written in the other "
            text += "order; transpose where it reshapes"
        return _changed(k, text, lambda values: values.swapaxes(a, b).reshape(shape))

    def unswapped(a: int, b: int) -> Hypothesis:
        other = np.broadcast_to(0, shape).swapaxes(a, b).shape
        text = f"{name} is transposed in memory: axes {a} and {b} are read in the other order; "
        text += "reshape it without a transpose"
        return _changed(k, text, lambda values: values.reshape(other).swapaxes(a, b))

    def flipped(axes: tuple[int, ...]) -> Hypothesis:
        where = f"ax{'i' if len(axes) == 1 else 'e'}s {' and '.join(map(str, axes))}"
        text = f"{name} is flipped along {where}; reverse it there"
        return _changed(k, text, lambda values: np.flip(values, axes))

    for a, b in itertools.combinations(long, 2):
        yield swapped(a, b)
        if shape[a] != shape[b]:
            yield unswapped(a, b)
    for count in (1, 2, 3):
        yield from map(flipped, itertools.combinations(long, count))
    for j, other in enumerate(failing.tensors):
        if j != k and failing.expected(j).shape == shape and other.kind == name.kind:
            text = f"{name} holds the values of {other}; return them in the right order"
            yield Hypothesis(text, lambda one, j=j: one.expected(j))  # type: ignore[misc]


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
        yield _changed(k, f"{text}{block}; handle the partial block too", change)

    for axis in (*range(actual.ndim * (actual.ndim > 1)), None):
        yield from cut(axis)


def clamps(failing: FailingCase, k: int) -> Hypotheses:
    actual, expected = failing.actual[k], failing.expected(k)
    low, high = float(actual.min()), float(actual.max())
    # A running total in 16 bits stalls, which looks just like a clamp.
    sums = not failing.traced or nodes_of(failing.program, *SUMS, "logaddexp")
    if not ((actual > low) & (actual < high)).any() or (failing.dtype.half and sums):
        return
    bounds = [
        f"{word} {bound:.6g}"
        for word, bound, beyond in (
            ("from below at", low, expected < low),
            ("from above at", high, expected > high),
        )
        if (abs(expected - bound)[beyond] > 32 * failing.reference.sigma(k)[beyond]).any()
    ]
    if bounds:
        low = low if "below" in bounds[0] else -math.inf
        high = high if "above" in bounds[-1] else math.inf
        text = f"{failing.tensors[k]} is clamped {' and '.join(bounds)}; remove the clamp"
        yield _changed(k, text, lambda values: np.clip(values, low, high))
