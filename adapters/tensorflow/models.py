"""Keras models as functions of their weights."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from xgrad.adapter import Tensor


def _retyped(config: Any, old: str, new: str) -> Any:
    if isinstance(config, dict):
        return {key: _retyped(value, old, new) for key, value in config.items()}
    if isinstance(config, (list, tuple)):
        return type(config)(_retyped(value, old, new) for value in config)
    return new if isinstance(config, str) and config == old else config


def _twin(model: Any, dtype: str) -> Any:
    """Return a model like this one in another dtype. A layer casts all to its own."""
    policy = keras.config.dtype_policy()
    classes = {type(layer).__name__: type(layer) for layer in model._flatten_layers()}
    keras.config.set_dtype_policy(dtype)
    try:
        with keras.utils.custom_object_scope(classes):
            config = _retyped(keras.saving.serialize_keras_object(model), model.dtype, dtype)
            return keras.saving.deserialize_keras_object({**config, "compile_config": None})
    finally:
        keras.config.set_dtype_policy(policy)


def _named(variables: Sequence[Any]) -> dict[str, Tensor]:
    paths = [variable.path for variable in variables]
    names = [f"{path}#{k}" if paths.count(path) > 1 else path for k, path in enumerate(paths)]
    return {name: variable.value for name, variable in zip(names, variables, strict=True)}


def functional(model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]]:
    if not model.built:
        raise ValueError("it is not built yet; call it once first")
    _, call = stateful(model)
    parameters = _named(model.trainable_variables)
    return parameters, lambda given, /, *args, **kwargs: call(given, *args, **kwargs)[0]


def stateful(model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]]:
    parameters, state = _named(model.trainable_variables), _named(model.non_trainable_variables)
    twin = functools.cache(functools.partial(_twin, model))

    def call(given: Mapping[str, Tensor], /, *args: Any, **kwargs: Any) -> Any:
        target, first = model, next(iter(given), None)
        if first and given[first].dtype != {**parameters, **state}[first].dtype:
            target = twin(given[first].dtype.name)
            if not target.built:
                target(*args, **kwargs)
        others = [
            tf.cast(given.get(name, old), new.dtype)
            for (name, old), new in zip(state.items(), target.non_trainable_variables, strict=True)
        ]
        weights = [given[name] for name in parameters]
        result, after = target.stateless_call(weights, others, *args, **kwargs)
        return result, dict(zip(state, map(tf.convert_to_tensor, after), strict=True))

    return state, call
