"""Modules as functions of their parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from xgrad.adapter import Tensor


def functional(module: Any) -> tuple[dict[str, Tensor], Callable[..., Any]]:
    if isinstance(module, torch.jit.ScriptModule):
        raise ValueError("a scripted module cannot be lent other parameters; check its source")
    parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
    if any(map(torch.nn.parameter.is_lazy, parameters.values())):
        raise ValueError("its lazy parameters have no shapes yet; call it once first")
    _, call = stateful(module)
    return parameters, lambda given, /, *args, **kwargs: call(given, *args, **kwargs)[0]


def stateful(module: Any) -> tuple[dict[str, Tensor], Callable[..., Any]]:
    frozen = {name: p for name, p in module.named_parameters() if not p.requires_grad}
    state = {**frozen, **dict(module.named_buffers())}
    own = {name: tensor.dtype for name, tensor in (*module.named_parameters(), *state.items())}

    def call(given: Mapping[str, Tensor], /, *args: Any, **kwargs: Any) -> Any:
        # Buffers are copied, since training updates them, and follow widened parameters.
        widened = {own[name]: tensor.dtype for name, tensor in given.items()}
        lent = {
            name: tensor.to(widened.get(tensor.dtype, tensor.dtype), copy=True)
            for name, tensor in state.items()
            if name not in given
        } | dict(given)
        # This also puts into the dictionary any tensor that the module assigns to a buffer.
        result = torch.func.functional_call(module, lent, args, kwargs)
        return result, {name: lent[name] for name in state}

    return state, call
