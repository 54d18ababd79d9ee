"""Going on with a stopped run, if nothing has changed that bears on its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._compare.local_runner import BackendStatus
from .._engine.task import Task
from .._errors import UsageError
from .._results import frames
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.manifest import CPU, Manifest
from .._workers import discovery
from .configuration import Matrix, fingerprint
from .plan import Shard

_SHARED = ("impls", "timeout", "strict", "the file")


def _backend(text: str) -> str:
    if discovery.names_interpreter(text):
        return text
    return "@".join(filter(None, discovery.parse(text)))


def settings_of(matrix: Matrix, shard: Shard, baseline: Baseline | None) -> dict[str, Any]:
    """Spell a configuration out, so that its comments, layout and aliases do not count."""
    first, settings = matrix.blocks[0], dict[str, Any]()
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
            "impls": [f"{one.label}={one.path.name}:{one.name}" for one in block.implementations()],
        }
        settings |= {f"{k} in include {number}" if number else k: v for k, v in axes.items()}
    files: dict[str, list[str]] = {}  # By name, since machines may keep them in other folders.
    for path in (*matrix.files, *([baseline.path] if baseline else [])):
        files.setdefault(path.name, []).append(fingerprint(path))
    return {
        **settings,
        "backends": [*map(_backend, first.backend_names())],
        "timeout": first.timeout,
        "tf32": first.tf32,
        "strict": first.strict,
        "shard": str(shard),
        **{f"the file {name}": " ".join(prints) for name, prints in files.items()},
    }


def setup_of(settings: Mapping[str, Any], status: BackendStatus) -> dict[str, str]:
    """Return what the shards of one matrix must have in common, beyond their plan."""
    shared = {k: str(v) for k, v in settings.items() if k.startswith(_SHARED)}
    return shared | status.releases


def _difference(name: str, then: Any, now: Any) -> str:
    if name.startswith("the file"):
        return f"{name} has changed"
    if isinstance(then, list) and isinstance(now, list) and set(then) != set(now):
        gained, lost = ([str(v) for v in a if v not in b] for a, b in ((now, then), (then, now)))
        words = [
            f"{verb} {', '.join(v[:5])}" for verb, v in (("gained", gained), ("lost", lost)) if v
        ]
        return f"{name} {' and '.join(words)}"
    return (
        f"{name} was {'absent' if then is None else then} and is {'absent' if now is None else now}"
    )


def _refuse_any(then: Mapping[str, Any], now: Mapping[str, Any], folder: Path) -> None:
    names = [name for name in {**then, **now} if then.get(name) != now.get(name)]
    if reasons := [_difference(name, then.get(name), now.get(name)) for name in names]:
        raise UsageError(
            f"cannot resume {folder}: {'; '.join(reasons)}. "
            "Undo that, or start afresh with --overwrite or another --out"
        )


def check_settings(stopped: Manifest, settings: Mapping[str, Any], folder: Path) -> None:
    if not stopped.settings:
        raise UsageError(f"cannot resume {folder}: xgrad matrix did not write it")
    _refuse_any(stopped.settings, settings, folder)


def continued(stopped: Manifest, fresh: Manifest, folder: Path) -> Manifest:
    """Return the manifest of the whole run. It may go on on another machine."""
    then, now = (
        {k: v for k, v in one.versions.items() if k not in (CPU, "Python")}
        for one in (stopped, fresh)
    )
    _refuse_any(then, now, folder)
    then, now = ({"the digest of the cases": one.parts[0].plan} for one in (stopped, fresh))
    _refuse_any(then, now, folder)
    return replace(fresh, environments=[*stopped.environments, *fresh.environments])


def finished(stopped: RunData, tasks: Sequence[Task]) -> frozenset[int]:
    keys = set(stopped.results[frames.TASK].drop_duplicates().itertuples(index=False, name=None))
    return frozenset(number for number, task in enumerate(tasks) if task.key in keys)
