"""``xgrad.compare_models``."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import frameworks
from .._checks.models import model_of
from .._checks.precisions import precision_named
from .._checks.randomness import frozen
from .._dtypes import TF32, Array, Dtype, coarsest, shape_text
from .._engine.environment import describe_environment, in_process
from .._engine.recording import record_rows
from .._engine.request import PathLike
from .._engine.row_builder import row_of
from .._errors import UsageError, choose, describe
from .._exits import exits_refused
from .._modes import NATIVE, Derivative, Mode
from .._oracle.verdicts import FAILURES
from .._results.manifest import BackendInfo, Manifest
from .._results.rows import TaskRows
from .._results.writer import Destination
from .._run import Run
from .._specs.families import GIVEN
from .._status import showing_status, status
from .calls import Call, Inputs
from .gradients import BackwardComparison
from .onnx_port import onnx_port
from .original import Original, Role, Value, captured
from .outputs import ForwardComparison, Outcome
from .passes import Forward
from .port_values import RELATED, distance
from .ports import Port, run_watched, saved_port, watched
from .search import closeness

_DERIVATIVES = (str(Derivative.REVERSE), str(Derivative.NONE))
_COMPILED = (
    "a compiler hides the port's layers, so those were compared as it runs op by op; its compiled "
    "results were judged as a whole, which sees less"
)
_DECIDES = (
    "the original takes indices from floats, as a router does; where rounding decides those, a "
    "right port may differ from it"
)


@dataclass(frozen=True)
class Compared:
    """The rows of one model and its port, and what a run says of them."""

    rows: TaskRows
    backend: str
    info: BackendInfo
    notes: Sequence[str]


def compare_models(
    original: Any,
    port: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    derivative: str = "reverse",
    precision: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Find the first layer in which a port of a model is wrong.

    The port's tensors are matched with the original's by their values, and each layer is judged
    on the port's own inputs to it. Both models run in this process, and are left as they were.

    Args:
        original: A ``torch.nn.Module`` or a Keras model.
        port: Another such model; a function of JAX, PyTorch or TensorFlow tensors that holds its
            weights; the path of an ``.onnx`` file; or the tensors that a runtime saved, as a
            dictionary or the path of a file.
        inputs: The arguments of both. Their tensors may be of any framework, or of NumPy.
        kwargs: Keyword arguments for both.
        derivative: "reverse" to compare gradients too where both have them, or "none".
        precision: The dtype that the port computes in, or "tf32". By default it is that of most
            of its weights and matrix products.
        out: A folder for the tables and the report.
        overwrite: Whether to replace a run that is in that folder.

    Returns:
        A run, with ``first_divergence`` and ``layers``.

    Raises:
        UsageError: For bad input, such as a model with dropout in training mode.
    """
    folder = None if out is None else Path(out)
    if destination := Destination(folder, overwrite) if folder else None:
        destination.check()
    compared = compare_layers(
        original, port, inputs, kwargs or {}, derivative=derivative, precision=precision
    )
    manifest = manifest_of(compared, f"xgrad.compare_models({type(original).__name__})")
    return Run(record_rows(manifest, destination, [compared.rows]), folder)


def manifest_of(compared: Compared, command: str) -> Manifest:
    backends = [compared.backend]
    return Manifest(
        environments=[describe_environment({compared.backend: compared.info}, command, [0])],
        deciding=backends,
        functions=backends,
        required=backends,
        notes=compared.notes,
        tasks=1,
    )


