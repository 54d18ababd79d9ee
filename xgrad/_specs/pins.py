"""What the user fixes about an op's cases, read as people type it."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._dtypes import Array, Shape, shape_text
from .._errors import UsageError, choose
from .._limits import ELEMENTS, check_length, check_size
from .spec import Spec

_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}


@dataclass(frozen=True)
class Pins:
    """The shapes, parameters and arrays that a user fixed. A shape of None leaves an input out."""

    shapes: Mapping[str, Shape | None] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.shapes or self.params or self.arrays)

    def fit(self, spec: Spec) -> bool:
        """Say whether a declaration has each pinned name, as the same kind of argument."""
        params = {*spec.params, *spec.shape_params}
        return self.shapes.keys() <= {*spec.inputs} and self.params.keys() <= params

    def for_each(self, specs: Sequence[Spec]) -> list[Pins]:
        """Return the pins that apply to each spec. A pin that applies to none is an error."""
        inputs = dict.fromkeys(name for spec in specs for name in inputs_of(spec))
        params = dict.fromkeys(name for spec in specs for name in _params_of(spec))
        shapes = {choose("input", k, inputs): v for k, v in self.shapes.items()}
        arrays = {choose("input", k, inputs): v for k, v in self.arrays.items()}
        values = {choose("parameter", k, params): v for k, v in self.params.items()}
        for name, array in arrays.items():
            if shapes.setdefault(name, array.shape) != array.shape:
                raise UsageError(
                    f"the given {name} has shape {shape_text(array.shape)}, not the one asked for"
                )
        return [
            Pins(
                {k: v for k, v in shapes.items() if k in inputs_of(spec)},
                {k: _accepted(spec, k, v) for k, v in values.items() if k in _params_of(spec)},
                {k: v for k, v in arrays.items() if k in inputs_of(spec)},
            )
            for spec in specs
        ]


def inputs_of(spec: Spec) -> list[str]:
    """Return the arguments that are tensors in a spec or in any of its variants."""
    return list(dict.fromkeys(name for one in spec.declarations for name in one.inputs))


def _params_of(spec: Spec) -> list[str]:
    return [name for one in spec.declarations for name in (*one.params, *one.shape_params)]


def _accepted(spec: Spec, name: str, value: Any) -> Any:
    """Check a parameter's kind against the declared values. The spec checks the rest."""
    if name in spec.shape_params:
        if (shape := parse_shape(name, value)) is None:
            raise UsageError(f"{name} takes a shape, as in 2x3")
        return shape
    sizes = [abs(v) for v in (value if isinstance(value, tuple) else [value]) if type(v) is int]
    levels = [v for one in spec.declarations for v in one.params.get(name, ())]
    real = any(isinstance(v, float) for v in levels)
    if not real and math.prod(filter(None, sizes)) > ELEMENTS:  # A spec may make that many.
        raise UsageError(f"{name} is beyond the limit of {ELEMENTS:,}")
    declared = [*levels, *([spec.defaults[name]] if name in spec.defaults else [])]
    words = [v for v in declared if isinstance(v, str)]
    if words and value is None and "none" in words:
        return "none"
    if isinstance(value, str) and words and all(word.isidentifier() for word in words):
        return choose(f"value for {name}", value, dict.fromkeys(words))
    kinds = {_kind(v) for v in declared}
    if kinds == {"flag"} and value in (0, 1):
        return bool(value)
    whole = not any(isinstance(v, float) for v in declared)
    if _kind(value) not in kinds or (whole and isinstance(value, float)):
        examples = ", ".join(map(repr, dict.fromkeys(declared)))
        raise UsageError(
            f"{spec.name} cannot take {name}={value!r}; values like these fit: {examples}"
        )
    floats = any(isinstance(v, float) for v in declared) and not any(
        type(v) is int for v in declared
    )
    return float(value) if floats and type(value) is int else value


def _kind(value: Any) -> str:
    if isinstance(value, bool):
        return "flag"
    return "number" if isinstance(value, (int, float)) else type(value).__name__


def parse_value(value: Any) -> Any:
    """Read ``2``, ``1e-3``, ``2,1``, ``(2, 1)``, ``2x1``, ``true``, ``none`` or a word."""
    if isinstance(value, str):
        check_length(text := value.strip())
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if re.fullmatch(r"\d{1,99}((\s*[xX×]\s*|\s+)\d{1,99})+", text):
            return tuple(map(int, re.findall(r"\d+", text)))
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return text
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    return tuple(value) if isinstance(value, list) else value


def parse_shape(name: str, value: Any) -> Shape | None:
    """Read ``2x3``, ``2,3``, ``(2, 3)``, ``5``, ``scalar`` or ``none``."""
    parsed = parse_value(value)
    if parsed is None:
        return None
    shape = () if parsed == "scalar" else tuple(parsed) if isinstance(parsed, tuple) else (parsed,)
    if not all(
        isinstance(n, (int, np.integer)) and not isinstance(n, bool) and n > 0 for n in shape
    ):
        raise UsageError(
            f"cannot read {value!r} as the shape of {name}: write positive sizes, as in 2x3x8x8"
        )
    sizes = tuple(map(int, shape))
    check_size(name, sizes)
    return sizes
