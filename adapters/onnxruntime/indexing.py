"""Indexing, joining and sorting."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from xgrad.adapter import Tensor

from .operators import integers, run

_REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}


def _on_scalars_too(binding: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch lets a scalar have an axis 0, and ONNX does not."""

    def call(input: Tensor, *others: Any, **options: Any) -> Tensor:
        if input.ndim:
            return binding(input, *others, **options)
        rows = (x[None] if getattr(x, "ndim", None) == 0 else x for x in (input, *others))
        return binding(*rows, **options).reshape(())

    return call


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str = "sum",
    *,
    include_self: bool = True,
) -> Tensor:
    if reduce not in _REDUCTIONS or not include_self:
        raise NotImplementedError("ScatterElements takes no mean, and always includes the input")
    used = src[tuple(map(slice, index.shape))] if src.shape != index.shape else src
    return run("ScatterElements", input, index, used, axis=dim, reduction=_REDUCTIONS[reduce])


def topk(input: Tensor, k: int, *, dim: int, largest: bool, sorted: bool = True) -> Tensor:
    return run("TopK", input, integers([k]), outputs=2, axis=dim, largest=int(largest))[0]


def sort(input: Tensor, *, dim: int, descending: bool, stable: bool = False) -> Tensor:
    return topk(input, input.shape[dim], dim=dim, largest=descending)


def triangle(upper: int, input: Tensor, *, diagonal: int) -> Tensor:
    return run("Trilu", input, integers(diagonal), upper=upper)


BINDINGS = {
    "embedding": lambda input, weight, *, padding_idx: run("Gather", weight, input),
    "index_select": _on_scalars_too(lambda x, dim, index: run("Gather", x, index, axis=dim)),
    "gather": _on_scalars_too(lambda x, dim, index: run("GatherElements", x, index, axis=dim)),
    "scatter_add": _on_scalars_too(scatter_reduce),
    "scatter_reduce": _on_scalars_too(scatter_reduce),
    "cat": lambda *xs, dim: run("Concat", *[x for x in xs if x is not None], axis=dim),
    "topk": _on_scalars_too(topk),
    "sort": _on_scalars_too(sort),
    "tril": partial(triangle, 0),
    "triu": partial(triangle, 1),
}
