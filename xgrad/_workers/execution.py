"""Running one call with an adapter."""

from __future__ import annotations

import contextlib
import functools
import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import Array, Shape, is_real
from .._modes import Derivative, Mode
from .._observation import Failure, Observation, Observed
from .._reasons import Reason
from ..adapter import Adapter, Function, Tensor
from .batches import batches_of, member_of, stacked
from .callee import callee
from .extra_calls import Prepared, Subject, with_extra_calls
from .failures import Malformed, failure_of
from .layouts import laid_out
from .messages import Call

Backward = Callable[[], Sequence[Tensor | None]]
# Functions under the vectorising map, by what they are mapped over. Tracing one is slow.
Maps = dict[tuple[int | None, ...], Function]


def execute(
    adapter: Adapter, call: Call, implementation: Callable[..., Any] | None = None
) -> Observation:
    """Make a call. Under the vectorising map, make it once for each batch."""
    maps: Maps = {}
    if call.mode is not Mode.VMAP:
        return _attempt(adapter, call, implementation, maps)
    found: dict[str, Observation] = {}
    for batch in (one for one in batches_of(call) if adapter.maps_any_axis or not one.axis):
        its = stacked(replace(call, repeats=0, duration=0.0) if found else call, batch)
        found[str(batch)] = last = member_of(_attempt(adapter, its, implementation, maps), batch)
        if last.fatal:
            return last
    return replace(min(found.values(), key=lambda one: len(one.failures)), batches=found)


def _attempt(
    adapter: Adapter, call: Call, implementation: Callable[..., Any] | None, maps: Maps
) -> Observation:
    """Return what can be had: if only the derivative fails, the outputs."""

    def failed(error: BaseException) -> Failure:
        failure = failure_of(adapter, error, [call.dtype] if implementation else None, call.refuses)
        if failure.reason is not Reason.REFUSED:
            with contextlib.suppress(OSError):  # The log's disk may be full.
                traceback.print_exception(error)
        return failure

    try:
        adapter.select(call.device)
        if call.seed is not None:
            adapter.seed(call.seed)
        execution = _Execution(adapter, call, implementation, maps)
        try:
            return execution.completed(execution.with_derivatives())
        except (Exception, SystemExit) as error:
            failure = failed(error)
        if failure.fatal or call.derivative is Derivative.NONE:
            return Observation.failed(failure)
        return execution.completed(execution.outputs_alone(failure))
    except (Exception, SystemExit) as error:
        return Observation.failed(failed(error))


def _tensor(adapter: Adapter, call: Call, array: Array, name: str = "") -> Tensor:
    return adapter.tensor(laid_out(array, call.layout_of(name)), call.dtype_of(array))


