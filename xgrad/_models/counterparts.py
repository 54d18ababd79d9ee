"""Which of the port's results stand for the original's outputs, statistics and gradients."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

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


def _ends(shape: Shape) -> set[int]:
    return {*itertools.accumulate(shape, operator.mul, initial=1)}


def _by_shape(theirs: Shape, ours: Shape) -> list[Layout]:
    """An output may have one axis elsewhere, or neighbouring axes merged, if its shape says so."""
    if _ends(theirs) <= _ends(ours) or _ends(ours) <= _ends(theirs):
        is_moved = theirs != ours and sorted(theirs) == sorted(ours) and 1 not in ours
        if not is_moved:
            return _as_it_is(theirs, ours)
    return [one for one in transpositions(theirs, ours) if one.moves_one_axis]


def _with_channels(end: str, theirs: Shape, ours: Shape) -> list[Layout]:
    """A port that takes its channels at one end may return them there."""
    axes = [*range(len(theirs))]
    if len(axes) > 2:
        axes = [0, axes[-1], *axes[1:-1]] if end == "last" else [0, *axes[2:], 1]
    is_moved = tuple(theirs[axis] for axis in axes) == ours
    as_it_is = _as_it_is(theirs, ours) if theirs == ours else []
    return [Layout(theirs, tuple(axes), ours), *as_it_is] if is_moved else _by_shape(theirs, ours)


def output_pool(port: Port, k: int) -> Pool:
    layouts = functools.partial(_with_channels, port.channels) if port.channels else _by_shape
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
                held, gap = output_pool(port, j).nearest(y.values)
                gaps += [(gap, k, j)] if held else []
    for _, k, j in sorted(gaps):
        if k not in pairs and j not in pairs.values():
            pairs[k] = j
    # A sequence may have more in it than the original's, but not in another order.
    in_sequence = [k for k, name in enumerate(ours) if name[:1].isdigit() and name in theirs]
    order = [pairs.get(k, -1) for k in in_sequence]
    if len(theirs) > len(ours) == len(order) and (-1 in order or order != sorted(order)):
        return {k: theirs.index(ours[k]) for k in in_sequence}
    # What is left on both sides may have the wrong shape. That is sure only if nothing else fits.
    left = [k for k in range(len(ours)) if k not in pairs]
    spare = [j for j in range(len(theirs)) if j not in pairs.values()]
    is_sure = not pairs or len(ours) == len(theirs)
    return pairs | (dict(zip(left, spare, strict=False)) if is_sure else {})


def _updated(
    candidates: Sequence[Array], old: Array, may_lack: bool, true: Array
) -> tuple[Held | None, float]:
    """Return the new statistic that is most nearly a mixture of the old one and the true one.

    If none is, and the port ``may_lack`` one, it has kept the old one.
    """
    basis = finite(np.stack([old.ravel(), true.ravel()], 1, dtype=float))

    def misfit(x: Array) -> tuple[float, float]:
        values = finite(np.asarray(x.ravel(), float))
        rest = values - basis @ np.linalg.lstsq(basis, values, rcond=None)[0]
        share = norm(rest) / (norm(values - old.ravel()) or math.inf)
        return round(share, 2), distance(values, true.ravel())

    best = min(candidates, key=misfit, default=None)
    if best is None or (may_lack and misfit(best)[0] > RELATED / 2):
        best = old
    held = Held(0, best, unchanged(true.shape))
    return held, distance(held.values, true)


def state_pools(original: Original, port: Port, taken: Sequence[int]) -> dict[Value, Pool]:
    """A JAX function has no state to update, so it may return its statistics beside its outputs."""
    spare = (y for k, (_, y) in enumerate(port.outputs) if k not in taken and y.is_float)
    candidates, pools = [*port.state, *(y.values for y in spare)], {}
    before = {value.name: given.whole for value, given in original.given.items()}
    states = [one for one in original.values if one.role is Role.STATE]
    for value in states:
        fitting = [x for x in candidates if x.size == math.prod(value.shape)]
        if fitting or port.has_state:
            old = before.get(value.name, np.zeros(value.shape))
            may_lack = len(fitting) < sum(one.shape == value.shape for one in states)
            pools[value] = Pool(functools.partial(_updated, fitting, old, may_lack), required=True)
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

    @cached_property
    def _places(self) -> dict[Value, frozenset[tuple[int, object]]]:
        given = sorted(self._original.given.items(), key=lambda item: item[1].first_use)
        return {
            value: frozenset((held.position, held.layout.part) for held in self.match(value).found)
            for value, _ in given
        }

    @cached_property
    def _surely_held(self) -> set[Value]:
        """The weights of which one of the port's equal tensors is the counterpart.

        Equal weights, such as fresh biases, cannot be told apart by their values. They are held if
        the port reads as many such tensors as the original, between the same unmistakable weights.
        """
        places, given = self._places, self._original.given
        counts = Counter(places.values())
        marks = {
            value: min(its)[0]
            for value, its in places.items()
            if len(its) == counts[its] == 1
            and value.role is not Role.INPUT
            and np.ptp(given[value].whole)
        }
        order = [*marks.values()]
        marks = marks if order == sorted(order) else {}
        found, start = set(marks), -1
        for is_mark, group in itertools.groupby(places, marks.__contains__):
            values = [*group]
            if is_mark:
                start = marks[values[-1]]
                continue
            end = min((at for at in marks.values() if at > start), default=math.inf)
            for value in values:
                inside = [at for at, _ in places[value] if start < at < end]
                is_unique = counts[places[value]] == 1 and np.ptp(given[value].whole)
                if is_unique or len(inside) >= sum(places[one] == places[value] for one in values):
                    found.add(value)
        return found

    def gradient_pools(self, gradients: Sequence[Array | None]) -> dict[Value, Pool]:
        """Return the port's gradients for each input and weight that has any."""
        given, pools = self._original.given, {}
        for value in (one for one in given if one.role is not Role.BUFFER):
            found = {}
            for held in self.match(value).found:
                if (g := gradients[held.position]) is not None:
                    found[held.position, held.layout] = _rows(
                        held.layout.read(g), given[value].rows
                    )
            arrays = [*found.values()]
            # Where the original uses one weight several times, the port may hold copies.
            arrays += (
                [sum(arrays[1:], arrays[0])] if 1 < len(arrays) == len(self._places[value]) else []
            )
            if arrays:
                nearest = PortValues(arrays, [_as_it_is]).nearest
                pools[value] = Pool(nearest, required=value in self._surely_held)
        return pools

    def other_pools(self, gradients: Sequence[Array | None]) -> dict[Value, Pool]:
        """A weight that the port holds in another form, as 1 + w, may have the same gradient."""
        taken = {at for its in self._places.values() for at, _ in its}
        spare = [g for at, g in enumerate(gradients) if g is not None and at not in taken]
        pool = Pool(PortValues(spare).nearest, required=False)
        return {one: pool for one in self._original.given if one.role is Role.WEIGHT}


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
