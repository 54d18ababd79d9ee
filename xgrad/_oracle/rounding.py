"""The rounding model: one run of a program with noise on every intermediate."""

from __future__ import annotations

import copy
import functools
import math

import numpy as np

from .._dtypes import BFLOAT16, Array, Dtype, Shape
from .._program.graph import Node, Program
from .._program.moves import ADJOINTS, MOVES
from .._program.primitives import BLOCK, EXACT, LINEAR_ALGEBRA, PRIMITIVES, TRANSCENDENTAL

# Math libraries are allowed this many more roundoffs; XLA's tanh needs them.
_LIBRARY_ROUNDOFFS = 3
# Equal terms round the same way, so their errors add up and do not average out. That
# outgrows the random part from about this many terms on.
_COHERENT_FROM = 32
_POOL = 2**18
_RESHAPES = ("reshape", "transpose")
SUMS = frozenset({"sum", "matmul", "cumsum", *ADJOINTS})


@functools.cache
def _pool() -> Array:
    """Uniform noise of unit variance. Slices of it are cheaper than fresh draws."""
    return np.random.RandomState(0).uniform(-math.sqrt(3), math.sqrt(3), 2 * _POOL + 1)


def needs_no_rounding(value: Array) -> bool:
    """Say whether a constant is one that no format rounds, or a whole number."""
    return bool(np.all((value == np.round(value)) | (value == BFLOAT16.round(value))))


def term_counts(node: Node, operands: list[Array]) -> Array | int:
    """Return how many terms each element of a sum has."""
    if node.op == "matmul":
        return int(operands[0].shape[-1])
    if node.op == "sum":
        return operands[0].size // max(node.size, 1)
    return PRIMITIVES[node.op](node, np.ones(operands[0].shape))


def _log_sum_steps(program: Program) -> dict[int, int]:
    """Return how many steps of a term-by-term log-sum each node of its tree stands for."""
    terms, steps = list[int](), dict[int, int]()
    for index, node in enumerate(program.nodes):
        counts = [terms[arg] for arg in node.args]
        if node.op == "logaddexp" and min(counts) > 1:
            steps[index] = min(counts)
        terms.append(
            sum(counts) if node.op == "logaddexp" else max(counts) if node.op in MOVES else 1
        )
    return steps


