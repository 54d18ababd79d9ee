"""PyTorch's vectorising map, without its fallback to a loop."""

from __future__ import annotations

import re
from collections.abc import Sequence

import torch

from xgrad.adapter import Function, Tensor

_FALLBACK = re.compile(r"(\S+) hit the vmap fallback")
_REFUSALS = re.compile(
    r"vmap: (It looks like|We do not|we do not|inplace arithmetic)|[Bb]atching rule not implemented"
    r"|does not (yet )?have (a batching rule|vmap support)|must override the setup_context"
    r"|Cannot access data pointer of Tensor that doesn't have storage"
)


def vmap(function: Function, axes: Sequence[int | None]) -> Function:
    batched = torch.func.vmap(function, tuple(axes), randomness="different")

    def call(*tensors: Tensor) -> list[Tensor]:
        switches = torch._C._functorch  # The fallback has no public switch.
        before = switches._is_vmap_fallback_enabled()
        switches._set_vmap_fallback_enabled(False)
        try:
            return list(batched(*tensors))
        except RuntimeError as error:
            if found := _FALLBACK.search(str(error)):
                reason = f"{found[1]} has no batching rule, so vmap would run it in a loop"
                raise NotImplementedError(reason) from error
            if _REFUSALS.search(str(error)):
                raise NotImplementedError(str(error)) from error
            raise
        finally:
            switches._set_vmap_fallback_enabled(before)

    return call
