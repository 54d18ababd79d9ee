"""What a port computed, whatever it runs on."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import frameworks
from .._checks.models import Model, model_of
from .._dtypes import BFLOAT16, DTYPES, FLOAT16, Array, Dtype, coarsest, is_exact, shape_text
from .._errors import UsageError, describe
from .._modes import NUMPY
from .._nests import leaves
from .._tensor_files import read_tensors
from .._watching import Watched
from ..adapter import Tensor
from .calls import Call, Inputs, Stored, commonest_dtype, is_float, stored, ways_to_call

SAVED = "saved"
# Frameworks are tried on a plain function in this order. A JAX function often takes the others'
# tensors too, and is then known by what it returns.
_LIKELIEST = ("jax", "torch", "tensorflow")
# With fewer elements, a tensor may fit a narrow dtype by chance.
_ENOUGH_ELEMENTS = 64

# Takes some outputs' cotangents. It returns the tensors of the backward pass, and the gradients.
Backward = Callable[[Mapping[int, Array]], tuple[list[Array], Sequence[Array | None]]]


@dataclass(frozen=True, kw_only=True)
class Port:
    """One call of a model.

    Attributes:
        tensors: The float tensors that it computed, in the order of execution if that is known.
        choices: The indices that its top-k selections gave.
        outputs: What it returned, by name. Saved tensors do not say which those are.
        sources: The float tensors that it read: its inputs and then its weights.
        state: The new values of the statistics that it updated.
        has_state: Whether its framework keeps such statistics in the model.
        saved: If it is saved tensors, all those by name.
        dtype: The precision in which it mostly computes.
        backward: Its backward pass, if it has one.
        as_it_runs: The same call as a user makes it, in which only the results can be seen.
        is_compiled: Whether a compiler or an optimiser has a part in that call.
        channels: "first" or "last" if its inputs had their channels moved there.
    """

    backend: str
    version: str
    device: str = "cpu"
    tensors: Sequence[Array]
    choices: Sequence[Array] = ()
    outputs: Sequence[tuple[str, Stored]] = ()
    sources: Sequence[Array] = ()
    state: Sequence[Array] = ()
    has_state: bool = False
    saved: Mapping[str, Stored] = field(default_factory=dict)
    dtype: Dtype
    backward: Backward | None = None
    as_it_runs: Callable[[], Port] | None = None
    is_compiled: bool = False
    channels: str = ""
    notes: Sequence[str] = ()


@dataclass
class Census:
    """How many of a port's products, and of the elements of its weights, have each dtype."""

    products: Counter[str] = field(default_factory=Counter)
    weights: Counter[str] = field(default_factory=Counter)

    def precision(self, outputs: Sequence[tuple[str, Stored]]) -> Dtype:
        """A few steps in a coarser dtype than all the rest do not count, and so show as wrong."""
        results = Counter(y.dtype for _, y in outputs)
        names = map(commonest_dtype, (self.products, self.weights, results))
        found = [name for name in names if name and not DTYPES[name].is_float8]
        return coarsest(found or ["float32"])


class _Collector:
    """Keeps a copy of each tensor that an adapter shows it."""

    def __init__(self, call: Call, keeps: bool) -> None:
        self._adapter, self._keeps, self.census = call.adapter, keeps, Census()
        self.arrays: list[Array] = []
        self.choices: list[Array] = []

    def __call__(self, tensor: Tensor, *, product: bool = False) -> None:
        self.census.products[self._adapter.dtype_of(tensor)] += product
        if self._keeps and (array := self._adapter.numpy(tensor)).size:
            kept = self.arrays if is_float(self._adapter, tensor) else self.choices
            kept.append(array.copy() if array.flags.writeable else array)


class _OtherFramework(Exception):
    pass


def watched(call: Call, who: str, *, keeps_tensors: bool = True) -> Port:
    adapter, collector, names = call.adapter, _Collector(call, keeps_tensors), list[str]()

    def function(*floats: Tensor) -> list[Tensor]:
        found = call.result(floats)
        if any(frameworks.framework_of(y) != call.framework for _, y in found):
            raise _OtherFramework
        names[:] = (name for name, _ in found)
        return [y for _, y in found]

    def backward(
        run: Watched, cotangents: Mapping[int, Array]
    ) -> tuple[list[Array], Sequence[Array | None]]:
        collector.arrays = []
        seeds = {}
        for k, g in cotangents.items():
            y = run.outputs[k]
            seeds[k] = call.tensor(Stored(g, adapter.dtype_of(y), adapter.device_of(y)))
        gradients = [None if g is None else adapter.numpy(g) for g in run.pullback(seeds)]
        return collector.arrays, gradients

    def port_of(run: Watched, **fields: Any) -> Port:
        outputs = [*zip(names, map(stored, run.outputs), strict=True)]
        return Port(
            backend=call.framework,
            version=adapter.version,
            device=next((y.device for _, y in outputs), "cpu"),
            outputs=outputs,
            sources=[*map(adapter.numpy, run.sources)],
            state=[*map(adapter.numpy, run.state)],
            has_state=call.framework != "jax",
            dtype=collector.census.precision(outputs),
            backward=functools.partial(backward, run),
            is_compiled=first.is_compiled,
            channels=call.inputs.channels,
            **fields,
        )

    first = adapter.watch(function, [*call.floats.values()], collector)
    if first.is_random:
        raise UsageError(
            f"{who} draws random numbers, as dropout does in training mode; call .eval() on a "
            "PyTorch module, pass training=False to a Keras model, or set the dropout rates to 0"
        )
    for x in first.sources[len(call.floats) :]:
        collector.census.weights[adapter.dtype_of(x)] += int(np.prod(x.shape))
    return port_of(
        first,
        tensors=collector.arrays,
        choices=collector.choices,
        as_it_runs=lambda: port_of(first.unwatched(), tensors=[]),
    )


