"""A task made concrete: its arrays, its reference, and the calls that backends get."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._dtypes import DTYPES, FLOAT32, TF32, Array, coarsest, is_real
from .._errors import UsageError
from .._modes import NUMPY, Derivative, Mode
from .._oracle.problem import Problem, cotangents_of, same_results
from .._oracle.traced_reference import TracedReference
from .._program.graph import Program
from .._program.numpy_complex import paired
from .._program.primitives import compute
from .._program.trace import as_list, trace
from .._specs.case import Case
from .._specs.cases import backend_of
from .._specs.families import FAMILIES
from .._specs.formulas import Recorded
from .._specs.inputs import Mask, Real
from .._specs.losses import BLIND_TO_OUTPUT, LOSSES
from .._specs.spec import Spec
from .._tensors import OUTPUT, TensorId
from .._workers.messages import Call, Member
from .task import Task

_DRAWS = 4
# Under the vectorising map. An odd size leaves a remainder after any block of members.
_BATCH_SIZE = 3
# Gradients that differ by this share of their norm do not differ by rounding, even in 16 bits.
_GROSS = 0.1
_CHECKED = weakref.WeakSet[Spec]()


def _counting(like: Array, random: np.random.RandomState) -> Array:
    return np.resize([1.0, 2.0, -1.0, 3.0, -2.0, 5.0, 4.0], like.shape)


class PreparedTask:
    """A task with its arrays drawn: its problem, its reference, and the call that backends get.

    A later ``attempt`` is a milder draw. ``drawn`` names the masks that a backend draws itself.
    """

    def __init__(self, task: Task, attempt: int = 0) -> None:
        case, spec = task.case, task.case.spec
        self.task, self._attempt = task, attempt
        arrays = case.arrays(task.dtype, task.seed, attempt)
        masks = {k: one for k in arrays if isinstance(one := case.declared(k), Mask)}
        self.drawn = {name: mask.drawn for name, mask in masks.items() if mask.drawn}
        self._implied = case.implied(task.dtype)
        self.arguments = case.arguments(arrays) | self._implied
        self.reals = {k: v for k, v in self.arguments.items() if is_real(v)}
        self.state = [name for name in spec.state if name in arrays]
        self.in_numpy = backend_of(spec) == NUMPY
        self._complex = case.differentiable if task.dtype.is_complex else ()
        self._complex_outputs = set[int]()
        self._function = self._as_judged(spec.function)
        forward, self._output_dtypes = self._recorded(self.arguments)
        if (named := case.computed_in(task.dtype)) is task.dtype:
            self._refer(self._with_dtypes(self._problem(forward)), forward)
        else:
            self._output_dtypes = [named.name] * len(forward.outputs)
            self._refer(self._problem(forward).converted_to(named), forward)
        if case.family == "normal" and self.in_numpy:
            self._check_trace()
        elif case.family == "normal":
            _check_capture(case)

    def _as_judged(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return the spec with pairs for complex arrays, and with invariants for its results."""
        on_pairs = paired(function, self._complex, self._complex_outputs)
        if invariants := self.task.case.spec.invariants:
            return lambda **arguments: invariants(*as_list(on_pairs(**arguments)))
        return on_pairs

    @cached_property
    def _invariants(self) -> Program | None:
        """The program that a backend applies to the op's results, if it has invariants."""
        spec = self.task.case.spec
        if not (invariants := spec.invariants):
            return None
        shapes = trace(paired(spec.function, self._complex, set()), self.arguments).output_shapes
        results = {f"y{k}": np.zeros(shape) for k, shape in enumerate(shapes)}
        return trace(lambda **ys: invariants(*ys.values()), results)

    def _recorded(self, arguments: Mapping[str, Any]) -> Recorded:
        """If a framework cannot run its spec in the task's dtype, float32 stands in for that."""
        formula, dtype = self.task.case.spec.formula, self.task.dtype
        if self.in_numpy:
            return Recorded(trace(self._as_judged(self.task.case.spec), arguments))
        if dtype.is_complex or self.task.case.spec.invariants:
            raise UsageError(f"spec {self.task.op}: complex= and invariants= are for NumPy specs")
        try:
            return formula.record(arguments, dtype)
        except Exception:
            # It may also refuse these values, as a Cholesky factorisation does.
            usual = self.task.case.in_family("normal", False).arrays(FLOAT32, 0)
            reals = {k: x for k, x in usual.items() if is_real(x) and arguments[k] is not None}
        try:
            program, dtypes = formula.record(arguments, FLOAT32)
        except Exception:
            program, dtypes = formula.record({**arguments, **reals}, FLOAT32)
        nodes = tuple(replace(node, dtype="") for node in program.nodes)
        return Recorded(replace(program, nodes=nodes), [dtype.name] * len(dtypes))

    def _with_dtypes(self, problem: Problem) -> Problem:
        """Hold each output to the dtype that a framework's spec gives, as a float32 loss."""
        dtype, outputs = problem.dtype, [DTYPES[name] for name in self._output_dtypes]
        if {*outputs} <= {dtype}:
            return problem
        others = [dtype] * len(problem.wrt) if problem.derivative.reverse else outputs
        stored = [*outputs, *others][: len(problem.tensors)]
        return replace(
            problem,
            allowed_dtypes=[[one.name] for one in stored],
            input_dtypes=[dtype] * len(problem.inputs),
            result_dtypes=stored,
        ).with_outputs_in(self._output_dtypes)

    def traced_with(self, changes: Mapping[str, Any]) -> Program:
        """Return the program for other values of some arguments, with the same inputs."""
        if not self.in_numpy:
            return self._recorded({**self.arguments, **changes}).program
        return trace(lambda **arguments: self._function(**{**arguments, **changes}), self.arguments)

    def _problem(self, forward: Program) -> Problem:
        case, count = self.task.case, len(forward.outputs) - len(self.state)
        derivative = self.task.derivative if case.differentiable else Derivative.NONE
        state = (TensorId.of(OUTPUT, name) for name in self.state)
        outputs = [*map(TensorId, case.spec.output_names(count)), *state]
        count -= case.returns_indices
        problem = Problem(
            inputs=list(self.reals.values()),
            names=list(self.reals),
            dtype=self.task.dtype.real,
            outputs=outputs,
            pairs={*self._complex, *(outputs[k].name for k in self._complex_outputs)},
            output_shapes=forward.output_shapes,
            state=len(outputs) - count,
            derivative=derivative,
            wrt=[list(self.reals).index(name) for name in case.differentiable],
            cotangents=self._cotangents(forward, count) if derivative.reverse else [],
            tangents=self._tangents() if derivative.takes_tangents else [],
            generated=not case.given,
            has_nonfinite_inputs=case.family == "nonfinite",
        )
        if not case.returns_indices:
            return problem
        # A composed op has no integers, and gives the indices as floats.
        allowed = [[problem.dtype.name] for _ in problem.tensors]
        allowed[count] = ["int64", "int32", problem.dtype.name]
        return replace(problem, allowed_dtypes=allowed)

    def _refer(self, problem: Problem, forward: Program) -> None:
        self.problem, self.forward = problem, forward
        self.reference = TracedReference(problem, forward)

    @cached_property
    def in_tf32(self) -> PreparedTask:
        """The same task with a budget for products in TF32."""
        other = copy.copy(self)
        other._refer(replace(self.problem, dtype=TF32), self.forward)
        return other

    def timed(self, repeats: int, duration: float) -> PreparedTask:
        other = copy.copy(self)
        other.task = replace(self.task, repeats=repeats, duration=duration)
        return other

    def with_mask(self, name: str, mask: Array) -> PreparedTask:
        """Return the same task with another mask, but the same cotangents and tangents."""
        other = copy.copy(self)
        other.arguments = {**self.arguments, name: mask}
        other._refer(self.problem, self._recorded(other.arguments).program)
        return other

    def random(self, *purpose: object) -> np.random.RandomState:
        return self.task.case.random(*purpose, self.task.seed, self._attempt)

    def _cotangents(self, forward: Program, count: int) -> list[Array]:
        case, reals = self.task.case, list(self.reals.values())
        masked = case.family != "nonfinite" and any(np.isinf(x).any() for x in reals)
        outputs: Sequence[Array] = [np.broadcast_to(0.0, shape) for shape in forward.output_shapes]
        if masked or case.loss not in BLIND_TO_OUTPUT:
            with np.errstate(all="ignore"):
                outputs = forward.run(reals, compute)
        loss = _counting if case.plain and case.loss == "random" else LOSSES[case.loss]
        names = (self._output_dtypes or [self.task.dtype.real.name] * count)[:count]
        dtypes = [coarsest([name, self.task.dtype.real.name]) for name in names]
        return cotangents_of(loss, outputs[:count], dtypes, self.random("cotangents"))

    def _tangents(self) -> list[Array]:
        random, tangents = self.random("tangents"), []
        for name in self.task.case.differentiable:
            declared = self.task.case.declared(name)
            draw = _counting if self.task.case.plain else LOSSES["random"]
            values = draw(self.reals[name], random)
            if isinstance(declared, Real) and declared.tangent:
                values = declared.tangent(values)
            tangents.append(self.task.case.drawn_in(self.task.dtype).round(values))
        return tangents

    def plain(self, reals: Sequence[Array]) -> list[Array]:
        """Run the spec's function as plain NumPy, on copies of other float inputs."""
        copies = {name: np.array(x) for name, x in zip(self.reals, reals, strict=True)}
        spec = self.task.case.spec
        # The caller chooses the precision, also where the case names one.
        unconverted = {"dtype": None} if "dtype" in spec.added else {}
        with np.errstate(all="ignore"):
            result = self._function(**{**self.arguments, **copies, **unconverted})
        outputs = map(np.asarray, as_list(result))
        return [y if y.dtype.itemsize >= 4 and is_real(y) else y.astype(float) for y in outputs]

    def _check_trace(self) -> None:
        problem = self.problem
        try:
            outputs = self.plain(problem.inputs)
        except Exception:  # The numpy backend's rows say so.
            return
        if not same_results(outputs, self.reference.values[: problem.primal], problem.inputs):
            raise UsageError(
                f"spec {self.task.op} gives another output when it is run again "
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
            "infinities": {k: np.isinf(x).sum() for k, x in arrays.items()},
            **self.task.case.facts,
        }

    @cached_property
    def with_calls(self) -> Program | None:
        """The program in which calls of other specs stay whole, if it makes any."""
        if not self.in_numpy or self.problem.pairs or self._invariants:
            return None
        program = trace(self.task.case.spec.function, self.arguments, keep_calls=True)
        return program if any(node.op == "call" for node in program.nodes) else None

    @property
    def takes_extra_calls(self) -> bool:
        """Whether a user's function is called again in other ways. Its masks need not repeat."""
        return not (self.drawn or self.task.duration or self.problem.derivative.takes_tangents)

    def reference_for(self, problem: Problem) -> TracedReference:
        """Return the reference for other values of the float inputs or cotangents."""
        if self.in_numpy:
            return TracedReference(problem, self.forward)
        reals = dict(zip(self.reals, problem.inputs, strict=True))  # They may take other branches.
        return TracedReference(problem, self.traced_with(reals))

    @cached_property
    def _members(self) -> list[Member]:
        """The rest of a batch. They are ordinary draws, since a family's values may never vary."""
        task, problem = self.task, self.problem
        case, random = replace(task.case, family="normal", given={}), self.random("members")

        def like(arrays: Sequence[Array]) -> list[Array]:
            return [problem.dtype.round(LOSSES["random"](x, random)) for x in arrays]

        members = []
        for k in range(1, _BATCH_SIZE):
            drawn = case.arrays(task.dtype, task.seed + k).items()
            arrays = {name: x.astype(self.arguments[name].dtype) for name, x in drawn}
            members.append(Member(arrays, like(problem.cotangents), like(problem.tangents)))
        return members

    def call(self, device: str, mode: Mode, program: Program | None, timeout: float) -> Call:
        task, spec = self.task, self.task.case.spec
        arguments = self.arguments | dict.fromkeys(self._implied)
        return Call(
            op=spec.name,
            arguments={k: v for k, v in arguments.items() if k not in self.drawn},
            positional=[name for name in spec.positional if name not in self.drawn],
            dtype=task.dtype.real.name,
            complex=self._complex,
            complex_outputs=sorted(self._complex_outputs),
            invariants=self._invariants,
            sequences=spec.sequences,
            # An op with return_indices gives indices only when asked, as one of its outputs.
            selects=spec.selected is not None and "return_indices" not in spec.params,
            wrt=task.case.differentiable,
            shapes=self.problem.output_shapes,
            state=self.state,
            returns_indices=task.case.returns_indices,
            converts="dtype" in spec.added and bool(arguments.get("dtype")),
            # A function's own default for these may be a number, so it is given the None.
            defaults={k: v for k, v in spec.defaults.items() if k not in spec.implied},
            cotangents=self.problem.cotangents,
            tangents=self.problem.tangents,
            layout=FAMILIES[task.case.family].layout,
            derivative=self.problem.derivative,
            device=device,
            mode=mode,
            program=program,
            output_dtypes=self._output_dtypes,
            repeats=task.repeats,
            duration=task.duration,
            patience=timeout / 2,
            seed=int(self.random("draws").randint(2**31)) if self.drawn else None,
            members=self._members if mode is Mode.VMAP else (),
        )


