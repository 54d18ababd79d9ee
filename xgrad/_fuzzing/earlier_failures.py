"""Earlier failures, kept in the user's cache so that the next search starts with them."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._diagnosis.variations import choice_of
from .._dtypes import TASK_DTYPES
from .._engine.selection import Selection
from .._engine.task import Task
from .._errors import UsageError
from .._modes import Derivative, Mode
from .._specs.families import FAMILIES
from .._specs.losses import LOSSES
from .._specs.space import Choice, Space
from .._workers.environments import cache

_MOST_PER_OP = 32
_OF_THE_CASE = ("family", "loss", "everywhere", "strength")


def _files(op: str) -> tuple[Path, list[Path]]:
    """Return an op's folder, and its failures from the newest on."""
    folder = cache() / "failures" / re.sub(r"\W", "-", op)
    with contextlib.suppress(OSError):
        return folder, sorted(folder.glob("*.json"), key=lambda path: -path.stat().st_mtime)
    return folder, []


def remember(task: Task) -> None:
    case, choice = task.case, choice_of(task.case)
    content = {
        **vars(choice),
        "absent": sorted(choice.absent),
        **{name: getattr(case, name) for name in _OF_THE_CASE},
        **{"dtype": task.dtype.name, "seed": task.seed, "derivative": task.derivative},
        "mode": task.modes[0],
        "variant": case.spec.variant,
    }
    folder, files = _files(task.op)
    # A cache that cannot be written, or a parameter that JSON lacks, costs only the replay.
    with contextlib.suppress(OSError, TypeError):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{case.id}-{task.dtype.name}.json").write_text(json.dumps(content))
        for path in files[_MOST_PER_OP:]:
            path.unlink()


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}


def _task(space: Space, data: dict[str, Any]) -> Task:
    if data.get("variant", 0) != space.spec.variant:
        raise KeyError("variant")
    params, sizes = _tuples(data["params"]), _tuples(data["sizes"])
    choice = Choice(data["form"], params, sizes, frozenset(data["absent"]))
    case = replace(space.traced(choice, declared=False)[0], **{k: data[k] for k in _OF_THE_CASE})
    if case.family not in FAMILIES or case.loss not in LOSSES:
        raise KeyError(case.family)
    way = Derivative(data["derivative"]), (Mode(data["mode"]),)
    return Task(case, TASK_DTYPES[data["dtype"]], int(data["seed"]), *way)


def recalled(space: Space, selection: Selection) -> Iterator[Task]:
    """Yield the earlier failures that lie within what is asked for now."""
    for path in _files(space.spec.name)[1] if not space.pins.arrays else ():
        try:
            task = _task(space, json.loads(path.read_text()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, UsageError):
            continue  # It was cut short, or the spec has changed.
        limits = (
            (task.dtype, selection.dtypes),
            (task.derivative, selection.derivatives),
            (task.modes[0], selection.modes),
            (task.case.family, selection.families),
            (task.case.loss, selection.losses),
        )
        if all(value in allowed for value, allowed in limits if allowed):
            yield task
