"""Calling a model on the user's inputs, in its own framework and in the form that it takes."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import frameworks
from .._checks.models import Model
from .._dtypes import DTYPES, Array
from .._modes import NUMPY
from .._nests import argument_names, leaves, mapped, rebuilt
from ..adapter import Adapter, Tensor

_KERAS, _TRAINING = "tensorflow", "training"
# How to move the axis of the channels, for a model that has it at the other end.
_CHANNEL_MOVES = {"last": (1, -1), "first": (-1, 1)}


def is_float(adapter: Adapter, value: Any) -> bool:
    return adapter.is_tensor(value) and adapter.dtype_of(value) in DTYPES


class Stored:
    """A tensor apart from its framework. Its ``values`` may be in a wider dtype than its own."""

    def __init__(self, values: Array, dtype: str, device: str = "cpu") -> None:
        self.values, self.dtype, self.device = values, dtype, device

    @property
    def is_float(self) -> bool:
        return self.dtype in DTYPES


def stored(value: Any) -> Any:
    """Return a tensor of any framework as ``Stored``, and anything else as it is."""
    name = frameworks.framework_of(value)
    if not (name and (adapter := frameworks.adapter_named(name)).is_tensor(value)):
        return value
    values, dtype = np.asarray(adapter.numpy(value)), adapter.dtype_of(value)
    is_narrow = dtype in DTYPES and not DTYPES[dtype].is_in_numpy
    return Stored(
        values.astype(np.float32) if is_narrow else values, dtype, adapter.device_of(value)
    )


def commonest_dtype(sizes: Counter[str]) -> str | None:
    """Name the dtype with the largest count. Of two that tie, it is the coarser."""
    floats = [name for name in +sizes if name in DTYPES]
    return max(floats, key=lambda name: (sizes[name], DTYPES[name].roundoff), default=None)


@dataclass(frozen=True)
class Inputs:
    """The arguments of both models, with ``Stored`` for their tensors.

    Attributes:
        names: Those of the original's positional arguments.
        training: Whether the original runs in training mode.
        channels: "first" or "last" if the channels were moved there.
    """

    positional: Sequence[Any]
    keywords: Mapping[str, Any]
    names: Sequence[str]
    training: bool
    channels: str = ""

    @staticmethod
    def of(model: Any, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Inputs:
        method = getattr(model, "forward", None) or getattr(model, "call", model)
        training = keywords.get(_TRAINING, getattr(model, _TRAINING, False)) is True
        names = argument_names(method, len(positional))
        return Inputs(mapped(stored, [*positional]), mapped(stored, {**keywords}), names, training)

    def leaves(self) -> list[tuple[str, Any]]:
        roots = [*zip(self.names, self.positional, strict=True), *self.keywords.items()]
        return [leaf for name, value in roots for leaf in leaves(value, name)]

    @property
    def tensors(self) -> dict[str, Stored]:
        return {name: x for name, x in self.leaves() if isinstance(x, Stored)}

    def _changed(self, change: Any, **fields: Any) -> Inputs:
        def leaf(x: Any) -> Any:
            return change(x) if isinstance(x, Stored) and x.is_float else x

        positional, keywords = mapped(leaf, (self.positional, self.keywords))
        return replace(self, positional=positional, keywords=keywords, **fields)

    def in_dtype(self, dtype: str) -> Inputs:
        return self._changed(lambda x: Stored(DTYPES[dtype].round(x.values), dtype, x.device))

    def with_other_channels(self) -> Iterator[Inputs]:
        """Yield the inputs with the channels of their images last, and then first."""

        def moved(x: Stored, axes: tuple[int, int]) -> Stored:
            values = np.moveaxis(x.values, *axes) if x.values.ndim > 2 else x.values
            return Stored(np.ascontiguousarray(values), x.dtype, x.device)

        ranks = {x.values.ndim for x in self.tensors.values() if x.is_float}
        for end, axes in _CHANNEL_MOVES.items() if max(ranks, default=0) > 2 else ():
            yield self._changed(lambda x, axes=axes: moved(x, axes), channels=end)


@dataclass(frozen=True)
class Call:
    """A model or function with its inputs as tensors of its framework.

    With ``packed``, it takes them as one list or dictionary, as a Keras model does.
    """

    callee: Any
    framework: str
    adapter: Adapter
    inputs: Inputs
    device: str | None = None
    packed: bool = False

    def tensor(self, x: Stored) -> Tensor:
        self.adapter.device = self.device or x.device
        return self.adapter.tensor(np.array(x.values, order="C"), x.dtype)

    @cached_property
    def _leaves(self) -> list[tuple[str, Any]]:
        return [
            (k, self.tensor(x) if isinstance(x, Stored) else x) for k, x in self.inputs.leaves()
        ]

    @cached_property
    def floats(self) -> dict[str, Tensor]:
        return {name: x for name, x in self._leaves if is_float(self.adapter, x)}

    def arguments(self, floats: Sequence[Tensor]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Return the positional and the keyword arguments, with other float tensors."""
        others, inputs = dict(zip(self.floats, floats, strict=True)), self.inputs
        args, kwargs = rebuilt(
            (inputs.positional, inputs.keywords), (others.get(k, x) for k, x in self._leaves)
        )
        # Keras takes the mode as an argument, and a PyTorch module has it as an attribute.
        if frameworks.framework_of(self.callee) == _KERAS and hasattr(self.callee, "layers"):
            mode = {_TRAINING: kwargs.pop(_TRAINING, inputs.training)}
            if self.packed:
                return [[*args, *kwargs.values()] if args else kwargs], mode
            return args, kwargs | mode
        forward = getattr(self.callee, "forward", None)
        if inspect.ismethod(forward) and _TRAINING not in inspect.signature(forward).parameters:
            kwargs.pop(_TRAINING, None)
        return args, kwargs

    def result(self, floats: Sequence[Tensor]) -> list[tuple[str, Any]]:
        """Make the call, and return the tensors among its results, of any framework."""
        args, kwargs = self.arguments(floats)
        found = leaves(self.callee(*args, **kwargs))
        return [(name, y) for name, y in found if hasattr(y, "shape") and hasattr(y, "dtype")]


def ways_to_call(
    callee: Any, framework: str, model: Model | None, inputs: Inputs, *, is_port: bool
) -> Iterator[Call]:
    """Yield a call on the inputs as they are, and then on those that a model may need instead."""
    adapter, dtypes, device = frameworks.adapter_named(framework), Counter[str](), None
    for x in (*model.parameters.values(), *model.state.values()) if model else ():
        dtypes[adapter.dtype_of(x)] += int(np.prod(x.shape))
        device = device or adapter.device_of(x)
    device = "cpu" if framework == NUMPY else device
    given = {x.dtype for x in inputs.tensors.values() if x.is_float}
    typed = [inputs]
    if given and given != {dtype := commonest_dtype(dtypes) or "float32"}:
        typed.insert(0 if model else 1, inputs.in_dtype(dtype))
    moved = (other for one in typed for other in one.with_other_channels()) if is_port else ()
    may_pack = framework == _KERAS and model and len(inputs.tensors) > 1
    for one in (*typed, *moved):
        for packed in (False, True) if may_pack else (False,):
            yield Call(callee, framework, adapter, one, device, packed)
