"""The conditions on a case's traits that a region is made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import eq, ge, le, lt, ne
from typing import Any

from .._specs.case import Case
from .._specs.shapes import BATCH, words_of
from .traits import Traits

Test = Callable[[Any], bool]
Candidates = Iterator[tuple[str, Test, float]]

_BLOCKS = (2, 4, 8, 16, 32, 64, 128)
# Fewer sizes than this are all multiples of something by chance.
_ENOUGH_SIZES = 4
# Shrinking finds a size's exact bound only where that is small.
_EXACT_BELOW = 1000


@dataclass(frozen=True)
class Condition:
    """A test of one trait. Of two that rule out about as much, the higher ``rank`` is chosen."""

    text: str
    trait: tuple[str, str] = field(compare=False)
    test: Test = field(compare=False)
    rank: float = field(compare=False)

    def holds(self, traits: Traits) -> bool:
        return self.trait not in traits or self.test(traits[self.trait])

    @property
    def subjects(self) -> list[str]:
        """The parameters, sizes or inputs that it is about."""
        return self.trait[1].split(",")


@dataclass(frozen=True)
class _Seen:
    """One trait's values in failing cases, and those that only passing ones have."""

    case: Case
    kind: str
    name: str
    failing: Sequence[Any]
    others: Sequence[Any]


_RUN_WORDS = {
    "dtype": "{}",
    "derivative": "the derivative is {}",
    "mode": "{} mode",
    "device": "the device is {}",
    "layout": "the layout is {}",
    "loss": "the loss is {}",
    "family": "the inputs are of the family {}",
}


def _of_running(seen: _Seen) -> Candidates:
    if len(seen.failing) <= (3 if seen.name == "layout" else 2):
        single = 1.2 if len(seen.failing) == 1 else 0.8
        layouts = single if "contiguous" in seen.failing else 1.2
        rank = {"family": 0.5, "loss": 0.7, "layout": layouts}.get(seen.name, single)
        text = _RUN_WORDS[seen.name].format(" or ".join(sorted(seen.failing)))
        yield text, seen.failing.__contains__, rank
    if seen.name == "layout" and "contiguous" in seen.others:
        yield "the layout is not contiguous", partial(ne, "contiguous"), 1.0


def _of_form(seen: _Seen) -> Candidates:
    if len(seen.failing) == 1:
        words = {"form": "the shapes are {1}", "kind": "{0} is {1}", "rank": "{0} has rank {1}"}
        text = words[seen.kind].format(seen.name, *seen.failing)
        yield text, seen.failing.__contains__, 0.6 if seen.kind == "form" else 0.8
    elif seen.kind == "rank":
        yield from _of_range(seen)


def _of_param(seen: _Seen) -> Candidates:
    numeric = any(type(value) in (int, float, tuple) for value in seen.failing)
    if len(seen.failing) <= (1 if numeric else 2):
        text = f"{seen.name} is {' or '.join(sorted(map(repr, seen.failing)))}"
        yield text, seen.failing.__contains__, 0.85 if numeric else 1.1
    for value in seen.others:
        default = value == seen.case.spec.defaults.get(seen.name, ...)
        # "stride > 1" reads better than "stride != 1", and "eps != 1e-05" than "eps > 1e-05".
        rank = 0.7 if not default else 0.95 if type(value) is int else 1.05
        if default or type(value) not in (int, float, tuple):  # One odd number says nothing.
            yield f"{seen.name} != {value!r}", partial(ne, value), rank


def _size_words(case: Case, name: str) -> str:
    for argument in case.shapes if name != BATCH else ():
        if name in (words := words_of(str(case.declared(argument).shape))):
            at = words.index(name)
            return f"{name} (axis {at - len(words) if BATCH in words[:at] else at} of {argument})"
    return "the batch size" if name == BATCH else name


def _divides(block: int, wanted: bool, size: int) -> bool:
    return (size % block == 0) == wanted


