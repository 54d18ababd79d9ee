"""From a stream of outcomes to a record, and to a run folder if one is wanted."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from .._errors import out_of_memory
from .._results import frames, layout, store
from .._results.data import RunData
from .._results.diagnoses import Diagnosis, diagnosed
from .._results.folder import Destination, RunFolder, claimed
from .._results.manifest import Manifest
from .._results.rows import TaskRows

Diagnose = Callable[[RunData], Iterable[Diagnosis]]
Settle = Callable[[RunData], RunData]

_SECONDS_BETWEEN_LOGS = 10


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a stored run, whose finished rows are in its folder."""


class Stopped(OSError):
    """Likewise, a full disk, a lack of memory or a lost cluster."""


class RunWriter:
    """Stores each outcome as it arrives. ``logs`` gives what each backend printed."""

    def __init__(
        self,
        manifest: Manifest,
        destination: Destination | None,
        logs: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self._manifest, self._destination, self._logs = manifest, destination, logs
        self._started = self._logged = time.monotonic()
        self._exits, self._count = contextlib.ExitStack(), 0
        self._held: dict[int, frames.Rows] = {}
        self._append: Callable[[int, frames.Rows], None] = self._held.__setitem__
        self._folder: RunFolder | None = None

    def __enter__(self) -> Self:
        if self._destination:
            claim = claimed(self._destination, self._manifest)
            self._folder, self._append = self._exits.enter_context(claim)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._folder:
            self._keep_logs()
            with contextlib.suppress(OSError):  # A full disk must not hide why the run stopped.
                self._exits.close()
            if isinstance(error, KeyboardInterrupt):
                raise Interrupted("interrupted") from None
            if isinstance(error, MemoryError):
                raise Stopped(f"stopped: {out_of_memory(error)}") from error
            if isinstance(error, OSError):
                raise Stopped(f"stopped: {error.strerror or error}") from error

    def _keep_logs(self) -> None:
        self._logged = time.monotonic()
        if self._folder:
            with contextlib.suppress(OSError):
                for label, text in self._logs().items():
                    self._folder.write_log(label, text)

    def add(self, outcome: TaskRows) -> None:
        self.add_rows(self._count, frames.rows_of(outcome))

    def add_rows(self, task: int, rows: frames.Rows) -> None:
        """Store the rows of the task with a number, which gives their place in the tables."""
        self._append(task, rows)
        self._count += 1
        if time.monotonic() > self._logged + _SECONDS_BETWEEN_LOGS:
            self._keep_logs()

    def finish(
        self, diagnose: Diagnose | None = None, settle: Settle | None = None, **changes: Any
    ) -> RunData:
        """Complete the run, with some ``changes`` to its manifest. ``settle`` has the last word."""
        folder = self._folder
        tables = store.read(folder.path).tables if folder else frames.tables_of(self._held.values())
        manifest = replace(self._manifest, **{"complete": True, **changes})
        if diagnose:
            results = diagnosed(tables["results"], diagnose(RunData(manifest, tables)))
            tables = {**tables, "results": results}
        *earlier, last = manifest.environments
        timed = replace(last, seconds=round(time.monotonic() - self._started, 1))
        parts = [replace(part, complete=manifest.complete) for part in manifest.parts]
        record = RunData(replace(manifest, environments=[*earlier, timed], parts=parts), tables)
        record = settle(record) if settle else record
        if folder:
            self._keep_logs()
            folder.finish(record, _reports(record))
            self._logs = dict
        return record


def keep(
    manifest: Manifest,
    outcomes: Iterable[TaskRows],
    destination: Destination | None,
    logs: Callable[[], Mapping[str, str]] = dict,
) -> RunData:
    with RunWriter(manifest, destination, logs) as writer:
        for outcome in outcomes:
            writer.add(outcome)
        return writer.finish()


def _reports(record: RunData) -> dict[str, str]:
    from .._report import junit, markdown, page

    kinds = {layout.REPORT: page, layout.JUNIT: junit, layout.SUMMARY: markdown}
    return {name: module.render(record) for name, module in kinds.items()}


def publish(record: RunData, destination: Destination) -> None:
    """Write a run that already has its rows as a folder of its own."""
    reports = _reports(record)
    with claimed(destination, record.manifest) as (folder, _):
        folder.finish(record, reports)
