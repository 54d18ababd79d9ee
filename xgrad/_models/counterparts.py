"""Which of the port's results stand for the original's outputs, statistics and gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._dtypes import DTYPES, Array, Dtype, Shape
from .._oracle.evaluation import finite, norm
from .layouts import Layout, arrangements, parts, transpositions, unchanged
from .original import Given, Original, Role, Value
from .port_values import RELATED, Held, PortValues, distance
from .ports import Port
from .search import Pool

# A weight that the port rounds twice, as on its way through float32, is still the same weight.
_ROUNDINGS = 2


def _as_it_is(theirs: Shape, ours: Shape) -> list[Layout]:
    return [unchanged(ours)] if math.prod(theirs) == math.prod(ours) else []


def _by_shape(theirs: Shape, ours: Shape) -> list[Layout]:
    """An output in the original's shape must also have its order. Another shape tells its own."""
    return _as_it_is(theirs, ours) if theirs == ours else _by_axes(theirs, ours)


def _by_axes(theirs: Shape, ours: Shape) -> list[Layout]:
    return transpositions(theirs, ours) or _as_it_is(theirs, ours)


def output_pool(port: Port, k: int) -> Pool:
    layouts = _by_axes if port.channels else _by_shape
    return Pool(PortValues([port.outputs[k][1].values], [layouts]).nearest, required=True)


def paired_outputs(own: Port, port: Port) -> dict[int, int]:
    """Return the position of the port's output for each of the original's that it has.

    Outputs go by their names, then by their order if both are plain sequences, and else by value.
    """
    ours, theirs = ([name for name, _ in one.outputs] for one in (own, port))
    pairs = {k: theirs.index(name) for k, name in enumerate(ours) if name in theirs}
    if len(ours) == len(theirs) == 1:
        return {0: 0}
    if len(ours) != len(theirs):  # Places in sequences of different lengths say nothing.
        pairs = {k: j for k, j in pairs.items() if not ours[k][:1].isdigit()}
    gaps = []
    for k, (_, y) in enumerate(own.outputs):
        for j, (_, other) in enumerate(port.outputs):
            is_free = k not in pairs and j not in pairs.values()
            if is_free and y.is_float == other.is_float and y.values.size:
                held, gap = PortValues([other.values], [_by_axes]).nearest(y.values)
                gaps += [(gap, k, j)] if held else []
    for _, k, j in sorted(gaps):
        if k not in pairs and j not in pairs.values():
            pairs[k] = j
    # What is left on both sides may have the wrong shape. That is sure only if nothing else fits.
    left = [k for k in range(len(ours)) if k not in pairs]
    spare = [j for j in range(len(theirs)) if j not in pairs.values()]
    is_sure = not pairs or len(ours) == len(theirs)
    return pairs | (dict(zip(left, spare, strict=False)) if is_sure else {})


def _updated(candidates: Sequence[Array], old: Array, true: Array) -> tuple[Held | None, float]:
    """Return the new statistic that is most nearly a mixture of the old one and the true one."""
    basis = finite(np.stack([old.ravel(), true.ravel()], 1, dtype=float))

    def misfit(x: Array) -> float:
        values = finite(np.asarray(x.ravel(), float))
        rest = values - basis @ np.linalg.lstsq(basis, values, rcond=None)[0]
        return norm(rest) / (norm(values) or math.inf) + 1e-3 * min(
            distance(values, true.ravel()), 1
        )

    held = Held(0, min(candidates, key=misfit), unchanged(true.shape))
    return held, distance(held.values, true)


def state_pools(original: Original, port: Port, taken: Sequence[int]) -> dict[Value, Pool]:
    """A function has no state to update, so it returns its statistics beside its outputs."""
    spare = (y for k, (_, y) in enumerate(port.outputs) if k not in taken and y.is_float)
    candidates, pools = [*port.state, *(y.values for y in spare)], {}
    before = {value.name: given.whole for value, given in original.given.items()}
    for value in (one for one in original.values if one.role is Role.STATE):
        if fitting := [x for x in candidates if x.size == math.prod(value.shape)]:
            old = before.get(value.name, np.zeros(value.shape))
            pools[value] = Pool(functools.partial(_updated, fitting, old), required=True)
    return pools


