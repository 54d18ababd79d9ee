"""The steps of every run, in order: run, diagnose, compare with the past, render, finish."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from .._errors import out_of_memory
from .._results import changes, frames, layout, store
from .._results.baseline import Baseline
from .._results.data import RunData
from .._results.diagnoses import Diagnosis, diagnosed
from .._results.journal import Append
from .._results.manifest import Manifest
from .._results.rows import TaskRows
from .._results.writer import Destination, RunWriter, claimed

# What each backend has printed so far, by its label.
Logs = Callable[[], Mapping[str, str]]

_SECONDS_BETWEEN_LOGS = 10


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a stored run, whose finished rows are in its folder."""


class Stopped(OSError):
    """Likewise, a full disk, a lack of memory or a lost cluster."""


def record_run(
    manifest: Manifest,
    destination: Destination | None,
    run: Callable[[Append], Manifest],
    *,
    logs: Logs = dict,
    diagnose: Callable[[RunData], Iterable[Diagnosis]] = lambda _: (),
    baseline: Baseline | None = None,
    against: Path | None = None,
) -> RunData:
    """Carry a run out, and store it if it has a destination.

    ``run`` appends each task's rows, and returns the manifest as it stands at the end.
    """
    started, held = time.monotonic(), dict[int, frames.Rows]()
    with contextlib.ExitStack() as stack:
        writer = stack.enter_context(claimed(destination, manifest)) if destination else None
        with (
            _storing(writer, logs) if writer else contextlib.nullcontext(held.__setitem__) as append
        ):
            manifest = run(append)
            tables = store.read(writer.path).tables if writer else frames.tables_of(held.values())
            if diagnoses := list(diagnose(RunData(manifest, tables))):
                tables = {**tables, "results": diagnosed(tables["results"], diagnoses)}
            record = RunData(_timed(manifest, time.monotonic() - started), tables)
            record = baseline.with_changes_since(record) if baseline else record
            record = changes.after(record, store.read(against)) if against else record
            if writer:
                _write_logs(writer, logs)
                writer.finish(record, _reports(record))
    return record


def record_rows(
    manifest: Manifest,
    destination: Destination | None,
    tasks: Iterable[TaskRows],
    logs: Logs = dict,
) -> RunData:
    """Record a run that needs no diagnosis and has no baseline."""

    def run(append: Append) -> Manifest:
        for number, rows in enumerate(tasks):
            append(number, frames.rows_of(rows))
        return replace(manifest, complete=True)

    return record_run(manifest, destination, run, logs=logs)


def publish(record: RunData, destination: Destination) -> None:
    """Write a run that already has its rows as a folder of its own."""
    reports = _reports(record)
    with claimed(destination, record.manifest) as writer:
        writer.finish(record, reports)


@contextlib.contextmanager
def _storing(writer: RunWriter, logs: Logs) -> Iterator[Append]:
    """Yield a function that appends rows, and writes the logs now and then and at a stop."""
    logged = time.monotonic()

    def append(task: int, rows: frames.Rows) -> None:
        nonlocal logged
        writer.append(task, rows)
        if time.monotonic() > logged + _SECONDS_BETWEEN_LOGS:
            _write_logs(writer, logs)
            logged = time.monotonic()

    try:
        yield append
    except BaseException as error:
        _write_logs(writer, logs)
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted("interrupted") from None
        if isinstance(error, MemoryError):
            raise Stopped(f"stopped: {out_of_memory(error)}") from error
        if isinstance(error, OSError):
            raise Stopped(f"stopped: {error.strerror or error}") from error
        raise


def _write_logs(writer: RunWriter, logs: Logs) -> None:
    with contextlib.suppress(OSError):  # A full disk must not hide why the run stopped.
        for label, text in logs().items():
            writer.write_log(label, text)


def _timed(manifest: Manifest, seconds: float) -> Manifest:
    *earlier, last = manifest.environments
    parts = [replace(part, complete=manifest.complete) for part in manifest.parts]
    environments = [*earlier, replace(last, seconds=round(seconds, 1))]
    return replace(manifest, environments=environments, parts=parts)


def _reports(record: RunData) -> dict[str, str]:
    from .._report import junit, markdown, page

    kinds = {layout.REPORT: page, layout.JUNIT: junit, layout.SUMMARY: markdown}
    return {name: module.render(record) for name, module in kinds.items()}
