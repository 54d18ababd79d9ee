"""The rounding rule of each primitive and composite.

A rule returns the result of one step as low-precision arithmetic might give it. It knows
nothing of the program around that step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._dtypes import BFLOAT16, FLOAT32, Array, Dtype, Shape, is_exact
from . import holomorphic
from .decompositions import DECOMPOSITIONS, orthonormal_rows
from .graph import Node
from .moves import ADJOINTS
from .primitives import ARITHMETIC, BLOCK, EXACT, LINEAR_ALGEBRA, TRANSCENDENTAL

# Math libraries are allowed this many more roundoffs; XLA's tanh needs them.
_LIBRARY_ROUNDOFFS = 3
# About how many times an iterative decomposition passes over a small matrix. It is an estimate.
_SWEEPS = 4
# LAPACK's SVD drops what is left beside the diagonal below 99 roundoffs in float64, and below 10
# in float32. This is an eighth of the first, so that it fills one element's budget.
_SVD_REMAINDER = 12
# Equal terms round the same way, so their errors add up and do not average out. That
# outgrows the random part from about this many terms on.
_COHERENT_FROM = 32
# An error is left out where it is this many times smaller than every element's rounding.
_NEGLIGIBLE = 16
# Steps on more elements than this leave out what is negligible, to save time.
_LARGE, _SAMPLING_STEP = 2**15, 61


class Formats(NamedTuple):
    """The relative noise of a step's result, of its sums, and of a product's operands.

    A result below ``tiny`` may be lost. With ``cancels``, a library function is taken as a
    difference of terms near 1, and has the rounding of those.
    """

    result: float
    accumulator: float
    operands: float
    tiny: float
    cancels: bool = False

    @classmethod
    def of(cls, dtype: Dtype, gain: float = 1.0, cancels: bool = False) -> Formats:
        """Return a dtype's formats, with all errors magnified by ``gain``."""
        sizes = dtype.noise, dtype.accumulator.roundoff, dtype.operands, dtype.tiny
        result, accumulator, operands, tiny = (gain * size for size in sizes)
        return cls(result, accumulator, operands, tiny, cancels)


class Noise(Protocol):
    """Returns numbers of mean 0 and variance 1, independent for each purpose and element.

    ``first`` is the flat position of the first element, where only a part is wanted.
    """

    def __call__(self, purpose: str, shape: Shape, first: int = 0) -> Array: ...


class Step(NamedTuple):
    """What a rule is given. ``compute`` applies the node to any operands, without rounding."""

    node: Node
    compute: Callable[..., Array]
    operands: Sequence[Array]
    formats: Formats
    noise: Noise


def needs_no_rounding(value: Array) -> bool:
    """Say whether a constant is one that no format rounds, or a whole number."""
    return bool(np.all((value == np.round(value)) | (value == BFLOAT16.round(value))))


def _stored(step: Step, value: Array, more: float = 0.0) -> Array:
    """Add the error of storing a result: a roundoff and ``more``, and underflow."""
    unit, tiny, shape = step.formats.result + more, step.formats.tiny, step.node.shape

    def rounded(part: Array, noise: Array) -> Array:
        size = abs(part)
        part = part * (1 + unit * noise)  # A product, so that -inf stays -inf.
        if size.min(initial=np.inf) * unit < _NEGLIGIBLE * tiny:
            part = part + noise * np.copysign(np.minimum(size / 2, tiny), part)
        return part

    if step.node.size <= BLOCK:
        return rounded(value, step.noise("result", shape))
    # Values that small never come alone, so a sample shows whether a large array has any.
    if step.node.size > _LARGE and tiny < FLOAT32.roundoff**4 and np.shape(value) == shape:
        sample = abs(value.flat[::_SAMPLING_STEP])
        if not ((sample > 0) & (sample * unit < _NEGLIGIBLE * tiny)).any():
            factors = unit * step.noise("result", shape)
            factors += 1
            return np.multiply(value, factors, out=factors if value.dtype == float else None)
    flat = np.broadcast_to(value, shape).ravel()
    result = np.empty(flat.size, np.result_type(value, np.float64))
    for at in range(0, flat.size, BLOCK):
        part = flat[at : at + BLOCK]
        result[at : at + BLOCK] = rounded(part, step.noise("result", part.shape, at))
    return result.reshape(shape)


def _accumulated(step: Step, total: Array, count: Array | int, squares: Array | float) -> Array:
    """Add the error of summing term by term, the least accurate standard order.

    ``squares`` is the sum of the squares of the ``count`` terms.
    """

    def summed(part: Array, count: Array | int, squares: Array | float, noise: Array) -> Array:
        square = part * part
        steps = count / 4
        if np.any(coherent := (square > 0.99 * count * squares) & (squares > 0)):
            steps = steps * np.where(coherent, 1 + count / _COHERENT_FROM, 1)
        spread = np.sqrt(steps * (square + squares))
        if not np.isfinite(spread.max(initial=0)):
            spread = np.where(np.isfinite(spread), spread, 0)
        return np.asarray(part + step.formats.accumulator * np.copysign(spread, part) * noise)

    if total.size <= _LARGE or np.ndim(count) or np.shape(squares) != total.shape:
        return summed(total, count, squares, step.noise("sum", total.shape))
    flat, flat_squares, result = total.ravel(), np.ravel(squares), np.empty(total.size, total.dtype)
    for at in range(0, total.size, BLOCK):
        part = flat[key := slice(at, at + BLOCK)]
        result[key] = summed(part, count, flat_squares[key], step.noise("sum", part.shape, at))
    return result.reshape(total.shape)


