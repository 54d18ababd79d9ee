"""Gluon blocks as functions of their parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from xgrad.adapter import Tensor


def functional(block: Any) -> tuple[dict[str, Tensor], Callable[..., Any]]:
    everything = dict(block.collect_params().items())
    if any(parameter._data is None for parameter in everything.values()):
        raise ValueError("its parameters are not made yet; initialize it and call it once first")
    trained = {name: p.data() for name, p in everything.items() if p.grad_req != "null"}
    _, call = stateful(block)
    return trained, lambda given, /, *args, **kwargs: call(given, *args, **kwargs)[0]


def stateful(block: Any) -> tuple[dict[str, Tensor], Callable[..., Any]]:
    everything = dict(block.collect_params().items())
    state = {name: p.data() for name, p in everything.items() if p.grad_req == "null"}

    def call(given: Mapping[str, Tensor], /, *args: Any, **kwargs: Any) -> Any:
        # Gluon has no stateless call, so each parameter is lent another array for a while.
        kept = {name: parameter._data for name, parameter in everything.items()}
        widened = {kept[name][0].dtype: tensor.dtype for name, tensor in given.items()}
        try:
            for name, parameter in everything.items():
                own = kept[name][0]
                lent = (
                    given[name] if name in given else own.astype(widened.get(own.dtype, own.dtype))
                )
                parameter._data = [lent]
            return block(*args, **kwargs), {name: everything[name]._data[0] for name in state}
        finally:
            for name, parameter in everything.items():
                parameter._data = kept[name]

    return state, call
