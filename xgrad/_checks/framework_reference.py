"""A reference that is written in a framework: captured as a program, or else sampled."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._dtypes import FLOAT32, FLOAT64, Array
from .._errors import describe
from .._explain.explanation import remembered
from .._nests import rebuilt
from .._observation import Observation
from .._oracle.judge import judge_roughly, judge_values, values_in
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._oracle.reference import Reference
from .._oracle.sampled_reference import SampledReference
from .._oracle.sliced_reference import traced_reference
from .._oracle.verdicts import FAILURES, Verdict
from .._program.capture import Recording
from .._program.graph import Builder, Program
from .._program.traced import lift, placeholder
from .._reasons import Reason
from ..adapter import Adapter, Tensor
from .calls import Arguments
from .function_under_test import FunctionUnderTest
from .outputs import ReferenceFailed, matched

_SAMPLED = "the reference's budget was sampled, which sees less than running it op by op"
_DECIDES = (
    "the reference takes integers or Python numbers from floats, such as indices; where rounding "
    "decides those, a right function may differ from it"
)


def in_framework(
    tested: FunctionUnderTest, adapter: Adapter, reference: Callable[..., Any], differentiable: bool
) -> FunctionUnderTest:
    """Return the reference with the same arguments, as tensors of its own framework."""
    source, arguments = tested.adapter, tested.arguments
    same = type(source) is type(adapter)

    def tensor(values: Array, dtype: str, device: str = "cpu") -> Tensor:
        adapter.device = device if same else "cpu"
        with adapter.allowing(dtype):
            return adapter.tensor(np.array(values), dtype)

    def moved(x: Tensor) -> Tensor:  # A random key has no NumPy form.
        return x if same else tensor(source.numpy(x), source.dtype_of(x))

    slots = zip(tested.inputs, tested.slots.values(), strict=True)
    values = tested.with_inputs([tensor(x, slot.dtype, slot.device) for x, slot in slots], moved)
    positional, keywords = rebuilt((arguments.positional, dict(arguments.keywords)), values)
    arguments = Arguments(positional, keywords, arguments.names)
    return FunctionUnderTest(
        adapter,
        reference,
        arguments,
        tested.rewind,
        tested.constant,
        differentiable,
        [name for name, _ in arguments.leaves() if name],  # It may write into its copies.
        tested.state,
    )


class FrameworkReference:
    """Makes the reference of a problem from a framework's function, or raises ReferenceFailed.

    Its gradients are taken only if the function under test has some.

    Attributes:
        output_dtypes: Those that it gives for the user's own inputs, if it takes them.
    """

    def __init__(
        self,
        tested: FunctionUnderTest,
        problem: Problem,
        adapter: Adapter,
        function: Callable[..., Any],
        has_gradients: bool,
    ) -> None:
        failures = []
        for dtype in (None, FLOAT64.name, FLOAT32.name):
            try:
                self._original = in_framework(tested, adapter, function, tested.differentiable)
                own, first = self._original.run(problem.inputs, None, dtype)
                break
            except Exception as error:
                failures.append(error)
        else:
            raise ReferenceFailed(describe(failures[0])) from failures[0]
        scalars = adapter.has_scalars and tested.adapter.has_scalars
        self._problem, self._order = matched(problem, own.outputs, own.output_shapes, scalars)
        self._decides = False  # Whether it takes integers or Python numbers from floats.
        self._original.inputs = []  # It is run on the problem's, so its copies can be freed.
        self._dtype = dtype
        self._own = [replace(y, values=np.zeros(())) for y in first.tensors if y]  # Their forms.
        self.output_dtypes = [] if dtype else [self._own[k].dtype for k in self._order]
        self._problem = self._problem.with_outputs_in(self.output_dtypes)
        seeds = dict(zip(self._order, self._problem.cotangents, strict=False))
        shapes = enumerate(own.output_shapes[: len(seeds)]) if seeds and has_gradients else ()
        self._cotangents = [seeds[k].reshape(shape) for k, shape in shapes]

    def _run(self, inputs: Sequence[Array], dtype: str | None) -> list[Array]:
        """Return the tensors that the framework itself gives, as far as it has derivatives."""
        cotangents = (lambda *_: self._cotangents) if self._cotangents else None
        found = values_in(*self._original.run(inputs, cotangents, dtype))
        places = zip(
            [*self._order, *range(len(self._own), len(found))], self._problem.shapes, strict=False
        )
        return [found[k].reshape(shape) for k, shape in places]

    def own_values(self) -> dict[int, Array]:
        """Return what the framework itself gives in the user's dtypes, if it takes those."""
        return {} if self._dtype else dict(enumerate(self._run(self._problem.inputs, None)))

    def _program(self, dtype: str | None, backward: bool) -> Program:
        """Capture the outputs, and with ``backward`` the framework's own gradients too."""
        problem, adapter, builder = self._problem, self._original.adapter, Builder()
        arrays = [placeholder(builder, x.shape) for x in problem.inputs]
        cotangents = problem.cotangents if backward else ()
        seeds = dict(
            zip(self._order, (placeholder(builder, g.shape) for g in cotangents), strict=False)
        )
        with self._original.opened(problem.inputs, dtype) as (function, tensors):
            count = len(tensors)
            for k in sorted(seeds):
                arrays.append(seeds[k].reshape(self._cotangents[k].shape))
                like = replace(self._own[k], dtype=dtype or self._own[k].dtype)
                tensors.append(self._original.tensor_like(self._cotangents[k], like))

            def with_gradients(*xs: Tensor) -> list[Tensor]:
                outputs, pullback = adapter.vjp(function, xs[:count], len(seeds))
                zeros = adapter.primitives["zeros_like"]
                pairs = zip(pullback(xs[count:]), xs, strict=False)
                return [*outputs, *(zeros(x) if g is None else g for g, x in pairs)]

            recording = Recording(builder, with_dtypes=not dtype)
            with np.errstate(all="ignore"):
                found = adapter.capture(
                    with_gradients if backward else function, tensors, arrays, recording
                )
        self._decides |= recording.has_decisions
        places = zip(
            [*self._order, *range(len(self._own), len(found))], problem.shapes, strict=False
        )
        return builder.finish([lift(builder, found[k]).reshape(shape).index for k, shape in places])

    def _captured(self, dtype: str | None) -> Reference:
        """Return the first program that the framework's own results bear out.

        With xgrad's derivatives, ties can be judged. The framework's own serve a function that
        defines its backward pass itself. A run in float64 counts too, since the function may be
        inaccurate or overflow in the user's dtypes.
        """
        problem, forward = self._problem, self._program(dtype, backward=False)

        def references() -> Iterator[Reference]:
            yield traced_reference(problem, forward)
            if self._cotangents:
                with contextlib.suppress(Exception):
                    yield traced_reference(problem, forward, self._program(dtype, backward=True))

        made, doubtful = remembered(references()), list[Reference]()
        for run_in in dict.fromkeys((dtype, FLOAT64.name)):
            try:
                own = dict(enumerate(self._run(problem.inputs, run_in)))
            except Exception:
                continue
            for reference in made():
                judgements = judge_roughly(reference, own).values()
                if all(map(_bears_out, judgements)):
                    return reference
                lost = (np.isnan(reference.values[k]) & np.isfinite(y) for k, y in own.items())
                if not (_failures(judgements) or any(mask.any() for mask in lost)):
                    doubtful.append(reference)
        if not doubtful:
            raise NotImplementedError("its results differ from those of its ops in float64")
        return doubtful[0]

    def _sampled(self, random: np.random.RandomState) -> tuple[Reference, str]:
        problem, note = self._problem, ""
        try:
            wide = self._original.run(problem.inputs, None, FLOAT64.name)[1].tensors
            values = self._run(problem.inputs, FLOAT64.name)
        except Exception:
            wide, values = [*self._own], self._run(problem.inputs, self._dtype)
        if self._cotangents and len(values) < len(problem.tensors):
            _, run = self._original.run(problem.inputs, lambda *_: self._cotangents, self._dtype)
            raise ReferenceFailed(
                next((one.message for one in run.failures), "no float64 gradient")
            )
        if any(y and y.dtype != FLOAT64.name for y in wide):
            note = "; it does not run in float64, so its own rounding widens the budget"
        rounded = functools.partial(self._run, dtype=self._dtype)
        return SampledReference(problem, values, rounded, random), note

    def _nearest(self, observation: Observation) -> tuple[Reference, str]:
        """Capture it in the user's dtypes, or in float64 if the function decides as that does.

        Rounding may decide which elements are the largest, say. A function that works in a
        wider dtype than its reference then rightly picks others.
        """
        first = self._captured(self._dtype)
        if not self._decides:
            return first, ""
        actual = values_in(self._problem, observation)
        if not (wrong := _failures(judge_values(first, actual).values())):
            return first, ""
        with contextlib.suppress(Exception):
            other = self._captured(FLOAT64.name)
            if (fewer := _failures(judge_values(other, actual).values())) < wrong:
                return other, _DECIDES if fewer else ""
        return first, _DECIDES

    def reference(
        self, observation: Observation, random: np.random.RandomState
    ) -> tuple[Reference, str]:
        """Return the reference and a note."""
        try:
            return self._nearest(observation)
        except NotImplementedError as error:
            why = str(error)
        except Exception as error:  # The plain run worked, so the fault is the capture's.
            why = describe(error)
        reference, note = self._sampled(random)
        return reference, f"{_SAMPLED}: {why[:200]}{note}"


def _failures(judgements: Iterable[Judgement]) -> int:
    return sum(one.verdict in FAILURES for one in judgements)


def _bears_out(own: Judgement) -> bool:
    """Say whether the framework's own tensor shows nothing that the program lacks."""
    lacking = own.verdict in FAILURES or own.verdict is Verdict.INCONCLUSIVE
    return not lacking or own.reason is Reason.ZEROS_WOULD_PASS
