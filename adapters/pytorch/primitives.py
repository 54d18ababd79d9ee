"""What ops without a binding are composed from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_SAME_NAME = """
    add subtract multiply divide negative abs floor maximum minimum sqrt exp expm1 log log1p
    logaddexp sigmoid erf erfc sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh
    arccosh arctanh greater greater_equal where zeros_like reshape matmul det
"""
_SPECIAL = ("digamma", "erfinv", "ndtri", "erfcx", "i0", "i0e", "i1", "i1e")

PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    **{name: getattr(torch.special, name) for name in _SPECIAL},
    "lgamma": torch.lgamma,
    "power": torch.pow,
    "equal": torch.eq,
    "detach": torch.detach,
    "cast": lambda x, dtype: x.to(getattr(torch, dtype)),
    "transpose": torch.permute,
    "concat": torch.cat,
    "sum": lambda x, axes: x.sum(axes, keepdim=True),
    "max": lambda x: x.amax(-1, keepdim=True),
    "cumsum": lambda x: x.cumsum(-1),
    "take": lambda x, index: x.index_select(0, index),
    "scatter": lambda x, index, size: x.new_zeros(size).index_add(0, index, x),
    "argsort": lambda x: x.argsort(dim=-1, stable=True),
    "permute": lambda x, order: x.gather(-1, order),
    "solve": torch.linalg.solve,
    "logabsdet": lambda x: torch.linalg.slogdet(x).logabsdet,
    "detsign": lambda x: torch.linalg.slogdet(x).sign,
    "from_pairs": lambda x: torch.complex(x[..., 0], x[..., 1]),
    "as_pairs": lambda z: torch.stack([torch.real(z), torch.imag(z)], -1),
    "cholesky": torch.linalg.cholesky,
}
