"""Run folders. A finished run has its tables in the place of its journal."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import secrets
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import pandas as pd

from .._errors import UsageError, describe
from .._files import write_whole
from . import frames, grades, manifest
from .findings import SCRIPTS
from .journal import JOURNAL, entries, lock
from .manifest import Manifest
from .run import Record

MANIFEST, REPORT, LOGS = "run.json", "report.html", "logs"
_EVIDENCE, _LOG = "evidence.parquet", ".worker.log"
GRADES, JUNIT, SUMMARY = "grades.csv", "junit.xml", "summary.md"
_TABLES = [f"{name}.{kind}" for name in frames.COLUMNS for kind in ("csv", "parquet")]
_OURS = (MANIFEST, JOURNAL, REPORT, GRADES, JUNIT, SUMMARY, _EVIDENCE, *_TABLES)
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA = r"^([=+\-@\t\r])"
_ROWS_AT_ONCE = 10_000
# Even at four bytes a character, a default folder's name stays within 255.
_LONGEST_STEM = 56


def default_folder(title: str) -> Path:
    """Return a name in ``reports`` that no other run has, even one of the same second."""
    return Path("reports", f"{_stem(title)}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")


def stopped_folder(title: str) -> Path | None:
    """Return the last run that got a default folder under this title, unless it finished."""
    manifests = Path("reports").glob(f"{_stem(title)}-{'[0-9]' * 8}-*/{MANIFEST}")
    latest = max(manifests, key=lambda path: path.stat().st_mtime_ns, default=None)
    return latest.parent if latest and (latest.parent / JOURNAL).exists() else None


def _stem(title: str) -> str:
    return re.sub(r"\W+", "-", title)[:_LONGEST_STEM]


def check_free(folder: Path, overwrite: bool) -> None:
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file; --out takes a folder")
    if not overwrite and (taken := [name for name in _OURS if (folder / name).exists()]):
        what = "a run" if MANIFEST in taken else taken[0]
        raise UsageError(f"{folder} already holds {what}; choose another --out, or add --overwrite")
    with contextlib.suppress(FileNotFoundError), (folder / JOURNAL).open("rb") as stream:
        lock(stream, folder, shared=True)


def is_stillborn(folder: Path) -> bool:
    """Say whether a run took the folder, and was stopped before it had said what it is."""
    return [name for name in _OURS if (folder / name).exists()] == [JOURNAL]


def _scripts(folder: Path) -> list[Path]:
    """Return the scripts that a folder's run wrote, unless they have been edited since."""
    if not (folder / SCRIPTS).is_dir():
        return []
    try:
        written = {folder / f.script_path: f.evidence.script for f in read(folder).findings}
    except UsageError:
        return []
    return [k for k, text in written.items() if k.is_file() and k.read_bytes() == text.encode()]


def claim(folder: Path, content: Manifest, overwrite: bool) -> None:
    """Make a folder this run's. Of an earlier run, only xgrad's own files are removed."""
    check_free(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if overwrite:
            logs = folder.glob(f"{LOGS}/*{_LOG}")
            for path in [*_scripts(folder), *(folder / name for name in _OURS), *logs]:
                path.unlink(missing_ok=True)
        (folder / JOURNAL).touch(exist_ok=False)  # Of two runs that race, one fails here.
        write_manifest(folder, content)
    except FileExistsError:
        raise UsageError(f"another run has just taken {folder}") from None
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None


def write_manifest(folder: Path, content: Manifest) -> None:
    write_whole(folder / MANIFEST, lambda path: path.write_text(content.to_json()))


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    texts = [str(name) for name in table if pd.api.types.is_string_dtype(table[name])]
    with path.open("w", encoding="utf-8", newline="") as stream:
        for start in range(0, len(table) or 1, _ROWS_AT_ONCE):
            part = table.iloc[start : start + _ROWS_AT_ONCE]
            escaped = {k: part[k].str.replace(_FORMULA, r"'\1", regex=True) for k in texts}
            part.assign(**escaped).to_csv(stream, index=False, header=not start)


def _write_script(path: Path, text: str) -> None:
    """An edited script of that name is moved aside."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.read_bytes() != text.encode():
        names = (path.with_stem(f"{path.stem}-edited-{k}") for k in itertools.count(1))
        path.rename(next(name for name in names if not name.exists()))
    path.write_text(text, "utf-8")


def finish(folder: Path, record: Record, reports: Mapping[str, str]) -> None:
    """Write the tables and the reports. A run that can be resumed keeps its journal."""
    results = record.tables["results"]
    public = {**record.tables, "results": results.drop(columns="evidence")}
    for name, table in public.items():
        write_whole(folder / f"{name}.parquet", table.to_parquet)
        write_whole(folder / f"{name}.csv", functools.partial(_write_csv, table))
    if record.manifest.layers:
        sheet = grades.sheet(results, record.manifest)
        write_whole(folder / GRADES, functools.partial(_write_csv, sheet))
    for finding in record.findings:
        if finding.script_path:
            _write_script(folder / finding.script_path, finding.evidence.script)
    write_whole(folder / _EVIDENCE, results[["evidence"]].to_parquet)
    for name, text in reports.items():
        write_whole(folder / name, functools.partial(Path.write_text, data=text, encoding="utf-8"))
    write_manifest(folder, record.manifest)
    resumable = record.manifest.settings and (folder / JOURNAL).stat().st_size
    if record.manifest.complete or not resumable:
        (folder / JOURNAL).unlink()


def keep_log(folder: Path, label: str, text: str) -> None:
    if text:
        (folder / LOGS).mkdir(exist_ok=True)
        name = re.sub(r"[^\w@.]+", "-", label)
        (folder / LOGS / f"{name}{_LOG}").write_text(text, "utf-8")


def _tables(folder: Path, complete: bool) -> frames.Tables:
    if not complete:
        with contextlib.suppress(FileNotFoundError), (folder / JOURNAL).open("rb") as stream:
            return frames.tables_of(entries(stream))
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in frames.COLUMNS}
    tables["results"]["evidence"] = pd.read_parquet(folder / _EVIDENCE)["evidence"]
    return {name: frames.typed(name, table) for name, table in tables.items()}


def read(folder: Path) -> Record:
    """Open a run, whether it is finished, under way or was killed."""
    if not (folder / MANIFEST).is_file():
        inside = sorted(path.parent for path in folder.glob(f"*/{MANIFEST}"))
        hint = f"; did you mean {inside[-1]}?" if inside else ""
        raise UsageError(f"{folder} is not a run folder: it has no {MANIFEST}{hint}")
    try:
        content = manifest.parse((folder / MANIFEST).read_text("utf-8-sig"))
        return Record(content, _tables(folder, content.complete))
    except UsageError as error:
        raise UsageError(f"cannot open the run in {folder}: {error}") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"the run in {folder} is damaged: {describe(error)}") from None
