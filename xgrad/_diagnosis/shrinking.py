"""The smallest case that fails in the same way."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._dtypes import Array
from .._modes import Derivative, Mode
from .._specs.families import FAMILIES
from .._specs.shapes import BATCH
from .rerunner import Rerun, RerunLimitReached, Rerunner, RerunResult, Symptom
from .variations import Variations, choice_of, elements, sizes_of

Step = Callable[[RerunResult], Iterable[Rerun | None]]

# A fault that depends on the values may miss a small case by chance.
_SEEDS = 3
_MOST_SPELT_OUT = 64


def _extent(size: int | Sequence[int]) -> tuple[int, int]:
    """Order sizes. Batch axes may be declared as one number, and are held as a shape."""
    shape = (size,) if isinstance(size, int) else size
    return math.prod(shape), len(shape)


def _smaller(size: int) -> list[int]:
    """Sizes to try, smallest first: a fault often starts just above a power of two."""
    above = (2**power + 1 for power in range(2, size.bit_length()))
    near = (size - max(1, size // share) for share in (2, 4, 16, 256, size or 1))
    return sorted(n for n in {1, 2, 3, 4, *above, *near} if 0 < n < size)


def _weight(value: Any, default: Any) -> tuple[Any, ...]:
    """Order a parameter's values: its default, then the plain and small."""
    parts = value if isinstance(value, tuple) else (value,)
    size = sum(abs(v) for v in parts if isinstance(v, (int, float)))
    return value != default, isinstance(value, tuple), size, len(repr(value)), repr(value)


def _digits(values: Array, digits: int) -> Array:
    with np.errstate(all="ignore"):
        unit = 10.0 ** (np.floor(np.log10(abs(values))) + 1 - digits)
        rounded = np.round(values / unit) * unit
    # Through text, so that 0.3 is the nearest number to 0.3.
    exact = np.array([float(f"{x:.{digits}g}") for x in rounded.flat]).reshape(values.shape)
    return np.where(np.isfinite(exact), exact, values)


def _simpler(values: Array) -> Iterator[Array]:
    """Yield simpler arrays, from the shortest to write to the nearest to the original."""
    flat = values.ravel()
    if np.isfinite(flat).all():
        yield np.resize([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], values.shape)
    if flat.size > _MOST_SPELT_OUT:
        yield np.full(values.shape, _digits(flat[:1], 1)[0])
        yield np.resize(_digits(flat[:7], 2), values.shape)
    if flat.size <= 100 * _MOST_SPELT_OUT:
        yield from (_digits(values, digits) for digits in (1, 2, 4))


