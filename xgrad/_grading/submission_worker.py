"""One submission in its worker, from loading the file to a judged answer for each case."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import FLOAT32, Array, Shape
from .._engine.prepared_task import PreparedTask, prepare_with_redraws
from .._engine.replies import TargetJudgements, WorkerReply, judged
from .._engine.task import Target, Task
from .._errors import UsageError
from .._escapes import printable
from .._files import place_of
from .._modes import NATIVE, NUMPY, Mode
from .._observation import Failure, Observation, Observed
from .._oracle.verdicts import PASSES
from .._reasons import SEPARATOR, Reason
from .._sources import python_source
from .._tensors import OUTPUT
from .._workers.discovery import Installation
from .._workers.messages import Call, Start
from .._workers.worker import Worker
from ..adapter import Backend, Options
from . import adapter, exercises
from .adapter import Fault, LayerRequest
from .conventions import CONVENTIONS, Convention, spec_for
from .layers import Layer

_BACKEND = Backend(
    NUMPY,
    adapter=f"{adapter.__name__}:{adapter.Submissions.__name__}",
    module="numpy",
    variables={"MPLBACKEND": "Agg"},  # A plot must not wait for its window to be closed.
)
# A file may import a plotting library or a framework, which takes seconds.
_LOADING_TIMEOUTS = 2
_NOT_ASKED = Failure(Reason.REFUSED, ("not asked for",))


@dataclass(frozen=True)
class Attempt:
    """A submission's answer to one case. ``values`` are in the spec's layout."""

    prepared: PreparedTask
    answer: TargetJudgements
    values: Mapping[int, Array]
    changed: Sequence[str] = ()


class LayerCases:
    """The prepared tasks of one layer, which all submissions with the same settings share."""

    def __init__(self, layer: Layer, seeds: Sequence[int]) -> None:
        self.layer, self._seeds = layer, seeds
        self.settings = exercises.SETTINGS if layer.op == "batch_norm" else {}
        self._prepared_tasks = functools.cache(self._made)

    def prepared_tasks(
        self, settings: Mapping[str, float] | None = None, convention: Convention | None = None
    ) -> list[PreparedTask]:
        return self._prepared_tasks(tuple((settings or self.settings).items()), convention, False)

    def first_task(self, settings: Mapping[str, float], convention: Convention) -> PreparedTask:
        """Return the first task, not redrawn, so that it has the same arrays in any convention."""
        return self._prepared_tasks(tuple(settings.items()), convention, True)[0]

    def _made(
        self, settings: tuple[tuple[str, float], ...], convention: Convention | None, first: bool
    ) -> list[PreparedTask]:
        cases = exercises.cases(self.layer, spec_for(self.layer.op, convention), dict(settings))
        tasks = [Task(case, FLOAT32, seed) for case in cases for seed in self._seeds]
        return [PreparedTask(tasks[0])] if first else [prepare_with_redraws(task) for task in tasks]


def arranged(array: Array, order: Sequence[int] | None) -> Array:
    """Transpose an array. One with too many or too few axes is left to be judged as it is."""
    return array.transpose(order) if order and len(order) == array.ndim else array


def restored(array: Array, order: Sequence[int] | None) -> Array:
    return arranged(array, np.argsort(order).tolist()) if order else array


def arranged_shape(shape: Shape, order: Sequence[int] | None) -> Shape:
    return arranged(np.broadcast_to(0, shape), order).shape


def _restored(layer: Layer, tensor: str, observed: Observed) -> Observed:
    return replace(observed, values=restored(observed.values, layer.order(tensor)))


def _plain(content: Any) -> Any:
    """Return a failure in printable form, with a ``Fault`` split into its two parts."""
    if isinstance(content, Failure) and content.reason is Reason.EXCEPTION:
        parts = printable(content.message.removeprefix(f"{Fault.__name__}: ")).split(SEPARATOR, 1)
        return replace(content, details=tuple(parts), text=" ".join(parts))
    return content


class SubmissionWorker:
    """Runs and judges one submission. Close its ``worker`` before starting the next."""

    def __init__(self, name: str, path: Path, timeout: float) -> None:
        self._path, self._timeout = path.resolve(), timeout
        self._target = Target(name, NUMPY, np.__version__, stock=False)
        self.worker = Worker(Installation(name, _BACKEND), Start(_BACKEND.adapter, Options()))
        self._loaded: Observation | None = None
        self._read, self._source = 0, ""
        try:
            self._source = python_source(self._path)
        except UsageError as error:
            text = printable(str(error).replace(str(self._path), self._path.name))
            self._loaded = Observation.failed(Failure(Reason.EXCEPTION, (text,)))

    def attempts(self, layer_cases: LayerCases) -> tuple[list[Attempt], dict[str, str]]:
        """Return the answers for one layer, and the conventions that its tensors follow."""
        layer, notes = layer_cases.layer, dict[str, str]()
        prepared_tasks = layer_cases.prepared_tasks()
        if isinstance((loaded := self._load(layer)).outputs, Failure):
            return [self._attempt(prepared_tasks[0], loaded)], notes
        if layer_cases.settings:
            settings = self._settings(layer_cases)
            if not isinstance(settings, dict):
                return [self._attempt(prepared_tasks[0], settings)], notes
            candidates = {
                convention: layer_cases.first_task(settings, convention)
                for convention in CONVENTIONS
                if convention.share(settings["momentum"])  # Else nothing would be tracked.
            }
            content = self._run(layer, first := next(iter(candidates.values())))
            if content.ended_worker:
                return [self._attempt(first, content)], notes
            convention = max(candidates, key=lambda one: self._passes(candidates[one], content))
            prepared_tasks = layer_cases.prepared_tasks(settings, convention)
            notes = convention.notes(settings["momentum"])
        return list(self._until_crash(layer, prepared_tasks)), notes

    def attempt(self, layer: Layer, task: Task) -> Attempt:
        return next(self._until_crash(layer, [prepare_with_redraws(task)]))

    def _until_crash(
        self, layer: Layer, prepared_tasks: Sequence[PreparedTask]
    ) -> Iterator[Attempt]:
        for prepared in prepared_tasks:
            content = self._run(layer, prepared)
            yield self._attempt(prepared, content, _graded(layer, prepared))
            if content.ended_worker:  # Each further one would cost as long again.
                return

    def _passes(self, prepared: PreparedTask, content: Observation) -> int:
        judgements = self._attempt(prepared, content).answer.judgements
        return sum(one.verdict in PASSES for one in judgements.values())

    def _attempt(
        self, prepared: PreparedTask, content: Observation, graded: int | None = None
    ) -> Attempt:
        """Judge the first ``graded`` tensors by their values alone."""
        values = {k: tensor.values for k, tensor in enumerate(content.tensors) if tensor}
        changed, content = content.changed, replace(content, changed=())
        answer = judged(prepared, WorkerReply(self._target, NATIVE, content))
        kept = dict(list(answer.judgements.items())[:graded])
        return Attempt(prepared, replace(answer, judgements=kept), values, changed)

    def _load(self, layer: Layer) -> Observation:
        if not self._loaded:
            request = LayerRequest(self._path, self._source, layer, {})
            self._loaded = self._ask(adapter.LOAD, request, 0)
        return self._loaded

    def _settings(self, layer_cases: LayerCases) -> dict[str, float] | Observation:
        layer, names = layer_cases.layer, list(layer_cases.settings)
        sizes = exercises.sizes(layer_cases.prepared_tasks()[0].task.case)
        request = LayerRequest(self._path, self._source, layer, sizes)
        content = self._ask(adapter.SETTINGS, request, len(names), names=names)
        if isinstance(content.outputs, Failure):
            return content
        eps, momentum = (float(observed.values) for observed in content.outputs)
        if FLOAT32.tiny < eps <= 1 and 0 <= momentum <= 1:
            return {"eps": eps, "momentum": momentum}
        text = (
            f"{layer.attributes['eps']} is {eps:g} and {layer.attributes['momentum']} is "
            f"{momentum:g}; the first must be small and positive, and the second from 0 to 1"
        )
        return Observation.failed(Failure(Reason.EXCEPTION, (text,)))

    def _ask(self, step: str, request: LayerRequest, numbers: int, **more: Any) -> Observation:
        call = Call(step, {"request": request, **more}, (), FLOAT32.name, (), [()] * numbers)
        return self._call(call, request)

    def _run(self, layer: Layer, prepared: PreparedTask) -> Observation:
        call, case = prepared.call("cpu", Mode.EAGER, None, self._timeout), prepared.task.case
        request = LayerRequest(self._path, self._source, layer, exercises.sizes(case))
        arrays = {k: arranged(call.arguments[k], layer.order(k)) for k in case.shapes}
        order, backward = layer.order(OUTPUT), _graded(layer, prepared) > prepared.problem.primal
        call = replace(
            call,
            op=adapter.RUN,
            arguments={"request": request, "training": case.params.get("training"), **arrays},
            positional=(),
            wrt=call.wrt if backward else (),
            shapes=[arranged_shape(call.shapes[0], order), *call.shapes[1:]],
            cotangents=[arranged(cotangent, order) for cotangent in call.cotangents],
        )
        content = self._call(call, request)
        if isinstance(content.outputs, Failure):
            return content
        output, *state = content.outputs
        derivatives = content.derivatives if backward else _NOT_ASKED
        if not isinstance(derivatives, Failure):
            named = zip(prepared.task.case.differentiable, derivatives, strict=True)
            derivatives = [gradient and _restored(layer, k, gradient) for k, gradient in named]
        outputs = [_restored(layer, OUTPUT, output), *state]
        return replace(content, outputs=outputs, derivatives=derivatives)

    def _call(self, call: Call, request: LayerRequest) -> Observation:
        loading = call.op == adapter.LOAD
        content = self.worker.call(call, self._timeout * (_LOADING_TIMEOUTS if loading else 1))
        if isinstance(content, Observation):
            return replace(
                content, outputs=_plain(content.outputs), derivatives=_plain(content.derivatives)
            )
        self._loaded = None
        what = "loading the file" if loading else request.layer.name
        text = f"{what} ends the process{(place := self._last_place())}: {content.message}"
        if content.reason is Reason.TIMEOUT:
            advice = "look for an endless loop, or raise --timeout"
            text = f"{what} gives {content.message}{place}; {advice}"
        return Observation.failed(replace(content, text=text))

    def _last_place(self) -> str:
        """Read from the log where the submission was when its process ended."""
        log = self.worker.log()
        _, found, stack = log[self._read :].rpartition("(most recent call first)")
        self._read = len(log)
        file = str(self._path).encode("ascii", "backslashreplace").decode()  # As a stack has it.
        frame = re.search(rf'"{re.escape(file)}", line (\d+) in (\S+)', stack)
        if not (found and frame):
            return ""
        function = f", in {frame[2]}" if frame[2].isidentifier() else ""
        return f" ({place_of(int(frame[1]), self._source)}{function})"


def _graded(layer: Layer, prepared: PreparedTask) -> int:
    """Count the tensors to judge. Few courses ask for a backward pass in evaluation mode."""
    backward = prepared.task.case.params.get("training", True) or layer.evaluation_gradients
    return len(prepared.problem.tensors) if backward else prepared.problem.primal
