"""One program on one set of inputs: its true values and their rounding spread."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from .._dtypes import FLOAT64, Array, Dtype
from .._program.composites import composites
from .._program.graph import BRANCHES, Node, Program
from .._program.primitives import BLOCK, EXACT, PRIMITIVES, SUMS, compute
from .._program.rounding import ROUNDING, Formats, Step
from .noise import draw, node_keys

# Probes in a full estimate, and in the rough one that is enough for most passes.
PROBES, FIRST_PROBES = 16, 4
# Noise below this is magnified to it, so that float64 can carry it, and scaled back.
_LEAST_NOISE = 2.0**-40
_FROZEN = BRANCHES | {"equal", "floor", "frozen"}

Masks = Mapping[int, Array]
Watcher = Callable[[int, Node, list[Array], Array], None]


class Evaluation:
    """A program's values on some inputs, and their spread over probes: runs with rounding noise.

    ``masks`` overrule some branch nodes. Every probe keeps the branches of the run without
    noise, so that a kink cannot inflate the spread. With ``fused``, only the inputs are
    rounded to the dtype, and all else to its accumulator.
    """

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Array],
        dtype: Dtype,
        masks: Masks | None = None,
        *,
        fused: bool = False,
        watch: Watcher | None = None,
    ) -> None:
        self.program, self.inputs, self.dtype = program, inputs, dtype
        extended = np.finfo(inputs[0].dtype).eps < FLOAT64.roundoff if inputs else False
        self.gain = 1.0 if extended else max(1.0, _LEAST_NOISE / dtype.roundoff)
        self._input_formats = Formats.of(dtype, self.gain)
        self._formats = Formats.of(dtype.accumulator if fused else dtype, self.gain)
        self.masks = dict(masks or {})
        self._mirrored: dict[int, Array] = {}

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            value = self.step(index, node, operands)
            if node.op in _FROZEN:
                self.masks[index] = value
            elif node.op == "mirror":
                self._mirrored[index] = value
            if watch:
                watch(index, node, operands, value)
            return value

        self.values = program.run(inputs, step)
        self._norms = [
            np.zeros(np.shape(value), np.result_type(value, np.float64)) for value in self.values
        ]
        self._slopes = np.zeros(len(self.values))
        self._estimates: dict[int, list[Array]] = {}

    def step(self, index: int, node: Node, operands: list[Array]) -> Array:
        return self.masks[index] if index in self.masks else compute(index, node, operands)

    @cached_property
    def composites(self) -> dict[int, Node]:
        """The nodes that stand in for the program's own in a probe, by their index."""
        return composites(self.program)

    @cached_property
    def _with_composites(self) -> Program:
        nodes = (self.composites.get(index, node) for index, node in enumerate(self.program.nodes))
        return replace(self.program, nodes=tuple(nodes))

    @cached_property
    def _keys(self) -> list[str]:
        return node_keys(self.program)

    def probe(self, number: int, watch: Watcher | None = None) -> list[Array]:
        """Run once with rounding noise. The same number always gives the same noise."""

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            if index in self.masks:
                value = self.masks[index]
            else:
                value = self._rounded(number, index, node, operands)
            if watch:
                watch(index, node, operands, value)
            return value

        return self._with_composites.run(self.inputs, step)

    def _rounded(self, probe: int, index: int, node: Node, operands: list[Array]) -> Array:
        written = self.program.nodes[index]
        step = Step(
            node,
            partial(PRIMITIVES[written.op], written),
            [*operands, self._mirrored[index]] if node.op == "mirror" else operands,
            self._input_formats if node.op == "input" else self._formats,
            partial(draw, probe, self._keys[index]),
        )
        return np.asarray(ROUNDING[node.op](step))

    def spread(self, probes: int) -> list[Array]:
        """Return each element's root-mean-square deviation over 4 or 16 probes."""
        if probes not in self._estimates:
            if probes > FIRST_PROBES:
                self.spread(FIRST_PROBES)
            for number in range(max(self._estimates, default=0), probes):
                for k, noisy in enumerate(self.probe(number)):
                    self._add_deviation(k, noisy)
                    if self.dtype.half:
                        deviation = finite((noisy - self.values[k]) / self.gain)
                        scaling = slope(deviation, self.values[k])
                        self._slopes[k] = np.hypot(self._slopes[k], scaling)
            self._estimates[probes] = [np.asarray(norm / probes**0.5) for norm in self._norms]
        return self._estimates[probes]

    def _add_deviation(self, k: int, noisy: Array) -> None:
        noisy, values, norms = np.ravel(noisy), np.ravel(self.values[k]), self._norms[k].reshape(-1)
        for at in range(0, norms.size, BLOCK):
            block = slice(at, at + BLOCK)
            so_far, deviation = norms[block], finite((noisy[block] - values[block]) / self.gain)
            try:
                with np.errstate(over="raise", under="raise"):
                    np.sqrt(so_far * so_far + deviation * deviation, out=so_far)
            except FloatingPointError:  # hypot has the range, but takes ten times as long.
                np.hypot(so_far, deviation, out=so_far)

    def slope_spread(self, k: int) -> float:
        """Return how far rounding scales a half-precision tensor as a whole."""
        self.spread(PROBES)
        return float(self._slopes[k] / PROBES**0.5)

    @cached_property
    def within_range(self) -> list[list[Array]]:
        """The values if every intermediate had the dtype's range, but no rounding.

        A sum keeps the first infinity that it meets, so one of each sign is tried.
        """
        return [self._clipped(np.inf), self._clipped(np.inf, against=True)]

    @cached_property
    def after_overflow(self) -> list[Array]:
        """Mark the elements that depend on an intermediate beyond the dtype's range."""
        return [np.isnan(values) for values in self._clipped(np.nan)]

    def _clipped(self, beyond: float, *, against: bool = False) -> list[Array]:
        dtype = self.dtype

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            value = self.step(index, node, operands)
            if node.op in EXACT:
                return value
            size = abs(value)
            over = (size > dtype.largest) & np.isfinite(size)
            value = np.where(over, value * beyond, np.where(size < dtype.tiny, 0, value))
            if node.op in SUMS:  # A partial sum may overflow where the total does not.
                bound = PRIMITIVES[node.op](node, *map(abs, operands))
                over = (bound > dtype.accumulator.largest) & np.isfinite(bound)
                value = np.where(over, np.copysign(beyond, value), value)
                if against:  # The terms of the other sign may overflow by themselves.
                    opposed = bound / 2 - size / 2 > dtype.accumulator.largest
                    value = np.where(over & opposed, -value, value)
            return value

        return self.program.run(self.inputs, step)


def finite(values: Array) -> Array:
    """Return an array with its NaNs and infinities as zeros."""
    good = np.isfinite(values)
    return np.asarray(values) if good.all() else np.where(good, values, 0)


def norm(values: Array) -> float:
    """Return the Euclidean norm, safe from overflow and underflow."""
    top = abs(values).max(initial=0)
    return float(top * np.sqrt(np.sum(np.square(values / top))) if 0 < top < np.inf else top)


def slope(deviation: Array, values: Array) -> float:
    """Return the multiple of the values that best explains a deviation."""
    values = finite(values)
    top = abs(values).max(initial=0)
    return (
        float(np.vdot(deviation / top, values / top) / np.vdot(values / top, values / top))
        if top
        else 0.0
    )
