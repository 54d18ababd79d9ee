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
from .._errors import UsageError
from .._results.baseline import NONE
from .._toml import Names, Tables, WholeNumbers, located, read_table, read_toml
from .._workers import discovery

# The keys and their types. An [[include]] table may have only the axes.
_AXES: dict[str, Any] = {
    **dict.fromkeys(("ops", "devices", "dtypes", "modes", "derivatives", "families"), Names),
    "impls": Names,
    "seed": WholeNumbers,
}
_SHARED = {"backends": Names, "specs": Names, "timeout": float, "tf32": bool, "strict": bool}
_KEYS = {**_AXES, **_SHARED, "in_place": Names, "refuses": Names, "baseline": str}


@dataclass(frozen=True)
class Matrix:
    """A request for the file's top level and one for each include. Only their axes differ."""

    blocks: Sequence[Request]

    @cached_property
    def whole(self) -> Request:
        """The smallest request that covers every block."""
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


def _fields(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return a table as fields of a request. Its paths count from the file's folder."""
    fields: dict[str, Any] = {}
    for key, value in values.items():
        if value == []:
            raise UsageError(f"{key} is empty; leave it out to get the default")
        single = _KEYS[key] in (Names, WholeNumbers) and not isinstance(value, list)
        fields["seeds" if key == "seed" else key] = [value] if single else value
    anchors = {
        "specs": lambda text: str(folder / text),
        "impls": lambda text: anchored_implementation(text, folder),
        "backends": lambda text: discovery.anchored(text, folder),
    }
    fields = {k: [*map(anchors[k], v)] if k in anchors else v for k, v in fields.items()}
    if fields.get("baseline", NONE).lower() != NONE:
        fields["baseline"] = str(folder / fields["baseline"])
    return fields


def read_matrix(path: Path, options: Mapping[str, Any]) -> Matrix:
    """Return a file's matrix. ``options`` are fields of a request, which override its top level."""
    document = read_toml(path)
    # A fault in an option is reported without the file's name.
    theirs = dict.fromkeys(("specs", "impls", "in_place", "refuses"), ())
    _checked(Request(**{**options, "ops": [ALL], **theirs}))
    with located(path):
        values = read_table(document, {**_KEYS, "include": Tables})
        includes = values.pop("include", [])
        given = {**_fields(values, path.parent), **options}
        blocks = [_checked(Request(**{"ops": () if given.get("specs") else [ALL], **given}))]
        for number, table in enumerate(includes, start=1):
            with located(f"include {number}"):
                values = read_table(table, _KEYS)
                if key := next((key for key in values if key not in _AXES), None):
                    raise UsageError(f"{key} holds for the whole matrix; move it above [[include]]")
                blocks.append(_checked(replace(blocks[0], **_fields(values, path.parent))))
    return Matrix(blocks)


def _checked(request: Request) -> Request:
    """Return a request, or raise UsageError if a name in it is unknown."""
    request.selection(), request.places()
    return request
