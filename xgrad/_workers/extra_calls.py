"""More calls of a user's function, for the faults that one call cannot show.

Nothing is judged here. A tensor that equals the main call's is dropped, and the others go to
the judge with the reason for their call.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._dtypes import DTYPES, Array, is_exact
from .._observation import ExtraCall, Failure, Observation, Observed, Outcome
from .._reasons import Reason
from .._status import status
from .._tensors import COTANGENT, OUTPUT
from ..adapter import Adapter, Function, Pullback, Tensor
from .failures import Refuses, failure_of
from .layouts import laid_out

# A call is repeated until about this many elements have gone in and out, within these limits.
_REPEATED_ELEMENTS, _MOST_REPEATS = 2**13, 16
# Above this many elements, a result on other inputs is only looked at if it has not changed.
_MANY_ELEMENTS = 2**20
_MOST_SUBSETS = 8
# Below 1, so that bounded inputs stay in their domain, and no power of two, which a scale cancels.
_SCALE = 0.7


@dataclass(frozen=True)
class Prepared:
    """A function of fresh ``primals``. It may not overwrite the ``watched`` tensors."""

    function: Function
    primals: Sequence[Tensor]
    watched: Mapping[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A function, and what its main call was given.

    Attributes:
        prepare: Given values for the float inputs, resets the random state and makes tensors.
        inputs: The float inputs, as in the problem.
        dtypes: Theirs.
        wrt: The names of the primals.
        cotangents: One for each of the first outputs; none if there is no backward pass.
        exact: The integer and boolean outputs, which the function returns last.
        in_place: What the function may overwrite.
        refuses: The exceptions by which it refuses a call.
        deadline: No call is started after this time.
    """

    adapter: Adapter
    prepare: Callable[[Sequence[Array]], Prepared]
    inputs: Sequence[Array]
    dtypes: Sequence[str]
    wrt: Sequence[str]
    cotangents: Sequence[Array]
    exact: Sequence[Observed] = ()
    in_place: Collection[str] = ()
    refuses: Refuses = ()
    deadline: float = math.inf


def with_extra_calls(subject: Subject, main: Observation) -> Observation:
    """Return the main call's observation, with what more calls showed."""
    if isinstance(main.outputs, Failure) or main.fatal:
        return main
    caller, extra = _Caller(subject, main), []
    for call in caller.calls():
        status("calling the function again")
        if call.tensors:
            extra.append(call)
        if caller.fatal or time.monotonic() > subject.deadline:
            break
    changed = [*dict.fromkeys([*main.changed, *caller.changed])]
    return replace(main, changed=changed, reused=caller.reused, extra=extra, broken=caller.fatal)


def same_values(a: Array, b: Array) -> bool:
    return a.shape == b.shape and bool((a == b).all() or ((a == b) | (a != a) & (b != b)).all())


def _same(a: Outcome, b: Outcome) -> bool:
    if a is not b and isinstance(a, Observed) and isinstance(b, Observed):
        return a.dtype == b.dtype and same_values(a.values, b.values)
    return a is b


def _is_fixed(x: Array) -> bool:
    """Say whether an input may be a mask, labels or counts, which other values would spoil."""
    return is_exact(x) or all((part == np.round(part)).all() for part in (x.flat[:16], x))


def _scaled(x: Array, dtype: str) -> Array:
    """Keep the signs, the order and any symmetry."""
    if _is_fixed(x):
        return x
    if dtype == "bfloat16":  # A worker may lack ml_dtypes, so cut the digits off.
        bits = np.array(_SCALE * x, np.float32).view(np.uint32) & np.uint32(0xFFFF0000)
        return np.array(np.asarray(bits).view(np.float32), np.float64)
    return DTYPES[dtype].round(_SCALE * x)


def _rolled(x: Array) -> Array:
    """Keep the values, and the sums and norms of the lines."""
    return x if is_exact(x) or not x.ndim else np.roll(x, 1, tuple(range(x.ndim)))


def _subsets(count: int) -> list[list[int]]:
    """Return sets of inputs, so that each input is in one that lacks any given other."""
    if count <= 4:
        return [[k] for k in range(count)] if count > 1 else []
    bits = range((count - 1).bit_length())
    halves = [[k for k in range(count) if k >> bit & 1 == side] for bit in bits for side in (0, 1)]
    return halves[:_MOST_SUBSETS]


@dataclass
class _Pass:
    """A call in progress. Its results stay tensors until they are read."""

    live: Sequence[int]
    outputs: Sequence[Tensor] = ()
    pullback: Pullback | None = None
    gradients: Sequence[Tensor | None] = ()
    failure: Failure | None = None
    results: dict[int, Outcome] = field(default_factory=dict)
    before: list[tuple[str, Tensor, Array]] = field(default_factory=list)


