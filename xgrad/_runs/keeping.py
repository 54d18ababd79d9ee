"""From a stream of outcomes to a record, and to a run folder if one is wanted."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from .._tables import frames, store
from .._tables.diagnoses import Diagnosis, diagnosed
from .._tables.manifest import Manifest
from .._tables.records import Outcome
from .._tables.run import Record

Diagnose = Callable[[Record], Iterable[Diagnosis]]


@dataclass(frozen=True)
class Destination:
    folder: Path
    overwrite: bool = False


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a stored run, whose finished rows are in its folder."""


class Keeper:
    """Stores each outcome as it arrives. ``logs`` gives what each backend printed."""

    def __init__(
        self,
        manifest: Manifest,
        destination: Destination | None,
        logs: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self._manifest, self._destination, self._logs = manifest, destination, logs
        self._started, self._exits = time.monotonic(), contextlib.ExitStack()
        self._held: list[frames.Rows] = []
        self._append: Callable[[frames.Rows], None] = self._held.append

    def __enter__(self) -> Self:
        if self._destination:
            folder = self._destination.folder
            store.claim(folder, self._manifest, self._destination.overwrite)
            self._append = self._exits.enter_context(store.journal(folder))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._destination:
            with contextlib.suppress(OSError):  # A full disk must not hide why the run stopped.
                self._exits.close()
                for label, text in self._logs().items():
                    store.keep_log(self._destination.folder, label, text)
            if isinstance(error, KeyboardInterrupt):
                raise Interrupted from None

    def add(self, outcome: Outcome) -> None:
        self._append(frames.rows_of(outcome))

    def finish(self, diagnose: Diagnose | None = None, **changes: Any) -> Record:
        """Complete the run, with some ``changes`` to its manifest."""
        folder = self._destination.folder if self._destination else None
        tables = store.read(folder).tables if folder else frames.tables_of(self._held)
        manifest = replace(self._manifest, **{"complete": True, **changes})
        if diagnose:
            results = diagnosed(tables["results"], diagnose(Record(manifest, tables)))
            tables = {**tables, "results": results}
        *earlier, last = manifest.environments
        timed = replace(last, seconds=round(time.monotonic() - self._started, 1))
        record = Record(replace(manifest, environments=[*earlier, timed]), tables)
        if folder:
            store.finish(folder, record, _page(record))
        return record


def keep(
    manifest: Manifest,
    outcomes: Iterable[Outcome],
    destination: Destination | None,
    logs: Callable[[], Mapping[str, str]] = dict,
    diagnose: Diagnose | None = None,
) -> Record:
    with Keeper(manifest, destination, logs) as keeper:
        for outcome in outcomes:
            keeper.add(outcome)
        return keeper.finish(diagnose)


def _page(record: Record) -> str:
    from .._report.page import render

    return render(record)


def publish(record: Record, destination: Destination) -> None:
    """Write a run that already has its rows as a folder of its own."""
    page = _page(record)
    store.claim(destination.folder, record.manifest, destination.overwrite)
    store.finish(destination.folder, record, page)
