"""A check's judgements as a run."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._dtypes import shape_text
from .._engine.environment import describe_environment, in_process
from .._engine.evidence import evidence
from .._engine.row_builder import figures, statistics_of
from .._engine.run_writer import keep
from .._oracle.judge import Judgement
from .._oracle.verdicts import FAILURES, SEVERITY, WARNINGS
from .._results.data import RunData
from .._results.folder import Destination
from .._results.manifest import Manifest
from .._results.rows import Result, TaskRows, Timing
from .situation import Situation

_MOST_SHAPES = 8


@dataclass(frozen=True)
class CheckInfo:
    name: str
    framework: str
    loss: str
    seed: int
    strict: bool
    note: str


def record(
    heading: CheckInfo,
    situation: Situation,
    judgements: Sequence[Judgement],
    causes: Mapping[int, str],
    destination: Destination | None,
) -> RunData:
    specimen, observed = situation.specimen, situation.observed
    version = specimen.adapter.version
    shown = {slot.name: slot.values for slot in specimen.slots.values()} or specimen.tensors
    shapes = [f"{name}={shape_text(tuple(x.shape))}" for name, x in shown.items()]
    digest = hashlib.sha256(repr((heading.name, heading.loss, shapes)).encode())
    for values in specimen.inputs:
        digest.update(values.tobytes())
    more = [f"and {len(shapes) - _MOST_SHAPES} more"] * (len(shapes) > _MOST_SHAPES)
    shared = {
        "op": heading.name,
        "case": digest.hexdigest()[:10],
        "shapes": " ".join([*shapes[:_MOST_SHAPES], *more]),
        "params": "",
        "backend": heading.framework,
        "device": specimen.device.removesuffix(":0"),
        "dtype": situation.dtype.name,
        "mode": "eager",
        "derivative": specimen.derivative,
        "binding": "native",
    }
    results = [
        Result(
            **shared,  # type: ignore[arg-type]
            seed=heading.seed,
            example="",
            family="given",
            loss=heading.loss,
            version=version,
            tensor=tensor,
            **figures(one),
            explanation=causes.get(k, ""),
            evidence=evidence(one.comparison, "") if one.verdict in FAILURES | WARNINGS else None,
        )
        for k, (tensor, one) in enumerate(zip(situation.names, judgements, strict=True))
    ]
    forward, backward = observed.seconds
    timing = Timing(
        **shared,  # type: ignore[arg-type]
        seed=heading.seed,
        verdict=max((one.verdict for one in judgements), key=SEVERITY.__getitem__),
        forward=forward,
        backward=backward,
        first=float(np.nansum(observed.seconds)),
        repeats=0,
    )
    backends = {heading.framework: in_process(version, specimen.device)}
    manifest = Manifest(
        environments=[
            describe_environment(backends, f"xgrad.check({heading.name})", [heading.seed])
        ],
        deciding=[heading.framework],
        functions=[heading.framework],
        required=[heading.framework],
        notes=[heading.note] * bool(heading.note),
        by_tensor=True,
        strict=heading.strict,
        tasks=1,
    )
    statistics = list(statistics_of(results, judgements))
    return keep(manifest, [TaskRows(results, (), [timing], statistics)], destination)
