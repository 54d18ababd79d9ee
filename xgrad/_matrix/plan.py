"""A matrix's tasks, and their division into shards."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from .._engine.task import Task, TaskKey
from .._errors import UsageError
from .._models.from_files import ModelFiles
from .._modes import Mode
from .._results.data import count
from .configuration import Matrix

# A task in each mode takes about as long as this many eager ones.
_COSTS = {Mode.EAGER: 1, Mode.COMPILED: 25, Mode.VMAP: 5}
# Likewise for a small model, which starts a process and imports its frameworks.
_MODEL_COST = 1000

MatrixTask: TypeAlias = Task | ModelFiles


@dataclass(frozen=True)
class Shard:
    """One of several parts of a matrix, counted from 1."""

    number: int = 1
    of: int = 1

    @staticmethod
    def parse(text: str) -> Shard:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"cannot read --shard {text!r}: write I/N, from 1/N to N/N")
        return Shard(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def share(self, tasks: Sequence[MatrixTask]) -> list[MatrixTask]:
        """Return this shard's tasks. Each setting, the costliest first, goes to the lightest."""
        costs = Counter[tuple[str, ...]]()
        for task in tasks:
            costs[_setting(task)] += _cost(task)
        if self.of > len(costs):
            raise UsageError(
                f"this matrix makes at most {count(len(costs), 'shard')}, not {self.of}"
            )
        loads, ours = [0] * self.of, set()
        for setting, cost in costs.most_common():
            loads[lightest := loads.index(min(loads))] += cost
            if lightest == self.number - 1:
                ours.add(setting)
        return [task for task in tasks if _setting(task) in ours]


def _setting(task: MatrixTask) -> tuple[str, ...]:
    return task.setting if isinstance(task, Task) else (task.name,)


def _cost(task: MatrixTask) -> int:
    if isinstance(task, ModelFiles):
        return _MODEL_COST
    return sum(_COSTS[mode] for mode in task.modes)


def by_kind(tasks: Sequence[MatrixTask]) -> tuple[dict[int, Task], dict[int, ModelFiles]]:
    """Return the tasks of ops and the models, each under its number."""
    return (
        {k: task for k, task in enumerate(tasks) if isinstance(task, Task)},
        {k: task for k, task in enumerate(tasks) if isinstance(task, ModelFiles)},
    )


def tasks_of(matrix: Matrix) -> list[MatrixTask]:
    """Return the tasks op by op, and then the models.

    A task that is in several blocks gets their modes and devices. A user's function runs only in
    the modes and on the devices of its own blocks.
    """
    by_op: dict[str, dict[TaskKey, Task]] = defaultdict(dict)
    for block in matrix.blocks:
        devices, labels = tuple(block.places()), [one.label for one in block.implementations()]
        for task in block.selection().tasks():
            known = by_op[task.op].get(task.key, task)
            functions = frozenset(itertools.product(labels, devices, task.modes))
            by_op[task.op][task.key] = replace(
                known,
                modes=tuple(mode for mode in Mode if mode in (*known.modes, *task.modes)),
                devices=tuple(dict.fromkeys((*known.devices, *devices))),
                repeats=max(known.repeats, task.repeats),
                functions=functions.union(known.functions or ()),
            )
    return [*(task for tasks in by_op.values() for task in tasks.values()), *matrix.models]


def outline(tasks: Sequence[MatrixTask], backends: str) -> str:
    """Describe a plan. A task is a model, or an op's case in one dtype, seed and derivative."""
    of_ops, models = by_kind(tasks)
    parts = [_outline_of_ops([*of_ops.values()], backends)] if of_ops else []
    return "\n\n".join([*parts, *([_outline_of_models([*models.values()])] if models else [])])


def _outline_of_models(models: Sequence[ModelFiles]) -> str:
    rows = [["model", "original", "port", "inputs", "derivative", "precision"]]
    for one in models:
        cells = one.name, one.original, one.port, one.inputs, one.derivative, one.precision
        rows.append([*map(str, cells)])
    return _table(rows, f"{count(len(models), 'model')}, each a task in a process of its own.")


def _outline_of_ops(tasks: Sequence[Task], backends: str) -> str:
    by_op = defaultdict(list)
    for task in tasks:
        by_op[task.op].append(task)
    rows = [["op", "cases", "tasks", "devices", "dtypes", "modes", "derivatives", "seeds"]]
    for op, its in by_op.items():
        axes = (
            (device for task in its for device in task.devices),
            (task.dtype.name for task in its),
            (mode for task in its for mode in task.modes),
            (task.derivative for task in its),
            (str(task.seed) for task in its),
        )
        sizes = len({task.case.id for task in its}), len(its)
        rows.append([op, *(f"{n:,}" for n in sizes), *(",".join(dict.fromkeys(a)) for a in axes)])
    total = f"{count(len(tasks), 'task')} in {count(len(by_op), 'op')}, each on {backends}."
    return _table(rows, total)


def _table(rows: Sequence[Sequence[str]], total: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", total])
