"""One program on one set of inputs: its true values and their rounding spread."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce

import numpy as np

from .._dtypes import FLOAT64, MASK_FILL, Array, Dtype, is_exact
from .._program.composites import cancelling, composites
from .._program.graph import BRANCHES, Node, Program
from .._program.precision import node_dtypes
from .._program.primitives import BLOCK, EXACT, PRIMITIVES, SUMS, compute
from .._program.rounding import ROUNDING, Formats, Step, absorbed, needs_no_rounding
from .noise import draw, groups_of_equals, node_keys

# Probes in a full estimate, and in the rough one that is enough for most passes.
PROBES, FIRST_PROBES = 16, 4
# Noise below this is magnified to it, so that float64 can carry it, and scaled back.
_LEAST_NOISE = 2.0**-40
_FROZEN = BRANCHES | {"equal", "floor", "frozen", "spacing"}
# An input's noise stands for the steps that other algorithms take, and is its elements' own.
_UNGROUPED = EXACT | {"input"}
_UNROUNDED = EXACT - {"mirror"}

Masks = Mapping[int, Array]
Watcher = Callable[[int, Node, list[Array], Array], None]


@dataclass(frozen=True)
class Precision:
    """The dtypes of a program's inputs and results. Without them, all have the one ``dtype``.

    With ``narrow_after``, the plain sums that follow so many results are held in their own dtype.
    """

    dtype: Dtype
    inputs: Sequence[Dtype] = ()
    results: Sequence[Dtype] = ()
    narrow_after: int = 0


class Evaluation:
    """A program's values on some inputs, and their spread over probes: runs with rounding noise.

    ``masks`` overrule some branch nodes. Every probe keeps the branches of the run without
    noise, so that a kink cannot inflate the spread. With ``fused``, only the inputs are
    rounded to 16 bits, and all else to the accumulator. The first ``data`` inputs get no noise
    if they are exact, as masks are.
    """

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Array],
        precision: Precision | Dtype,
        masks: Masks | None = None,
        *,
        fused: bool = False,
        data: int = 0,
        watch: Watcher | None = None,
    ) -> None:
        self.precision = precision if isinstance(precision, Precision) else Precision(precision)
        self.program, self.inputs, self.dtype = program, inputs, self.precision.dtype
        extended = np.finfo(inputs[0].dtype).eps < FLOAT64.roundoff if inputs else False
        self.gain = 1.0 if extended else max(1.0, _LEAST_NOISE / self.dtype.roundoff)
        self._fused, self.masks = fused, dict(masks or {})
        exact = zip(program.inputs[:data], inputs, strict=False)
        self._exact = {index: x for index, x in exact if is_exact(x)}
        self._mirrored: dict[int, Array] = {}
        self._repeats: dict[int, Array] = {}

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            value = self.step(index, node, operands)
            if node.op in _FROZEN:
                self.masks[index] = value
            elif node.op == "mirror":
                self._mirrored[index] = value
            elif node.op != "input" and self._is_mask(node, value):
                self._exact[index] = value
            elif node.op not in _UNGROUPED and (groups := groups_of_equals(value)) is not None:
                self._repeats[index] = groups
            if watch:
                watch(index, node, operands, value)
            return value

        self.values = program.run(inputs, step)
        self._runs: dict[bool, list[list[Array]]] = {False: [], True: []}
        self._spreads: dict[tuple[int, bool], list[Array]] = {}

    def _is_mask(self, node: Node, value: Array) -> bool:
        """Say whether a value is a mask that is made of masks alone, as ``(1 - m) * -1e9`` is."""
        return all(arg in self._exact for arg in node.args) and is_exact(value)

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

    @cached_property
    def _node_dtypes(self) -> dict[Dtype, Mapping[int, Dtype]]:
        """For each dtype among the results, coarsest first, that of every node on the way."""
        program, dtype = self.program, self.dtype
        if not (dtype.half or self.precision.inputs or any(node.dtype for node in program.nodes)):
            return {dtype: dict.fromkeys(range(len(program.nodes)), dtype)}
        inputs = self.precision.inputs or [dtype] * len(program.inputs)
        found = {}
        for stored in sorted(set(self._stored), key=lambda one: -one.roundoff):
            results = [
                i for i, its in zip(program.outputs, self._stored, strict=True) if its == stored
            ]
            found[stored] = node_dtypes(program, inputs, results, stored)
        return found

    @cached_property
    def _stored(self) -> Sequence[Dtype]:
        count = len(self.values)
        return self.precision.results[:count] or [self.dtype] * count

    @cached_property
    def in_half(self) -> list[bool]:
        """Whether some step on the way to each result is rounded to 16 bits."""

        def step(dtypes: Mapping[int, Dtype], index: int, node: Node, operands: list[bool]) -> bool:
            return (dtypes[index].half and node.op not in EXACT) or any(operands)

        reached = {
            stored: self.program.run([False] * len(self.inputs), partial(step, dtypes))
            for stored, dtypes in self._node_dtypes.items()
        }
        return [stored.half or reached[stored][k] for k, stored in enumerate(self._stored)]

    @cached_property
    def _narrow_sums(self) -> set[int]:
        nodes, outputs = self.program.nodes, self.program.outputs[: self.precision.narrow_after]
        later = range(max(outputs, default=len(nodes)) + 1, len(nodes))
        return {index for index in later if nodes[index].op in SUMS - {"matmul"}}

    @cached_property
    def cancelling(self) -> set[int]:
        return cancelling(self.program)

    @cached_property
    def _without_noise(self) -> Masks:
        """The values that are the same in every probe."""
        constants = {
            index: compute(index, node, [])
            for index, node in enumerate(self.program.nodes)
            if node.op == "constant"
            and index not in self._exact
            and needs_no_rounding(node.attrs["value"])
        }
        return constants | self._exact | self.masks

    def probe(
        self,
        number: int,
        watch: Watcher | None = None,
        cancels: bool = False,
        wide: Container[int] = (),
    ) -> list[Array]:
        """Run with rounding noise. The same number always gives the same noise.

        The ``wide`` nodes are rounded to the accumulator.
        """
        fixed = self._without_noise

        def step(
            dtypes: Mapping[int, Dtype], index: int, node: Node, operands: list[Array]
        ) -> Array:
            if index in fixed:
                value = fixed[index]
            elif node.op in _UNROUNDED:
                value = compute(index, node, operands)
            else:
                is_wide = index in wide or (self._fused and node.op != "input")
                dtype = dtypes[index].accumulator if is_wide else dtypes[index]
                formats = _formats(dtype, self.gain, cancels and index in self.cancelling)
                if index in self._narrow_sums:
                    formats = formats._replace(accumulator=self.gain * dtype.roundoff)
                value = self._rounded(number, index, node, operands, formats)
            if watch:
                watch(index, node, operands, value)
            return value

        runs = {
            stored: self._with_composites.run(self.inputs, partial(step, dtypes))
            for stored, dtypes in self._node_dtypes.items()
        }
        return [runs[stored][k] for k, stored in enumerate(self._stored)]

    def _rounded(
        self, probe: int, index: int, node: Node, operands: list[Array], formats: Formats
    ) -> Array:
        written = self.program.nodes[index]
        step = Step(
            node,
            partial(PRIMITIVES[written.op], written),
            [*operands, self._mirrored[index]] if node.op == "mirror" else operands,
            formats,
            partial(draw, probe, self._keys[index], self._repeats.get(index)),
        )
        value = np.asarray(ROUNDING[node.op](step))
        for k, arg in enumerate(node.args if written.op == "add" else ()):
            if arg in self._exact and self._exact[arg].min(initial=0) <= MASK_FILL:
                value = absorbed(step, value, k)
        return value

    def deviations(self, probes: int, cancels: bool = False) -> list[list[Array]]:
        """Return, for each of the first probes, how far it moves every result."""
        runs = self._runs[cancels]
        for number in range(len(runs), probes):
            pairs = zip(self.probe(number, cancels=cancels), self.values, strict=True)
            with np.errstate(all="ignore"):
                moved = ((noisy - values) / self.gain for noisy, values in pairs)
                runs.append(
                    [finite(x.astype(np.float32) if self._is_compact(x) else x) for x in moved]
                )
        return runs[:probes]

    def _is_compact(self, deviation: Array) -> bool:
        """Say whether a deviation is large enough to be worth keeping in float32, and fits it."""
        return self.dtype is not FLOAT64 and deviation.size > BLOCK

    def spread(self, probes: int, cancels: bool = False) -> list[Array]:
        """Return each element's root-mean-square deviation over the first probes."""
        if (probes, cancels) not in self._spreads:
            by_result = zip(*self.deviations(probes, cancels), strict=True)
            self._spreads[probes, cancels] = [*map(root_mean_square, by_result)]
        return self._spreads[probes, cancels]

    @cached_property
    def within_range(self) -> list[list[Array]]:
        """The values if every intermediate had the dtype's range, but no rounding.

        A sum keeps the first infinity that it meets. Where that may have either sign, the second
        try gives NaN, since each such sum decides by itself.
        """
        return [self._clipped(np.inf), self._clipped(np.inf, against=True)]

    @cached_property
    def after_overflow(self) -> list[Array]:
        """Mark the elements that depend on an intermediate beyond the dtype's range."""
        return [np.isnan(values) for values in self._clipped(np.nan)]

    @cached_property
    def after_overflow_through_zeros(self) -> list[Array]:
        """Likewise, if a zero cotangent times a lost slope is lost too, as it is in a kernel."""
        return [np.isnan(values) for values in self._clipped(np.nan, through_zeros=True)]

    def _clipped(
        self, beyond: float, *, against: bool = False, through_zeros: bool = False
    ) -> list[Array]:
        dtype = self.dtype

        def step(index: int, node: Node, operands: list[Array]) -> Array:
            is_product = through_zeros and node.op == "scale"
            value = operands[0] * operands[1] if is_product else self.step(index, node, operands)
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
                    value = np.where(over & opposed, np.nan, value)
            return value

        return self.program.run(self.inputs, step)


