"""Writing and reducing by index."""

from __future__ import annotations

import torch
from torch.nn import functional as F

from xgrad.adapter import Tensor


def index_put(input: Tensor, indices: Tensor, values: Tensor, *, accumulate: bool) -> Tensor:
    return torch.index_put(input, indices.unbind(), values, accumulate)


def scatter(input: Tensor, dim: int, index: Tensor, src: Tensor, *, reduce: str | None) -> Tensor:
    if reduce is None:  # PyTorch does not take it as an argument.
        return torch.scatter(input, dim, index, src)
    return torch.scatter(input, dim, index, src, reduce=reduce)


_SAME_NAME = "index_add index_copy index_fill masked_fill scatter_reduce"

BINDINGS = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "index_put": index_put,
    "scatter": scatter,
    "embedding_bag": F.embedding_bag,
}
