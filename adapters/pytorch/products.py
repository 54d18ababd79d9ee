"""Matrix products."""

from __future__ import annotations

import torch
from torch.nn import functional as F

from xgrad.adapter import Tensor


def einsum(equation: str, input: Tensor, other: Tensor) -> Tensor:
    return torch.einsum(equation, input) if other is None else torch.einsum(equation, input, other)


BINDINGS = {"linear": F.linear, "matmul": torch.matmul, "einsum": einsum}
