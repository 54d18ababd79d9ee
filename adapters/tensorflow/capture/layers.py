"""Making a Keras model and its layers report their calls."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf


def _named_layers(layer: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    yield name, layer
    for inner in layer._flatten_layers(include_self=False, recursive=False):
        if not isinstance(inner, keras.layers.InputLayer):
            yield from _named_layers(inner, f"{name}/{inner.name}" if name else inner.name)


@contextlib.contextmanager
def _reporting(
    layer: Any, enter: Callable[[], None], leave: Callable[[Any], None]
) -> Iterator[None]:
    # `stateless_call` and wrappers such as TimeDistributed do not go through `__call__`.
    method = "call" if layer.quantization_mode is None else "quantized_call"
    call, attributes = getattr(layer, method), vars(layer)  # Keras would track a `setattr`.
    was_set = method in attributes

    @functools.wraps(call)
    def reporting(*args: Any, **kwargs: Any) -> Any:
        if not tf.executing_eagerly():  # It is being traced, and has no values.
            return call(*args, **kwargs)
        enter()
        result = call(*args, **kwargs)
        leave(result)
        return result

    attributes[method] = reporting
    try:
        yield
    finally:
        if was_set:
            attributes[method] = call
        else:
            del attributes[method]


@contextlib.contextmanager
def hooking_layers(
    model: Any, enter: Callable[[str, str], None], leave: Callable[[Any], None]
) -> Iterator[None]:
    first: dict[int, tuple[str, Any]] = {}  # A layer may be shared.
    for name, layer in _named_layers(model):
        first.setdefault(id(layer), (name, layer))
    with contextlib.ExitStack() as stack:
        for name, layer in first.values():
            entering = functools.partial(enter, name, type(layer).__name__)
            stack.enter_context(_reporting(layer, entering, leave))
        yield
