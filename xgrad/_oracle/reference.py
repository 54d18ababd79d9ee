"""The reference of one case: true values, and a budget for each element."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from .._dtypes import FLOAT64, Array, Dtype
from .._program.graph import BRANCHES, Node, Program
from .dependence import AMBIGUOUS, DEPENDENT, propagate, reached
from .evaluation import FIRST_PROBES, PROBES, Evaluation, Masks, finite
from .ties import EVEN_SHARES, Ties, margins, near_ties, tied

# Beyond these magnitudes, squares and products may leave float64's range.
_ORDINARY = (1e-60, 1e60)


def _extreme(x: Array) -> bool:
    size = abs(finite(x))
    return bool(((size > _ORDINARY[1]) | (size < _ORDINARY[0]) & (size > 0)).any())


class Reference:
    """The outputs of a program (``primal`` of them) and then their derivatives.

    ``spellings`` are programs for the same tensors by other algorithms. All backends
    share one reference, and what it says does not depend on the order of their asking.

    NaNs among the inputs are special values, on which frameworks may differ. So are
    infinities if the inputs are ``has_nonfinite_inputs``: generated with both on purpose.
    """

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Array],
        dtype: Dtype,
        primal: int,
        spellings: Sequence[Program] = (),
        *,
        has_nonfinite_inputs: bool = False,
    ) -> None:
        self.program, self.dtype, self.primal, self._spellings = program, dtype, primal, spellings
        self.has_nonfinite_inputs = has_nonfinite_inputs
        self.has_nan = any(np.isnan(x).any() for x in inputs)
        self._places: dict[int, Array] = {}
        self._overflows: dict[int, Array] = {}
        written = self._evaluate(
            inputs, np.longdouble if any(map(_extreme, inputs)) else np.float64
        )
        if self._overflows and written.inputs[0].dtype != np.longdouble:
            written = self._evaluate(inputs, np.longdouble)
        self.inputs, self._written = written.inputs, written.masks
        self.ties = (
            Ties(program, self.inputs, written.masks, self._places) if self._places else None
        )
        with np.errstate(all="ignore"):
            self.evaluation = self.under(self.ties.downhill()) if self.ties else written
        # At a jump, an output has the value that the spec writes.
        self.values = [*written.values[:primal], *self.evaluation.values[primal:]]
        self._sigmas: dict[tuple[int, int], Array] = {}

    def _evaluate(self, inputs: Sequence[Array], real: type[np.floating]) -> Evaluation:
        """Evaluate as written, noting ties and overflows. Extended range avoids most of those."""
        self._places.clear()
        self._overflows.clear()
        raised: list[str] = []

        def watch(index: int, node: Node, operands: list[Array], value: Array) -> None:
            if raised:
                inherited = reached(node, operands, [~np.isfinite(x) for x in operands])
                self._overflows[index] = np.where(np.isfinite(value) | inherited, 0, AMBIGUOUS)
            if node.op in BRANCHES and (place := tied(node, margins(node, operands) == 0)).any():
                self._places[index] = place
            raised.clear()

        with np.errstate(all="ignore", over="call", call=lambda kind, flag: raised.append(kind)):
            return Evaluation(
                self.program, [np.asarray(x, real) for x in inputs], self.dtype, watch=watch
            )

    def under(self, masks: Masks) -> Evaluation:
        return Evaluation(self.program, self.inputs, self.dtype, masks)

    @cached_property
    def near_ties(self) -> Ties | None:
        return near_ties(self.evaluation, self._written, self._places)

    @cached_property
    def _others(self) -> list[Evaluation]:
        return [
            Evaluation(program, self.inputs, self.dtype, fused=True) for program in self._spellings
        ]

    @cached_property
    def special(self) -> list[Array]:
        """Mark what depends on a special input, under any of the algorithms."""
        starts = [
            np.where(np.isfinite(x), 0, AMBIGUOUS)
            if self.has_nonfinite_inputs
            else np.where(np.isnan(x), DEPENDENT, 0)
            for x in self.inputs
        ]
        if not any(start.any() for start in starts):
            return self._marks({})
        marks = self._marks(dict(zip(self.program.inputs, starts, strict=True)))
        for program in self._spellings:
            sources = dict(zip(program.inputs, starts, strict=True))
            marks = [*map(np.maximum, marks, propagate(program, self.inputs, {}, sources))]
        # A spec may also test for NaN, and write one of its own.
        return [
            np.where(np.isnan(y), AMBIGUOUS, m) for y, m in zip(self.values, marks, strict=True)
        ]

    @cached_property
    def overflowed(self) -> list[Array]:
        """Say which elements depend on an intermediate beyond the reference's own range."""
        return [mark > 0 for mark in self._marks(self._overflows)]

    def _marks(self, sources: Mapping[int, Array]) -> list[Array]:
        if not sources:
            return [np.zeros(np.shape(values), np.int8) for values in self.values]
        masks = self.ties.following(EVEN_SHARES) if self.ties else self._written
        return propagate(self.program, self.inputs, masks, sources)

    def floored(self, spread: Array, values: Array) -> Array:
        """Return a spread as a sigma: at least the rounding of the result itself."""
        return np.asarray(
            np.maximum(spread, self.dtype.roundoff * abs(finite(values))) + self.dtype.tiny
        )

    def sigma(self, k: int, probes: int = PROBES) -> Array:
        """Return the standard deviation of a tensor's rounding error."""
        if (k, probes) not in self._sigmas:
            spread = self.evaluation.spread(probes)[k]
            for other in self._others:
                spread = np.maximum(spread, other.spread(probes)[k])
            self._sigmas[k, probes] = self.floored(spread, self.values[k])
        return self._sigmas[k, probes]

    def least_sigma(self, k: int) -> Array:
        """Return a bound that the full estimate cannot fall below."""
        return self.floored(
            self.sigma(k, FIRST_PROBES) * (FIRST_PROBES / PROBES) ** 0.5 - self.dtype.tiny,
            self.values[k],
        )

    def vanishes(self, k: int, within: float) -> bool:
        """Say whether a tensor is zero, to some sigmas of float64 or the dtype's range."""
        sigma = self.sigma(k, FIRST_PROBES) * (FLOAT64.roundoff / self.dtype.accumulator.roundoff)
        return bool(np.all(abs(finite(self.values[k])) <= within * (sigma + self.dtype.tiny)))
