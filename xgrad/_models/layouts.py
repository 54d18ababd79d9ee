"""The ways in which a port may arrange the elements of one of the original's tensors."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._dtypes import Array, Shape

# A tensor with more axes than this is tried in their own order only.
_MOST_AXES = 5
# A fused or stacked tensor has at most this many parts.
_MOST_PARTS = 128


@dataclass(frozen=True)
class Layout:
    """Takes a ``part`` of an array, splits it into axes, reorders those and merges them again."""

    split: Shape
    axes: tuple[int, ...]
    shape: Shape
    part: tuple[int, int, int] | None = None  # An axis, and a start and a stop along it.

    def read(self, x: Array) -> Array:
        if self.part:
            axis, start, stop = self.part
            x = x[(*[slice(None)] * axis, slice(start, stop))]
        return x.reshape(self.split).transpose(self.axes).reshape(self.shape)

    def written(self, y: Array, shape: Shape) -> Array:
        """Return the whole array of some shape from which ``read`` gives this one."""
        reordered = y.reshape([self.split[axis] for axis in self.axes])
        return reordered.transpose(np.argsort(self.axes)).reshape(shape)

    def positions(self, places: Array, shape: Shape) -> Array:
        """Return the flat positions in an array from which ``read`` takes some flat places."""
        reordered = np.unravel_index(places, [self.split[axis] for axis in self.axes] or [1])
        within = np.ravel_multi_index(
            [reordered[k] for k in np.argsort(self.axes)] or reordered, self.split or (1,)
        )
        if not self.part:
            return np.asarray(within)
        axis, start, stop = self.part
        inner = math.prod(shape[axis + 1 :])
        outer, rest = np.divmod(within, (stop - start) * inner)
        return np.asarray((outer * shape[axis] + start) * inner + rest)

    @property
    def moves_one_axis(self) -> bool:
        rests = ([axis for axis in self.axes if axis != moved] for moved in self.axes)
        return any(rest == sorted(rest) for rest in rests)


def _squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def _orders(shape: Shape) -> Iterator[tuple[int, ...]]:
    orders = itertools.permutations(range(len(shape)))
    return orders if len(shape) <= _MOST_AXES else itertools.islice(orders, 1)


def unchanged(shape: Shape) -> Layout:
    return Layout((math.prod(shape),), (0,), shape)


@functools.lru_cache(4096)
def transpositions(theirs: Shape, ours: Shape) -> list[Layout]:
    """Return the layouts that only reorder whole axes."""
    split = _squeezed(theirs)
    fitting = (o for o in _orders(split) if tuple(split[axis] for axis in o) == _squeezed(ours))
    return [Layout(split, order, ours) for order in fitting]


@functools.lru_cache(4096)
def arrangements(theirs: Shape, ours: Shape) -> list[Layout]:
    """Return the layouts of a whole array, the plainest first.

    Either side may have merged some axes after reordering them, as with the heads of attention.
    """
    if math.prod(theirs) != math.prod(ours):
        return []
    split, own = _squeezed(theirs), _squeezed(ours)
    found = [*transpositions(theirs, ours), *(Layout(split, o, ours) for o in _orders(split))]
    for order in _orders(own):
        inverse = tuple(np.argsort(order).tolist())
        found.append(Layout(tuple(own[axis] for axis in order), inverse, ours))
    places = np.random.RandomState(0).randint(math.prod(ours), size=32)
    distinct: dict[bytes, Layout] = {}
    for layout in found:
        distinct.setdefault(layout.positions(places, theirs).tobytes(), layout)
    return [*distinct.values()]


@functools.lru_cache(4096)
def parts(theirs: Shape, ours: Shape) -> list[Layout]:
    """Return the layouts of a part of a larger array: a fused projection, or stacked layers."""
    found, size, whole = list[Layout](), math.prod(ours), math.prod(theirs)
    for axis, length in enumerate(theirs if size < whole <= _MOST_PARTS * size else ()):
        step, rest = divmod(size * length, whole)
        if rest or not step:
            continue
        shape = (*theirs[:axis], step, *theirs[axis + 1 :])
        layouts = transpositions(shape, ours) or arrangements(shape, ours)[: 6 if step == 1 else 1]
        starts = {*range(0, length - step + 1, step), *range(length - step, -1, -step)}
        for start, one in itertools.product(sorted(starts), layouts):
            found.append(Layout(one.split, one.axes, ours, (axis, start, start + step)))
    return found
