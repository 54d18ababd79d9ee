"""Writing by index. MXNet has no public op that adds what it scatters."""

from __future__ import annotations

from xgrad.adapter import Tensor

from .hybrid import F


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    # MXNet copies along the first axis.
    axis = dim % input.ndim
    old, new = (F.swapaxes(x, 0, axis) for x in (input, source))
    return F.swapaxes(F.contrib.index_copy(old, index, new), 0, axis)


BINDINGS = {"index_copy": index_copy}
