"""What can be said of a case, and the conditions that a region is made of."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .. import _expressions as expressions
from .._dtypes import Array, is_real
from .._specs.case import Case
from .._specs.families import FAMILIES
from .._specs.inputs import Index
from .._specs.shapes import BATCH
from .laboratory import Probe
from .variations import sizes_of

# By kind and subject. A trait that a case does not have neither meets nor breaks a condition.
Traits: TypeAlias = Mapping[tuple[str, str], Any]

_BLOCKS = (2, 4, 8, 16, 32, 64, 128)
# A mean this many standard deviations from zero makes a one-pass variance cancel.
_FAR = 10


@dataclass(frozen=True)
class Condition:
    """``subjects`` are the parameters that it speaks of. A ``rank`` below 1 is a last resort."""

    text: str
    trait: tuple[str, str] = field(compare=False)
    test: Callable[[Any], bool] = field(compare=False)
    rank: float = field(default=1.0, compare=False)

    def holds(self, traits: Traits) -> bool:
        return self.trait not in traits or self.test(traits[self.trait])

    @property
    def subjects(self) -> list[str]:
        return self.trait[1].replace(",", " ").split()


def _size_words(case: Case, name: str) -> str:
    if name == BATCH:
        return "the batch size"
    for argument in case.shapes:
        words = (
            str(case.declared(argument).shape)
            .replace("*", "n d", case.declared(argument).shape == "*")
            .split()
        )
        if name in words:
            at = words.index(name)
            axis = at - len(words) if BATCH in words[:at] else at
            return f"{name} (axis {axis} of {argument})"
    return name


def _numbers(value: Any) -> list[float]:
    parts = value if isinstance(value, tuple) else (value,)
    return list(parts) if all(type(v) in (int, float) for v in parts) else []


def _of_params(case: Case) -> Iterator[tuple[tuple[str, str], Any]]:
    spec, numeric = case.spec, {}
    for name in spec.params:
        value, levels = case.params[name], spec.params[name]
        yield ("param", name), value
        if parts := _numbers(value):
            numeric[name] = parts
            if name != "dim":
                yield ("largest", name), max(parts)
                yield ("least", name), min(parts)
        if name != "dim" and any(isinstance(v, tuple) for v in levels):
            yield ("uneven", name), len(set(parts)) > 1
    for (a, x), (b, y) in itertools.permutations(numeric.items(), 2):
        if type(x[0]) is type(y[0]) and "dim" not in (a, b) and len({len(x), len(y)} - {1}) < 2:
            yield ("below", f"{a},{b}"), bool(np.less(x, y).any())
            yield ("equal", ",".join(sorted((a, b)))), bool(np.equal(x, y).all())
    if "kernel_size" in numeric and "stride" in case.params:
        kernel = np.array(numeric["kernel_size"])
        span = (kernel - 1) * numeric.get("dilation", 1) + 1
        overlap = np.less(numeric.get("stride", kernel), span).any()
        yield ("overlap", "stride,kernel_size,dilation"), bool(overlap)


def _of_shapes(case: Case) -> Iterator[tuple[tuple[str, str], Any]]:
    sizes = {k: math.prod(v) if isinstance(v, tuple) else v for k, v in sizes_of(case).items()}
    yield from ((("size", name), size) for name, size in sizes.items())
    for a, b in itertools.combinations(sorted(sizes.keys() - {BATCH}), 2):
        yield ("same", f"{a},{b}"), sizes[a] == sizes[b]
    for name in case.spec.inputs:
        if case.spec.optional(name):
            yield ("given", name), name in case.shapes
        if name in case.shapes:
            yield ("rank", name), len(case.shapes[name])
            yield ("kind", name), type(case.declared(name)).__name__
            yield ("count", name), math.prod(case.shapes[name])
    yield ("form", ""), ", ".join(f"{k}: {v.shape}" for k, v in case.spec.forms[case.form].items())


def _of_values(case: Case, name: str, values: Array) -> Iterator[tuple[str, Any]]:
    if isinstance(declared := case.declared(name), Index):
        yield "repeats an index", len(np.unique(values)) < values.size
        if isinstance(declared.also, str):
            special = expressions.evaluate(declared.also, {**case.names, **case.params})
            yield f"holds {declared.also}", bool((values == special).any())
    elif is_real(values):
        usual = values[np.isfinite(values)]
        sizes = abs(usual[usual != 0])
        yield "holds a NaN or an infinity", usual.size < values.size
        yield "holds a zero", bool((values == 0).any())
        yield "holds a negative value", bool((values < 0).any())
        yield "holds a positive value", bool((values > 0).any())
        yield "holds equal values", len(np.unique(values)) < values.size
        if sizes.size:
            scaled = usual / sizes.max()
            yield (
                "lies far from zero for its spread",
                bool(abs(scaled.mean()) > _FAR * scaled.std()),
            )
            yield "top", float(sizes.max())
            yield "bottom", float(sizes.min())


def traits_of(probe: Probe, arrays: Mapping[str, Any]) -> Traits:
    case, task, column = probe.case, probe.task, probe.column
    traits = {
        ("run", "dtype"): task.dtype.name,
        ("run", "derivative"): str(task.derivative),
        ("run", "mode"): str(column.mode),
        ("run", "device"): column.device,
        ("run", "layout"): FAMILIES[case.family].layout,
        ("run", "loss"): case.loss,
        ("run", "family"): case.family,
        **dict(_of_params(case)),
        **dict(_of_shapes(case)),
    }
    for name in case.shapes:
        traits |= {(kind, name): value for kind, value in _of_values(case, name, arrays[name])}
    return traits


_RUN_WORDS = {
    "dtype": "{}",
    "derivative": "the derivative is {}",
    "mode": "{} mode",
    "device": "the device is {}",
    "layout": "the layout is {}",
    "loss": "the loss is {}",
    "family": "the inputs are of the family {}",
}
_FLAG_WORDS = {
    "uneven": ("{0} differs between axes", "{0} is the same on each axis"),
    "overlap": ("windows overlap", "windows do not overlap"),
    "below": ("{0} < {1}", "{0} >= {1}"),
    "equal": ("{0} == {1}", "{0} != {1}"),
    "same": ("{0} == {1}", "{0} != {1}"),
    "given": ("{0} is given", "{0} is None"),
}


def _rounded(value: float, way: Callable[[float], float]) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return float(f"{way(value / unit) * unit:.1g}") if unit else value


def _conditions(
    case: Case, trait: tuple[str, str], failing: Sequence[Any], passing: Sequence[Any]
) -> Iterator[tuple[str, Callable[[Any], bool], float]]:
    kind, name = trait
    seen = list(dict.fromkeys(failing))
    others = [value for value in dict.fromkeys(passing) if value not in seen]
    if kind == "run":
        if len(seen) <= 2:
            rank = {"family": 0.5, "loss": 0.7}.get(name, 1.2 if len(seen) == 1 else 0.8)
            yield _RUN_WORDS[name].format(" or ".join(sorted(seen))), seen.__contains__, rank
        if name == "layout" and "contiguous" in others:
            yield "the layout is not contiguous", "contiguous".__ne__, 1.0
    elif kind in ("form", "kind", "rank") and len(seen) == 1:
        words = {"form": "the shapes are {1}", "kind": "{0} is {1}", "rank": "{0} has rank {1}"}
        yield words[kind].format(name, seen[0]), seen.__contains__, 0.6 if kind == "form" else 0.8
    elif kind == "param":
        numeric = any(_numbers(value) for value in seen)
        if len(seen) == 1 or (len(seen) == 2 and not numeric):
            text = f"{name} is {' or '.join(sorted(map(repr, seen)))}"
            yield text, seen.__contains__, 0.85 if numeric else 1.1
        for value in others:
            default = value == case.spec.defaults.get(name, ...)
            rank = (0.95 if type(value) is int else 1.05) if default else 0.7
            yield f"{name} != {value!r}", lambda x, value=value: x != value, rank  # type: ignore[misc]
    elif kind in ("largest", "least", "size", "count", "rank"):
        words = {"size": _size_words(case, name), "count": f"the size of {name}"}
        subject = (words | {"rank": f"the rank of {name}"}).get(kind, name)
        low, high, rank = min(seen), max(seen), 0.8 if kind in ("count", "rank") else 1.0
        if kind != "least" and (lower := [value for value in others if value < low]):
            bound = low - 1 if kind in ("size", "count") and low < 1000 else max(lower)
            yield f"{subject} > {bound:,g}", lambda x: x > bound, rank
        if kind != "largest" and any(value > high for value in others):
            sign = "==" if low == high else "<="
            yield (
                f"{subject} {sign} {high:,g}",
                lambda x: x == high if low == high else x <= high,
                rank * (1 if high == 1 else 0.9),
            )
        for block in _BLOCKS if kind == "size" and len(seen) > 3 else ():
            if all(value % block for value in seen):
                text = f"{name} is not a multiple of {block}"
                yield text, lambda x, block=block: x % block != 0, 0.8 + block / 1e4  # type: ignore[misc]
            elif not any(value % block for value in seen):
                text = f"{name} is a multiple of {block}"
                yield text, lambda x, block=block: x % block == 0, 0.8  # type: ignore[misc]
    elif kind == "top":
        floor, ceiling = _rounded(min(seen), math.floor), _rounded(max(seen), math.ceil)
        yield f"{name} reaches {floor:g} in magnitude", lambda x: x >= floor, 0.75
        yield f"{name} stays within {ceiling:g} in magnitude", lambda x: x <= ceiling, 0.6
    elif kind == "bottom":
        least = _rounded(max(seen), math.ceil)
        yield f"{name} comes within {least:g} of zero", lambda x: x <= least, 0.65
    elif len(seen) == 1 and isinstance(seen[0], bool):
        opposite = f"{{0}} {kind}".replace("holds a ", "holds no ").replace(
            "holds eq", "holds no eq"
        )
        if opposite == f"{{0}} {kind}":
            opposite = f"it is not so that {opposite}"
        words_ = _FLAG_WORDS.get(kind, (f"{{0}} {kind}", opposite))
        rank = 1.0 if kind in ("uneven", "given", "overlap") else 0.9
        rank *= 1 if seen[0] or kind in ("same", "given") else 0.7
        yield words_[not seen[0]].format(*name.split(",")), seen.__contains__, rank


def conditions(case: Case, failing: Sequence[Traits], passing: Sequence[Traits]) -> list[Condition]:
    """Return conditions that every failing case meets."""
    found = []
    for trait in dict.fromkeys(trait for traits in failing for trait in traits):
        bad, good = ([one[trait] for one in side if trait in one] for side in (failing, passing))
        for text, test, rank in _conditions(case, trait, bad, good):
            found.append(Condition(text, trait, test, rank))
    return found
