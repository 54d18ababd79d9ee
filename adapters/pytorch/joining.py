"""Joining tensors, and moving elements."""

import torch

BINDINGS = {
    "cat": lambda *tensors, dim: torch.cat([x for x in tensors if x is not None], dim),
    "stack": lambda *tensors, dim: torch.stack([x for x in tensors if x is not None], dim),
    "roll": lambda input, shifts, dims: torch.roll(input, shifts, () if dims is None else dims),
    "flip": torch.flip,
    "tril": torch.tril,
    "triu": torch.triu,
}
