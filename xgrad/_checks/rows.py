"""A check's judgements as a run."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._dtypes import Array, shape_text
from .._engine.environment import describe_environment, in_process
from .._engine.recording import record_rows
from .._engine.row_builder import result_of, statistics_of
from .._modes import NATIVE, Mode
from .._observation import Observation
from .._oracle.judgement import Judgement
from .._oracle.reference import Reference
from .._oracle.verdicts import SEVERITY
from .._results.data import RunData
from .._results.manifest import Manifest, Requirement
from .._results.rows import TaskRows, Timing
from .._results.writer import Destination
from .._specs.families import GIVEN, Family
from .function_under_test import FunctionUnderTest

_MOST_SHAPES = 8


@dataclass(frozen=True)
class CheckInfo:
    """What the rows and the manifest say of a check."""

    name: str
    framework: str
    version: str
    loss: str
    seed: int
    strict: bool
    settings: Mapping[str, str]


@dataclass(frozen=True)
class Judged:
    """The judgements on a reference's tensors, and the explanations of some."""

    reference: Reference
    judgements: Sequence[Judgement]
    causes: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class JudgedCall:
    """The judgements on one set of inputs, and the dtype that their rows give."""

    family: Family
    inputs: Sequence[Array]
    dtype: str
    observation: Observation
    parts: Sequence[Judged]


def rows_of(
    info: CheckInfo, tested: FunctionUnderTest, call: JudgedCall, laid_out: Sequence[str] = ()
) -> TaskRows:
    """``laid_out`` names the fixed tensors that had the layout of the call's family."""
    parts, loss = call.parts, call.family.loss or info.loss
    judgements = [one for part in parts for one in part.judgements]
    names = [slot.name for slot in tested.slots.values()]
    shown = dict(zip(names, call.inputs, strict=True)) or tested.tensors
    shapes = [f"{name}={shape_text(tuple(x.shape))}" for name, x in shown.items()]
    digest = hashlib.sha256(repr((info.name, loss, shapes)).encode())
    digest.update("".join(f"{call.family.name}{name}" for name in laid_out).encode())
    for values in call.inputs:
        digest.update(np.ascontiguousarray(values).data)
        digest.update(
            b"" if call.family is GIVEN else f"{call.family.name}{values.strides}".encode()
        )
    more = [f"and {len(shapes) - _MOST_SHAPES} more"] if len(shapes) > _MOST_SHAPES else []
    forward, backward = next(iter(call.observation.seconds), (np.nan, np.nan))
    timing = Timing(
        op=info.name,
        case=digest.hexdigest()[:10],
        seed=info.seed,
        shapes=" ".join([*shapes[:_MOST_SHAPES], *more]),
        params="",
        backend=info.framework,
        device=tested.device.removesuffix(":0"),
        dtype=call.dtype,
        mode=Mode.EAGER,
        derivative=parts[0].reference.problem.derivative,
        binding=NATIVE,
        verdict=max((one.verdict for one in judgements), key=SEVERITY.__getitem__),
        forward=forward,
        backward=backward,
        first=float(np.nansum([forward, backward])),
        repeats=0,
    )
    shared = "op case example seed shapes params backend device dtype mode derivative binding"
    labels = {name: getattr(timing, name) for name in shared.split()}
    labels |= {"family": call.family.name, "loss": loss, "version": info.version}
    results = [
        replace(result_of(part.reference, k, one, "", **labels), explanation=part.causes.get(k, ""))
        for part in parts
        for k, one in enumerate(part.judgements)
    ]
    return TaskRows(results, (), [timing], list(statistics_of(results, judgements)))


def record(
    info: CheckInfo,
    device: str,
    tasks: Sequence[TaskRows],
    families: Sequence[str],
    notes: Sequence[str],
    destination: Destination | None,
) -> RunData:
    """Make a run of a check's rows. The ``families`` were named, and so must be judged."""
    backends = {info.framework: in_process(info.version, device, **info.settings)}
    required = [Requirement(functions=[info.framework], values={"family": [*families]})]
    manifest = Manifest(
        environments=[describe_environment(backends, f"xgrad.check({info.name})", [info.seed])],
        deciding=[info.framework],
        functions=[info.framework],
        required=[info.framework],
        requirements=required if families else [],
        notes=["; ".join(notes)] if notes else [],
        by_tensor=True,
        strict=info.strict,
        tasks=len(tasks),
    )
    return record_rows(manifest, destination, tasks)