def tensors_of(adapter: Adapter, call: Call) -> dict[str, Tensor]:
    return {name: _tensor(adapter, call, array, name) for name, array in call.arrays.items()}


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Drop what is printed, which the log already has once. Crashes go to the other stream."""
    kept = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


class _Execution:
    def __init__(
        self, adapter: Adapter, call: Call, implementation: Callable[..., Any] | None, maps: Maps
    ) -> None:
        self._adapter, self._call, self._maps = adapter, call, maps
        self._arrays, self._deadline = call.arrays, time.monotonic() + call.patience
        self._before_backward: list[Observed] = []
        self._function = callee(adapter, call, implementation)
        self._implementation = implementation
        compiled, plain = call.mode is Mode.COMPILED, not call.derivative.takes_tangents
        self._compile_whole = compiled and not plain and adapter.compiles_derivatives
        if compiled and not self._compile_whole:
            # As users train: the compiler supplies the backward of what it compiled.
            self._function = adapter.compile(self._function)

    def _mapped(self, function: Function, count: int) -> Function:
        """Return a function of so many of the call's tensors, under the map if that is the mode."""
        if self._call.mode is not Mode.VMAP:
            return function
        if (mapped := tuple(self._call.mapped[:count])) not in self._maps:
            self._maps[mapped] = self._adapter.vmap(function, mapped)
        return self._maps[mapped]

    def _forward(self, tensors: list[Tensor]) -> list[Tensor]:
        return self._adapter.forward(self._mapped(self._function, len(tensors)), tensors)

    def _observed(self, tensor: Tensor, shape: Shape | None = None) -> Observed:
        adapter = self._adapter
        if not adapter.is_tensor(tensor):
            raise Malformed(Reason.NOT_A_TENSOR, type(tensor).__name__)
        values = np.array(adapter.numpy(tensor))
        if values.dtype.hasobject:
            raise Malformed(Reason.NOT_NUMBERS)
        if not adapter.has_scalars and shape == () and values.shape == (1,):
            values = values.reshape(())
        return Observed(values, adapter.dtype_of(tensor), adapter.device_of(tensor))

    def _outputs(self, tensors: Sequence[Tensor]) -> list[Observed]:
        shapes = self._call.shapes
        return [
            self._observed(y, shapes[k] if k < len(shapes) else None) for k, y in enumerate(tensors)
        ]

    def outputs_alone(self, failure: Failure) -> Observation:
        tensors = tensors_of(self._adapter, self._call)
        outputs = self._forward(list(tensors.values()))
        self._adapter.synchronize(outputs)
        return Observation(self._outputs(outputs), failure, self._changed(tensors))

    def completed(self, main: Observation) -> Observation:
        return replace(self._with_extra_calls(main), indices=self._indices())

    def _indices(self) -> Observed | None:
        """Call a user's function once more, for the indices that it may return."""
        adapter, call = self._adapter, self._call
        if not (call.selects and self._implementation):
            return None
        function = callee(adapter, call, self._implementation, indices=True)
        tensors = list(tensors_of(adapter, call).values())
        if call.mode is Mode.VMAP:
            function = adapter.vmap(function, call.mapped[: len(tensors)])
        elif call.mode is Mode.COMPILED:
            function = adapter.compile(function)
        with _silenced():
            found = adapter.forward(function, tensors)
        return self._observed(found[0], call.shapes[0]) if found else None

    def _with_extra_calls(self, main: Observation) -> Observation:
        """Make the extra calls, if they are asked for and the outputs have the right form."""
        call, outputs = self._call, main.outputs
        if not call.extra_calls or isinstance(outputs, Failure):
            return main
        if [y.values.shape for y in outputs] != list(call.shapes):
            return main
        reals = {name: array for name, array in self._arrays.items() if is_real(array)}

        def prepare(inputs: Sequence[Array]) -> Prepared:
            arguments = {**call.arguments, **dict(zip(reals, inputs, strict=True))}
            tensors = tensors_of(self._adapter, replace(call, arguments=arguments))
            function, primals, _, _ = self._split([*tensors.values()])
            spared = {*call.state, *call.in_place}
            return Prepared(
                function, primals, {k: x for k, x in tensors.items() if k not in spared}
            )

        subject = Subject(
            adapter=self._adapter,
            prepare=prepare,
            inputs=list(reals.values()),
            dtypes=[call.dtype] * len(reals),
            wrt=call.wrt,
            cotangents=call.cotangents,
            in_place=call.in_place,
            refuses=call.refuses,
            deadline=self._deadline,
        )
        with _silenced():
            return with_extra_calls(subject, main)

    def with_derivatives(self) -> Observation:
        call, times = self._call, list[tuple[float, float]]()
        deadline = time.monotonic() + call.patience

        def run() -> tuple[dict[str, Tensor], list[Tensor], Sequence[Tensor | None]]:
            tensors = tensors_of(self._adapter, call)
            outputs, derivatives, seconds = self._run(tensors)
            times.append(seconds)
            return tensors, outputs, derivatives

        observation, warm = self._observation(*run()), time.monotonic()
        while (now := time.monotonic()) + sum(times[-1]) < deadline and (
            len(times) <= call.repeats or now < warm + call.duration
        ):
            run()
        if call.duration:  # A kernel may change once it is warm, as a tuned one does.
            observation = self._observation(*run())
        return replace(observation, seconds=times)

    def _observation(
        self,
        tensors: dict[str, Tensor],
        outputs: list[Tensor],
        derivatives: Sequence[Tensor | None],
    ) -> Observation:
        call = self._call
        shapes = (
            [self._arrays[k].shape for k in call.wrt] if call.derivative.reverse else call.shapes
        )
        observed = [
            None if d is None else self._observed(d, s)
            for d, s in zip(derivatives, shapes, strict=False)
        ]
        found = self._before_backward or self._outputs(outputs)
        return Observation(found, observed, self._changed(tensors))

    def _changed(self, tensors: dict[str, Tensor]) -> list[str]:
        return [
            name
            for name, array in self._arrays.items()
            if name not in (*self._call.state, *self._call.in_place)
            and not np.array_equal(
                self._adapter.numpy(tensors[name]).ravel(), array.ravel(), equal_nan=is_real(array)
            )
        ]

    def _run(
        self, tensors: dict[str, Tensor]
    ) -> tuple[list[Tensor], Sequence[Tensor | None], tuple[float, float]]:
        adapter, call = self._adapter, self._call
        seeds = [
            adapter.tensor(laid_out(g, call.layout), call.dtype_of_output(k))
            for k, g in enumerate(call.cotangents)
        ]
        seeds += [_tensor(adapter, call, array) for array in call.tangents]
        adapter.synchronize([*tensors.values(), *seeds])
        started = time.perf_counter()
        outputs, backward = self._start([*tensors.values(), *seeds])
        adapter.synchronize(outputs)
        forward = time.perf_counter()
        if call.derivative is not Derivative.NONE:
            self._check(outputs)
        if call.extra_calls or call.in_place:  # The backward pass may overwrite the outputs.
            self._before_backward = self._outputs(outputs)
        checked = time.perf_counter()
        derivatives = backward()
        adapter.synchronize([d for d in derivatives if d is not None])
        second = 0.0 if call.derivative is Derivative.NONE else time.perf_counter() - checked
        return outputs, derivatives, (forward - started, second)

    def _check(self, outputs: Sequence[Tensor]) -> None:
        """Stop before the framework complains, less clearly, about a cotangent."""
        expected = [
            shape if shape or self._adapter.has_scalars else (1,) for shape in self._call.shapes
        ]
        shapes = [tuple(getattr(y, "shape", ())) for y in outputs]
        if shapes != expected:
            raise Malformed(Reason.MALFORMED_OUTPUT)

    def _start(self, tensors: list[Tensor]) -> tuple[list[Tensor], Backward]:
        """Run the forward pass. Only plain reverse mode leaves work for later."""
        if self._call.derivative is Derivative.NONE:
            return self._forward(tensors), list
        if self._call.derivative is Derivative.REVERSE and self._call.mode is not Mode.VMAP:
            function, primals, cotangents, _ = self._split(tensors)
            outputs, pullback = self._adapter.vjp(function, primals, self._call.differentiated)
            return outputs, lambda: pullback(cotangents)
        results = self._mapped(self._whole, len(tensors))(*tensors)
        count = len(results) - (
            len(self._call.wrt) if self._call.derivative.reverse else self._call.differentiated
        )
        return results[:count], lambda: results[count:]

    def _split(
        self, tensors: Sequence[Tensor]
    ) -> tuple[Function, list[Tensor], list[Tensor], list[Tensor]]:
        """Return the op as a function of its primals; those; cotangents; tangents."""
        names, wrt, function = list(self._arrays), list(self._call.wrt), self._function
        fixed = dict(zip(names, tensors, strict=False))
        seeds, count = list(tensors[len(names) :]), len(self._call.cotangents)

        def partial(*primals: Tensor) -> list[Tensor]:
            return function(*{**fixed, **dict(zip(wrt, primals, strict=True))}.values())

        return partial, [fixed[name] for name in wrt], seeds[:count], seeds[count:]

    @functools.cached_property
    def _whole(self) -> Function:
        """The outputs and then the derivatives, as one function that can be compiled or mapped."""
        adapter, derivative, count = self._adapter, self._call.derivative, self._call.differentiated

        def filled(values: Sequence[Tensor | None], like: Sequence[Tensor]) -> list[Tensor]:
            zeros = adapter.primitives["zeros_like"]
            return [zeros(x) if v is None else v for v, x in zip(values, like, strict=True)]

        def whole(*tensors: Tensor) -> list[Tensor]:
            function, primals, cotangents, tangents = self._split(tensors)

            def gradients(*xs: Tensor) -> list[Tensor]:
                outputs, pullback = adapter.vjp(function, xs, count, nested=True)
                return [*filled(pullback(cotangents), xs), *outputs]

            def slopes(*xs: Tensor) -> list[Tensor]:
                outputs, rates = adapter.jvp(
                    function, xs, tangents, nested=derivative is not Derivative.FORWARD
                )
                return [*outputs, *filled(rates[:count], outputs[:count])]

            if derivative is Derivative.REVERSE:
                results = gradients(*primals)
                return [*results[len(primals) :], *results[: len(primals)]]
            if derivative is Derivative.FORWARD:
                return slopes(*primals)
            if derivative is Derivative.SECOND:
                results, pullback = adapter.vjp(gradients, primals, len(primals))
                return [*results[len(primals) :], *filled(pullback(tangents), primals)]
            results, rates = adapter.jvp(slopes, primals, tangents, nested=True)
            return [*results[:-count], *filled(rates[-count:], results[-count:])]

        return adapter.compile(whole) if self._compile_whole else whole
