"""A user's function with its arguments, as a map from float64 arrays to float64 arrays."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from .._dtypes import DTYPES, Array
from .._errors import UsageError, choose
from .._limits import check_size
from .._modes import Derivative
from .._nests import leaves, rebuilt
from .._workers.layouts import memory_of
from ..adapter import Adapter, Function, Pullback, Tensor

Cotangents = Callable[[Sequence[Array]], Sequence[Array]]


@dataclass(frozen=True, eq=False)
class FloatInput:
    """A float tensor among the arguments. ``values`` are float64, with its strides."""

    name: str
    values: Array
    dtype: str
    device: str


@dataclass(frozen=True)
class Arguments:
    """A call's arguments. A model's parameters come first, as one dictionary."""

    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]
    names: Sequence[str]

    def leaves(self) -> Iterator[tuple[str, Any]]:
        named = [*zip(self.names, self.positional, strict=True), *self.keywords.items()]
        return (leaf for name, value in named for leaf in leaves(value, name))

    def call(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        """Call a function with other leaves."""
        positional, keywords = rebuilt((self.positional, dict(self.keywords)), values)
        return function(*positional, **keywords)


def _prefixes(path: str) -> list[str]:
    return [path[: found.start()] for found in re.finditer(r"[.\[/]|$", path)]


def _widened(array: Array) -> Array:
    """Copy to float64, keeping gaps and overlaps: a kernel may mishandle them."""
    if array.flags.c_contiguous or min(array.strides) < 0:
        return np.array(array, np.float64)
    memory, steps = memory_of(array)
    wide = memory.astype(np.float64)
    return np.lib.stride_tricks.as_strided(wide, array.shape, [n * wide.itemsize for n in steps])


def float_dtype(adapter: Adapter, value: Any, name: str) -> str | None:
    """Return the dtype of a float tensor, or None for anything else."""
    dtype = adapter.dtype_of(value) if adapter.is_tensor(value) else ""
    if dtype not in DTYPES and ("float" in dtype or "complex" in dtype):
        raise UsageError(f"{name} is {dtype}; xgrad judges {', '.join(DTYPES)}")
    return dtype if dtype in DTYPES else None


@dataclass(frozen=True, eq=False)
class Pass:
    """One run. ``refusal`` is the reason why it has no gradients, if it has none.

    ``unjudged`` names the outputs that hold integers or booleans.
    """

    names: Sequence[str]
    outputs: Sequence[Array]
    dtypes: Sequence[str]
    cotangents: Sequence[Array] = ()
    gradients: Sequence[Array | None] = ()
    gradient_dtypes: Sequence[str | None] = ()
    changed: Sequence[str] = ()
    refusal: Exception | None = None
    seconds: tuple[float, float] = (np.nan, np.nan)
    unjudged: Sequence[str] = ()


class FunctionUnderTest:
    """Works on copies, so the caller's tensors and their gradients stay as they are.

    ``rewind`` runs before each call, so that every call draws the same random numbers. It is
    ``differentiable`` only if that is asked for, and some float tensor is not constant.
    """

    def __init__(
        self,
        adapter: Adapter,
        function: Callable[..., Any],
        arguments: Arguments,
        rewind: Callable[[], None],
        constant: Sequence[str] = (),
        differentiable: bool = True,
    ) -> None:
        self.adapter, self.arguments, self.rewind = adapter, arguments, rewind
        self._function, self._leaves = adapter.adopt(function), list(arguments.leaves())
        self._dtype: str | None = None
        self.slots: dict[int, FloatInput] = {}
        prefixes = [_prefixes(name) for name, _ in self._leaves]
        names = dict.fromkeys(prefix for some in prefixes for prefix in some)
        self.constant = [choose("argument", name, names) for name in constant]
        floats = {
            at: dtype
            for at, (name, value) in enumerate(self._leaves)
            if (dtype := float_dtype(adapter, value, name)) and 0 not in tuple(value.shape)
        }
        free = [at for at in floats if not {*prefixes[at]} & {*self.constant}]
        self.differentiable = differentiable and bool(free)
        for at in free or floats:
            name, value = self._leaves[at]
            check_size(name, tuple(value.shape))
            values = _widened(adapter.numpy(value))
            self.slots[at] = FloatInput(name, values, floats[at], adapter.device_of(value))
        self.inputs = [slot.values for slot in self.slots.values()]
        self.tensors = {name: value for name, value in self._leaves if adapter.is_tensor(value)}
        first = [*(self._leaves[at][1] for at in self.slots), *self.tensors.values()][0]
        self.device = adapter.device_of(first)

    @property
    def derivative(self) -> Derivative:
        return Derivative.REVERSE if self.differentiable else Derivative.NONE

    def with_inputs(self, floats: Sequence[Any], other: Callable[[Any], Any]) -> list[Any]:
        """Return all leaves: these floats, and ``other`` applied to the other tensors."""
        given = dict(zip(self.slots, floats, strict=True))
        return [
            given[at] if at in given else other(value) if self.adapter.is_tensor(value) else value
            for at, (_, value) in enumerate(self._leaves)
        ]

    def _tensor(self, array: Array, dtype: str, device: str) -> Tensor:
        self.adapter.device = device
        return self.adapter.tensor(np.asarray(array), dtype)

    def _fixed(self, tensor: Tensor) -> Tensor:
        """Copy a tensor that is not differentiated. A float one is widened with the rest."""
        if not (dtype := float_dtype(self.adapter, tensor, "a constant")) or 0 in tuple(
            tensor.shape
        ):
            return self.adapter.copy(tensor)
        values = _widened(self.adapter.numpy(tensor))
        return self._tensor(values, self._dtype or dtype, self.adapter.device_of(tensor))

    def _array(self, tensor: Tensor) -> Array:
        return np.array(self.adapter.numpy(tensor), np.float64)

    def run(
        self,
        inputs: Sequence[Array],
        cotangents: Cotangents | None = None,
        dtype: str | None = None,
    ) -> Pass:
        """Run forward, and with ``cotangents`` backward. ``dtype`` replaces the inputs' own."""
        self.rewind()
        self._dtype = dtype
        wide = self.adapter.allowing(dtype) if dtype else contextlib.nullcontext()
        with wide:
            slots = list(self.slots.values())
            primals = [
                self._tensor(x, dtype or slot.dtype, slot.device)
                for x, slot in zip(inputs, slots, strict=True)
            ]
            return self._run(primals, cotangents)

    def _run(self, primals: Sequence[Tensor], cotangents: Cotangents | None) -> Pass:
        adapter, names, unjudged = self.adapter, list[str](), list[str]()

        def function(*floats: Tensor) -> list[Tensor]:
            result = self.arguments.call(self._function, self.with_inputs(floats, self._fixed))
            found = [
                (k, y) for k, y in leaves(result) if float_dtype(adapter, y, f"output {k}".strip())
            ]
            names[:] = [name for name, y in found if 0 not in tuple(y.shape)]
            unjudged[:] = [
                f"output:{k}"
                for k, y in leaves(result)
                if adapter.is_tensor(y) and adapter.dtype_of(y) not in DTYPES
            ]
            if not names:
                raise UsageError(
                    f"the function returned no float tensor, but {_kind(result)}; "
                    "give it tensors of the framework that it is written in"
                )
            return [y for _, y in found if 0 not in tuple(y.shape)]

        before = [self._array(x) for x in primals] if cotangents else []
        started = time.perf_counter()
        results, pullback = self._forward(function, primals)
        adapter.synchronize(results)
        forward = time.perf_counter() - started
        outputs, dtypes = [*map(self._array, results)], [*map(adapter.dtype_of, results)]
        if not cotangents:
            return Pass(names, outputs, dtypes)
        if not self.differentiable:
            seconds, changed = (forward, np.nan), self._changed(primals, before)
            return Pass(names, outputs, dtypes, changed=changed, seconds=seconds, unjudged=unjudged)
        given = [DTYPES[d].round(g) for g, d in zip(cotangents(outputs), dtypes, strict=True)]
        seeds = [
            self._tensor(g, d, adapter.device_of(y))
            for g, d, y in zip(given, dtypes, results, strict=True)
        ]
        run, started = Pass(names, outputs, dtypes, given, unjudged=unjudged), time.perf_counter()
        try:
            gradients = pullback(seeds)
            adapter.synchronize([g for g in gradients if g is not None])
        except Exception as error:
            run = replace(run, refusal=error)
        else:
            run = replace(
                run,
                seconds=(forward, time.perf_counter() - started),
                gradients=[None if g is None else self._array(g) for g in gradients],
                gradient_dtypes=[None if g is None else adapter.dtype_of(g) for g in gradients],
            )
        return replace(run, changed=self._changed(primals, before))

    def _forward(
        self, function: Function, primals: Sequence[Tensor]
    ) -> tuple[list[Tensor], Pullback]:
        """If only recording for a derivative fails, the pullback raises that error."""
        if not self.differentiable:
            return self.adapter.forward(function, primals), lambda _: []
        try:  # Also with no backward, since recording may select other code or training mode.
            return self.adapter.vjp(function, primals, _ALL)
        except UsageError:
            raise
        except Exception as error:
            failure = error

        def pullback(_: Sequence[Tensor]) -> NoReturn:
            raise failure

        self.rewind()
        return self.adapter.forward(function, primals), pullback

    def _changed(self, primals: Sequence[Tensor], before: Sequence[Array]) -> list[str]:
        return [
            slot.name
            for slot, x, was in zip(self.slots.values(), primals, before, strict=True)
            if not np.array_equal(self._array(x), was, equal_nan=True)
        ]


_ALL = 2**31  # Every output is differentiated.


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__module__}.{type(value).__name__}"
