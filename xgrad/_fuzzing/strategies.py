"""Hypothesis strategies for an op's cases, from the declaration that gives its default ones."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st

from .._engine.selection import Selection
from .._engine.task import Task
from .._errors import UsageError
from .._specs.case import Case
from .._specs.families import SIZE_FAMILIES, VALUE_FAMILIES
from .._specs.inputs import InvalidCase
from .._specs.shapes import BATCH, names_in
from .._specs.space import Choice, Space
from .._specs.stretching import affordable, longest_reduction

_SMALL = st.integers(1, 9)
_NEAR_BLOCKS = st.builds(
    lambda block, more: block + more,
    st.sampled_from((64, 32, 128, 16, 96, 256)),
    st.sampled_from((1, 0, -1, 3, 8)),
)
# Beyond where a bfloat16 sum stalls, where a float16 one does, and where its count overflows.
_LONG = {"long": st.sampled_from((2_500, 600, 5_000)), "longest": st.just(70_000)}
_SIZINGS = ("usual", "small", "small", "small", "block", "block", "one", "long", "longest")
_STRENGTHS = (1.0, 1.0, 1.0, 0.5, 0.75, 1.25)
# Some frameworks compile each shape in each dtype and derivative, so those meet several values.
_DRAWS_PER_SHAPE, _WAYS_PER_SHAPE = 6, 3


def _whole_numbers(levels: Sequence[Any]) -> list[int]:
    parts = (v for level in levels for v in (level if isinstance(level, tuple) else [level]))
    return [v for v in parts if type(v) is int]


def _between(levels: Sequence[Any]) -> st.SearchStrategy[Any]:
    """Return the declared values, or numbers between them. Beyond them, the spec may not hold."""
    options = [st.sampled_from(levels)] * 2
    wholes = _whole_numbers(levels)
    reals = [v for v in levels if type(v) is float and math.isfinite(v)]
    if len(set(reals)) > 1:
        low, high = min(reals), max(reals)
        steps = st.integers(0, 20).map(lambda k: float(f"{low + (high - low) * k / 20:.2g}"))
        options.append(steps.filter(lambda value: low <= value <= high))
    elif len(set(wholes)) > 1:
        whole = st.integers(min(wholes), max(wholes))
        lengths = {len(v) for v in levels if isinstance(v, tuple)}
        forms = [whole] if any(type(v) is int for v in levels) else []
        options.append(st.one_of([*forms, *(st.tuples(*[whole] * n) for n in sorted(lengths))]))
    if len(options) == 2:
        return st.one_of(options)
    return st.sampled_from(options).flatmap(lambda option: option)


def _sizes(draw: st.DrawFn, space: Space, choice: Choice, sizing: str) -> dict[str, Any]:
    used = names_in(str(one.shape) for one in space.spec.forms[choice.form].values())
    names = [name for name in space.stretchable if name in used]
    if sizing == "usual" or not names:
        return {}
    others = {"small": _SMALL, "block": st.integers(1, 5)}.get(sizing, st.integers(1, 2))
    sizes: dict[str, Any] = {} if sizing == "one" else {name: draw(others) for name in names}
    if BATCH in sizes and sizing == "small":
        sizes[BATCH] = tuple(draw(st.lists(st.integers(1, 4), max_size=3)))
    special = {"block": _NEAR_BLOCKS, "one": st.just(1), **_LONG}
    if sizing not in special:
        return sizes
    size, order = draw(special[sizing]), draw(st.permutations(names))

    def is_summed(name: str) -> bool:
        program = affordable(space, replace(choice, sizes={**choice.sizes, **sizes, name: size}))
        return bool(program and longest_reduction(program) >= size)

    # A long axis is worth its cost mostly where the op adds along it.
    summed = filter(is_summed, order if sizing in _LONG else ())
    return {**sizes, next(summed, order[0]): size}


def _coinciding(draw: st.DrawFn, space: Space, params: dict[str, Any]) -> dict[str, Any]:
    """Now and then make two parameters equal, as the bounds of a clamp or a stride and a window."""

    def fits(value: Any, name: str) -> bool:
        kin = [v for v in space.spec.params[name] if type(v) is type(value)]
        return type(value) in (int, float) and bool(kin) and min(kin) <= value <= max(kin)

    pairs = [(a, b) for a, b in itertools.permutations(params, 2) if fits(params[a], b)]
    if not pairs or draw(st.integers(0, 3)) != 1:
        return params
    source, target = draw(st.sampled_from(pairs))
    return {**params, target: params[source]}


def _case(draw: st.DrawFn, space: Space, sizing: str) -> Case:
    picks: dict[str, dict[str, Any]] = defaultdict(dict)
    for factor in space.factors:
        strategy = _between if factor.kind == "param" else st.sampled_from
        picks[factor.kind][factor.name] = draw(strategy(factor.levels))
    form, absent = picks["form"][""], frozenset(k for k, gone in picks["absent"].items() if gone)
    listed = Choice(form, _coinciding(draw, space, picks["param"]), picks["size"], absent)
    sizes = _sizes(draw, space, listed, sizing)
    usual = {k: v for k, v in space.usual.items() if isinstance(v, int)}
    larger = {
        k: max(v, usual[k]) if k in usual and isinstance(v, int) else v for k, v in sizes.items()
    }
    for chosen in (sizes, larger):
        choice = replace(listed, sizes={**listed.sizes, **chosen})
        try:
            if space.pins.shapes:  # The user's own shapes may be of any size.
                return space.traced(choice, declared=False)[0]
        except (InvalidCase, UsageError):
            continue
        if affordable(space, choice):
            return space.case(choice)
    reject()


@st.composite
def tasks(draw: st.DrawFn, space: Space, selection: Selection) -> list[Task]:
    """Return some tasks that share their shapes, parameters and mode."""
    wanted = selection.families
    values = [f.name for f in VALUE_FAMILIES if not wanted or f.name in wanted]
    values = ["normal", "normal", *values] if not wanted or "normal" in wanted else values
    by_size = [f.name for f in SIZE_FAMILIES if not wanted or f.name in wanted]
    halves = [dtype for dtype in selection.dtypes if dtype.half]
    sizings = [s for s in _SIZINGS if s in by_size or (values and s not in _LONG)]
    # Long axes are for 16-bit counts and sums above all, and the longest for nothing else.
    sizings = [s for s in sizings if s != "longest" or halves or wanted]
    sizing = draw(st.sampled_from(sizings or ["usual"]))
    case, dtypes = _case(draw, space, sizing), (sizing in _LONG and halves) or selection.dtypes
    ways = draw(st.permutations(list(itertools.product(dtypes, selection.derivatives))))
    mode, found = draw(st.sampled_from(selection.modes)), []
    families = [sizing] if sizing in _LONG or not values else draw(st.permutations(values))
    draws = families[: 1 if space.pins.arrays else _DRAWS_PER_SHAPE]
    for family, (dtype, derivative) in zip(draws, itertools.cycle(ways[:_WAYS_PER_SHAPE])):
        one = case.in_family(family, everywhere=sizing in _LONG or draw(st.booleans()))
        loss = draw(st.sampled_from(selection.losses or (one.loss, one.loss, "random", "ones")))
        one = replace(one, loss=loss, strength=draw(st.sampled_from(_STRENGTHS)))
        one = replace(one, family="given") if space.pins.arrays else one
        found.append(Task(one, dtype, draw(st.integers(0, 9_999)), derivative, (mode,)))
    return found
