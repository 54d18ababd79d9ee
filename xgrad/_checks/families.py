"""Other inputs for a check: the given shapes, in the families and layouts that specs get."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._dtypes import DTYPES, Array, is_exact
from .._errors import UsageError, choose
from .._oracle.evaluation import finite
from .._specs.case import within
from .._specs.families import FAMILIES, VALUE_FAMILIES, Draw, Family
from .._specs.inputs import Real
from .._workers.layouts import laid_out
from .function_under_test import FunctionUnderTest

_ALL = "all"
_LEAST_RANK = {"transposed": 2, "channels_last": 4, "strided": 1, "broadcast": 1}
_CHOICES = {family.name: family for family in (FAMILIES["normal"], *VALUE_FAMILIES)}


def families_named(names: object) -> tuple[list[Family], bool]:
    """Return the families, and whether each was named and so must be judged."""
    if not isinstance(names, (str, list, tuple, type(None))):
        raise UsageError(f'family takes "all" or names, as in ["ties", "strided"], not {names!r}')
    words = names.split(",") if isinstance(names, str) else names or ()
    chosen = [choose("family", str(word).strip(), [_ALL, *_CHOICES]) for word in words]
    if _ALL in chosen:
        return [*_CHOICES.values()], False
    return [_CHOICES[name] for name in dict.fromkeys(chosen)], True


def _domain(given: Array) -> Real:
    """Guess a domain from some values: one sign, and perhaps no more than 1."""
    low, high = float(finite(given).min()), float(finite(given).max())
    if low >= 0:
        return Real("", low=0, high=1 if high <= 1 else np.inf)
    return Real("", low=-1 if low >= -1 and high <= 1 else -np.inf, high=0 if high <= 0 else np.inf)


@dataclass(frozen=True)
class Redraw:
    """One family, for the inputs at some ``places``. The others keep their values.

    A layout may also be given to the ``fixed`` tensors of some names, such as integers.
    """

    family: Family
    places: Sequence[int]
    fixed: Sequence[str] = ()

    def inputs(self, tested: FunctionUnderTest, seed: int, attempt: int) -> list[Array]:
        """Later attempts keep to the given values' domain, and are milder."""
        digest = hashlib.sha256(repr((self.family.name, self.places, seed, attempt)).encode())
        random = np.random.RandomState(int.from_bytes(digest.digest()[:4], "little"))
        inputs, slots, layout = list(tested.inputs), [*tested.slots.values()], self.family.layout
        for k in self.places:
            x, dtype = inputs[k], DTYPES[slots[k].dtype]
            if layout == "contiguous":
                values = self.family.values(
                    Draw(random, x.shape, dtype, 0.5 ** max(attempt - 1, 0))
                )
                x = dtype.round(within(values, _domain(x), dtype) if attempt else values)
            elif layout == "broadcast" and x.ndim:
                x = np.broadcast_to(x[:1], x.shape)
            inputs[k] = laid_out(x, layout)
        return inputs


def redraws(tested: FunctionUnderTest, families: Sequence[Family], skip: int) -> Iterator[Redraw]:
    """Yield each family for the first input, and for all of them.

    A kernel may refuse one tensor's layout and ignore another's, so each also gets a layout
    alone. Masks and labels keep their values, and the first ``skip`` inputs, a model's
    parameters, stay as they are.
    """
    inputs = list(enumerate(tested.inputs))[skip:]
    constant = {k for k, slot in enumerate(tested.slots.values()) if slot.is_constant}
    free = [k for k, x in inputs if k not in constant and not (is_exact(x) and x.size > 1)]
    found: list[Redraw] = []
    for family in families:
        rank = _LEAST_RANK.get(family.layout, 0)
        places = [k for k in free if tested.inputs[k].ndim >= rank]
        found += (Redraw(family, some) for some in [(*places[:1],), (*places,)] if some)
        if rank and tested.adapter.has_strides:
            keeps_values = family.layout != "broadcast"
            alone = [k for k, x in inputs if x.ndim >= rank and (keeps_values or k in free)]
            found += (Redraw(family, (k,)) for k in alone)
            fixed = tested.fixed_tensors().items() if keeps_values else ()
            found += (Redraw(family, (), (name,)) for name, x in fixed if len(x.shape) >= rank)
    if families and not found and not free:
        raise UsageError("family= redraws float inputs, and there is none but masks and constants")
    yield from {(one.family.name, one.places, one.fixed): one for one in found}.values()
