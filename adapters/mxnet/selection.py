"""Values that are picked by their rank."""

from __future__ import annotations

from xgrad.adapter import Tensor

from .hybrid import F


def topk(input: Tensor, k: int, *, dim: int, largest: bool, sorted: bool) -> Tensor:
    return F.topk(input, axis=dim, k=k, ret_typ="value", is_ascend=not largest)


BINDINGS = {"topk": topk}