def compare_layers(
    original: Any,
    port: Any,
    inputs: Sequence[Any],
    keywords: Mapping[str, Any],
    *,
    derivative: str = "reverse",
    precision: Any = None,
    name: str = "",
    label: str = "",
) -> Compared:
    """Compare a model with its port. The rows call the first ``name``, and the second ``label``."""
    wants_gradients = choose("derivative", str(derivative), _DERIVATIVES) != Derivative.NONE
    stated = precision_named(precision) if precision else None
    if not isinstance(keywords, Mapping):
        raise UsageError(f"kwargs takes a dictionary, not {type(keywords).__name__}")
    name, given = name or type(original).__name__, Inputs.of(original, inputs, keywords)
    adapters = [*map(frameworks.adapter_named, frameworks.imported())]
    with contextlib.ExitStack() as stack:
        stack.enter_context(frozen(adapters))
        stack.enter_context(exits_refused())
        stack.enter_context(showing_status(f"xgrad.compare_models({name})"))
        is_coarse = stated is not None and (stated.half or stated is TF32)
        for adapter in adapters:
            stack.enter_context(adapter.outside_inference())
            stack.enter_context(contextlib.nullcontext() if is_coarse else adapter.without_tf32())
        own, call = _own_run(original, given)
        status("running the port")
        theirs = _port(port, call.inputs)
        dtype = coarsest([own.dtype.name, theirs.dtype.name])
        if stated and max(stated.roundoff, stated.operands) >= own.dtype.roundoff:
            dtype = stated
        program = _program(call, own, theirs.choices, dtype)
        comparison = _Comparison(program, own, theirs, dtype, call)
        outcomes = [*comparison.outcomes(wants_gradients)]
    backend = label or theirs.backend
    labels = {
        **_case(given),
        "op": name,
        "backend": backend,
        "version": theirs.version,
        "device": theirs.device.removesuffix(":0"),
        "dtype": dtype.name,
        "derivative": Derivative.REVERSE
        if wants_gradients and theirs.backward
        else Derivative.NONE,
    }
    rows = [
        replace(
            row_of(one.judgement, "", tensor=one.tensor, **labels),
            layer=one.layer.name,
            layer_type=one.layer.type,
            elements=one.elements,
            explanation=one.explanation,
        )
        for one in outcomes
    ]
    info = in_process(theirs.version, theirs.device, TF32="as you set it" if is_coarse else "off")
    return Compared(TaskRows(rows), backend, info, comparison.notes)


def _case(inputs: Inputs) -> dict[str, Any]:
    """Return the columns that say what the inputs were."""
    tensors = inputs.tensors
    shapes = " ".join(f"{name}={shape_text(x.values.shape)}" for name, x in tensors.items())
    digest = hashlib.sha256(shapes.encode())
    for x in tensors.values():
        digest.update(np.ascontiguousarray(x.values).data)
    fixed = {"example": "", "seed": 0, "family": GIVEN.name, "loss": "random", "params": ""}
    named = {"case": digest.hexdigest()[:10], "shapes": shapes}
    return {**fixed, **named, "mode": Mode.EAGER, "binding": NATIVE}


def _own_run(original: Any, inputs: Inputs) -> tuple[Port, Call]:
    """Return the original's own run, and the call that it took."""
    if not hasattr(original, "forward") and not hasattr(original, "layers"):
        raise UsageError(
            "the original must be a torch.nn.Module or a Keras model, not "
            f"{type(original).__name__}; it comes first, and the port second"
        )
    if not inputs.tensors:
        raise UsageError("there is no tensor among the inputs; pass them after the two models")
    status("running the original")
    own, call = run_watched(original, inputs, is_port=False)
    if not any(y.is_float for _, y in own.outputs):
        raise UsageError("the original returns no float tensor; compare a model that gives scores")
    return own, call


def _program(call: Call, own: Port, choices: Sequence[Array], dtype: Dtype) -> Original:
    if not (model := model_of(call.callee, "cannot use the original")):
        raise UsageError(f"xgrad cannot see the layers of a {type(call.callee).__name__}")
    try:
        program = captured(model, call, choices, closeness(dtype))
    except NotImplementedError as error:
        raise UsageError(f"xgrad cannot follow the original op by op: {error}") from error
    _require_same_outputs(program, own)
    return program


def _require_same_outputs(original: Original, own: Port) -> None:
    """Make sure that the program is the model, since every verdict rests on that."""
    steps, known = Forward(original, own.dtype), dict[Value, Array]()
    for value in steps.order:
        known[value] = steps.true_value(value, known)
    for k, value in original.outputs.items():
        true, real = known[value], own.outputs[k][1].values
        if (np.isnan(true) & ~np.isnan(real)).any():
            layer = next(one for one in steps.order if np.isnan(known[one]).any()).layer
            why = f"an op in {layer.name or 'its own code'} does not run in float64"
        elif not (own.dtype.half or original.is_rerouted) and distance(real, true) > RELATED:
            why = "its outputs differ from those of its ops in float64"
        else:
            continue
        raise UsageError(f"xgrad cannot follow the original op by op: {why}")


