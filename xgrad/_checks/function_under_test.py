"""A user's function with its arguments, as a map from float64 arrays to float64 arrays."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from .._dtypes import COMPLEX, DTYPES, FLOAT64, TASK_DTYPES, Array, Dtype, as_judged, coarsest
from .._errors import UsageError, choose
from .._limits import check_size, checked_elements
from .._modes import Derivative
from .._nests import leaves
from .._observation import Failure, Observation, Observed
from .._oracle.problem import Problem
from .._tensors import COTANGENT, OUTPUT, TensorId
from .._workers.extra_calls import Prepared, Subject, same_values, with_extra_calls
from .._workers.failures import Refuses, failure_of
from .._workers.layouts import laid_out, memory_of
from ..adapter import Adapter, Function, Pullback, Tensor
from .calls import Arguments, WithState
from .complex_numbers import FoundComplex

# Gives the cotangents for some outputs with some dtypes.
Cotangents = Callable[[Sequence[Array], Sequence[Dtype]], Sequence[Array]]
# More than any function has, so that every output is differentiated.
_ALL_OUTPUTS = 2**31


@dataclass(frozen=True, eq=False)
class FloatInput:
    """A float tensor among the arguments."""

    name: str
    dtype: str
    device: str
    is_constant: bool


def _prefixes(path: str) -> list[str]:
    return [path[: found.start()] for found in re.finditer(r"[.\[/]|$", path)]


def widened(array: Array) -> Array:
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
        kind = FoundComplex if dtype in COMPLEX else UsageError
        raise kind(f"{name} is {dtype}; xgrad judges {', '.join(TASK_DTYPES)}")
    return dtype if dtype in DTYPES else None


def _is_integral(adapter: Adapter, tensor: Tensor) -> bool:
    return adapter.dtype_of(tensor).startswith(("int", "uint", "bool"))


class FunctionUnderTest:
    """A user's function with its arguments. It runs on copies, so those stay as they are.

    ``rewind`` runs before each call, so that every call draws the same random numbers. It is
    ``differentiable`` only if that is asked for, and some float tensor is not constant. It may
    overwrite what ``in_place`` names. If it returns a ``WithState``, ``state`` is the size of that.
    ``pairs`` names the tensors that stand for complex ones.
    """

    def __init__(
        self,
        adapter: Adapter,
        function: Callable[..., Any],
        arguments: Arguments,
        rewind: Callable[[], None],
        constant: Sequence[str] = (),
        differentiable: bool = True,
        in_place: Sequence[str] = (),
        state: int = 0,
        refuses: Refuses = (),
        pairs: Collection[str] = (),
    ) -> None:
        self.refuses, self.pairs = refuses, pairs
        self.adapter, self.arguments, self.rewind = adapter, arguments, rewind
        self._function, self._leaves = adapter.adopt(function), list(arguments.leaves())
        self._dtype: str | None = None
        self._layouts: dict[str, str] = {}
        self._output_names: list[TensorId] = []
        self._exact: dict[TensorId, Tensor] = {}  # The latest integer and boolean outputs.
        self.slots: dict[int, FloatInput] = {}
        prefixes = [_prefixes(name) for name, _ in self._leaves]
        names = dict.fromkeys(prefix for some in prefixes for prefix in some)
        self.constant = [choose("argument", name, names) for name in constant]
        choices = [*filter(None, names), COTANGENT, OUTPUT]
        self.in_place = [choose("in_place name", str(name), choices) for name in in_place]
        self._writable = {at for at, some in enumerate(prefixes) if {*some} & {*self.in_place}}
        self.state = state
        floats = {
            at: dtype
            for at, (name, value) in enumerate(self._leaves)
            if (dtype := float_dtype(adapter, value, name)) and 0 not in tuple(value.shape)
        }
        self.writable_floats = [self._leaves[at][0] for at in floats if at in self._writable]
        free = [at for at in floats if not {*prefixes[at]} & {*self.constant}]
        self.differentiable = differentiable and bool(free)
        self.inputs: list[Array] = []  # In float64, with their strides.
        for at in free or floats:
            name, value = self._leaves[at]
            check_size(name, tuple(value.shape), checked_elements())
            self.inputs.append(widened(adapter.numpy(value)))
            self.slots[at] = FloatInput(name, floats[at], adapter.device_of(value), not free)
        self.tensors = {name: value for name, value in self._leaves if adapter.is_tensor(value)}
        first = [*(self._leaves[at][1] for at in self.slots), *self.tensors.values()][0]
        self.device = adapter.device_of(first)

    def with_inputs(self, floats: Sequence[Any], other: Callable[[Any], Any]) -> list[Any]:
        """Return all leaves: these floats, and ``other`` applied to the other tensors."""
        given = dict(zip(self.slots, floats, strict=True))
        return [
            given[at] if at in given else other(value) if self.adapter.is_tensor(value) else value
            for at, (_, value) in enumerate(self._leaves)
        ]

    def fixed_tensors(self) -> dict[str, Tensor]:
        """Return the tensors that are not among the float ``inputs``, and are not empty."""
        others = (leaf for at, leaf in enumerate(self._leaves) if at not in self.slots)
        return {k: x for k, x in others if self.adapter.is_tensor(x) and 0 not in tuple(x.shape)}

    @contextlib.contextmanager
    def laying_out(self, names: Sequence[str], layout: str) -> Iterator[None]:
        """Give some fixed tensors another layout for a while."""
        self._layouts = dict.fromkeys(names, layout)
        try:
            yield
        finally:
            self._layouts = {}

    def _tensor(self, array: Array, dtype: str, device: str) -> Tensor:
        self.adapter.device = device
        return self.adapter.tensor(np.asarray(array), dtype)

    def _fixed(self, tensor: Tensor) -> Tensor:
        """Copy a tensor that is not differentiated. A float one is widened with the rest."""
        if not (dtype := float_dtype(self.adapter, tensor, "a constant")) or 0 in tuple(
            tensor.shape
        ):
            return self.adapter.copy(tensor)
        values = widened(self.adapter.numpy(tensor))
        return self._tensor(values, self._dtype or dtype, self.adapter.device_of(tensor))

    def _leaves_with(self, floats: Sequence[Tensor]) -> list[Any]:
        """Return the leaves of a call: these floats, and copies of the other tensors."""
        adapter, values = self.adapter, self.with_inputs(floats, self._fixed)
        for at, ((name, _), x) in enumerate(zip(self._leaves, values, strict=True)):
            if layout := self._layouts.get(name):
                array = laid_out(np.asarray(adapter.numpy(x)), layout)
                values[at] = self._tensor(array, adapter.dtype_of(x), adapter.device_of(x))
        return values

    def _array(self, tensor: Tensor) -> Array:
        return np.array(as_judged(self.adapter.numpy(tensor)))

    def _observed(self, tensor: Tensor) -> Observed:
        adapter = self.adapter
        return Observed(self._array(tensor), adapter.dtype_of(tensor), adapter.device_of(tensor))

    def outputs(self, inputs: Sequence[Array], dtype: str | None = None) -> list[Array]:
        """Run forward only, and return the values."""
        return [y.values for y in self.run(inputs, None, dtype)[1].tensors if y]

    def run(
        self,
        inputs: Sequence[Array],
        cotangents: Cotangents | None = None,
        dtype: str | None = None,
    ) -> tuple[Problem, Observation]:
        """Run forward, and with ``cotangents`` backward. ``dtype`` replaces the inputs' own.

        The problem has the output shapes that the function itself gave.
        """
        with self.opened(inputs, dtype) as (function, primals):
            return self._run(inputs, function, primals, cotangents)

    @contextlib.contextmanager
    def opened(
        self, inputs: Sequence[Array], dtype: str | None = None
    ) -> Iterator[tuple[Function, list[Tensor]]]:
        """Yield it as a function from float tensors to float tensors, and those of the inputs."""

        def function(*floats: Tensor) -> list[Tensor]:
            outputs = self._float_outputs(self._leaves_with(floats))
            self._output_names = list(outputs)
            return list(outputs.values())

        with self._allowing(dtype):
            yield function, self._primals(inputs)

    @contextlib.contextmanager
    def _allowing(self, dtype: str | None) -> Iterator[None]:
        self._dtype = dtype
        with contextlib.ExitStack() as stack:
            for name in {dtype or slot.dtype for slot in self.slots.values()} or {dtype or ""}:
                stack.enter_context(self.adapter.allowing(name))
            yield

    def _primals(self, inputs: Sequence[Array]) -> list[Tensor]:
        """Rewind for a call, and return its float tensors."""
        self.rewind()
        pairs = zip(inputs, self.slots.values(), strict=True)
        return [self._tensor(x, self._dtype or slot.dtype, slot.device) for x, slot in pairs]

    def tensor_like(self, array: Array, observed: Observed) -> Tensor:
        return self._tensor(array, observed.dtype, observed.device)

    def _float_outputs(self, values: Sequence[Any]) -> dict[TensorId, Tensor]:
        """Call the function on some leaves. Its exact outputs are put aside."""
        adapter = self.adapter
        values = [
            adapter.writable(x) if at in self._writable and at in self.slots else x
            for at, x in enumerate(values)
        ]
        result, state = WithState.parts(self.arguments.call(self._function, values))
        tensors = {
            TensorId.of(OUTPUT, k): y
            for k, y in (*leaves(result), *state.items())
            if adapter.is_tensor(y) and 0 not in tuple(y.shape)
        }
        self._exact = {k: y for k, y in tensors.items() if _is_integral(adapter, y)}
        found = {k: y for k, y in tensors.items() if float_dtype(adapter, y, k)}
        if not found and not self._exact:
            if any(adapter.is_tensor(y) for _, y in leaves(result)):
                raise UsageError("the function returned only empty tensors; nothing can be judged")
            advice = "give it tensors of the framework that it is written in"
            advice = "return what it computes" if result is None else advice
            raise UsageError(
                f"the function returned no float tensor, but {_kind(result)}; {advice}"
            )
        return found

    def exact_outputs(
        self, inputs: Sequence[Array], dtype: str | None = None
    ) -> dict[TensorId, Observed]:
        """Run forward with nothing recorded, and return the integer and boolean outputs."""
        with self.opened(inputs, dtype) as (function, primals):
            self.adapter.forward(function, primals)
            return self._observed_exact()

    def _observed_exact(self) -> dict[TensorId, Observed]:
        adapter = self.adapter
        return {
            k: Observed(np.array(adapter.numpy(y)), adapter.dtype_of(y), adapter.device_of(y))
            for k, y in self._exact.items()
        }

    def run_thoroughly(
        self, inputs: Sequence[Array], cotangents: Cotangents, extra: bool
    ) -> tuple[Problem, Observation, dict[TensorId, Observed]]:
        """Make the main call, and the ``extra`` ones. Also return the main one's exact outputs."""
        problem, main = self.run(inputs, cotangents)
        try:
            exact = self._observed_exact()
        except Exception:  # JAX may give them no values outside the trace of a derivative.
            exact = self.exact_outputs(inputs)
        if not extra:
            return problem, main, exact
        subject = Subject(
            adapter=self.adapter,
            prepare=self._prepared,
            inputs=inputs,
            dtypes=[slot.dtype for slot in self.slots.values()],
            wrt=problem.names,
            cotangents=problem.cotangents,
            exact=list(exact.values()),
            in_place=self.in_place,
            refuses=self.refuses,
        )
        with self._allowing(None):
            return problem, with_extra_calls(subject, main), exact

    def origin_of_nonfinite(self, problem: Problem, k: int) -> str:
        """Name the op that makes the NaNs or infinities in one of a problem's tensors."""
        with self.opened(problem.inputs) as (function, primals):

            def call() -> Tensor:
                self.rewind()
                outputs, pullback = self._forward(function, primals)
                if k < problem.primal:
                    return outputs[k]
                pairs = zip(problem.cotangents, map(self._observed, outputs), strict=False)
                return pullback([self.tensor_like(g, y) for g, y in pairs])[k - problem.primal]

            return self.adapter.origin_of_nonfinite(call)

    def _prepared(self, inputs: Sequence[Array]) -> Prepared:
        adapter, primals = self.adapter, self._primals(inputs)
        values = self._leaves_with(primals)

        def function(*floats: Tensor) -> list[Tensor]:
            given = dict(zip(self.slots, floats, strict=True))
            outputs = self._float_outputs([given.get(at, x) for at, x in enumerate(values)])
            return [*outputs.values(), *self._exact.values()]

        # Constant floats are not watched: running statistics are passed as such.
        watched = {
            name: x
            for at, ((name, _), x) in enumerate(zip(self._leaves, values, strict=True))
            if at not in self._writable
            and (at in self.slots or (adapter.is_tensor(x) and _is_integral(adapter, x)))
        }
        return Prepared(function, primals, watched)

    def _run(
        self,
        inputs: Sequence[Array],
        function: Function,
        primals: Sequence[Tensor],
        cotangents: Cotangents | None,
    ) -> tuple[Problem, Observation]:
        adapter, slots = self.adapter, list(self.slots.values())
        dtypes = [self._dtype or slot.dtype for slot in slots]
        before = [np.array(adapter.numpy(x)) for x in primals] if cotangents else []
        started = time.perf_counter()
        results, pullback = self._forward(function, primals)
        adapter.synchronize(results)
        forward, backward = time.perf_counter() - started, np.nan
        outputs = [*map(self._observed, results)]
        problem = Problem(
            inputs=inputs,
            names=[slot.name for slot in slots],
            dtype=coarsest(dtypes or [y.dtype for y in outputs] or [FLOAT64.name]),
            outputs=self._output_names,
            output_shapes=[y.values.shape for y in outputs],
            state=self.state,
            pairs=self.pairs,
        )
        gradients: Sequence[Observed | None] | Failure = ()
        ends = [outputs[k] for k in problem.differentiated]
        if cotangents and self.differentiable and ends:
            given = cotangents([y.values for y in ends], [DTYPES[y.dtype] for y in ends])
            problem = replace(
                problem, derivative=Derivative.REVERSE, wrt=range(len(slots)), cotangents=given
            )
            seeds = [*map(self.tensor_like, given, outputs)]
            started = time.perf_counter()
            try:
                found = pullback(seeds)
                adapter.synchronize([g for g in found if g is not None])
            except Exception as error:
                gradients = failure_of(adapter, error, dtypes, self.refuses)
            else:
                backward = time.perf_counter() - started
                gradients = [None if g is None else self._observed(g) for g in found]
        changed = self._changed(primals, before) if cotangents else ()
        return problem, Observation(outputs, gradients, changed, [(forward, backward)])

    def _forward(
        self, function: Function, primals: Sequence[Tensor]
    ) -> tuple[list[Tensor], Pullback]:
        """If only recording for a derivative fails, the pullback raises that error."""
        if not self.differentiable:
            return self.adapter.forward(function, primals), lambda _: []
        try:  # Also with no backward, since recording may select other code or training mode.
            return self.adapter.vjp(function, primals, -self.state or _ALL_OUTPUTS)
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
            for (at, slot), x, was in zip(self.slots.items(), primals, before, strict=True)
            if at not in self._writable and not same_values(self.adapter.numpy(x), was)
        ]


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__module__}.{type(value).__name__}"
