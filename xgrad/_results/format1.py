"""Reading what release 0.1 stored. No other module knows that format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from .._modes import NUMPY
from . import frames, layout
from .data import RunData
from .manifest import Inventory, Manifest, digest_of

FORMAT = 1
# The text columns that it lacks.
_ADDED = {"pairs": ("binding", "other_binding")}


def manifest_data(data: dict[str, Any]) -> dict[str, Any]:
    """Return the content of its ``run.json`` with today's keys."""
    ran = {label for one in data["environments"] for label in one["backends"]}
    # Frameworks ran without deciding only beside a user's function.
    theirs = data["by_tensor"] or bool(ran - {*data["deciding"]})
    return {**data, "functions": data["deciding"] if theirs else [], "requirements": []}


def inventory(folder: Path, manifest: Manifest) -> Inventory:
    """Work out which files a run wrote. Its scripts follow from its rows, in ``scripts``."""
    names = []
    if manifest.complete or (folder / layout.EVIDENCE).exists():
        names += layout.final_files(bool(manifest.layers))
    if not manifest.complete and (manifest.settings or not names):
        names += [layout.JOURNAL] if (folder / layout.JOURNAL).exists() else []
    labels = {label for one in manifest.environments for label in one.backends} - {NUMPY}
    stems = "|".join(re.escape(re.sub(r"[^\w@.]+", "-", label)) for label in labels)
    # After the label come a Dask worker's address and the number of a resumed run.
    log = re.compile(rf"({stems})(\.\w+-.*)?(\.\d+)?{re.escape(layout.LOG_SUFFIX)}")
    logs = (path.name for path in folder.glob(f"{layout.LOGS}/*") if log.fullmatch(path.name))
    return Inventory(dict.fromkeys([*names, *(f"{layout.LOGS}/{name}" for name in logs)], ""))


def scripts(record: RunData) -> dict[str, str]:
    """Return the digest of each script that a run wrote."""
    findings = (finding for finding in record.findings if finding.script_path)
    return {f.script_path: digest_of(f.evidence.script.encode()) for f in findings}


def journal_entries(entries: Iterable[frames.Rows]) -> Iterator[frames.Rows]:
    """Yield its journal's rows with the added columns blank."""

    def widened(name: str, row: Iterable[Any]) -> list[Any]:
        cells = iter(row)
        return ["" if k in _ADDED.get(name, ()) else next(cells) for k in frames.COLUMNS[name]]

    for entry in entries:
        yield {name: [widened(name, row) for row in rows] for name, rows in entry.items()}


def table(name: str, stored: pd.DataFrame) -> pd.DataFrame:
    """Return one of its tables with today's columns."""
    return stored.assign(**dict.fromkeys(_ADDED.get(name, ()), ""))
