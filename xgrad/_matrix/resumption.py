"""Resuming a stopped run, if nothing has changed that affects its rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._engine.task import Task
from .._errors import UsageError
from .._results import frames
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.manifest import CPU, Manifest
from .._workers import discovery
from .configuration import Matrix, fingerprint
from .plan import MatrixTask, Shard


@dataclass(frozen=True)
class Settings:
    """A configuration spelt out, so that its comments, layout and aliases do not count.

    ``files`` are the keys of ``values`` that hold fingerprints. ``shared`` is what the shards
    of one matrix must have in common, beyond their plan and their backends' versions.
    """

    values: Mapping[str, Any]
    files: Collection[str]
    shared: Mapping[str, str]


def _backend(text: str) -> str:
    if discovery.names_interpreter(text):
        return text
    return "@".join(filter(None, discovery.parse(text)))


def settings_of(matrix: Matrix, shard: Shard, baseline: Baseline | None) -> Settings:
    first, values = matrix.top, dict[str, Any]()
    shared: dict[str, Any] = {"timeout": first.timeout, "strict": first.strict}
    if first.in_place:
        shared["in_place"] = [*first.in_place]
    if first.refuses:
        shared["refuses"] = [*first.refusals()]
    for number, block in enumerate(matrix.blocks):
        chosen = block.selection()
        axes = {
            "ops": [spec.name for spec in chosen.specs],
            "devices": block.places(),
            "dtypes": [dtype.name for dtype in chosen.dtypes],
            "modes": [*map(str, chosen.modes)],
            "derivatives": [*map(str, chosen.derivatives)],
            "families": [*chosen.families],
            "seed": [*chosen.seeds],
        }
        suffix = f" in include {number}" if number else ""
        values |= {name + suffix: value for name, value in axes.items()}
        impls = block.implementations()
        shared["impls" + suffix] = [f"{one.label}={one.path.name}:{one.name}" for one in impls]
    for model in matrix.models:
        sources = (f"{one.path.name}:{one.name}" for one in (model.original, model.port))
        words = [*sources, model.inputs.name, model.derivative, model.precision]
        shared[f"the model {model.name}"] = " ".join(word.rstrip(":") for word in words if word)
    files: dict[str, list[str]] = {}  # By name, since machines may keep them in other folders.
    for path in (*matrix.files, *([baseline.path] if baseline else [])):
        files.setdefault(f"the file {path.name}", []).append(fingerprint(path))
    shared |= {name: " ".join(fingerprints) for name, fingerprints in files.items()}
    backends = [*map(_backend, first.backend_names())]
    values |= {"backends": backends, "tf32": first.tf32, "shard": str(shard), **shared}
    return Settings(values, files.keys(), {name: str(value) for name, value in shared.items()})


def _difference(name: str, then: Any, now: Any) -> str:
    if isinstance(then, list) and isinstance(now, list) and set(then) != set(now):
        gained, lost = ([str(v) for v in a if v not in b] for a, b in ((now, then), (then, now)))
        words = [
            f"{verb} {', '.join(v[:5])}" for verb, v in (("gained", gained), ("lost", lost)) if v
        ]
        return f"{name} {' and '.join(words)}"
    then, now = ("absent" if value is None else value for value in (then, now))
    return f"{name} was {then} and is {now}"


def _refuse_changes(
    then: Mapping[str, Any], now: Mapping[str, Any], folder: Path, files: Collection[str] = ()
) -> None:
    if reasons := [
        f"{name} has changed" if name in files else _difference(name, then.get(name), now.get(name))
        for name in {**then, **now}
        if then.get(name) != now.get(name)
    ]:
        raise UsageError(
            f"cannot resume {folder}: {'; '.join(reasons)}. "
            "Undo that, or start afresh with --overwrite or another --out"
        )


def check_settings(stopped: Manifest, settings: Settings, folder: Path) -> None:
    if not stopped.settings:
        raise UsageError(f"cannot resume {folder}: xgrad matrix did not write it")
    _refuse_changes(stopped.settings, settings.values, folder, settings.files)


def continued(stopped: Manifest, fresh: Manifest, folder: Path) -> Manifest:
    """Return the manifest of the whole run. It may be resumed on another machine."""
    then, now = (
        {k: v for k, v in one.versions.items() if k not in (CPU, "Python")}
        for one in (stopped, fresh)
    )
    _refuse_changes(then, now, folder)
    then, now = ({"the digest of the cases": one.parts[0].plan} for one in (stopped, fresh))
    _refuse_changes(then, now, folder)
    return replace(fresh, environments=[*stopped.environments, *fresh.environments])


def finished(stopped: RunData, tasks: Sequence[MatrixTask]) -> frozenset[int]:
    """Return the numbers of the tasks whose rows a stopped run already has."""
    keys = set(stopped.results[frames.TASK].drop_duplicates().itertuples(index=False, name=None))
    ops = {key[0] for key in keys}  # No op has a model's name.
    return frozenset(
        number
        for number, task in enumerate(tasks)
        if (task.key in keys if isinstance(task, Task) else task.name in ops)
    )
