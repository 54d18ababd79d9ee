"""One case of an op, and the arrays that it stands for."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _expressions as expressions
from .._dtypes import DTYPES, FLOAT64, Array, Dtype, Shape, coarsest, shape_text
from .._program.numpy_complex import as_pairs
from .families import EDGE_FAMILIES, FAMILIES, Draw, Family
from .inputs import Example, Index, Input, Mask, Real
from .spec import Spec

_SPECIAL_INDEX_SHARE = 0.25


class _Blank(np.random.bit_generator.ISeedSequence):
    """A seed of zeros, which is cheaper than system entropy for a generator that is reseeded."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return np.zeros(n_words, dtype)


@dataclass(frozen=True, eq=False)
class Case:
    """Shapes, parameters and an input family. A seed and a dtype make it arrays.

    The family shapes the first input, or with ``everywhere`` all of them. ``names``
    holds the sizes that the patterns were filled with. ``strength`` scales the exponents
    of the family's magnitudes. A ``plain`` case has small whole numbers for a random
    cotangent or tangent, so that it can be written down.
    """

    spec: Spec
    form: int
    shapes: Mapping[str, Shape]
    params: Mapping[str, Any]
    names: Mapping[str, Any]
    family: str = "normal"
    loss: str = "random"
    everywhere: bool = False
    example: Example | None = None
    given: Mapping[str, Array] = field(default_factory=dict)
    strength: float = 1.0
    plain: bool = False

    @cached_property
    def id(self) -> str:
        """A digest of the content, which therefore survives the adding of cases."""
        kinds = [type(self.declared(name)).__name__ for name in self.shapes]
        parts = (self.spec.name, self.shapes_text, kinds, self.params_text, self.family, self.loss)
        digest = hashlib.sha256(repr((*parts, self.everywhere, self.name)).encode())
        if self.plain or self.strength != 1:
            digest.update(repr((self.plain, self.strength)).encode())
        for array in self.given.values():
            digest.update(np.ascontiguousarray(array).tobytes())
        return digest.hexdigest()[:10]

    @property
    def name(self) -> str:
        return self.example.name if self.example else ""

    @cached_property
    def shapes_text(self) -> str:
        return " ".join(f"{name}={shape_text(shape)}" for name, shape in self.shapes.items())

    @cached_property
    def params_text(self) -> str:
        stated = self.spec.stated(self.params)
        return " ".join(f"{k}={v!r}".replace(", ", ",") for k, v in stated.items())

    @property
    def is_unusual(self) -> bool:
        """Whether it is a variant's, or has empty or scalar inputs. Few kernels take those."""
        return bool(self.spec.variant) or any(self.family == one.name for one in EDGE_FAMILIES)

    @property
    def unusual_form(self) -> str:
        """Say what is unusual about a generated case. A user's own inputs never are."""
        if self.given or not self.is_unusual:
            return ""
        return "another of the op's call forms" if self.spec.variant else f"{self.family} inputs"

    def computed_in(self, dtype: Dtype) -> Dtype:
        """Return the outputs' dtype, which an added parameter ``dtype`` sets, as in PyTorch."""
        named = self.params.get("dtype") if "dtype" in self.spec.added else None
        return DTYPES[named] if named else dtype

    @property
    def returns_indices(self) -> bool:
        """Whether the last output holds integers, which an added ``return_indices`` asks for."""
        return "return_indices" in self.spec.added and bool(self.params["return_indices"])

    def implied(self, dtype: Dtype) -> dict[str, Any]:
        """Return what the parameters that are None stand for in a dtype."""
        rules = self.spec.implied.items()
        return {name: rule(dtype.finfo) for name, rule in rules if self.params[name] is None}

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What a condition on the case may name: sizes, parameters and inputs' shapes."""
        return {**self.names, **self.params, **{k: self.shapes.get(k) for k in self.spec.inputs}}

    def drawn_in(self, dtype: Dtype) -> Dtype:
        """Return a dtype whose values the inputs keep when the op converts them."""
        other = self.computed_in(dtype)
        return dtype if other is dtype else coarsest([dtype.name, other.name])

    def in_family(self, family: str, everywhere: bool) -> Case:
        several = sum(isinstance(self.declared(name), Real) for name in self.shapes) > 1
        loss = FAMILIES[family].loss or self.loss
        return replace(self, family=family, loss=loss, everywhere=everywhere and several)

    def declared(self, name: str) -> Input:
        return self.spec.forms[self.form][name]

    @property
    def differentiable(self) -> tuple[str, ...]:
        return tuple(
            name
            for name in self.shapes
            if isinstance(declared := self.declared(name), Real)
            and declared.differentiable
            and name not in self.spec.state
        )

    def random(self, *purpose: object) -> np.random.RandomState:
        """Return a generator for one purpose. RandomState's streams are frozen."""
        digest = hashlib.sha256(repr((self.id, *purpose)).encode()).digest()
        random = np.random.RandomState(np.random.MT19937(_Blank()))  # type: ignore[arg-type]
        random.seed(int.from_bytes(digest[:4], "little"))
        return random

    def arguments(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        """Return the arguments of the call, in the spec's order; absent inputs are None."""
        spec, given = self.spec, {**self.params, **arrays}
        values = {name: given.get(name) for name in spec.signature.parameters}
        return {name: values[name] for name in spec.positional} | spec.stated(values)

    def outline(self) -> dict[str, Array]:
        """Return inputs that are enough for tracing: floats have only their shapes."""
        if all(isinstance(self.declared(name), Real) for name in self.shapes):
            return {name: np.broadcast_to(0.0, shape) for name, shape in self.shapes.items()}
        return self.arrays(FLOAT64, 0)

    def arrays(self, dtype: Dtype, seed: int, attempt: int = 0) -> dict[str, Array]:
        """Return the inputs, with floats rounded to the dtype and held as float64.

        In a complex dtype, the differentiable ones are pairs along one more axis. Later attempts
        are milder draws, for a case that could not be judged.
        """
        random, arrays = self.random("inputs", seed, attempt), dict[str, Array]()
        dtype = self.drawn_in(dtype)
        numbers = [v for v in self.spec.stated(self.params).values() if type(v) in (int, float)]
        landmarks = tuple(abs(v) for v in numbers if abs(v) < 1e3)  # Bounds, not flags.
        first_input = next(iter(self.differentiable), None)
        for name, shape in self.shapes.items():
            declared, names = self.declared(name), {**self.names, **self.params, **arrays}
            strength = self.strength * 0.5 ** max(attempt - 1, 0)
            draw = Draw(random, shape, dtype.real, strength, landmarks)
            special = name == first_input or (self.everywhere and not attempt)
            if dtype.is_complex and name in self.differentiable:
                family = FAMILIES[self.family if special else "normal"]
                arrays[name] = dtype.round(self._pairs(name, family, draw, names))
                continue
            if name in self.given:
                values = self.given[name]
            elif isinstance(declared, Real):
                values = FAMILIES[self.family if special else "normal"].values(draw)
                values = within(values, declared, dtype)
            else:
                values = _discrete(declared, draw, names, self.family == "repeated")
            if declared.transform and name not in self.given:
                names = {"finfo": dtype.finfo, **names}
                with np.errstate(all="ignore"):
                    values = np.asarray(declared.transform(np.array(values), names))
            arrays[name] = dtype.round(values) if isinstance(declared, Real) else values
        if self.example and self.example.prepare and not dtype.is_complex:
            changed = self.example.prepare(dict(arrays)).items()
            arrays |= {k: dtype.round(v) if v.dtype.kind == "f" else v for k, v in changed}
        return arrays

    def _pairs(self, name: str, family: Family, draw: Draw, names: Mapping[str, Any]) -> Array:
        """Return a complex input. Both parts are of the family, and no domain bounds them."""
        if name in self.given:
            values = self.given[name]
            return np.asarray(as_pairs(values) if values.shape == self.shapes[name] else values)
        declared, parts = self.declared(name), [family.values(draw) for _ in range(2)]
        assert isinstance(declared, Real)
        for end in (declared.low, declared.high) if not declared.closed else ():  # Poles.
            parts[1] = np.where((parts[0] == end) & (parts[1] == 0), 1, parts[1])
        if declared.transform:
            names = {"finfo": draw.dtype.finfo, **names}
            with np.errstate(all="ignore"):
                parts = [declared.transform(np.array(x), names) for x in parts]
        return np.stack(parts, -1)


def _discrete(declared: Input, draw: Draw, names: Mapping[str, Any], repeated: bool) -> Array:
    if isinstance(declared, Mask):
        if declared.drawn:
            chance = expressions.evaluate(declared.drawn, names)
            return np.asarray(draw.random.random_sample(draw.shape) < chance)
        return draw.chance(0.7)
    assert isinstance(declared, Index)
    low, below = (expressions.evaluate(str(v), names) for v in (declared.low, declared.below))
    below = min(below, low + 2) if repeated else below
    values = np.asarray(draw.random.randint(low, below, draw.shape, np.int64))
    also = expressions.evaluate(str(declared.also), names)
    if also is None or values.size <= 1:
        return values
    special = draw.chance(_SPECIAL_INDEX_SHARE)
    special.flat[special.argmin()] = False  # Leave at least one ordinary index.
    return np.where(special, also, values)


def within(values: Array, domain: Real, dtype: Dtype) -> Array:
    """Fold values into a domain, so that extreme ones come to lie near its ends."""
    low, high = domain.low, domain.high
    if math.isinf(low) and math.isinf(high):
        return values
    size = abs(values)
    if math.isinf(high):
        folded = low + size
    elif math.isinf(low):
        folded = high - size
    else:
        margin = (high - low) / (2 + 2 * size)
        folded = np.where(values > high, high - margin, low + margin)
    inside = np.where((values >= low) & (values <= high), values, folded)
    if not domain.closed:
        inside = np.where((inside == low) | (inside == high), _interior(low, high), inside)
        low, high = (
            end + side * max(2 * dtype.roundoff * abs(end), dtype.tiny)
            if math.isfinite(end)
            else end
            for end, side in ((low, 1), (high, -1))
        )
    return np.where(np.isfinite(values), np.clip(inside, low, high), values)


def _interior(low: float, high: float) -> float:
    return low + 1 if math.isinf(high) else high - 1 if math.isinf(low) else (low + high) / 2
