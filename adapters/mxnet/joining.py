"""Joining tensors, and moving elements. MXNet has no triu."""

from __future__ import annotations

from collections.abc import Sequence

from xgrad.adapter import Tensor

from .hybrid import F
from .products import through_numpy


def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None) -> Tensor:
    if isinstance(dims, Sequence) and len({dim % input.ndim for dim in dims}) < len(dims):
        raise NotImplementedError("MXNet's roll takes each axis once")
    return through_numpy(lambda x: F.np.roll(x, shifts, dims), input)


BINDINGS = {
    "cat": lambda *tensors, dim: F.concat(*[x for x in tensors if x is not None], dim=dim),
    "stack": lambda *tensors, dim: F.stack(*[x for x in tensors if x is not None], axis=dim),
    "roll": roll,
    # reverse takes its axes in rising order, and counted from the front.
    "flip": lambda input, dims: F.reverse(input, axis=sorted(a % input.ndim for a in dims)),
    "tril": lambda input, *, diagonal: through_numpy(lambda x: F.np.tril(x, diagonal), input),
}