@dataclass(frozen=True)
class Match:
    """The port's tensors that hold one of the original's weights.

    If there is none, ``gap`` is the distance of the ``nearest``.
    """

    found: Sequence[Held]
    nearest: Held | None
    gap: float


class Weights:
    """Finds the original's inputs and weights among what the port reads."""

    def __init__(self, original: Original, port: Port, dtype: Dtype) -> None:
        self._original, self._dtype = original, dtype
        self._sources, self._matches = PortValues(port.sources), dict[Value, Match]()

    @property
    def has_any(self) -> bool:
        """Whether the port shows its weights."""
        inputs = sum(value.role is Role.INPUT for value in self._original.given)
        return len(self._sources.arrays) > inputs

    def _equal(self, given: Given, theirs: Array) -> bool:
        coarser = max(self._dtype, DTYPES[given.dtype], key=lambda one: one.roundoff)
        with np.errstate(all="ignore"):
            return np.array_equal(theirs, given.whole) or np.allclose(
                theirs, given.whole, _ROUNDINGS * coarser.roundoff, coarser.tiny, equal_nan=True
            )

    def match(self, value: Value) -> Match:
        if value not in self._matches:
            given, found = self._original.given[value], list[Held]()
            for layouts in (arrangements, parts):
                alike = self._sources.sampled_alike(given.whole, layouts, self._dtype.roundoff)
                if found := [held for held in alike if self._equal(given, held.values)]:
                    break
            nearest = (None, 0.0) if found else self._sources.nearest(given.whole)
            self._matches[value] = Match(found, *nearest)
        return self._matches[value]

    def difference(self, value: Value) -> float | None:
        """Return how far the port's weight is from the original's, if it holds a slightly other."""
        match = self.match(value)
        if not (match.nearest and match.gap < RELATED):
            return None
        others = (held for one in self._original.given for held in self.match(one).found)
        return None if any(map(match.nearest.equals, others)) else match.gap

    def gradient_pools(self, gradients: Sequence[Array | None]) -> dict[Value, Pool]:
        """Return the port's gradients for each input and weight that has any.

        Equal weights, such as fresh biases, cannot be told apart, so any of their gradients will
        do. If the port has fewer of those than the original, none of them need be this one's.
        """
        given, pools = self._original.given, {}
        places = {
            one: {(h.position, h.layout.part) for h in self.match(one).found} for one in given
        }
        for value in (one for one in given if one.role is not Role.BUFFER):
            arrays = [
                _rows(held.layout.read(g), given[value].rows)
                for held in self.match(value).found
                if (g := gradients[held.position]) is not None
            ]
            # Where the original uses one weight twice, the port may hold two.
            arrays += [arrays[0] + arrays[1]] if len(arrays) == len(places[value]) == 2 else []
            if arrays:
                equals = sum(its == places[value] for its in places.values())
                nearest = PortValues(arrays, [_as_it_is]).nearest
                pools[value] = Pool(nearest, required=len(places[value]) >= equals)
        return pools


def _rows(gradient: Array, rows: Array | None) -> Array:
    """Return some rows of a table's gradient. The last stands for all the others."""
    if rows is None:
        return gradient
    others = np.ones(len(gradient), bool)
    others[rows[:-1]] = False
    ends = np.stack([gradient.max(1), gradient.min(1)])
    worst = np.where(others, abs(ends).max(0), -1).argmax()
    return gradient[[*rows[:-1], worst]]


def cotangents(
    original: Original,
    held: Mapping[Value, Held],
    port: Port,
    pairs: Mapping[int, int],
    dtype: Dtype,
) -> tuple[dict[Value, Array], dict[int, Array]]:
    """Draw a cotangent for each paired output, in the original's layout and in the port's."""
    random, ours, theirs = np.random.RandomState(0x5EED), {}, {}
    for k, value in original.outputs.items():
        if value in held and k in pairs:
            drawn = dtype.round(random.standard_normal(value.shape))
            ours[value] = np.where(np.isfinite(held[value].values), drawn, 0)
            shape = port.outputs[pairs[k]][1].values.shape
            theirs[pairs[k]] = held[value].layout.written(ours[value], shape)
    return ours, theirs
