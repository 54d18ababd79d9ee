"""What a check observed, and the further runs that judging it needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import Array, Dtype
from .._oracle.directions import ComputedGradient, LossFunction
from .._oracle.sampling import sampled_sigma, spreads, true_precision
from .function_under_test import FunctionUnderTest, Pass


@dataclass(frozen=True)
class Situation:
    """What was observed, and the precision that it is judged in."""

    specimen: FunctionUnderTest
    observed: Pass
    dtype: Dtype
    random: np.random.RandomState

    @property
    def gradients(self) -> list[Array]:
        """A gradient that is missing counts as zeros, and one that is misshapen is skipped."""
        pairs = zip(self.observed.gradients, self.specimen.inputs, strict=False)
        return [np.zeros(x.shape) if g is None or g.shape != x.shape else g for g, x in pairs]

    @property
    def tensors(self) -> list[Array]:
        return [*self.observed.outputs, *self.gradients]

    @property
    def names(self) -> list[str]:
        outputs = [f"output:{name}" if name else "output" for name in self.observed.names]
        slots = self.specimen.slots.values() if self.specimen.differentiable else ()
        return [*outputs, *(f"grad:{slot.name}" for slot in slots)]

    def loss_terms(self, outputs: Sequence[Array]) -> Array:
        cotangents = self.observed.cotangents or [np.ones(()) for _ in outputs]
        pairs = zip(outputs, cotangents, strict=True)
        return np.concatenate([np.ravel(np.where(g == 0, 0, y) * g) for y, g in pairs])

    def precision_of(
        self, function: Callable[[Sequence[Array]], Sequence[Array]], stated: Dtype
    ) -> Dtype:
        inputs = self.specimen.inputs
        try:
            return true_precision(
                lambda xs: self.loss_terms(function(xs)), inputs, stated, self.random
            )
        except Exception:  # It takes no other inputs than these.
            return stated

    def no_finer_than(self, dtype: Dtype) -> Situation:
        return replace(self, dtype=max(self.dtype, dtype, key=lambda one: one.roundoff))

    def loss(
        self, function: Callable[[Sequence[Array]], Sequence[Array]], k: int, roundoff: float
    ) -> LossFunction:
        inputs = self.specimen.inputs
        return LossFunction(
            lambda x: self.loss_terms(function([*inputs[:k], x, *inputs[k + 1 :]])),
            np.array(inputs[k]),
            roundoff,
        )

    def claims(self) -> list[ComputedGradient]:
        """Return the gradients, each with the spread that it shows on nudged inputs."""
        specimen, gradients = self.specimen, self.gradients

        def again(inputs: Sequence[Array]) -> list[Array]:
            rerun = specimen.run(inputs, lambda _: self.observed.cotangents)
            return replace(self, observed=rerun).gradients or gradients

        found = spreads(again, specimen.inputs, gradients, self.dtype, self.random)
        return [
            ComputedGradient(g, sampled_sigma(spread, g, self.dtype)[0], self.dtype)
            for g, spread in zip(gradients, found, strict=True)
        ]
