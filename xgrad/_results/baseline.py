"""A user's baseline: a TOML file of accepted findings, and beside it what was judged."""

from __future__ import annotations

import dataclasses
import difflib
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from .._errors import UsageError, describe
from .._files import write_whole
from .._toml import located
from . import format1, known
from .changes import EarlierRun, with_changes
from .data import BASELINE, RunData
from .manifest import RunSummary

DEFAULT, NONE = "xgrad-baseline.toml", "none"


@dataclass(frozen=True)
class Baseline:
    """A TOML file of accepted findings, and its ``companion``, the table of judged tensors.

    One that was written by hand has no companion, and before ``accept`` neither file exists.
    """

    path: Path

    @staticmethod
    def chosen(name: object) -> Baseline | None:
        """Return the named baseline. Without a name, that is the default file if it exists."""
        if name is None:
            return Baseline(Path(DEFAULT)) if Path(DEFAULT).is_file() else None
        if str(name).lower() == NONE:
            return None
        if not (path := Path(str(name))).exists():
            files = [file.name for file in path.parent.glob("*.toml")]
            near = difflib.get_close_matches(path.name, files, 1)
            raise UsageError(
                f"there is no baseline {path}."
                + (f" Did you mean {path.with_name(near[0])}?" if near else "")
                + f" To start one, run with --baseline {NONE}, and then:"
                + f" xgrad accept RUN --baseline {shlex.quote(str(path))}"
            )
        return Baseline(path)

    @property
    def companion(self) -> Path:
        return self.path.with_name(f"{self.path.stem}.judged.parquet")

    @cached_property
    def content(self) -> known.Content:
        return known.read(self.path) if self.path.exists() else ([], [])

    @cached_property
    def findings(self) -> known.KnownFindings:
        """The shipped findings and the user's."""
        content = self.content
        with located(self.path):
            return known.KnownFindings([content], known.shipped())

    @cached_property
    def past(self) -> EarlierRun | None:
        """The accepted run, as the companion records it."""
        if not self.companion.exists():
            return None
        try:
            rows = pd.read_parquet(self.companion)
            about, rows.attrs = rows.attrs, {}
            if about["format"] == format1.FORMAT:
                rows = format1.judged_rows(rows)
            elif about["format"] != known.FORMAT:
                raise ValueError(f"its format is {about['format']}; upgrade xgrad")
            if len(rows) != about.get("rows", len(rows)):
                raise ValueError(f"it has {len(rows):,} rows, not {about['rows']:,}")
            return EarlierRun(RunSummary(**about["night"]), rows)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read {self.companion}: {describe(error)}") from None

    @property
    def notes(self) -> list[str]:
        if self.past:
            return []
        return [f"there is no {self.companion}, so a case that is no longer judged goes unseen"]

    def write_companion(self, past: EarlierRun) -> None:
        rows = past.rows.reset_index(drop=True)
        summary = dataclasses.asdict(past.summary)
        rows.attrs = {"format": known.FORMAT, "night": summary, "rows": len(rows)}
        write_whole(self.companion, lambda path: rows.to_parquet(path, compression="zstd"))

    def with_changes_since(self, record: RunData) -> RunData:
        return with_changes(record, self.past, BASELINE) if self.past else record
