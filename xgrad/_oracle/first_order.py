"""What the first derivative says about the tangents and second derivatives of a case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._dtypes import Array, Dtype
from .._modes import Derivative
from .._program.derivatives import differentiate
from .._program.graph import Program
from .._program.primitives import compute
from .budget import MISMATCH_FACTOR, SIGMAS
from .evaluation import finite
from .reference import Reference


@dataclass(frozen=True, eq=False)
class FirstOrder:
    """The first four fields are the arguments of ``differentiate``."""

    program: Program
    derivative: Derivative
    wrt: Sequence[int]
    of: Sequence[int]
    dtype: Dtype
    inputs: Sequence[Array]
    cotangents: Sequence[Array]
    tangents: Sequence[Array]

    def _derived(self, derivative: Derivative) -> Program:
        return differentiate(self.program, derivative, self.wrt, self.of)

    @cached_property
    def undefined(self) -> list[Array]:
        """Mark what depends on an element that has no gradient, such as a norm's zero vector.

        The reference's tangent there is zero only because it takes zero times infinity so.
        """
        inputs: list[Array] = [np.asarray(x, np.longdouble) for x in self.inputs]
        outputs = self.program.run(inputs, compute)
        weights = [np.isfinite(outputs[k]) * 1.0 for k in self.of]
        gradients = self._derived(Derivative.REVERSE).run([*inputs, *weights], compute)
        marks = [np.where(np.isfinite(g), 0, np.nan) for g in gradients[len(outputs) :]]
        marked = self._derived(self.derivative).run([*inputs, *self.cotangents, *marks], compute)
        slopes = self._derived(Derivative.FORWARD).run([*inputs, *marks], compute)[len(outputs) :]
        # Where an output has no slope, a term that the spec cuts off may be infinite too.
        return [
            np.isnan(sum((x for x in slopes if x.shape == values.shape), values))
            for values in marked
        ]

    @cached_property
    def rounding(self) -> list[float]:
        """Return, for each second derivative, how much the rounding of the first may cost it.

        A framework differentiates its own formula, whose terms may then cancel where the
        reference's do not: ``(1 - y) * (1 + y)`` is as right a slope for tanh as ``1 - y * y``,
        but near zero its own slope is all rounding.
        """
        reverse = self.derivative.reverse
        first = Reference(
            self._derived(Derivative.REVERSE if reverse else Derivative.FORWARD),
            [*self.inputs, *(self.cotangents if reverse else self.tangents)],
            self.dtype,
            len(self.program.outputs),
        )
        step = max(float(abs(tangent).max()) for tangent in self.tangents)
        sigmas = (
            np.where(abs(values) <= self.dtype.largest, finite(first.sigma(k)), 0)
            for k, values in enumerate(first.values)
        )
        return [MISMATCH_FACTOR * SIGMAS * float(sigma.max()) * step for sigma in sigmas]
