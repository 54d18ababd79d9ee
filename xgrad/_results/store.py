"""Finding and reading run folders. A finished run has its tables in the place of its journal."""

from __future__ import annotations

import contextlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

import pandas as pd

from .._errors import UsageError, describe
from . import format1, frames, journal
from .data import RunData
from .layout import EVIDENCE, JOURNAL, MANIFEST
from .manifest import FORMAT, Inventory, Manifest, parse

# Even at four bytes a character, a default folder's name stays within 255.
_LONGEST_STEM = 56


def default_folder(title: str) -> Path:
    """Return a name in ``reports`` that no other run has, even one of the same second."""
    return Path("reports", f"{_stem(title)}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")


def stopped_folder(title: str) -> Path | None:
    """Return the last run that got a default folder under this title, unless it finished."""
    manifests = Path("reports").glob(f"{_stem(title)}-{'[0-9]' * 8}-*/{MANIFEST}")
    latest = max(manifests, key=lambda path: path.stat().st_mtime_ns, default=None)
    return latest.parent if latest and JOURNAL in written_files(latest.parent) else None


def _stem(title: str) -> str:
    return re.sub(r"\W+", "-", title)[:_LONGEST_STEM]


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"cannot open the run in {folder}: {error}") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise UsageError(f"the run in {folder} is damaged: {describe(error)}") from None


def _description(folder: Path) -> tuple[int, Manifest, Inventory]:
    """Read ``run.json``, whose format comes first."""
    data = json.loads((folder / MANIFEST).read_text("utf-8-sig"))
    if (version := data.pop("format")) == format1.FORMAT:
        manifest = parse(format1.manifest_data(data))
        return version, manifest, format1.inventory(folder, manifest)
    if version != FORMAT:
        raise UsageError(f"its format is {version}, and this xgrad reads {FORMAT}; upgrade xgrad")
    inventory = Inventory(dict(data.pop("files")), dict(data.pop("rows")))
    return version, parse(data), inventory


def written_files(folder: Path) -> dict[str, str]:
    """Return the files that a folder's run wrote, with their digests. With no run, none."""
    files = {}
    with contextlib.suppress(UsageError), _reading(folder):
        version, _, inventory = _description(folder)
        files = {**inventory.files, MANIFEST: ""}
        if version == format1.FORMAT:
            files |= format1.scripts(read(folder).findings)
    return {
        k: v for k, v in files.items() if not Path(k).is_absolute() and ".." not in Path(k).parts
    }


def _journalled(folder: Path, version: int, manifest: Manifest) -> frames.Tables:
    with (folder / JOURNAL).open("rb") as stream:
        if version == FORMAT:
            return frames.tables_of(journal.entries(stream))
        return format1.tables(
            frames.tables_of(format1.journal_entries(journal.entries(stream))), manifest
        )


def _tabled(
    folder: Path, version: int, manifest: Manifest, rows: Mapping[str, int]
) -> frames.Tables:
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in frames.COLUMNS}
    evidence = pd.read_parquet(folder / EVIDENCE)["evidence"]
    if version != FORMAT:
        tables, rows = format1.tables(tables, manifest), {"results": len(evidence)}
    sizes = {f"{name}.parquet": (len(tables[name]), written) for name, written in rows.items()}
    sizes[EVIDENCE] = len(evidence), rows["results"]
    for name, (found, written) in sizes.items():
        if found != written:
            raise UsageError(f"{name} is damaged: it has {found:,} rows, not {written:,}")
    tables["results"]["evidence"] = evidence
    return {name: frames.typed(name, table) for name, table in tables.items()}


def read(folder: Path) -> RunData:
    """Open a run, whether it is finished, under way or was killed."""
    if not (folder / MANIFEST).is_file():
        inside = sorted(path.parent for path in folder.glob(f"*/{MANIFEST}"))
        hint = f"; did you mean {inside[-1]}?" if inside else ""
        raise UsageError(f"{folder} is not a run folder: it has no {MANIFEST}{hint}")
    with _reading(folder):
        version, manifest, inventory = _description(folder)
        if JOURNAL not in inventory.files:
            return RunData(manifest, _tabled(folder, version, manifest, inventory.rows))
        try:
            return RunData(manifest, _journalled(folder, version, manifest))
        except FileNotFoundError:  # The run has just finished, or was killed before its first row.
            finished = _description(folder)[2] != inventory
            return read(folder) if finished else RunData(manifest, frames.tables_of([]))
