"""The tensors that a port holds, and finding one of the original's among them by its values."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._dtypes import Array, Shape
from .._oracle.evaluation import finite, norm
from .layouts import Layout, arrangements, parts, transpositions

Layouts = Callable[[Shape, Shape], Sequence[Layout]]

# Tensors are ranked on this many of their elements, and the best few are then compared whole.
_SAMPLED, _COMPARED = 64, 4
# A sample with fewer distinct values than this cannot tell tensors apart.
_FEWEST_DISTINCT = 8
# Beyond this relative distance, two tensors have nothing to do with each other.
RELATED = 0.5


def distance(theirs: Array, ours: Array) -> float:
    """Return the relative error in norm. A wrong NaN or infinity counts as a lost element."""
    with np.errstate(all="ignore"):
        errors = np.subtract(theirs, ours, dtype=float)
        if not math.isfinite(error := norm(errors)):
            lost = np.where((theirs == ours) | np.isnan(ours), 0, finite(ours))
            error = norm(np.where(np.isfinite(errors), errors, lost))
        size = norm(np.asarray(finite(ours), float))
    return error / size if size else math.inf if error else 0.0


@dataclass(frozen=True, eq=False)
class Held:
    """One of the port's tensors, read in the original's layout.

    ``position`` counts the tensors that the port computed before it.
    """

    position: int
    array: Array
    layout: Layout

    @cached_property
    def values(self) -> Array:
        return self.layout.read(self.array)

    @property
    def is_lost(self) -> bool:
        """Whether it has a NaN or an overflow. A mask may rightly hold minus infinity."""
        return not self.values.max(initial=0) < math.inf

    def equals(self, other: Held) -> bool:
        return np.array_equal(self.values.ravel(), other.values.ravel(), equal_nan=True)


@functools.lru_cache(256)
def _usual_places(size: int) -> bytes:
    return np.random.RandomState(0).randint(size, size=_SAMPLED).astype(np.intp).tobytes()


def _places(ours: Array) -> bytes:
    """Return the flat places to sample. In a sparse tensor, those of some elements that count."""
    usual = _usual_places(ours.size)
    if len(set(ours.flat[np.frombuffer(usual, np.intp)].tolist())) >= _FEWEST_DISTINCT:
        return usual
    unusual = np.flatnonzero(ours != ours.flat[np.frombuffer(usual, np.intp)[0]])
    if ours.size <= _SAMPLED or not unusual.size:
        return usual
    return unusual[np.frombuffer(_usual_places(unusual.size), np.intp)].tobytes()


@functools.lru_cache(4096)
def _positions(layouts: Layouts, theirs: Shape, ours: Shape, places: bytes) -> Array:
    at = np.frombuffer(places, np.intp)
    return np.array([one.positions(at, theirs) for one in layouts(theirs, ours)], np.intp)


class PortValues:
    """Arrays in the order in which the port computed them, to be read in some ``layouts``."""

    def __init__(
        self, arrays: Sequence[Array] = (), layouts: Sequence[Layouts] = (arrangements, parts)
    ) -> None:
        self.arrays, self._layouts = list(arrays), layouts
        self._samples: dict[tuple[Layouts, Shape, bytes], tuple[Array, list[tuple[int, Layout]]]]
        self._samples, self._sums = {}, dict[int, float]()

    @cached_property
    def _by_shape(self) -> dict[Shape, list[int]]:
        found = defaultdict(list)
        for position, x in enumerate(self.arrays):
            found[x.shape].append(position)
        return found

    def _sampled(
        self, layouts: Layouts, shape: Shape, places: bytes
    ) -> tuple[Array, list[tuple[int, Layout]]]:
        """Return a row of samples for each array and layout, and which those are."""
        if (key := (layouts, shape, places)) in self._samples:
            return self._samples[key]
        rows, names = [np.zeros((0, _SAMPLED))], list[tuple[int, Layout]]()
        fitting = (its for theirs, its in self._by_shape.items() if layouts(theirs, shape))
        for position in sorted(k for its in fitting for k in its):
            x = self.arrays[position]
            rows.append(x.flat[_positions(layouts, x.shape, shape, places)])
            names += [(position, one) for one in layouts(x.shape, shape)]
        found = finite(np.concatenate(rows, dtype=float)), names
        if places == _usual_places(math.prod(shape)):
            self._samples[key] = found
        return found

    def _sum(self, position: int) -> float:
        if position not in self._sums:
            self._sums[position] = float(np.abs(finite(self.arrays[position])).sum(dtype=float))
        return self._sums[position]

    def _if_new(self, row: Array, position: int, layout: Layout, seen: set[object]) -> Held | None:
        key = row.tobytes(), f"{self._sum(position):.9g}"
        is_new = key not in seen
        seen.add(key)
        return Held(position, self.arrays[position], layout) if is_new else None

    def ranked(self, ours: Array, layouts: Layouts = arrangements) -> Iterator[Held]:
        """Yield the tensors that fit a shape, the nearest sample first and with no two alike."""
        rows, names = self._sampled(layouts, ours.shape, places := _places(ours))
        sample, seen = finite(ours.flat[np.frombuffer(places, np.intp)]), set[object]()
        with np.errstate(all="ignore"):
            order: list[int] = np.square(rows - sample).sum(1).argsort(kind="stable").tolist()
        for k in order:
            if held := self._if_new(rows[k], *names[k], seen):
                yield held

    def fitting(self, shape: Shape, key: Callable[[int], Any]) -> Iterator[Held]:
        """Yield the tensors that fit a shape, by a key of their positions and with no two alike.

        Those in which whole axes fit come first, each in such layouts.
        """
        seen = set[object]()
        for layouts in (transpositions, arrangements):
            rows, names = self._sampled(layouts, shape, _usual_places(math.prod(shape)))
            for k in sorted(range(len(names)), key=lambda k: key(names[k][0])):
                if held := self._if_new(rows[k], *names[k], seen):
                    yield held

    def sampled_alike(self, ours: Array, layouts: Layouts, roundoff: float) -> list[Held]:
        """Return every tensor whose sample is within a few roundings of this one's."""
        rows, names = self._sampled(layouts, ours.shape, places := _places(ours))
        sample = finite(ours.flat[np.frombuffer(places, np.intp)])
        alike = np.flatnonzero(abs(rows - sample).max(1) <= 4 * roundoff * abs(sample).max())
        return [Held(names[k][0], self.arrays[names[k][0]], names[k][1]) for k in alike]

    def nearest(self, ours: Array, close: float = 0.0) -> tuple[Held | None, float]:
        """Return the nearest tensor and its distance. One that is ``close`` ends the search."""
        best, least = None, math.inf
        for layouts in self._layouts:
            for _, held in zip(range(_COMPARED), self.ranked(ours, layouts), strict=False):
                gap = distance(held.values, ours)
                if gap < least or not best:
                    best, least = held, gap
                if not least or gap > max(RELATED, 2 * least):
                    break
            if least <= close:
                break
        return best, least

    def assembled(self, ours: Array, close: float) -> Held | None:
        """Return a tensor that the port holds in two or three parts, as unfused projections."""
        for axis in dict.fromkeys((ours.ndim - 1, 0)) if ours.ndim else ():
            for count in (n for n in (3, 2) if ours.shape[axis] % n == 0):
                found = []
                for part in np.split(ours, count, axis):
                    held, gap = self.nearest(part, close)
                    if not held or gap > close:
                        break
                    found.append(held)
                else:
                    whole = np.concatenate([one.values for one in found], axis)
                    last = max(one.position for one in found)
                    return Held(last, whole, arrangements(whole.shape, ours.shape)[0])
        return None
