"""A reference that is written in NumPy: traced if it can be, and otherwise differenced."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._dtypes import DTYPES, FLOAT64, Array
from .._errors import describe
from .._explain.failing_case import Variant
from .._modes import NUMPY
from .._nests import leaves
from .._oracle.differenced_reference import DifferencedReference, Run, true_precision
from .._oracle.problem import Problem, same_results
from .._oracle.reference import Reference
from .._oracle.sliced_reference import traced_reference
from .._program.graph import Program
from .._program.primitives import compute
from .._program.redirection import redirected
from .._program.trace import culprit, trace
from .._program.traced import Untraceable
from .._tensors import OUTPUT, TensorId
from .calls import WithState
from .complex_numbers import FoundComplex, is_complex
from .frameworks import framework_of
from .function_under_test import FunctionUnderTest
from .outputs import ReferenceFailed, matched


def _is_float(value: Any) -> bool:
    numeric = isinstance(value, (float, np.ndarray, np.generic))
    dtype = np.asarray(value).dtype if numeric else None
    return bool(
        dtype is not None and (dtype.kind == "f" or dtype.name in DTYPES) and np.size(value)
    )


def _results(
    tested: FunctionUnderTest,
    function: Callable[..., Any],
    floats: Sequence[Any],
    integers: Sequence[str] = (),
) -> dict[TensorId, Any]:
    """Call a NumPy function with the tested one's arguments, and return all its results.

    ``floats`` stand for the float inputs, or else for the ``integers`` of those names.
    """
    given = {id(tested.tensors[name]): x for name, x in zip(integers, floats, strict=False)}

    def other(tensor: Any) -> Any:
        return given[id(tensor)] if id(tensor) in given else np.array(tested.adapter.numpy(tensor))

    tested.rewind()
    with np.errstate(all="ignore"):
        values = tested.with_inputs(floats[len(given) :], other)
        result, state = WithState.parts(tested.arguments.call(function, values))
    found = {TensorId.of(OUTPUT, k): y for k, y in (*leaves(result), *state.items())}
    if others := {*map(framework_of, found.values())} - {None, NUMPY}:
        raise TypeError(f"it returned a tensor of {others.pop()}")
    return found


def numpy_outputs(
    tested: FunctionUnderTest, function: Callable[..., Any], floats: Sequence[Array]
) -> dict[TensorId, Any]:
    """Return a NumPy function's float arrays."""
    results = _results(tested, function, floats)
    if names := [name for name, y in results.items() if is_complex(y)]:
        raise FoundComplex(f"{names[0]} is complex")
    if not (found := {k: y for k, y in results.items() if _is_float(y)}):
        raise TypeError("it returned no NumPy array of floats")
    return found


def numpy_exact_outputs(
    tested: FunctionUnderTest, function: Callable[..., Any], floats: Sequence[Array]
) -> dict[TensorId, Array]:
    """Return a NumPy function's integer and boolean arrays."""
    results = _results(tested, function, [*map(np.array, floats)]).items()
    arrays = {k: np.asarray(y) for k, y in results if isinstance(y, (int, np.ndarray, np.generic))}
    return {k: y for k, y in arrays.items() if y.dtype.kind in "iub" and y.size}


class NumPyReference:
    """Makes the reference of a problem from a NumPy function, or raises ReferenceFailed."""

    def __init__(
        self, tested: FunctionUnderTest, problem: Problem, function: Callable[..., Any]
    ) -> None:
        self._tested, self._function = tested, function
        self._integers: Sequence[str] = ()
        try:
            with warnings.catch_warnings(action="ignore"):  # It may be written in a framework.
                found = numpy_outputs(tested, function, [*map(np.array, problem.inputs)])
        except Exception as error:
            raise ReferenceFailed(f"{describe(error)}, at {culprit(error)}") from error
        self._names = list(found)
        shapes = [np.shape(y) for y in found.values()]
        self._problem, self._order = matched(
            problem, list(found), shapes, tested.adapter.has_scalars
        )
        self._values = [np.asarray(y, np.float64) for y in self._in_order(found)]

    def _in_order(self, found: dict[TensorId, Any]) -> list[Any]:
        outputs = list(found.values())
        pairs = zip(self._order, self._problem.output_shapes, strict=True)
        return [
            y if np.shape(y := outputs[k]) == shape else np.reshape(y, shape) for k, shape in pairs
        ]

    def _plain(self, inputs: Sequence[Array], dtype: str = FLOAT64.name) -> list[Array]:
        found = numpy_outputs(self._tested, self._function, [np.array(x, dtype) for x in inputs])
        return [np.asarray(y, np.float64) for y in self._in_order(found)]

    def _traced(self, function: Callable[..., Any]) -> Program:
        inputs = {f"x{k}": x for k, x in enumerate(self._problem.inputs)}

        def traced(one: Callable[..., Any]) -> Program:
            def call(**given: Any) -> list[Any]:
                found = _results(self._tested, one, [*given.values()], self._integers)
                return self._in_order({name: found[name] for name in self._names})

            return trace(call, inputs)

        try:
            return traced(function)
        except Untraceable:
            return traced(redirected(function))

    def _program(self) -> Program | str:
        """Return the function's program, or why it has none."""
        try:
            program = self._traced(self._function)
        except Exception as error:  # The plain run worked, so the fault is the trace's.
            return f"{error} (at {culprit(error)})"
        with np.errstate(all="ignore"):
            traced = program.run(self._problem.inputs, compute)
        same = same_results(traced, self._values, self._problem.inputs)
        return program if same else "its trace differs from a plain run"

    def _trace_integers(self) -> None:
        """Trace the integer inputs that serve as numbers, so that the budget sees their use."""
        adapter = self._tested.adapter
        for name, tensor in self._tested.tensors.items():
            if "int" in adapter.dtype_of(tensor):
                before, self._integers = self._problem, [*self._integers, name]
                inputs = [*before.inputs, np.array(adapter.numpy(tensor), np.float64)]
                self._problem = replace(before, inputs=inputs, names=self._integers)
                if isinstance(self._program(), str):  # It is an index, say.
                    self._problem, self._integers = before, before.names

    def reference(self, run: Run, random: np.random.RandomState) -> tuple[Reference, str]:
        """Return the reference and a note. ``run`` is the function under test."""
        if not self._problem.inputs:
            self._trace_integers()
        if isinstance(program := self._program(), Program):
            return traced_reference(self._problem, program), ""
        problem = self._problem
        precision = true_precision(problem, self._plain, FLOAT64, random)
        narrow = max(problem.dtype, precision, key=lambda dtype: dtype.roundoff).accumulator
        rounded = functools.partial(self._plain, dtype=narrow.name)
        note = f"the reference was differenced, which sees less than a trace: {program}"
        note += "" if precision is FLOAT64 else f"; it is only as precise as {precision.name}"
        return DifferencedReference(problem, self._plain, rounded, precision, run, random), note

    def variants(self) -> Iterator[Variant]:
        """Yield the function with each keyword argument at its default."""
        for name, value in self._tested.arguments.keywords.items():
            try:
                default = inspect.signature(self._function).parameters[name].default
            except (TypeError, ValueError, KeyError):
                continue
            plain = isinstance(value, (bool, int, float, str, tuple))
            if plain and default is not inspect.Parameter.empty and default != value:

                def without(*args: Any, _left_out: str = name, **kwargs: Any) -> Any:
                    del kwargs[_left_out]
                    return self._function(*args, **kwargs)

                traced = functools.partial(self._traced, without)
                yield Variant(name, repr(value), repr(default), traced)