class _Caller:
    """Tensors have the problem's numbers. The exact outputs follow the derivatives."""

    def __init__(self, subject: Subject, main: Observation) -> None:
        assert not isinstance(main.outputs, Failure)
        self._subject, self._adapter, self._outputs = subject, subject.adapter, main.outputs
        backward = bool(subject.cotangents) and not main.failures
        self._all = range(len(subject.wrt) if backward else 0)
        end = len(main.outputs) + (len(subject.wrt) if subject.cotangents else 0)
        self._places = [*range(len(main.outputs)), *range(end, end + len(subject.exact))]
        self._main: dict[int, Outcome] = dict(enumerate(main.tensors))
        self._main |= dict(enumerate(subject.exact, end))
        self._elements = sum(x.size for x in subject.inputs) + sum(
            y.values.size for y in (*main.outputs, *subject.exact)
        )
        # Tensors that equal the main call's. Later ones are compared with these, on their device.
        self._equal: dict[int, Tensor] = {}
        self.changed: list[str] = []
        self.reused: list[str] = []
        self.fatal = False

    def calls(self) -> Iterator[ExtraCall]:
        adapter = self._adapter
        yield self._differing(Reason.REPEATED, self._call(watch=True))
        for _ in range(min(_REPEATED_ELEMENTS // (self._elements or 1), _MOST_REPEATS)):
            yield self._differing(Reason.REPEATED, self._call())
        yield from self._on_other_inputs()
        if self._all and adapter.has_strides:
            yield from self._with_other_strides()
        if self._all and adapter.has_autograd:
            yield self._differing(Reason.NO_GRADIENTS, self._call(live=(), watch=True))
            for live in _subsets(len(self._all)) if adapter.freezes_inputs else ():
                with adapter.without_compiling():
                    results = self._call(live=live)
                frozen = [name for k, name in enumerate(self._subject.wrt) if k not in live]
                names = ", ".join(frozen[:3]) + (" and others" if frozen[3:] else "")
                yield self._differing(Reason.FROZEN_INPUTS, results, names)
        if filling := adapter.filling_memory():
            with filling, adapter.without_compiling():
                results = self._call()
            yield self._differing(Reason.UNWRITTEN_MEMORY, results)

    def _differing(
        self, reason: Reason, results: Mapping[int, Outcome], *details: str
    ) -> ExtraCall:
        tensors = {k: x for k, x in results.items() if not _same(x, self._main[k])}
        return ExtraCall(reason, tensors, details)

    def _on_other_inputs(self) -> Iterator[ExtraCall]:
        """Start a call on other inputs between the forward and the backward pass."""
        subject = self._subject
        inputs = [*map(_scaled, subject.inputs, subject.dtypes)]
        if unmoved := all(a is b for a, b in zip(inputs, subject.inputs, strict=True)):
            inputs = [*map(_rolled, subject.inputs)]
        ours, other = self._forward(subject.inputs, self._all), self._forward(inputs, self._all)
        # Its outputs are read now, since its own backward pass may be allowed to reuse them.
        self._read_outputs(ours)
        self._read_outputs(other)
        self._backward(ours, subject.cotangents)
        self._backward(other, subject.cotangents)
        if other.failure:  # They may be outside its domain.
            return
        yield self._differing(Reason.NEXT_CALL, self._results(ours))
        results, small = self._results(other), self._elements <= _MANY_ELEMENTS
        kept = {k: x for k, x in results.items() if small or _same(x, self._main[k])}
        yield ExtraCall(Reason.REMEMBERED, kept, inputs=inputs)
        if small and not unmoved:
            inputs = [*map(_rolled, subject.inputs)]
            yield ExtraCall(Reason.REMEMBERED, self._call(inputs), inputs=inputs)
        if small:
            yield self._differing(Reason.AFTER_OTHER_INPUTS, self._call())

    def _with_other_strides(self) -> Iterator[ExtraCall]:
        given = self._subject.cotangents
        if all(g.size == 1 for g in given):
            return
        moved = [laid_out(g, "transposed" if g.squeeze().ndim > 1 else "strided") for g in given]
        yield self._differing(Reason.COTANGENT_STRIDES, self._gradients(moved))
        if COTANGENT in (*self._subject.in_place, *self.reused):  # Its elements share memory.
            return
        ones = [np.ones(g.shape) for g in given]
        plain = self._gradients(ones)
        found = self._gradients([np.broadcast_to(np.ones(()), g.shape) for g in given])
        differing = {
            k: x
            for k, x in found.items()
            if isinstance(plain.get(k), Observed) and not _same(x, plain[k])
        }
        control = {k: plain[k] for k in differing}
        yield ExtraCall(Reason.BROADCAST_COTANGENT, differing, cotangents=ones, control=control)

    def _gradients(self, cotangents: Sequence[Array]) -> dict[int, Outcome]:
        started = self._forward(self._subject.inputs, self._all)
        if started.failure:
            return {}
        self._backward(started, cotangents)
        return self._results(started)

    def _call(
        self,
        inputs: Sequence[Array] | None = None,
        live: Sequence[int] | None = None,
        watch: bool = False,
    ) -> dict[int, Outcome]:
        """Run both passes. With ``watch``, also note what they overwrite."""
        subject = self._subject
        started = self._forward(
            inputs or subject.inputs, self._all if live is None else live, watch
        )
        self._read_outputs(started)
        self._backward(started, subject.cotangents, watch)
        with self._recording_failure(started):
            self.changed += [k for k, x, was in started.before if not self._holds(x, was)]
        return self._results(started)

    def _holds(self, tensor: Tensor, values: Array) -> bool:
        return same_values(self._adapter.numpy(tensor).reshape(values.shape), values)

    @contextlib.contextmanager
    def _recording_failure(self, started: _Pass) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = failure_of(self._adapter, error, self._subject.dtypes, self._subject.refuses)
            if not started.outputs and self._adapter.rules_out_call(error):
                failure = replace(failure, reason=Reason.REFUSED)
            started.failure = started.failure or failure
            self.fatal |= failure.fatal

    def _forward(self, inputs: Sequence[Array], live: Sequence[int], watch: bool = False) -> _Pass:
        """Run forward, with gradients for the ``live`` primals only."""
        adapter, started = self._adapter, _Pass(live)
        with self._recording_failure(started):
            prepared = self._subject.prepare(inputs)
            if watch:
                watched = prepared.watched.items()
                started.before = [(k, x, np.array(adapter.numpy(x))) for k, x in watched]

            def function(*some: Tensor) -> list[Tensor]:
                given = dict(zip(live, some, strict=True))
                return prepared.function(*(given.get(k, x) for k, x in enumerate(prepared.primals)))

            if live:
                primals, count = [prepared.primals[k] for k in live], len(self._subject.cotangents)
                outputs, started.pullback = adapter.vjp(function, primals, count)
            else:
                outputs = adapter.forward(function, [])
            adapter.synchronize(outputs)
            started.outputs = outputs
            if len(outputs) != len(self._places):
                counts = str(len(outputs)), str(len(self._places))
                started.outputs, started.failure = (), Failure(Reason.OUTPUT_COUNT, counts)
        return started

    def _backward(self, started: _Pass, cotangents: Sequence[Array], watch: bool = False) -> None:
        if started.failure or not started.pullback:
            return
        adapter, seeds = self._adapter, []
        with self._recording_failure(started):
            for g, y in zip(cotangents, started.outputs, strict=False):
                adapter.device = self._device(y)
                seeds.append(adapter.tensor(g, adapter.dtype_of(y)))
            given = [np.array(adapter.numpy(g)) for g in seeds] if watch else []
            started.gradients = started.pullback(seeds)
            adapter.synchronize([g for g in started.gradients if g is not None])
            if watch:
                outputs = zip(started.outputs, map(started.results.get, self._places), strict=True)
                kept = {
                    COTANGENT: all(map(self._holds, seeds, given)),
                    OUTPUT: all(
                        self._holds(y, was.values)
                        for y, was in outputs
                        if isinstance(was, Observed)
                    ),
                }
                allowed = self._subject.in_place
                self.reused = [name for name in kept if not kept[name] and name not in allowed]

    def _device(self, tensor: Tensor) -> str:
        """Name a tensor's device, in the adapter's own spelling if that is the same one."""
        name, own = self._adapter.device_of(tensor), self._adapter.device
        return own if name.removesuffix(":0") == own.removesuffix(":0") else name

    def _observed(self, tensor: Tensor, k: int) -> Outcome:
        adapter, main = self._adapter, self._main[k]
        if k in self._equal and adapter.surely_equal(tensor, self._equal[k]):
            return main
        values = np.array(adapter.numpy(tensor))
        if not adapter.has_scalars and isinstance(main, Observed) and values.shape == (1,):
            values = values.reshape(() if main.values.shape == () else (1,))
        found = Observed(values, adapter.dtype_of(tensor), adapter.device_of(tensor))
        if k not in self._equal and self._elements > _MANY_ELEMENTS and _same(found, main):
            self._equal[k] = adapter.copy(tensor)
        return found

    def _read_outputs(self, started: _Pass) -> None:
        with self._recording_failure(started):
            for k, y in zip(self._places, started.outputs, strict=False):
                started.results[k] = self._observed(y, k)

    def _results(self, started: _Pass) -> dict[int, Outcome]:
        """Read the gradients. A failure stands for all that the call did not give."""
        places = [len(self._outputs) + k for k in started.live]
        with self._recording_failure(started):
            for k, g in zip(places, started.gradients, strict=False):
                started.results[k] = None if g is None else self._observed(g, k)
        failure = started.failure
        if not failure or failure.reason in (Reason.REFUSED, Reason.OUT_OF_MEMORY):
            return started.results
        lacking = places if started.outputs else self._places
        return {**dict.fromkeys(lacking, failure), **started.results}
