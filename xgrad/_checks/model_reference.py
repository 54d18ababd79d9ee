"""A model as the reference, of a plain function or of another model."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dtypes import DTYPES, Array, coarsest, shape_text
from .._errors import UsageError
from .._nests import leaves, mapped
from ..adapter import Adapter, Tensor
from .calls import WithState
from .complex_numbers import is_complex
from .models import Model

_ADVICE = "load the same weights into both, as with load_state_dict"
TO_LOCATE = "to compare a port layer by layer, use xgrad.compare_models(original, port, *inputs)"


@contextlib.contextmanager
def pointing_to_layers() -> Iterator[None]:
    """Add to an error that there is a function which takes any port of a model."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{error}; or, {TO_LOCATE}") from error.__cause__
    except Exception as error:
        error.add_note(f"xgrad: {TO_LOCATE}")
        raise


@dataclass(frozen=True)
class _Weight:
    values: Array
    dtype: str
    device: str

    def equals(self, other: _Weight) -> bool:
        """Say whether two weights are the same once they are rounded to the coarser dtype."""
        dtype = coarsest([self.dtype, other.dtype])
        return np.array_equal(dtype.round(self.values), dtype.round(other.values), equal_nan=True)


def _weights(adapter: Adapter, tensors: Mapping[str, Tensor]) -> dict[str, _Weight]:
    return {
        name: _Weight(np.array(adapter.numpy(x)), adapter.dtype_of(x), adapter.device_of(x))
        for name, x in tensors.items()
        if adapter.dtype_of(x) in DTYPES
    }


def _partners(ours: Mapping[str, _Weight], theirs: Mapping[str, _Weight]) -> dict[str, str]:
    """Match weights by name, and the rest in order among those of the same shape."""
    found = {name: name for name in ours if name in theirs}
    for name, weight in ours.items():
        if name not in found:
            free = [k for k in theirs if k not in found.values()]
            alike = [k for k in free if theirs[k].values.shape == weight.values.shape]
            if choices := [k for k in alike if theirs[k].equals(weight)] or alike:
                found[name] = choices[0]
    return found


def _require_equal(name: str, ours: _Weight, partner: str, theirs: _Weight) -> None:
    if ours.values.shape != theirs.values.shape:
        shapes = shape_text(ours.values.shape), shape_text(theirs.values.shape)
        raise UsageError(f"{name} is {shapes[0]}, and in the reference {shapes[1]}; {_ADVICE}")
    if not ours.equals(theirs):
        raise UsageError(f"{name} has other values than the reference's {partner}; {_ADVICE}")


def _tensors(adapter: Adapter, weights: Mapping[str, _Weight], beside: Any) -> dict[str, Tensor]:
    """Copy weights for a call. If its float tensors all have a finer dtype, the copies get that."""
    dtypes = [adapter.dtype_of(x) for _, x in leaves(beside) if adapter.is_tensor(x)]
    floats, found = [name for name in dtypes if name in DTYPES], {}
    for name, weight in weights.items():
        finer = floats and coarsest(floats).roundoff < DTYPES[weight.dtype].roundoff
        adapter.device = weight.device
        found[name] = adapter.tensor(
            weight.values, coarsest(floats).name if finer else weight.dtype
        )
    return found


def with_own_parameters(reference: Model) -> Callable[..., Any]:
    """Return a model as a function of its inputs alone, which leaves it as it is."""
    own = _weights(reference.adapter, {**reference.parameters, **reference.state})

    def function(*args: Any, **kwargs: Any) -> Any:
        return reference.call(_tensors(reference.adapter, own, (args, kwargs)), *args, **kwargs)[0]

    return function


def _updated(model: Model, adapter: Adapter, inputs: Any, keywords: Any) -> list[str]:
    """Name the float state that a call changes. ``adapter`` is that of the inputs."""
    if not (before := _weights(model.adapter, model.state)):
        return []

    def copied(x: Any) -> Any:
        if not adapter.is_tensor(x):
            return x
        if type(adapter) is type(model.adapter):
            return adapter.copy(x)
        return model.adapter.tensor(np.array(adapter.numpy(x)), adapter.dtype_of(x))

    def call() -> list[Tensor]:
        args, kwargs = mapped(copied, (inputs, keywords))
        state = model.call(model.parameters, *args, **kwargs)[1]
        return [state[name] for name in before]

    try:
        after = dict(zip(before, model.adapter.forward(call, []), strict=True))
    except Exception:  # It may need another dtype. Any other error will be raised again later.
        return list(before)
    return [
        k for k, weight in _weights(model.adapter, after).items() if not weight.equals(before[k])
    ]


def paired(
    model: Model, reference: Model, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Callable[..., WithState], Callable[..., WithState], int]:
    """Return two models as functions of the first one's parameters, and the size of their state.

    That state is what both have and either updates, such as running statistics.
    """
    if any(map(is_complex, model.parameters.values())):
        raise UsageError("for complex parameters, the reference must be a function of those")
    ours, our_state = (_weights(model.adapter, part) for part in (model.parameters, model.state))
    theirs = _weights(reference.adapter, {**reference.parameters, **reference.state})
    partners = _partners(ours, theirs)
    for name, weight in ours.items():
        if name not in partners:
            shape = shape_text(weight.values.shape)
            raise UsageError(f"the reference has no parameter for {name} ({shape}); {_ADVICE}")
        _require_equal(name, weight, partners[name], theirs[partners[name]])
    rest = {k: weight for k, weight in theirs.items() if k not in partners.values()}
    shared = _partners(our_state, rest)
    updated = [
        _updated(one, model.adapter, inputs, keywords) for one in (model, reference) if shared
    ]
    state = {k: v for k, v in shared.items() if k in updated[0] or v in updated[1]}
    for name, partner in shared.items():
        if partner in reference.parameters or (name in updated[0] and partner in updated[1]):
            _require_equal(name, our_state[name], partner, rest[partner])

    def function(given: Mapping[str, Tensor], /, *args: Any, **kwargs: Any) -> WithState:
        result, after = model.call(given, *args, **kwargs)
        return WithState(result, {name: after[name] for name in state})

    def original(given: Mapping[str, Tensor], /, *args: Any, **kwargs: Any) -> WithState:
        lent = {partners[name]: x for name, x in given.items() if name in partners}
        own = {k: weight for k, weight in rest.items() if k in reference.parameters}
        lent |= _tensors(reference.adapter, own, (given, args, kwargs))
        result, after = reference.call(lent, *args, **kwargs)
        return WithState(result, {name: after[partner] for name, partner in state.items()})

    return function, original, len(state)
