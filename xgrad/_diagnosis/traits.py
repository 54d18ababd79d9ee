"""A case's traits: facts about its parameters, its shapes, its values and how it runs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from .. import _expressions as expressions
from .._dtypes import Array, is_real
from .._specs.case import Case
from .._specs.families import FAMILIES
from .._specs.inputs import Index
from .._specs.shapes import BATCH
from .rerunner import Rerun
from .variations import sizes_of

# By kind and subject. A trait that a case does not have neither meets nor breaks a condition.
Traits: TypeAlias = Mapping[tuple[str, str], Any]

# A mean this many standard deviations from zero makes a one-pass variance cancel.
_FAR = 10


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
            far = abs(scaled.mean()) > _FAR * scaled.std()
            yield "lies far from zero for its spread", bool(far)
            yield "top", float(sizes.max())
            yield "bottom", float(sizes.min())


def traits_of(rerun: Rerun, arrays: Mapping[str, Any]) -> Traits:
    case, task, target = rerun.case, rerun.task, rerun.target
    traits = {
        ("run", "dtype"): task.dtype.name,
        ("run", "derivative"): str(task.derivative),
        ("run", "mode"): str(target.mode),
        ("run", "device"): target.device,
        ("run", "layout"): FAMILIES[case.family].layout,
        ("run", "loss"): case.loss,
        ("run", "family"): case.family,
        **dict(_of_params(case)),
        **dict(_of_shapes(case)),
    }
    for name in case.shapes:
        traits |= {(kind, name): value for kind, value in _of_values(case, name, arrays[name])}
    return traits
