"""Run folders.

While a run is under way, each task's rows are appended to a journal as one line. A
finished run has its tables in the journal's place.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

import pandas as pd

from .._errors import UsageError, describe
from . import frames, grades, manifest
from .findings import SCRIPTS
from .manifest import Manifest
from .run import Record

MANIFEST, JOURNAL, REPORT, LOGS = "run.json", "journal.jsonl", "report.html", "logs"
_EVIDENCE, _LOG = "evidence.parquet", ".worker.log"
GRADES = "grades.csv"
_TABLES = [f"{name}.{kind}" for name in frames.COLUMNS for kind in ("csv", "parquet")]
_OURS = (MANIFEST, JOURNAL, REPORT, GRADES, _EVIDENCE, *_TABLES)
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA = r"^([=+\-@\t\r])"


def default_folder(title: str) -> Path:
    """Return a name in ``reports`` that no other run has, even one of the same second."""
    stem = re.sub(r"\W+", "-", title)
    return Path("reports", f"{stem}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")


def check_free(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; --out takes a folder")
    if not overwrite and (taken := [name for name in _OURS if (folder / name).exists()]):
        what = "a run" if MANIFEST in taken else taken[0]
        raise UsageError(f"{folder} already holds {what}; choose another --out, or add --overwrite")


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
        _replace(folder / MANIFEST, lambda path: path.write_text(content.to_json()))
    except FileExistsError:
        raise UsageError(f"another run has just taken {folder}") from None
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None


def _replace(path: Path, write: Callable[[Path], object]) -> None:
    """Write a file so that a reader, or a crash, sees it whole or not at all."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        write(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def journal(folder: Path) -> Iterator[Callable[[frames.Rows], None]]:
    with (folder / JOURNAL).open("ab") as stream:

        def append(rows: frames.Rows) -> None:
            stream.write(json.dumps(rows, separators=(",", ":")).encode() + b"\n")
            stream.flush()

        yield append


def _entries(lines: Iterable[bytes]) -> Iterator[frames.Rows]:
    # A last line without its end was being written when the run stopped.
    return (json.loads(line) for line in lines if line.endswith(b"\n"))


def _for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    texts = [name for name in table if pd.api.types.is_string_dtype(table[name])]
    return table.assign(
        **{str(k): table[k].str.replace(_FORMULA, r"'\1", regex=True) for k in texts}
    )


def finish(folder: Path, record: Record, page: str) -> None:
    """Write the tables and the report. An incomplete run keeps its journal, if it has one."""
    results = record.tables["results"]
    public = {**record.tables, "results": results.drop(columns="evidence")}
    for name, table in public.items():
        _replace(folder / f"{name}.parquet", table.to_parquet)
        escaped = _for_spreadsheets(table)
        _replace(folder / f"{name}.csv", lambda path, t=escaped: t.to_csv(path, index=False))  # type: ignore[misc]
    if record.manifest.layers:
        sheet = _for_spreadsheets(grades.sheet(results, record.manifest))
        _replace(folder / GRADES, lambda path: sheet.to_csv(path, index=False))
    for finding in record.findings:
        if finding.script_path:
            (path := folder / finding.script_path).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(finding.evidence.script, "utf-8")
    _replace(folder / _EVIDENCE, results[["evidence"]].to_parquet)
    _replace(folder / REPORT, lambda path: path.write_text(page, "utf-8"))
    _replace(folder / MANIFEST, lambda path: path.write_text(record.manifest.to_json()))
    if record.manifest.complete or not (folder / JOURNAL).stat().st_size:
        (folder / JOURNAL).unlink()


def keep_log(folder: Path, label: str, text: str) -> None:
    if text:
        (folder / LOGS).mkdir(exist_ok=True)
        name = re.sub(r"[^\w@.]+", "-", label)
        (folder / LOGS / f"{name}{_LOG}").write_text(text, "utf-8")


def _tables(folder: Path) -> frames.Tables:
    with contextlib.suppress(FileNotFoundError), (folder / JOURNAL).open("rb") as lines:
        return frames.tables_of(_entries(lines))
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in frames.COLUMNS}
    tables["results"]["evidence"] = pd.read_parquet(folder / _EVIDENCE)["evidence"]
    return {name: tables[name].astype(columns) for name, columns in frames.COLUMNS.items()}


def read(folder: Path) -> Record:
    """Open a run, whether it is finished, under way or was killed."""
    if not (folder / MANIFEST).is_file():
        inside = sorted(path.parent for path in folder.glob(f"*/{MANIFEST}"))
        hint = f"; did you mean {inside[-1]}?" if inside else ""
        raise UsageError(f"{folder} is not a run folder: it has no {MANIFEST}{hint}")
    try:
        return Record(manifest.parse((folder / MANIFEST).read_text("utf-8-sig")), _tables(folder))
    except UsageError as error:
        raise UsageError(f"cannot open the run in {folder}: {error}") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"the run in {folder} is damaged: {describe(error)}") from None
