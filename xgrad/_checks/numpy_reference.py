"""Judging a function against a NumPy reference, by its trace or else its differences."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._dtypes import FLOAT64, Array
from .._errors import describe
from .._explain.failing_case import FailingCase, Variant
from .._nests import leaves
from .._oracle.directions import DirectionalCheck
from .._oracle.evaluation import finite, norm
from .._oracle.forms import wrong_shape
from .._oracle.judge import Judgement, Oracle
from .._oracle.reference import Reference
from .._oracle.sampling import judge_all, spreads
from .._oracle.verdicts import AFTER_MALFORMED, Verdict
from .._program.derivatives import differentiate
from .._program.graph import Program
from .._program.primitives import compute
from .._program.redirection import redirected
from .._program.trace import culprit, trace
from .._program.traced import Traced, Untraceable
from .._specs.spec import Spec
from .situation import Situation

# A trace that is further than this from a plain NumPy run is another function.
SAME_FUNCTION = 1e-6


class ReferenceFailed(Exception):
    """The reference does not run on this kind of array."""


class OutputsDiffer(Exception):
    """The reference's outputs do not correspond to the function's."""


def _is_float(value: Any) -> bool:
    if isinstance(value, Traced):
        return not value.boolean and bool(value.size)
    numeric = isinstance(value, (float, np.ndarray, np.generic))
    return numeric and np.asarray(value).dtype.kind == "f" and bool(np.size(value))


def in_order(situation: Situation, named: Sequence[tuple[str, Any]]) -> list[Any]:
    """Match a reference's outputs to the function's: by name if they can be, else in turn."""
    observed, scalars = situation.observed, situation.specimen.adapter.has_scalars
    if len(named) != len(observed.names):
        raise OutputsDiffer(
            f"returns {len(observed.names)} float tensors, the reference {len(named)}"
        )
    by_name = dict(named)
    results = (
        [by_name[k] for k in observed.names]
        if by_name.keys() == {*observed.names}
        else [*by_name.values()]
    )
    for k, (y, actual) in enumerate(zip(results, observed.outputs, strict=True)):
        if np.shape(y) == () and actual.shape == (1,) and not scalars:
            results[k] = np.reshape(y, (1,))
        elif np.shape(y) != actual.shape:
            raise OutputsDiffer(wrong_shape(actual.shape, np.shape(y)).message)
    return results


class NumPyReference:
    def __init__(self, situation: Situation, function: Callable[..., Any]) -> None:
        self._situation, self._function = situation, function
        self.note = ""
        self.failing: FailingCase | None = None
        # With no float input, integer ones are traced, so that the budget sees the arithmetic.
        self._integers: dict[str, Array] = {}

    @property
    def _inputs(self) -> list[Array]:
        return list(self._integers.values()) or self._situation.specimen.inputs

    def _call(self, function: Callable[..., Any], floats: Sequence[Any]) -> list[Any]:
        return in_order(self._situation, self.results(function, floats))

    def results(self, function: Callable[..., Any], floats: Sequence[Any]) -> list[tuple[str, Any]]:
        """Return the float arrays that a function gives, with their paths."""
        specimen = self._situation.specimen
        specimen.rewind()
        stand_ins = {
            id(specimen.tensors[name]): x for name, x in zip(self._integers, floats, strict=False)
        }
        values = specimen.with_inputs(
            floats[: len(specimen.slots)],
            lambda x: (
                stand_ins[id(x)] if id(x) in stand_ins else np.array(specimen.adapter.numpy(x))
            ),
        )
        with np.errstate(all="ignore"):
            result = specimen.arguments.call(function, values)
        if not (named := [(k, y) for k, y in leaves(result) if _is_float(y)]):
            raise TypeError("it returned no NumPy array of floats")
        return named

    def plain(self, inputs: Sequence[Array], dtype: str = "float64") -> list[Array]:
        results = self._call(self._function, [np.array(x, dtype) for x in inputs])
        return [np.asarray(y, np.float64) for y in results]

    def _traced(self, function: Callable[..., Any]) -> Program:
        inputs = {f"x{k}": x for k, x in enumerate(self._inputs)}
        function = function.function if isinstance(function, Spec) else function

        def record(one: Callable[..., Any]) -> Program:
            return trace(lambda **xs: self._call(one, [*xs.values()]), inputs)

        try:
            return record(function)
        except Untraceable:
            return record(redirected(function))

    def _program(self, outputs: Sequence[Array]) -> Program | None:
        try:
            program = self._traced(self._function)
        except Exception as error:  # The plain run worked, so the fault is the trace's.
            self.note = (
                "the reference was differenced, which sees less than a trace: "
                f"{error} (at {culprit(error)})"
            )
            return None
        with np.errstate(all="ignore"):
            traced = program.run(self._inputs, compute)
            for a, b in zip(map(finite, outputs), map(finite, traced), strict=True):
                if not norm(a - b) <= SAME_FUNCTION * max(norm(a), norm(b)):
                    self.note = (
                        "the reference was differenced, since its trace differs from a plain run"
                    )
                    return None
        return program

    def judge(self) -> list[Judgement]:
        outputs = self.prepare()
        if self.failing:
            return list(Oracle(self.failing.reference).judge(self.failing.actual).values())
        return self._by_differences(outputs)

    def prepare(self) -> list[Array]:
        """Return the plain outputs, and make the sample if the function can be traced."""
        situation = self._situation
        try:
            outputs = self.plain(situation.specimen.inputs)
        except OutputsDiffer:
            raise
        except Exception as error:
            raise ReferenceFailed(f"{describe(error)}, at {culprit(error)}") from error
        if not situation.specimen.slots:
            self._trace_integers(outputs)
        if program := self._program(outputs):
            self.failing = self._sample(program)
        return outputs

    def _trace_integers(self, outputs: Sequence[Array]) -> None:
        """Choose the integer inputs that serve as numbers, and not as indices or bits."""
        specimen = self._situation.specimen
        for name, tensor in specimen.tensors.items():
            if "int" in specimen.adapter.dtype_of(tensor):
                self._integers[name] = np.array(specimen.adapter.numpy(tensor), np.float64)
                if not self._program(outputs):
                    del self._integers[name]
        self.note = ""

    def _spellings(self) -> list[Program]:
        programs = []
        for spelling in self._function.spellings if isinstance(self._function, Spec) else ():
            try:
                programs.append(self._traced(spelling))
            except ValueError:  # That algorithm is not for this case.
                continue
        return programs

    def _sample(self, program: Program) -> FailingCase:
        situation, inputs = self._situation, self._inputs
        every = range(len(inputs)), range(len(program.outputs))

        def derive(one: Program) -> Program:
            return differentiate(one, situation.specimen.derivative, *every)

        derived, *others = map(derive, (program, *self._spellings()))
        values = [*map(np.array, inputs), *situation.observed.cotangents]
        return FailingCase(
            forward=program,
            derive=derive,
            reference=Reference(derived, values, situation.dtype, len(program.outputs), others),
            names=list(self._integers) or [slot.name for slot in situation.specimen.slots.values()],
            tensors=situation.names,
            cotangents=len(situation.observed.cotangents),
            actual=dict(enumerate(situation.tensors)),
            variants=list(self._variants()),
        )

    def _variants(self) -> Iterator[Variant]:
        """Yield the reference with each keyword argument at its default."""
        keywords = self._situation.specimen.arguments.keywords
        for name, value in keywords.items():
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

    def _by_differences(self, outputs: list[Array]) -> list[Judgement]:
        precision = self._situation.precision_of(self.plain, FLOAT64)
        situation = self._situation.no_finer_than(precision)
        dtype = situation.dtype
        self.note += f"; it is only as precise as {precision.name}" * (precision is not FLOAT64)
        inputs, random = situation.specimen.inputs, situation.random

        def rounded(xs: Sequence[Array]) -> list[Array]:
            return self.plain(xs, dtype.accumulator.name)

        def failing(across: bool) -> list[Array]:
            return spreads(rounded, inputs, outputs, dtype, random, across=across)

        judgements = judge_all(situation.observed.outputs, outputs, failing, dtype)
        for k, claim in enumerate(situation.claims() if situation.gradients else ()):
            loss = situation.loss(self.plain, k, precision.roundoff)
            judgements.append(DirectionalCheck(loss, random).judge(claim))
        return judgements


def unlike(situation: Situation, error: OutputsDiffer) -> list[Judgement]:
    outputs = [Judgement(Verdict.MISMATCH, str(error))] * len(situation.observed.outputs)
    excused = Judgement(Verdict.INCONCLUSIVE, AFTER_MALFORMED)
    return outputs + [excused] * len(situation.gradients)
