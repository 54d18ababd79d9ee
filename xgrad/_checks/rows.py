"""A check's judgements as a run."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._dtypes import shape_text
from .._engine.environment import describe_environment, in_process
from .._engine.recording import record_rows
from .._engine.row_builder import result_of, statistics_of
from .._modes import NATIVE, Mode
from .._observation import Observation
from .._oracle.judgement import Judgement
from .._oracle.reference import Reference
from .._oracle.verdicts import SEVERITY
from .._results.data import RunData
from .._results.manifest import Manifest
from .._results.rows import TaskRows, Timing
from .._results.writer import Destination
from .function_under_test import FunctionUnderTest

_MOST_SHAPES = 8


@dataclass(frozen=True)
class CheckInfo:
    """What the rows and the manifest say of a check."""

    name: str
    framework: str
    dtype: str
    loss: str
    seed: int
    strict: bool
    notes: Sequence[str]


@dataclass(frozen=True)
class Judged:
    """The judgements on a reference's tensors, and the explanations of some."""

    reference: Reference
    judgements: Sequence[Judgement]
    causes: Mapping[int, str] = field(default_factory=dict)


def record(
    info: CheckInfo,
    tested: FunctionUnderTest,
    observation: Observation,
    parts: Sequence[Judged],
    destination: Destination | None,
) -> RunData:
    judgements = [one for part in parts for one in part.judgements]
    shown = {slot.name: slot.values for slot in tested.slots.values()} or tested.tensors
    shapes = [f"{name}={shape_text(tuple(x.shape))}" for name, x in shown.items()]
    digest = hashlib.sha256(repr((info.name, info.loss, shapes)).encode())
    for values in tested.inputs:
        digest.update(values.tobytes())
    more = [f"and {len(shapes) - _MOST_SHAPES} more"] if len(shapes) > _MOST_SHAPES else []
    forward, backward = observation.seconds[0]
    timing = Timing(
        op=info.name,
        case=digest.hexdigest()[:10],
        seed=info.seed,
        shapes=" ".join([*shapes[:_MOST_SHAPES], *more]),
        params="",
        backend=info.framework,
        device=tested.device.removesuffix(":0"),
        dtype=info.dtype,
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
    labels |= {"family": "given", "loss": info.loss, "version": tested.adapter.version}
    results = [
        replace(result_of(part.reference, k, one, "", **labels), explanation=part.causes.get(k, ""))
        for part in parts
        for k, one in enumerate(part.judgements)
    ]
    backends = {info.framework: in_process(tested.adapter.version, tested.device)}
    manifest = Manifest(
        environments=[describe_environment(backends, f"xgrad.check({info.name})", [info.seed])],
        deciding=[info.framework],
        functions=[info.framework],
        required=[info.framework],
        notes=["; ".join(info.notes)] if info.notes else [],
        by_tensor=True,
        strict=info.strict,
        tasks=1,
    )
    rows = TaskRows(results, (), [timing], list(statistics_of(results, judgements)))
    return record_rows(manifest, destination, [rows])
