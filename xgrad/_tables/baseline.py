"""A user's baseline: a TOML file of accepted findings, and beside it what was judged."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from .._errors import UsageError, describe
from .._files import write_whole
from . import known
from .changes import Past, with_changes
from .manifest import Night
from .run import BASELINE, Record

DEFAULT, NONE = "xgrad-baseline.toml", "none"


@dataclass(frozen=True)
class Baseline:
    """Either of its two files may be absent."""

    path: Path

    @staticmethod
    def chosen(name: object) -> Baseline | None:
        """Without a name, the default file counts if it is there."""
        if name is None:
            return Baseline(Path(DEFAULT)) if Path(DEFAULT).is_file() else None
        return None if str(name).lower() == NONE else Baseline(Path(str(name)))

    @property
    def companion(self) -> Path:
        return self.path.with_name(f"{self.path.stem}.judged.parquet")

    @cached_property
    def content(self) -> known.Content:
        return known.read(self.path) if self.path.exists() else ([], [])

    @cached_property
    def findings(self) -> known.Known:
        """The shipped findings and the user's."""
        content = self.content
        try:
            return known.Known([content], known.shipped())
        except UsageError as error:
            raise UsageError(f"{self.path}: {error}") from None

    @cached_property
    def past(self) -> Past | None:
        if not self.companion.exists():
            return None
        try:
            rows = pd.read_parquet(self.companion)
            about, rows.attrs = rows.attrs, {}
            if about["format"] != known.FORMAT:
                raise ValueError(f"its format is {about['format']}; upgrade xgrad")
            return Past(Night(**about["night"]), rows)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read {self.companion}: {describe(error)}") from None

    @property
    def notes(self) -> list[str]:
        if self.past:
            return []
        if not self.path.exists():
            return [f"there is no baseline {self.path} yet; `xgrad accept RUN` writes it"]
        return [f"there is no {self.companion}, so a case that is no longer judged goes unseen"]

    def keep(self, past: Past) -> None:
        rows = past.rows.reset_index(drop=True)
        rows.attrs = {"format": known.FORMAT, "night": dataclasses.asdict(past.night)}
        write_whole(self.companion, lambda path: rows.to_parquet(path, compression="zstd"))

    def held_against(self, record: Record) -> Record:
        return with_changes(record, self.past, BASELINE) if self.past else record
