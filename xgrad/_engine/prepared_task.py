"""A task made concrete: its arrays, its reference, and the calls that backends get."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._dtypes import TF32, Array, is_real
from .._errors import UsageError
from .._modes import Derivative, Mode
from .._oracle.evaluation import finite, norm
from .._oracle.first_order import FirstOrder
from .._oracle.judge import Oracle
from .._oracle.reference import Reference
from .._program.composites import with_constant_shifts
from .._program.derivatives import differentiate
from .._program.graph import Program
from .._program.primitives import compute
from .._program.trace import as_list, trace
from .._specs.families import FAMILIES
from .._specs.inputs import InvalidCase, Mask, Real
from .._specs.losses import BLIND_TO_OUTPUT, LOSSES
from .._workers.messages import Call
from .task import Task

_DRAWS = 4
# A trace that is further than this from a plain NumPy run is another function.
_SAME_FUNCTION = 1e-6


def _counting(like: Array, random: np.random.RandomState) -> Array:
    return np.resize([1.0, 2.0, -1.0, 3.0, -2.0, 5.0, 4.0], like.shape)


class PreparedTask:
    """Tensors are numbered as in the reference: outputs, state, then derivatives."""

    def __init__(self, task: Task, attempt: int = 0) -> None:
        case, spec = task.case, task.case.spec
        derivative = self.derivative = task.derivative if case.differentiable else Derivative.NONE
        self.task, self._attempt = task, attempt
        arrays = case.arrays(task.dtype, task.seed, attempt)
        masks = {k: one for k in arrays if isinstance(one := case.declared(k), Mask)}
        self.drawn = {name: mask.drawn for name, mask in masks.items() if mask.drawn}
        self.arguments = case.arguments(arrays)
        self.reals = {k: v for k, v in self.arguments.items() if is_real(v)}
        self.program = trace(spec.function, self.arguments)
        self.primal = len(self.program.outputs)
        # State comes last, and only where the case has it.
        self.state = [name for name in spec.state if name in arrays]
        self.differentiated = self.primal - len(self.state)
        self.has_nonfinite_inputs = case.family == "nonfinite"
        self.wrt = case.differentiable
        self.cotangents = self._cotangents() if derivative.reverse else []
        self.tangents = self._tangents() if derivative.takes_tangents else []
        outputs = [
            *spec.output_names(self.differentiated),
            *(f"output:{name}" for name in self.state),
        ]
        subjects = self.wrt if derivative.reverse else outputs[: self.differentiated]
        subjects = () if derivative is Derivative.NONE else subjects
        names = (name.removeprefix("output:") for name in subjects)
        self.tensors = [*outputs, *(f"{derivative.prefix}:{name}" for name in names)]
        self._refer()
        if case.family == "normal":
            self._check_trace()

    def _refer(self) -> None:
        derivative = self.derivative
        self.reference = Reference(
            self.derived(self.program, derivative),
            [*self.reals.values(), *self.cotangents, *self.tangents],
            self.task.dtype,
            self.primal,
            [self.derived(program, derivative) for program in self._spellings()],
            has_nonfinite_inputs=self.has_nonfinite_inputs,
        )
        first_order = None
        if derivative.takes_tangents:
            arrays = [*self.reals.values()], self.cotangents, self.tangents
            first_order = FirstOrder(
                self.program, derivative, *self._positions(), self.task.dtype, *arrays
            )
        self.oracle = Oracle(self.reference, first_order=first_order)

    @cached_property
    def in_tf32(self) -> PreparedTask:
        """The trial with a budget for products in TF32."""
        twin = copy.copy(self)
        twin.task = replace(self.task, dtype=TF32)
        twin._refer()
        return twin

    def timed(self, repeats: int, duration: float) -> PreparedTask:
        twin = copy.copy(self)
        twin.task = replace(self.task, repeats=repeats, duration=duration)
        return twin

    def with_mask(self, name: str, mask: Array) -> PreparedTask:
        """Return the trial with another mask, but the same cotangents and tangents."""
        twin = copy.copy(self)
        twin.arguments = {**self.arguments, name: mask}
        twin.program = trace(self.task.case.spec.function, twin.arguments)
        twin._refer()
        return twin

    def _positions(self) -> tuple[Sequence[int], Sequence[int]]:
        """Return which of the program's inputs and outputs are differentiated."""
        return [list(self.reals).index(name) for name in self.wrt], range(self.differentiated)

    def derived(self, program: Program, derivative: Derivative) -> Program:
        return differentiate(program, derivative, *self._positions())

    def random(self, *purpose: object) -> np.random.RandomState:
        return self.task.case.random(*purpose, self.task.seed, self._attempt)

    def _cotangents(self) -> list[Array]:
        loss, dtype, random = self.task.case.loss, self.task.dtype, self.random("cotangents")
        reals = list(self.reals.values())
        masked = not self.has_nonfinite_inputs and any(np.isinf(x).any() for x in reals)
        with np.errstate(all="ignore"):
            outputs = (
                self.program.run(reals, compute)
                if masked or loss not in BLIND_TO_OUTPUT
                else [np.broadcast_to(0.0, shape) for shape in self.program.output_shapes]
            )
            seed = _counting if self.task.case.plain and loss == "random" else LOSSES[loss]
            return [  # A finite loss puts no weight on an infinite output.
                np.where(np.isinf(y), 0, finite(dtype.round(seed(finite(y), random))))
                for y in outputs[: self.differentiated]
            ]

    def _tangents(self) -> list[Array]:
        random, tangents = self.random("tangents"), []
        for name in self.wrt:
            declared = self.task.case.declared(name)
            draw = _counting if self.task.case.plain else LOSSES["random"]
            values = draw(self.reals[name], random)
            if isinstance(declared, Real) and declared.tangent:
                values = declared.tangent(values)
            tangents.append(self.task.dtype.round(values))
        return tangents

    def _spellings(self) -> Iterator[Program]:
        if self.derivative.takes_tangents and (held := with_constant_shifts(self.program)):
            yield held
        for spelling in self.task.case.spec.spellings:
            try:
                yield trace(spelling, self.arguments)
            except InvalidCase:  # That algorithm is not for this case.
                continue

    def plain(self, reals: Sequence[Array]) -> list[Array]:
        """Run the spec's function as plain NumPy, on copies of other float inputs."""
        copies = {name: np.array(x) for name, x in zip(self.reals, reals, strict=True)}
        with np.errstate(all="ignore"):
            result = self.task.case.spec.function(**{**self.arguments, **copies})
        return [np.asarray(y) for y in as_list(result)]

    def _check_trace(self) -> None:
        try:
            outputs = self.plain(list(self.reals.values()))
        except Exception:  # The numpy backend's rows say so.
            return
        for k, y in enumerate(outputs):
            traced = self.reference.values[k]
            allowed = _SAME_FUNCTION * (norm(finite(traced)) + 1)
            if y.shape != traced.shape or norm(finite(y) - finite(traced)) > allowed:
                raise UsageError(
                    f"spec {self.task.op} gives another {self.tensors[k]} when it is run again "
                    f"({self.task.case.shapes_text}). A spec may not draw random numbers, keep "
                    "state, or ask for the type of an array."
                )

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What the condition of a known finding may name: the case, and its inputs' ranges."""
        arrays = {k: np.asarray(self.arguments[k], float) for k in self.task.case.shapes}
        usual = {k: x[np.isfinite(x)] for k, x in arrays.items() if np.isfinite(x).any()}
        return {
            "least": {k: x.min() for k, x in usual.items()},
            "most": {k: x.max() for k, x in usual.items()},
            "smallest": {k: abs(x).min() for k, x in usual.items()},
            "largest": {k: abs(x).max() for k, x in usual.items()},
            **self.task.case.facts,
        }

    @cached_property
    def with_calls(self) -> Program | None:
        """The program in which calls of other specs stay whole, if it makes any."""
        program = trace(self.task.case.spec.function, self.arguments, keep_calls=True)
        return program if any(node.op == "call" for node in program.nodes) else None

    def call(self, device: str, mode: Mode, program: Program | None, timeout: float) -> Call:
        task, spec = self.task, self.task.case.spec
        return Call(
            op=spec.name,
            arguments={k: v for k, v in self.arguments.items() if k not in self.drawn},
            positional=[name for name in spec.positional if name not in self.drawn],
            dtype=task.dtype.name,
            wrt=self.wrt,
            shapes=self.program.output_shapes,
            state=self.state,
            defaults=spec.defaults,
            cotangents=self.cotangents,
            tangents=self.tangents,
            layout=FAMILIES[task.case.family].layout,
            derivative=self.derivative,
            device=device,
            mode=mode,
            program=program,
            repeats=task.repeats,
            duration=task.duration,
            patience=timeout / 2,
            seed=int(self.random("draws").randint(2**31)) if self.drawn else None,
        )


def prepare_with_redraws(task: Task) -> PreparedTask:
    """Return the task's trial. One that cannot tell right from wrong is drawn again."""
    prepared_tasks = [PreparedTask(task)]
    while (
        prepared_tasks[-1].oracle.count_undecidable()
        and len(prepared_tasks) < _DRAWS
        and not task.case.given
    ):
        prepared_tasks.append(PreparedTask(task, len(prepared_tasks)))
    return min(prepared_tasks, key=lambda prepared: prepared.oracle.count_undecidable())