def _of_range(seen: _Seen) -> Candidates:
    kind, name, low, high = seen.kind, seen.name, min(seen.failing), max(seen.failing)
    words = {"count": f"the size of {name}", "rank": f"the rank of {name}"}
    subject = _size_words(seen.case, name) if kind == "size" else words.get(kind, name)
    rank = 0.8 if kind in words else 1.0
    if kind != "least" and (lower := [value for value in seen.others if value < low]):
        bound = low - 1 if kind in ("size", "count") and low < _EXACT_BELOW else max(lower)
        yield f"{subject} > {bound:,g}", partial(lt, bound), rank
    if kind != "largest" and any(value > high for value in seen.others):
        sign, test = ("==", eq) if low == high else ("<=", ge)
        yield f"{subject} {sign} {high:,g}", partial(test, high), rank * (1 if high == 1 else 0.9)
    for block in _BLOCKS if kind == "size" and len(seen.failing) >= _ENOUGH_SIZES else ():
        short = "the batch size" if name == BATCH else name
        larger = block / _BLOCKS[-1] / 100  # Of two that fit, the larger block says more.
        yield f"{short} is not a multiple of {block}", partial(_divides, block, False), 0.8 + larger
        yield f"{short} is a multiple of {block}", partial(_divides, block, True), 0.8


def _one_digit(value: float, way: Callable[[float], float]) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return float(f"{way(value / unit) * unit:.1g}") if unit else value


def _of_magnitude(seen: _Seen) -> Candidates:
    low, high = _one_digit(min(seen.failing), math.floor), _one_digit(max(seen.failing), math.ceil)
    if seen.kind == "top":
        yield f"{seen.name} reaches {low:g} in magnitude", partial(le, low), 0.75
        yield f"{seen.name} stays within {high:g} in magnitude", partial(ge, high), 0.6
    elif high < 1:
        yield f"{seen.name} comes within {high:g} of zero", partial(ge, high), 0.65


# What to say of a flag that is set, what if it is not, and their ranks.
_FLAGS = {
    "uneven": ("{0} differs between axes", "{0} is the same on each axis", 1.0, 0.7),
    "overlap": ("windows overlap", "windows do not overlap", 1.0, 0.7),
    "below": ("{0} < {1}", "{0} >= {1}", 0.9, 0.63),
    "equal": ("{0} == {1}", "{0} != {1}", 0.9, 0.63),
    "same": ("{0} == {1}", "{0} != {1}", 0.9, 0.9),
    "given": ("{0} is given", "{0} is None", 1.0, 1.0),
}


def _of_flag(seen: _Seen) -> Candidates:
    """Yield both values of a flag. One not in ``_FLAGS`` is its own wording: "holds a zero"."""
    verb, _, rest = seen.kind.partition(" ")
    said = f"{{0}} {seen.kind}", f"{{0}} does not {verb.removesuffix('s')} {rest}", 0.9, 0.63
    yes, no, yes_rank, no_rank = _FLAGS.get(seen.kind, said)
    names = seen.name.split(",")
    yield yes.format(*names), partial(eq, True), yes_rank
    yield no.format(*names), partial(eq, False), no_rank


_BY_KIND = {
    "run": _of_running,
    "param": _of_param,
    **dict.fromkeys(("form", "kind", "rank"), _of_form),
    **dict.fromkeys(("largest", "least", "size", "count"), _of_range),
    **dict.fromkeys(("top", "bottom"), _of_magnitude),
}


def _distinct(cases: Sequence[Traits], trait: tuple[str, str]) -> list[Any]:
    """Return a trait's distinct values, which need not be hashable."""
    return list({repr(one[trait]): one[trait] for one in cases if trait in one}.values())


def conditions(case: Case, failing: Sequence[Traits], passing: Sequence[Traits]) -> list[Condition]:
    """Return conditions that every failing case meets."""
    found = []
    for trait in dict.fromkeys(trait for traits in failing for trait in traits):
        bad = _distinct(failing, trait)
        others = [value for value in _distinct(passing, trait) if value not in bad]
        for text, test, rank in _BY_KIND.get(trait[0], _of_flag)(_Seen(case, *trait, bad, others)):
            if all(map(test, bad)):
                found.append(Condition(text, trait, test, rank))
    return found
