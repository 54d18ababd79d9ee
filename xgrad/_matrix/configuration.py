"""Reading a matrix's TOML file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .._engine.implementations import anchored_implementation
from .._engine.request import ALL, Request
from .._errors import UsageError
from .._models.from_files import ModelFiles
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
_MODEL_KEYS = dict.fromkeys(("name", "original", "port", "inputs", "derivative", "precision"), str)
# The fields of a request that choose its ops, and those that also hold for models.
_OF_OPS, _OF_MODELS = {"ops", "specs", "impls"}, {"timeout", "strict", "baseline"}
# The column ``backend`` of every model's rows. A model that crashes never shows its framework.
PORT = "port"


@dataclass(frozen=True)
class Matrix:
    """The file's ``top`` level, its ``models``, and the ``blocks`` that run ops.

    Those are the top level, unless it only has models, and each include. Only their axes differ.
    """

    top: Request
    blocks: Sequence[Request]
    models: Sequence[ModelFiles]

    @cached_property
    def whole(self) -> Request:
        """The smallest request that covers every block."""
        if not self.blocks:
            return self.top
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
        paths = [*map(Path, whole.specs), *(one.path for one in whole.implementations())]
        return [*paths, *dict.fromkeys(path for model in self.models for path in model.paths)]


def fingerprint(path: Path) -> str:
    if not path.is_file():
        return "absent"
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:12]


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
        values = read_table(document, {**_KEYS, "include": Tables, "model": Tables})
        includes = values.pop("include", [])
        models = [*_models(values.pop("model", []), path.parent)]
        given = {**_fields(values, path.parent), **options}
        top = _checked(Request(**{"ops": () if given.get("specs") else [ALL], **given}))
        has_ops = not models or bool(_OF_OPS & given.keys())
        blocks = [top] if has_ops else []
        for number, table in enumerate(includes, start=1):
            with located(f"include {number}"):
                values = read_table(table, _KEYS)
                if key := next((key for key in values if key not in _AXES), None):
                    raise UsageError(f"{key} holds for the whole matrix; move it above [[include]]")
                if not (has_ops or _OF_OPS & values.keys()):
                    raise UsageError("it names no ops, and an include holds for no model")
                blocks.append(_checked(replace(top, **_fields(values, path.parent))))
        if not blocks and (idle := sorted(given.keys() - _OF_MODELS)):
            raise UsageError(
                f"{idle[0].replace('seeds', 'seed')} holds only for ops, and beside models none "
                'runs unless it is named; add ops, as in ops = "all"'
            )
        matrix = Matrix(top, blocks, models)
        if models and blocks:
            _check_names(matrix)
    return matrix


def _models(tables: Tables, folder: Path) -> Iterator[ModelFiles]:
    names = set()
    for number, table in enumerate(tables, start=1):
        with located(f"model {number}"):
            values = read_table(table, _MODEL_KEYS, required=["name", "original", "port", "inputs"])
            model = ModelFiles.parse(folder, **values)
            if not model.name.strip() or model.name in names:
                raise UsageError(f"it needs a name of its own, not {model.name!r}")
            if not model.inputs.is_file():
                raise UsageError(f"there is no file {model.inputs}")
        names.add(model.name)
        yield model


def _check_names(matrix: Matrix) -> None:
    """Keep the rows of models apart from those of ops."""
    ops = matrix.whole.selection().ops
    for name in (model.name for model in matrix.models if model.name in ops):
        raise UsageError(f"the model {name} has the name of one of the ops; give it another")
    for one in (one for one in matrix.whole.implementations() if one.label == PORT):
        raise UsageError(f"models have the label {PORT}; give {one.path} another: LABEL={one.text}")


def _checked(request: Request) -> Request:
    """Return a request, or raise UsageError if a name in it is unknown."""
    request.selection(), request.places()
    return request