def _check_capture(case: Case) -> None:
    """Refuse a spec whose own gradients are not those of its ops. One case shows that."""
    spec = case.spec
    if spec in _CHECKED or not case.differentiable:
        return
    _CHECKED.add(spec)
    prepared = PreparedTask(Task(case, FLOAT32))
    problem = prepared.problem
    try:
        own = spec.formula.own_gradients(prepared.arguments, FLOAT32, problem.cotangents)
    except Exception:  # The framework's rows say so.
        return
    true = prepared.reference.values[problem.primal :]
    if not same_results([own[k] for k in problem.wrt], true, problem.inputs, _GROSS):
        _CHECKED.remove(spec)
        raise UsageError(
            f"spec {spec.name} has other gradients than its forward ops have "
            f"({case.shapes_text}). A spec may not define a backward pass or draw random numbers; "
            "xgrad.check takes such a reference."
        )


def prepare_with_redraws(task: Task) -> PreparedTask:
    """Prepare a task. If its arrays cannot tell right from wrong, draw them again."""
    draws = [PreparedTask(task)]
    while draws[-1].reference.count_undecidable() and len(draws) < _DRAWS and not task.case.given:
        draws.append(PreparedTask(task, len(draws)))
    return min(draws, key=lambda prepared: prepared.reference.count_undecidable())
