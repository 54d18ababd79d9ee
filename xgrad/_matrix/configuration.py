"""Reading a matrix's TOML file."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .._engine.implementations import anchored_implementation
from .._engine.request import ALL, Request
from .._errors import UsageError, choose
from .._files import read_toml
from .._results.baseline import NONE
from .._workers import discovery

# Each key's field of a request. An [[include]] table may have those of the first kind.
_AXES = {name: name for name in ("ops", "devices", "dtypes", "modes", "derivatives", "families")}
_AXES["impls"] = "impls"
_AXES["seed"] = "seeds"
_SHARED = {name: name for name in ("backends", "specs", "timeout", "tf32", "strict", "baseline")}
_INCLUDE = "include"
_SINGLE = {
    "timeout": ((int, float), "a number of seconds"),
    "tf32": ((bool,), "true or false"),
    "strict": ((bool,), "true or false"),
    "baseline": ((str,), "a file's name in quotes"),
}


@dataclass(frozen=True)
class Matrix:
    """Each of the ``blocks`` is a product of axes. They differ in nothing else."""

    blocks: Sequence[Request]

    @cached_property
    def whole(self) -> Request:
        """The least request that takes in every block."""
        selections = [block.selection() for block in self.blocks]
        ops = [spec.name for one in selections for spec in one.specs]
        devices = [device for block in self.blocks for device in block.places()]
        return replace(
            self.blocks[0],
            ops=ops if all(one.named for one in selections) else [ALL],
            impls=[text for block in self.blocks for text in block.impls],
            with_stock=any(not block.impls for block in self.blocks),
            devices=devices if any(block.devices for block in self.blocks) else (),
            modes=[str(mode) for one in selections for mode in one.modes],
            seeds=[seed for one in selections for seed in one.seeds],
        )

    @property
    def files(self) -> list[Path]:
        whole = self.whole
        return [*map(Path, whole.specs), *(one.path for one in whole.implementations())]


def fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else "absent"


def _value(key: str, value: Any) -> Any:
    if key in _SINGLE:
        kinds, wanted = _SINGLE[key]
        if type(value) not in kinds:
            raise UsageError(f"{key} takes {wanted}, not {value!r}")
        return value
    values, kind = value if isinstance(value, list) else [value], int if key == "seed" else str
    if not values:
        raise UsageError(f"{key} is empty; leave it out to get the default")
    if any(type(one) is not kind for one in values):
        wanted = "whole numbers" if kind is int else "names in quotes"
        raise UsageError(f"{key} takes {wanted}, not {value!r}")
    return values


def _named(table: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    values = {choose("key", key, keys): value for key, value in table.items()}
    if len(values) < len(table):
        raise UsageError(f"a key is given twice, in two spellings: {', '.join(table)}")
    return values


def _anchored(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths in the file count from its folder, so that it works from anywhere."""
    anchors = {
        "specs": lambda text: str(folder / text),
        "impls": lambda text: anchored_implementation(text, folder),
        "backends": lambda text: discovery.anchored(text, folder),
    }
    fields = {k: [*map(anchors[k], v)] if k in anchors else v for k, v in fields.items()}
    if fields.get("baseline", NONE).lower() != NONE:
        fields["baseline"] = str(folder / fields["baseline"])
    return fields


def _include(first: Request, number: int, table: Mapping[str, Any], folder: Path) -> Request:
    try:
        values = _named(table, [*_AXES, *_SHARED])
        if shared := [key for key in values if key in _SHARED]:
            raise UsageError(f"{shared[0]} holds for the whole matrix; move it above [[include]]")
        block = replace(
            first, **_anchored({_AXES[k]: _value(k, v) for k, v in values.items()}, folder)
        )
        block.selection(), block.places()
    except UsageError as error:
        raise UsageError(f"include {number}: {error}") from None
    return block


def read_matrix(path: Path, options: Mapping[str, Any]) -> Matrix:
    """``options`` are fields of a request, which take the place of the file's top-level keys."""
    document, fields = read_toml(path), {**_AXES, **_SHARED}
    alone = Request(**{**options, "ops": [ALL], "specs": (), "impls": ()})
    alone.selection(), alone.places()  # A fault in an option is not the file's.
    try:
        values = _named(document, [*fields, _INCLUDE])
        tables = values.pop(_INCLUDE, [])
        if not (isinstance(tables, list) and all(isinstance(one, dict) for one in tables)):
            raise UsageError("write each include under [[include]]")
        given = _anchored({fields[k]: _value(k, v) for k, v in values.items()}, path.parent)
        given |= options
        first = Request(**{"ops": () if given.get("specs") else [ALL], **given})
        first.selection(), first.places()
        return Matrix(
            [
                first,
                *(_include(first, k, one, path.parent) for k, one in enumerate(tables, start=1)),
            ]
        )
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
