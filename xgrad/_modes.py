"""The ways in which an op is run and differentiated."""

from __future__ import annotations

from enum import StrEnum

# The backend that runs the spec itself, or a function written in NumPy.
NUMPY = "numpy"
# An op is run by the framework's own call, or from its primitives.
NATIVE, COMPOSED = "native", "composed"


class Mode(StrEnum):
    EAGER = "eager"
    COMPILED = "compiled"
    VMAP = "vmap"  # Under the framework's vectorising map.


class Derivative(StrEnum):
    REVERSE = "reverse"
    FORWARD = "forward"
    SECOND = "second"  # Reverse over reverse: a Hessian-vector product.
    SECOND_FORWARD = "second:forward"  # Forward over forward, twice along one tangent.
    NONE = "none"  # Outputs alone.

    @property
    def reverse(self) -> bool:
        """Whether it takes cotangents and gives one tensor per input."""
        return self in (Derivative.REVERSE, Derivative.SECOND)

    @property
    def takes_tangents(self) -> bool:
        return self not in (Derivative.REVERSE, Derivative.NONE)

    @property
    def prefix(self) -> str:
        """What the results table calls its tensors."""
        return {"reverse": "grad", "forward": "tangent", "second": "hvp"}.get(self, "curvature")
