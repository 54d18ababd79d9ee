"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

from xgrad.adapter import Tensor

from .hybrid import F

_SAME_NAME = "abs reciprocal sqrt rsqrt exp expm1 log log1p erf sin cos tan sinh cosh"
_BROADCASTING = ("maximum", "minimum", "hypot")
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")


def is_number(value: Tensor) -> bool:
    """MXNet has separate ops for a number as an operand, which Python's operators reach."""
    return isinstance(value, (int, float))


def add(input: Tensor, other: Tensor, *, alpha: float) -> Tensor:
    other = other if alpha == 1 else alpha * other
    return input + other if is_number(other) else F.broadcast_add(input, other)


def mul(input: Tensor, other: Tensor) -> Tensor:
    return input * other if is_number(other) else F.broadcast_mul(input, other)


def div(input: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    quotient = input / other if is_number(other) else F.broadcast_div(input, other)
    return getattr(F, rounding_mode)(quotient) if rounding_mode else quotient


def pow(input: Tensor, exponent: Tensor) -> Tensor:
    if is_number(input) or is_number(exponent):
        return F.power(input, exponent)
    # MXNet does not promote integers.
    return F.broadcast_power(input, F.cast(exponent, dtype=input.dtype))


def atan2(input: Tensor, other: Tensor) -> Tensor:
    # Only the NumPy interface has it.
    return F.np.arctan2(input.as_np_ndarray(), other.as_np_ndarray()).as_nd_ndarray()


def clamp(input: Tensor, *, min: Tensor, max: Tensor) -> Tensor:
    if not (is_number(min) or is_number(max)):  # clip takes only numbers.
        raised = input if min is None else F.broadcast_maximum(input, min)
        return raised if max is None else F.broadcast_minimum(raised, max)
    # clip needs both bounds, and its parser may take "inf" for an overflow.
    if min is None or max is None:
        return F.minimum(input, max) if min is None else F.maximum(input, min)
    if min > max:
        raise NotImplementedError("MXNet does not let the upper of two crossed bounds win")
    return F.clip(input, min, max)


BINDINGS = {
    **{name: getattr(F, name) for name in _SAME_NAME.split()},
    **{name: getattr(F, f"broadcast_{name}") for name in _BROADCASTING},
    **{f"a{name}": getattr(F, f"arc{name}") for name in _INVERSES},
    "add": add,
    "mul": mul,
    "div": div,
    "pow": pow,
    "atan2": atan2,
    "clamp": clamp,
}