class Shrinker:
    """Shrinks a failing case greedily, one change at a time, until the rerun limit is reached."""

    def __init__(self, rerunner: Rerunner, variations: Variations, symptom: Symptom) -> None:
        self._rerunner, self._variations, self._symptom = rerunner, variations, symptom
        self._tried: set[object] = set()

    def _first(self, reruns: Iterable[Rerun | None], seeds: int = 1) -> RerunResult | None:
        for rerun in filter(None, reruns):
            for more in range(1 if rerun.case.given else seeds):
                seeded = rerun.with_task(seed=rerun.task.seed + more)
                if seeded.key not in self._tried:
                    self._tried.add(seeded.key)
                    if (result := self._rerunner.run(seeded)).showing(self._symptom):
                        return result
        return None

    def structure(self, result: RerunResult) -> RerunResult:
        """Shrink the sizes, the parameters and the way of running."""
        self._tried.add(result.rerun.key)
        with contextlib.suppress(RerunLimitReached):
            for seeds in (1, _SEEDS):
                changed = True
                while changed:
                    changed = False
                    for step in self._steps(result):
                        while smaller := self._first(step(result), seeds):
                            result, changed = smaller, True
        return result

    def values(self, result: RerunResult) -> RerunResult:
        """Replace the inputs and cotangents with numbers that are short to write."""
        variations, prepared = self._variations, result.prepared
        drawn = {name: prepared.arguments[name] for name in result.rerun.case.shapes}
        with contextlib.suppress(RerunLimitReached):
            plain = result.rerun.with_case(given=drawn, plain=True, example=None)
            options = [plain, plain.with_case(loss="random"), plain.with_case(loss="ones")]
            if not (best := self._first(options)):
                return result
            result = best
            for name, values in prepared.reals.items():
                if variations.is_free(result.rerun.case, name):
                    rerun = result.rerun
                    simpler = (variations.with_values(rerun, name, v) for v in _simpler(values))
                    result = self._first(simpler) or result
        return result

    def _steps(self, result: RerunResult) -> Iterator[Step]:
        yield self._running
        yield self._all_sizes
        yield self._inputs
        for name in sizes_of(result.rerun.case):
            yield lambda one, name=name: self._size(one.rerun, name)  # type: ignore[misc]
        for name in result.rerun.case.spec.params:
            yield lambda one, name=name: self._param(one.rerun, name)  # type: ignore[misc]

    def _running(self, result: RerunResult) -> Iterator[Rerun | None]:
        rerun, axes = result.rerun, self._variations.axes
        if Mode.EAGER in axes.modes and rerun.target.mode is not Mode.EAGER:
            yield rerun.with_target(mode=Mode.EAGER)
        reverse = Derivative.REVERSE in set(axes.derivatives) - {rerun.task.derivative}
        if reverse and self._symptom.tensor.is_output:
            yield rerun.with_task(derivative=Derivative.REVERSE)

    def _all_sizes(self, result: RerunResult) -> Iterator[Rerun | None]:
        """Yield cases with all sizes cut at once, since most faults depend on few of them."""
        sizes, free = sizes_of(result.rerun.case), self._variations.space.stretchable
        for most in (1, 2, 3, 5):
            cut = {k: most for k, v in sizes.items() if k in free and k != BATCH and v > most}
            if len(cut) > 1:
                yield self._variations.resized(result.rerun, cut)

    def _inputs(self, result: RerunResult) -> Iterator[Rerun | None]:
        rerun, variations = result.rerun, self._variations
        case, choice = rerun.case, choice_of(rerun.case)
        if case.family not in ("normal", "given"):
            loss = case.spec.loss if FAMILIES[case.family].loss else case.loss
            yield rerun.with_case(family="normal", strength=1.0, everywhere=False, loss=loss)
        if case.everywhere:
            yield rerun.with_case(everywhere=False)
        if case.strength != 1:
            yield rerun.with_case(strength=1.0)
        for kind, name in variations.levels:
            if kind == "absent" and name in case.shapes:
                yield variations.made(rerun, replace(choice, absent=choice.absent | {name}))

        def bulk(one: Rerun) -> tuple[int, ...]:
            return elements(one.case), sum(map(len, one.case.shapes.values())), one.case.form

        for form in variations.levels["form", ""]:
            ones = {k: 1 for k in variations.space.stretchable if k not in sizes_of(case)}
            least = replace(choice, form=form, sizes={**choice.sizes, **ones})
            other = variations.made(rerun, least)
            if other and bulk(other) < bulk(rerun):
                yield other

    def _size(self, rerun: Rerun, name: str) -> Iterator[Rerun | None]:
        size = sizes_of(rerun.case).get(name)
        options: list[Any] = []
        if size is not None and ("size", name) in self._variations.levels:
            levels = self._variations.levels["size", name]
            options = sorted((v for v in levels if _extent(v) < _extent(size)), key=_extent)
        elif isinstance(size, tuple):
            options = [size[:k] + size[k + 1 :] for k in range(len(size))]
            options += [(math.prod(size),)] if len(size) > 1 else []
            for k, one in enumerate(size):
                options += [(*size[:k], n, *size[k + 1 :]) for n in _smaller(one)]
        elif size is not None:
            options = _smaller(size)
        for option in options:
            other = self._variations.resized(rerun, {name: option})
            if other and other.case.shapes != rerun.case.shapes:
                yield other

    def _param(self, rerun: Rerun, name: str) -> Iterator[Rerun | None]:
        value, spec = rerun.case.params[name], rerun.case.spec
        default = spec.defaults.get(name, spec.params[name][0])
        options = self._variations.param_options(name, value)
        wholes = [v for v in spec.params[name] if type(v) is int]
        if options and wholes and type(value) is int:
            options += range(max(min(wholes), 0), value)
        if options and wholes and isinstance(value, tuple):
            for k, part in enumerate(value):
                lower = range(max(min(wholes), 0), part or 0)
                options += [(*value[:k], n, *value[k + 1 :]) for n in lower]
        for option in sorted(options, key=lambda v: _weight(v, default)):
            if _weight(option, default) < _weight(value, default):
                yield self._variations.with_params(rerun, {name: option})
