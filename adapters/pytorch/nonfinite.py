"""Following a NaN or an infinity back to the op that made it."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import xgrad
from xgrad.adapter import Tensor

_LIBRARIES = [Path(one).parent for one in (torch.__file__, xgrad.__file__, __file__)]


def _floats(*values: Any) -> list[Tensor]:
    tensors = (x for x in tree_leaves(values) if isinstance(x, torch.Tensor))
    return [x for x in tensors if x.is_floating_point() and x.layout is torch.strided]


def _severity(value: Any) -> int:
    """Return 2 if a tensor or a number holds a NaN, 1 if an infinity, and otherwise 0."""
    if isinstance(value, float):
        return 2 if math.isnan(value) else int(math.isinf(value))
    wide = value.detach().double()
    return 2 if wide.isnan().any() else int(wide.isinf().any())


def _address(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _users_line() -> str:
    """Name the line that is running, unless autograd itself makes the call."""
    for frame in reversed(traceback.extract_stack()):
        path = Path(frame.filename)
        if frame.name == "_engine_run_backward":
            return " in the backward pass"
        if not any(map(path.is_relative_to, _LIBRARIES)):
            return f" ({path.name}, line {frame.lineno})"
    return ""


class _Watcher(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # By address. Each keeps its tensor, so that no other gets that address.
        self.origins: dict[int, tuple[str, Tensor]] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, operands = op.overloadpacket.__name__, _floats(args, kwargs)
        numbers = [x for x in tree_leaves((args, kwargs)) if isinstance(x, float)]
        before = max(map(_severity, [*operands, *numbers]), default=0)
        known = [self.origins[at][0] for at in map(_address, operands) if at in self.origins]
        result = op(*args, **(kwargs or {}))
        for y in () if op.is_view or "empty" in name or name == "set_" else _floats(result):
            after = _severity(y)
            self.origins.pop(_address(y), None)
            if after and known:
                self.origins[_address(y)] = known[0], y
            elif after > before:
                self.origins[_address(y)] = name + _users_line(), y
        return result


def origin(call: Callable[[], Tensor]) -> str:
    """An infinity that is written out, as in a mask, has no origin until it becomes a NaN."""
    with _Watcher() as watcher:
        result = call()
    return str(watcher.origins.get(_address(result), ("",))[0])
