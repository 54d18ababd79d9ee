"""Writing a run folder, without harming a file that its run did not write.

``run.json`` lists the run's files. A name enters that list before its file is written, and
gets the file's digest when the run ends.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from .. import _locks as locks
from .._errors import UsageError
from .._files import write_whole
from . import grades, journal, layout, store
from .data import RunData
from .layout import JOURNAL, MANIFEST
from .manifest import Inventory, Manifest, digest_of

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA = r"^([=+\-@\t\r])"
_ROWS_AT_ONCE = 10_000
# What some file systems and CI services refuse in a name, and the sign that escapes it.
_UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f\x7f"%*/:<>?\\|]')
_LONGEST_LOG_NAME = 200  # Bytes.


@dataclass(frozen=True)
class Destination:
    """The folder for a run. With ``resume``, it may hold the start of this very run."""

    folder: Path
    overwrite: bool = False
    resume: bool = False

    def check(self, *, graded: bool = False) -> None:
        """Raise UsageError unless a run may be written here."""
        folder = self.folder
        for path in (folder, *folder.parents):
            if path.exists() and not path.is_dir():
                raise UsageError(f"{path} is a file; --out takes a folder")
        ours = store.written_files(folder)
        needed = [MANIFEST, JOURNAL, *layout.final_files(graded)]
        needed += [name for name in (layout.LOGS, layout.SCRIPTS) if not (folder / name).is_dir()]
        if clashes := [k for k in needed if k not in ours and os.path.lexists(folder / k)]:
            writer = "its run did not write" if ours else "no readable run accounts for"
            raise UsageError(
                f"{folder} holds files that {writer}, and this run needs their names: "
                f"{', '.join(clashes)}. Move them, or choose another --out"
            )
        if ours and not (self.overwrite or self.resume):
            raise UsageError(
                f"{folder} already holds a run; choose another --out, or add --overwrite"
            )
        if JOURNAL in ours:
            with contextlib.suppress(FileNotFoundError), (folder / JOURNAL).open("rb") as stream:
                journal.lock(stream, folder, shared=True)


def _unused(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if not os.path.lexists(path))


def _set_aside(path: Path) -> None:
    """Rename a file of the user's whose name the run needs."""
    if os.path.lexists(path):
        path.rename(_unused(path.with_stem(f"{path.stem}-edited-{k}") for k in itertools.count(1)))


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    texts = [str(name) for name in table if pd.api.types.is_string_dtype(table[name])]
    with path.open("w", encoding="utf-8", newline="") as stream:
        for start in range(0, len(table) or 1, _ROWS_AT_ONCE):
            part = table.iloc[start : start + _ROWS_AT_ONCE]
            escaped = {k: part[k].str.replace(_FORMULA, r"'\1", regex=True) for k in texts}
            part.assign(**escaped).to_csv(stream, index=False, header=not start)


def _text(text: str) -> Callable[[Path], object]:
    return lambda path: path.write_text(text, "utf-8")


class RunWriter:
    """Writes a folder that a run has claimed. ``files`` are those of its earlier, stopped part."""

    append: journal.Append  # Adds a task's rows to the journal.

    def __init__(self, path: Path, manifest: Manifest, files: Mapping[str, str]) -> None:
        self.path, self._manifest = path, replace(manifest, complete=False)
        self._files, self._logs = {**files, JOURNAL: ""}, dict[str, str]()
        self._files.pop(MANIFEST, None)
        self._describe()

    def _describe(self, rows: Mapping[str, int] | None = None) -> None:
        text = self._manifest.to_json(Inventory(self._files, rows or {}))
        write_whole(self.path / MANIFEST, _text(text))

    def _write(self, writers: Mapping[str, Callable[[Path], object]]) -> None:
        if new := [name for name in writers if self._files.get(name) != ""]:
            for name in new:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                _set_aside(self.path / name)
            self._files |= dict.fromkeys(new, "")
            self._describe()
        for name, write in writers.items():
            write_whole(self.path / name, write)

    def write_log(self, label: str, text: str) -> None:
        """Keep what a backend printed, in a file that no other backend has."""
        if not text:
            return
        if label not in self._logs:
            stem = _UNSAFE_IN_A_NAME.sub(lambda found: quote(found[0], safe=""), label)
            stem = stem.encode(errors="replace")[:_LONGEST_LOG_NAME].decode(errors="ignore")
            stems = itertools.chain([stem], (f"{stem}.{k}" for k in itertools.count(2)))
            path = _unused(self.path / layout.LOGS / f"{one}{layout.LOG_SUFFIX}" for one in stems)
            self._logs[label] = f"{layout.LOGS}/{path.name}"
        self._write({self._logs[label]: _text(text)})

    def finish(self, record: RunData, reports: Mapping[str, str]) -> None:
        """Write the tables, the scripts and the reports, in the place of the journal."""
        results, writers = record.results, {k: _text(text) for k, text in reports.items()}
        for name, table in {**record.tables, "results": results.drop(columns="evidence")}.items():
            writers[f"{name}.parquet"] = table.to_parquet
            writers[f"{name}.csv"] = functools.partial(_write_csv, table)
        writers[layout.EVIDENCE] = results[["evidence"]].to_parquet
        if record.manifest.layers:
            sheet = grades.sheet(results, record.manifest)
            writers[layout.GRADES] = functools.partial(_write_csv, sheet)
        writers |= {
            f.script_path: _text(f.evidence.script) for f in record.findings if f.script_path
        }
        self._write(writers)
        paths = {name: self.path / name for name in self._files if name != JOURNAL}
        self._files = {
            k: digest_of(path.read_bytes()) for k, path in paths.items() if path.is_file()
        }
        self._manifest = record.manifest
        self._describe({name: len(table) for name, table in record.tables.items()})
        (self.path / JOURNAL).unlink()


def _remove_run(folder: Path, graded: bool) -> None:
    """Delete the files of a folder's run that are still as it wrote them."""
    for name, digest in store.written_files(folder).items():
        path = folder / name
        if name != MANIFEST and path.is_file() and digest in ("", digest_of(path.read_bytes())):
            path.unlink()
    for name in layout.final_files(graded):
        _set_aside(folder / name)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Let one run at a time look at a folder and take it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        locks.take(descriptor, wait=True)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def claimed(destination: Destination, manifest: Manifest) -> Iterator[RunWriter]:
    """Hold a folder for a run, for as long as it is written."""
    path, graded = destination.folder, bool(manifest.layers)
    destination.check(graded=graded)
    with contextlib.ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            with _locked(path):
                destination.check(graded=graded)
                if not destination.resume:
                    _remove_run(path, graded)
                kept = store.written_files(path) if destination.resume else {}
                writer = RunWriter(path, manifest, kept)
                writer.append = stack.enter_context(journal.appending(path))
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from None
        yield writer
