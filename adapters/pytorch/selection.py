"""Values that are picked by their rank."""

from __future__ import annotations

import torch

from xgrad.adapter import Tensor


def median(input: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    return torch.median(input) if dim is None else torch.median(input, dim, keepdim).values


BINDINGS = {
    "topk": lambda input, k, **options: torch.topk(input, k, **options).values,
    "kthvalue": lambda input, k, **options: torch.kthvalue(input, k, **options).values,
    "median": median,
    "cummax": lambda input, *, dim: torch.cummax(input, dim).values,
    "cummin": lambda input, *, dim: torch.cummin(input, dim).values,
}