def _unwatched(call: Call, why: str) -> Port:
    """Return a port of which only the outputs can be seen."""
    found = call.adapter.forward(lambda *xs: [call.result(xs)], [*call.floats.values()])[0]
    outputs = [(name, y) for name, x in found if isinstance(y := stored(x), Stored)]
    framework = next((frameworks.framework_of(y) for _, y in found), None) or call.framework
    return Port(
        backend=framework,
        version=frameworks.adapter_named(framework).version,
        tensors=[y.values for _, y in outputs if y.is_float],
        outputs=outputs,
        dtype=Census().precision(outputs),
        channels=call.inputs.channels,
        notes=[f"only the port's outputs were compared, since {why}"],
    )


def _calls(port: Any, model: Model | None, inputs: Inputs, is_port: bool) -> Iterator[Call]:
    owner = frameworks.framework_of(port)
    names = [owner] if owner else [k for k in _LIKELIEST if k in frameworks.imported()]
    ways = [[*ways_to_call(port, name, model, inputs, is_port=is_port)] for name in names]
    # Every framework is tried on the inputs as they are, before any of those is changed.
    for k in range(max(map(len, ways), default=0)):
        yield from (calls[k] for calls in ways if k < len(calls))


def _refusal(who: str, inputs: Inputs, errors: Mapping[str, Exception]) -> UsageError:
    given = ", ".join(
        f"{name}: {x.dtype} {shape_text(x.values.shape)}" for name, x in inputs.tensors.items()
    )
    tried = "; ".join(
        f"{f'on {name} tensors, ' if len(errors) > 1 else ''}{describe(error)[:400]}"
        for name, error in errors.items()
    )
    return UsageError(f"{who} does not take inputs of these shapes and dtypes ({given}): {tried}")


def run_watched(callee: Any, inputs: Inputs, *, is_port: bool = True) -> tuple[Port, Call]:
    """Run a model or function in the first framework and form in which it takes the inputs."""
    who, errors = "the port" if is_port else "the original", dict[str, Exception]()
    model = None
    if not hasattr(callee, "_c") and getattr(
        callee, "built", True
    ):  # Those have no parameters yet.
        model = model_of(callee, f"cannot use {who}")
    for call in _calls(callee, model, inputs, is_port):
        try:
            return watched(call, who, keeps_tensors=is_port), call
        except (UsageError, MemoryError):
            raise
        except _OtherFramework:
            continue
        except Exception as error:
            errors.setdefault(call.framework, error)
    plain = [*_calls(callee, model, inputs, is_port)]
    plain += () if model else ways_to_call(callee, NUMPY, None, inputs, is_port=is_port)
    for call in plain if is_port else ():
        error_there = errors.get(call.framework)
        why = describe(error_there)[:200] if error_there else "it is in no framework"
        try:
            return _unwatched(call, f"xgrad cannot look into it ({why})"), call
        except Exception as error:
            errors[call.framework] = error if not errors else errors.get(call.framework, error)
    errors.pop(NUMPY if len(errors) > 1 else "", None)
    raise _refusal(who, inputs, errors) from next(iter(errors.values()), None)


def _narrowest(x: Stored) -> str:
    """Name a tensor's dtype, or the 16-bit one that it had before it was widened to be saved."""
    if x.values.size >= _ENOUGH_ELEMENTS and not is_exact(x.values):
        for dtype in (BFLOAT16, FLOAT16):
            if np.array_equal(dtype.round(x.values), x.values, equal_nan=True):
                return dtype.name
    return x.dtype


def saved_port(tensors: Mapping[str, Any] | Path) -> Port:
    named = read_tensors(tensors) if isinstance(tensors, Path) else tensors
    found = {name: y for name, x in leaves(named) if isinstance(y := stored(x), Stored)}
    floats = [x for x in found.values() if x.is_float and x.values.size]
    if not floats:
        where = tensors if isinstance(tensors, Path) else "the port's dictionary"
        raise UsageError(f"{where} holds no float tensor")
    # Under autocast, the residual stream and the norms are in float32, and all else in 16 bits.
    counts = Counter(map(_narrowest, floats))
    common = [name for name, n in counts.items() if 4 * n >= len(floats)]
    return Port(
        backend=SAVED,
        version="",
        tensors=[x.values for x in floats],
        saved=found,
        dtype=coarsest(common or counts),
    )