def _port(port: Any, inputs: Inputs) -> Port:
    if isinstance(port, (str, os.PathLike)):
        path = Path(port)
        return onnx_port(path, inputs) if path.suffix.lower() == ".onnx" else saved_port(path)
    if isinstance(port, Mapping) and not callable(port):
        return saved_port(port)
    if not callable(port):
        raise UsageError(
            "the port must be a model, a function, the path of an .onnx file or saved tensors, "
            f"not {type(port).__name__}"
        )
    found = run_watched(port, inputs)[0]
    if not found.outputs:
        raise UsageError("the port returns no tensor")
    return found


def _some(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


class _Comparison:
    """The steps of a comparison, in order. They leave ``notes`` for the user."""

    def __init__(self, original: Original, own: Port, port: Port, dtype: Dtype, call: Call) -> None:
        self._compared = functools.partial(
            ForwardComparison, original, own, dtype=dtype, training=call.inputs.training
        )
        self._forward, self._own, self._call = self._compared(port), own, call
        self.notes = [*port.notes]
        if port.channels:
            self.notes.append(f"the port got its inputs with the channels {port.channels}")

    def outcomes(self, wants_gradients: bool) -> Iterator[Outcome]:
        forward, port = self._forward, self._forward.port
        forward.run()
        found = [*forward.outcomes()]
        yield from found
        is_right = not any(one.judgement.verdict in FAILURES for one in found)
        if absent := forward.absent:
            self.notes.append(f"the port does not return the original's output {_some(absent)}")
        self.notes += [_COMPILED] if port.is_compiled and port.backward else []
        self.notes += [_DECIDES] if forward.original.has_decisions and not is_right else []
        if not forward.search.is_complete:
            self.notes.append("the search ended after these mistakes; mend them and compare again")
        # This comes before the next call, which may write into what the backward pass needs.
        backward = self._backward(is_right) if wants_gradients and port.backward else None
        usual = port.as_it_runs() if port.as_it_runs and port.is_compiled and is_right else None
        yield from forward.as_it_runs(usual) if usual else ()
        yield from self._gradients(backward, usual) if backward else ()

    def _backward(self, is_right: bool) -> BackwardComparison | None:
        causes = self._forward.causes
        are_usual = (one.is_usual or value.role is Role.STATE for value, one in causes.items())
        if not (is_right or (causes and all(are_usual))):
            self.notes.append("gradients are compared once the outputs agree")
            return None
        try:
            backward = BackwardComparison(self._forward)
        except MemoryError:
            raise
        except Exception as error:
            raise UsageError(
                f"the port's backward pass raised {describe(error)[:400]}; to compare outputs "
                'alone, pass derivative="none"'
            ) from error
        if not backward.has_any:
            self.notes.append("no gradient was compared, since the port has none")
        return backward if backward.has_any else None

    def _gradients(self, backward: BackwardComparison, usual: Port | None) -> Iterator[Outcome]:
        compiled = backward.gradients_of(usual) if usual else None
        if not (own_gradients := backward.seeded(self._compared(self._own))):
            self.notes.append("no gradient was compared, since the original has none")
            return
        backward.search.run()
        # The true gradients are the derivatives of the original's program. If it has a backward
        # pass of its own, comparing it with itself shows where.
        own = None
        if backward.is_doubtful(own_gradients) and not self._forward.original.is_rerouted:
            (itself := self._compared(watched(self._call, "the original"))).run()
            own = BackwardComparison(itself, backward)
            own.search.run()
        yield from backward.outcomes(own)
        if (names := backward.unjudged) and backward.search.is_complete:
            why = "which the port holds in another form, or does not train"
            self.notes.append(f"no gradient was compared for {_some(names)}, {why}")
        yield from backward.as_it_runs(compiled) if compiled and not backward.search.faults else ()