def _exact(step: Step) -> Array:
    return step.compute(*step.operands)


def _rounded_once(step: Step) -> Array:
    return _stored(step, _exact(step))


def _constant(step: Step) -> Array:
    value = _exact(step)
    return value if needs_no_rounding(value) else _stored(step, value)


def absorbed(step: Step, value: Array, mask: int) -> Array:
    """Where a mask's huge value absorbs the other term of a sum, leave the sum no scatter."""
    fill, other = step.operands[mask], step.operands[1 - mask]
    return np.where(abs(other) < -fill * step.formats.result / 2, fill, value)


def _product(step: Step) -> Array:
    """Round a product, unless it is by the number 1 or -1."""
    by_one = any(x.ndim == 0 and abs(x) == 1 for x in step.operands)
    if by_one:
        return _exact(step)
    value, unit = _rounded_once(step), step.formats.result
    # (1 + a) * (1 - b) often lies just below the middle of two floats, so these round down alike.
    if value.size >= _COHERENT_FROM and all(_is_near_one(x, unit) for x in step.operands):
        return value * (1 + unit / 4 * step.noise("bias", ()))
    return value


def _is_near_one(x: Array, unit: float) -> bool:
    return x.ndim > 0 and all(0 < abs(abs(v) - 1) < 4 * unit**0.5 for v in x.flat[:8].tolist())


def _library_function(step: Step) -> Array:
    more = _LIBRARY_ROUNDOFFS * step.formats.accumulator
    value = _stored(step, _exact(step), more)
    if not step.formats.cancels:
        return value
    # As in x + log1p(exp(-x)), a log-sum may be the difference of terms as large as its own.
    terms = map(abs, step.operands) if step.node.op == "logaddexp" else ()
    size = np.nan_to_num(sum(terms, np.ones(())), posinf=1)
    return value + (step.formats.result + more) * size * step.noise("cancellation", step.node.shape)


def _holomorphic(step: Step) -> Array:
    """A library function of a complex number is accurate in magnitude, not in each part."""
    y, formats = holomorphic.whole(step.node, *step.operands), step.formats
    size = np.nan_to_num(abs(y), nan=0, posinf=0) + formats.cancels
    error = (formats.result + _LIBRARY_ROUNDOFFS * formats.accumulator) * size
    part = y.imag if step.node.attrs["imaginary"] else y.real
    return _stored(step, part + error * step.noise("magnitude", step.node.shape))


def _opaque(step: Step) -> Array:
    """Round a step of unknown arithmetic, as the exact result for operands that are a little off.

    They are off by a step's rounding, a library function's, and that of a sum term by term.
    """
    formats = step.formats
    steps = _LIBRARY_ROUNDOFFS + math.sqrt(step.node.attrs["terms"])
    more = steps * formats.accumulator + formats.operands
    moved = [
        x if is_exact(x) else x * (1 + (formats.result + more) * step.noise(f"{k}", x.shape))
        for k, x in enumerate(step.operands)
    ]
    return _stored(step, step.compute(*moved), more)


def _sum(step: Step) -> Array:
    (x,), total = step.operands, _exact(step)
    uneven = step.node.op in ("cumsum", *ADJOINTS)
    count = step.compute(np.ones(x.shape)) if uneven else x.size // max(total.size, 1)
    if np.max(count, initial=0) <= 1:
        return total
    return _stored(step, _accumulated(step, total, count, step.compute(x * x)))


def _summing_is_negligible(step: Step, count: int) -> bool:
    """Say whether a step is large, and is far more coarsely rounded than such a sum."""
    formats, size = step.formats, max(step.node.size, step.operands[0].size)
    summing = formats.accumulator * math.sqrt(count * (1 + count / _COHERENT_FROM))
    return size > 4 * _LARGE and formats.result > _NEGLIGIBLE * summing


def _matmul(step: Step) -> Array:
    a, b = step.operands
    if unit := step.formats.operands:
        # Truncation shrinks every operand, so part of its error is common to them all.
        a = a * (1 + unit * (step.noise("left", a.shape) - 1) / 2)
        b = b * (1 + unit * (step.noise("right", b.shape) - 1) / 2)
    count = a.shape[-1]
    if _summing_is_negligible(step, count):
        # Its 16-bit operands bring far more error than the sum, or than float32 does here.
        return _stored(
            step, step.compute(a.astype(np.float32), b.astype(np.float32)).astype(a.dtype)
        )
    total, squares = step.compute(a, b), step.compute(a * a, b * b)
    return _stored(step, _accumulated(step, total, count, squares))