class Noise:
    """Perturbs a program's values as arithmetic in a dtype might.

    ``gain`` magnifies the noise, so that float64 can carry its own. With ``fused``,
    only inputs are rounded to the dtype, and the rest stays in its accumulator.
    """

    def __init__(self, program: Program, dtype: Dtype, gain: float, *, fused: bool = False) -> None:
        self._program = program
        self._input_unit, self._sum_unit = gain * dtype.roundoff, gain * dtype.accumulator.roundoff
        self._unit = self._sum_unit if fused else self._input_unit
        self._tiny = gain * (dtype.accumulator if fused else dtype).tiny
        self._operand_unit = gain * dtype.operands
        self._offset = 1
        self._counts: dict[int, Array | int] = {}
        found = {i: attention_shift(program, node) for i, node in enumerate(program.nodes)}
        self._shifts = {i: shift for i, shift in found.items() if shift is not None}
        self._log_sum_steps = _log_sum_steps(program)
        self._remembered = {i for i, node in enumerate(program.nodes) if node.op == "mirror"}
        self._remembered.update(self._shifts.values())
        self._clean: dict[int, Array] = {}
        self._exact = {
            i
            for i, node in enumerate(program.nodes)
            if node.op in EXACT
            or (node.op == "constant" and needs_no_rounding(node.attrs["value"]))
        }

    def restarted(self) -> Noise:
        twin = copy.copy(self)
        twin._offset = 2
        return twin

    def remember(self, index: int, value: Array) -> None:
        """Take note of a value of the run without noise, which must come first."""
        if index in self._remembered:
            self._clean[index] = value

    def _draw(self, shape: Shape) -> Array:
        size = math.prod(shape)
        if size > _POOL:
            parts = [self._draw((min(_POOL, size - at),)) for at in range(0, size, _POOL)]
            return np.concatenate(parts).reshape(shape)
        self._offset = self._offset * 48271 % (2**31 - 1)  # Lehmer's generator.
        start = self._offset % _POOL
        return _pool()[start : start + size].reshape(shape)

    def step(self, index: int, node: Node, operands: list[Array]) -> Array:
        if node.op == "mirror":
            # The cotangent that reaches the max in x - x.max() is the negated sum of
            # the others, and would cancel their noise. Kernels have no such term.
            return np.asarray(2 * self._clean[index] - operands[0])
        if node.op == "matmul" and (unit := self._operand_unit):
            # Truncation shrinks every operand, so part of its error is common to them all.
            operands = [x * (1 + unit * (self._draw(x.shape) - 1) / 2) for x in operands]
        if node.op in LINEAR_ALGEBRA:
            operands = [self._backward_error(node, operands[0]), *operands[1:]]
        value = np.asarray(PRIMITIVES[node.op](node, *operands))
        if index in self._exact:
            return value
        if node.op in SUMS:
            if index not in self._counts:
                self._counts[index] = term_counts(node, operands)
            if np.max(self._counts[index]) <= 1 and node.op != "matmul":
                return value
            squares = PRIMITIVES[node.op](node, *(x * x for x in operands))
            value = self._accumulated(value, self._counts[index], squares)
            if index in self._shifts:
                shift = np.nan_to_num(abs(self._clean[self._shifts[index]]), posinf=0).reshape(
                    node.shape
                )
                # An error beyond 1 would say no more, and its exponential may overflow.
                error = np.clip(self._sum_unit * shift * self._draw(node.shape), -1, 1)
                value = value * np.exp(error)
        elif node.op == "add" and (count := max(map(self._product_length, node.args))) > 1:
            # A kernel may start its accumulator at the bias, which then rounds each step.
            value = self._accumulated(value, count, 0.0)
        elif steps := self._log_sum_steps.get(index):
            # One draw for a row, since a running total hands its error on.
            drift = self._draw((*node.shape[:-1], 1)) * math.sqrt(steps / 4)
            value = value * (1 + self._sum_unit * drift)
        unit = self._input_unit if node.op == "input" else self._unit
        unit += _LIBRARY_ROUNDOFFS * self._sum_unit * (node.op in TRANSCENDENTAL)
        if node.size <= BLOCK:
            return self._rounded(value, self._draw(node.shape), unit)
        flat = np.broadcast_to(value, node.shape).ravel()
        rounded = np.empty(flat.size, np.result_type(value, np.float64))
        for start in range(0, flat.size, _POOL):
            noise = self._draw((min(_POOL, flat.size - start),))
            for at in range(0, noise.size, BLOCK):
                block = slice(start + at, start + at + BLOCK)
                rounded[block] = self._rounded(flat[block], noise[at : at + BLOCK], unit)
        return rounded.reshape(node.shape)

    def _rounded(self, value: Array, noise: Array, unit: float) -> Array:
        size = abs(value)
        rounded = value * (1 + unit * noise)  # A product, so that -inf stays -inf.
        if size.min(initial=np.inf) * unit < 16 * self._tiny:
            rounded = rounded + noise * np.minimum(size / 2, self._tiny)
        return np.asarray(rounded)

    def _accumulated(self, total: Array, count: Array | int, squares: Array | float) -> Array:
        """Add the error of summing term by term, the least accurate standard order."""
        square = total * total
        steps = count / 4
        if np.any(coherent := square > 0.99 * count * squares):
            steps = steps * (1 + (coherent & (np.asarray(squares) > 0)) * (count / _COHERENT_FROM))
        spread = np.sqrt(steps * (square + squares))
        if not np.isfinite(spread.max(initial=0)):
            spread = np.where(np.isfinite(spread), spread, 0)
        return np.asarray(total + self._sum_unit * spread * self._draw(total.shape))

    def _backward_error(self, node: Node, matrix: Array) -> Array:
        """Factorisations are exact for a matrix that is off in norm, not per element."""
        size = abs(matrix)
        if node.op == "cholesky":
            root = np.sqrt(np.diagonal(size, 0, -2, -1))
            scale = root[..., :, None] * root[..., None, :]
        else:  # Partial pivoting mixes the rows of a column.
            scale = size.max(-2, keepdims=True)
        return np.asarray(
            matrix + self._sum_unit * math.sqrt(matrix.shape[-1]) * scale * self._draw(matrix.shape)
        )

    def _product_length(self, index: int) -> int:
        node = self._program.nodes[origin(self._program, index)]
        return self._program.nodes[node.args[0]].shape[-1] if node.op == "matmul" else 1


def origin(program: Program, index: int) -> int:
    """Look through reshapes and transposes."""
    while program.nodes[index].op in _RESHAPES:
        index = program.nodes[index].args[0]
    return index


def _shift(program: Program, index: int) -> int | None:
    """If a node is ``exp(s - max(s))``, return the max."""
    for expected in ("exp", "subtract"):
        node = program.nodes[origin(program, index)]
        if node.op != expected:
            return None
        index = node.args[-1]
    index = origin(program, index)
    return index if program.nodes[index].op == "max" else None


def shifts(program: Program) -> set[int]:
    """Return the maxima that are subtracted before an exponential, as in a softmax."""
    return {shift for i in range(len(program.nodes)) if (shift := _shift(program, i)) is not None}


def attention_shift(program: Program, node: Node) -> int | None:
    """If a node is ``sum(exp(s - max(s)))`` of scores from a matmul, return the max.

    Fused attention keeps that sum as ``max + log(sum)``, whose rounding is a relative
    error of the sum in proportion to the max.
    """
    if node.op != "sum" or (index := _shift(program, node.args[0])) is None:
        return None
    fits = program.nodes[index].size == node.size
    return index if fits and _follows_matmul(program, index) else None


def _follows_matmul(program: Program, index: int) -> bool:
    pending, seen = [index], set[int]()
    while pending:
        node = program.nodes[pending.pop()]
        if node.op == "matmul":
            return True
        pending += set(node.args) - seen
        seen.update(node.args)
    return False
