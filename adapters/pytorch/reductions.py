"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from xgrad.adapter import Tensor


def with_dtype(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let a function take its dtype by name."""

    def binding(input: Tensor, *, dtype: str | None = None, **options: Any) -> Tensor:
        return function(input, **options, **({"dtype": getattr(torch, dtype)} if dtype else {}))

    return binding


def _spread(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def binding(input: Tensor, **options: Any) -> Tensor:
        if "unbiased" in options:  # It belongs to an older signature.
            del options["correction"]
        return function(input, **options)

    return binding


def prod(input: Tensor, *, dim: int | None, keepdim: bool, **dtype: Any) -> Tensor:
    # Unlike the other reductions, it does not take dim=None.
    return torch.prod(input, **dtype) if dim is None else torch.prod(input, dim, keepdim, **dtype)


BINDINGS = {
    "sum": with_dtype(torch.sum),
    "mean": with_dtype(torch.mean),
    "prod": with_dtype(prod),
    "amax": torch.amax,
    "amin": torch.amin,
    "var": _spread(torch.var),
    "std": _spread(torch.std),
    "logsumexp": torch.logsumexp,
    "vector_norm": with_dtype(torch.linalg.vector_norm),
    "cumsum": with_dtype(torch.cumsum),
    "cumprod": with_dtype(torch.cumprod),
    "logcumsumexp": torch.logcumsumexp,
}