def _factorisation(step: Step) -> Array:
    """Return the exact result for a matrix that is off in norm, not per element."""
    matrix, *others = step.operands
    if step.node.op == "cholesky":
        root = np.sqrt(np.diagonal(abs(matrix), 0, -2, -1))
        scale = root[..., :, None] * root[..., None, :]
    else:  # Partial pivoting mixes the rows of a column, of the matrix or of its transpose.
        scale = np.maximum(abs(matrix).max(-2, keepdims=True), abs(matrix).max(-1, keepdims=True))
    unit = step.formats.accumulator * math.sqrt(matrix.shape[-1])
    moved = matrix + unit * scale * step.noise("matrix", matrix.shape)
    return _stored(step, step.compute(moved, *others))


def _decomposition(step: Step) -> Array:
    """Return the factors of a matrix that is off in norm. Their vectors lose orthogonality too."""
    (matrix,), node = step.operands, step.node
    unit = step.formats.accumulator * math.sqrt(max(matrix.shape[-2:]))
    if node.op != "qr":
        # Each sweep rotates every entry, and a rotation that is a little too long scales them all.
        unit *= math.sqrt(_SWEEPS)
        matrix = matrix * (1 + unit * step.noise("rotations", (*matrix.shape[:-2], 1, 1)))
    # Reflections keep each column's length, so that a small column stays accurate in QR.
    scale = abs(matrix).max(-2 if node.op == "qr" else (-2, -1), keepdims=True)
    if node.op == "svd" and step.formats.accumulator < FLOAT32.roundoff:
        scale = scale * max(1, _SVD_REMAINDER * step.formats.accumulator / unit)
    factors = step.compute(matrix + unit * scale * step.noise("matrix", matrix.shape))
    rows = orthonormal_rows(node, matrix.shape[-2])
    factors[..., rows, :] += unit * step.noise("vectors", node.shape)[..., rows, :]
    return _stored(step, factors)


def _mirror(step: Step) -> Array:
    """Reverse the error of a maximum's cotangent, given its true value as a second operand.

    In ``x - x.max()`` that cotangent is the negated sum of the others, and would cancel
    their errors. Kernels have no such term.
    """
    noisy, true = step.operands
    return np.asarray(2 * true - noisy)


def _fused_bias(step: Step) -> Array:
    """Round a bias at each term of a product, as an accumulator that starts from it does."""
    total, terms = _exact(step), step.node.attrs["terms"]
    negligible = _summing_is_negligible(step, terms)
    return _stored(step, total if negligible else _accumulated(step, total, terms, 0.0))


def _running_log_sum(step: Step) -> Array:
    """Round one join of two log-sums as the term-by-term steps that it stands for."""
    # One draw for a row, since a running total hands its error on.
    drift = step.noise("drift", (*step.node.shape[:-1], 1))
    unit = step.formats.accumulator
    # A scan may also store one total for all the prefixes that follow it.
    size = max(unit * math.sqrt(step.node.attrs["steps"] / 4), step.formats.result)
    value = _exact(step) * (1 + size * drift)
    return _stored(step, value, _LIBRARY_ROUNDOFFS * unit)


def _saved_log_sum(step: Step) -> Array:
    """Round a softmax's denominator as if it were kept as ``max + log(sum)``.

    That gives the sum a relative error in proportion to the max, the second operand. Attention
    keeps it in the accumulator's format, and a log-sum that is ``stored`` is rounded as a result.
    """
    exponentials, top = step.operands
    shift = np.nan_to_num(abs(step.node.attrs["factor"] * top), posinf=0).reshape(step.node.shape)
    total, unit = _sum(step._replace(operands=[exponentials])), step.formats.accumulator
    if step.node.attrs["stored"]:
        shift, unit = shift + np.nan_to_num(abs(np.log(total)), posinf=0), step.formats.result
    # Where a mask has absorbed a whole row, losing the log of the sum is a gross error.
    shift = np.where((unit * shift > 1) & (total > 1.5) & (top.reshape(total.shape) < 0), 0, shift)
    error = unit * shift * step.noise("shift", shift.shape)
    # An error beyond 1 would say no more, and its exponential may overflow.
    return np.asarray(total * np.exp(np.clip(error, -1, 1)))


ROUNDING: dict[str, Callable[[Step], Array]] = {
    **dict.fromkeys(EXACT, _exact),
    **dict.fromkeys(("input", "cast", *ARITHMETIC), _rounded_once),
    **dict.fromkeys(("multiply", "scale"), _product),
    **dict.fromkeys((*TRANSCENDENTAL, "zeta"), _library_function),
    **dict.fromkeys(("sum", "cumsum", *ADJOINTS), _sum),
    **dict.fromkeys(LINEAR_ALGEBRA, _factorisation),
    **dict.fromkeys(DECOMPOSITIONS, _decomposition),
    "constant": _constant,
    "matmul": _matmul,
    "mirror": _mirror,
    "opaque": _opaque,
    "holomorphic": _holomorphic,
    # The composites.
    "fused_bias": _fused_bias,
    "running_log_sum": _running_log_sum,
    "saved_log_sum": _saved_log_sum,
}