_formats = cache(Formats.of)


def root_mean_square(arrays: Sequence[Array]) -> Array:
    """Return it element by element, safe from overflow and underflow."""
    try:
        with np.errstate(over="raise", under="raise"):
            return np.asarray(
                np.sqrt(
                    sum(np.square(x, dtype=np.result_type(x, np.float64)) for x in arrays)
                    / len(arrays)
                )
            )
    except FloatingPointError:  # hypot has the range, but takes ten times as long.
        return np.asarray(reduce(np.hypot, arrays, np.zeros(())) / len(arrays) ** 0.5)


def finite(values: Array) -> Array:
    """Return an array with its NaNs and infinities as zeros."""
    good = np.isfinite(values)
    return np.asarray(values) if good.all() else np.where(good, values, 0)


def norm(values: Array) -> float:
    """Return the Euclidean norm, safe from overflow and underflow."""
    if values.size > BLOCK and values.dtype == np.float64:  # One pass, unless that is not safe.
        with np.errstate(all="ignore"):
            squares = float(np.einsum("i,i", values.ravel(), values.ravel()))
        if 1e-200 < squares < np.inf:
            return math.sqrt(squares)
    top = abs(values).max(initial=0)
    return float(top * np.sqrt(np.square(values / top).sum()) if 0 < top < np.inf else top)


def slope(deviation: Array, values: Array) -> float:
    """Return the multiple of the values that best explains a deviation."""
    values = finite(values)
    top = abs(values).max(initial=0)
    return (
        float(np.vdot(deviation / top, values / top) / np.vdot(values / top, values / top))
        if top
        else 0.0
    )
