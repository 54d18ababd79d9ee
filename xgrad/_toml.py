"""Reading users' TOML files: tables are checked against type annotations."""

from __future__ import annotations

import contextlib
import functools
import inspect
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ._errors import UsageError, choose
from ._files import decoded
from ._limits import read_text_file

T = TypeVar("T")

Names = str | Sequence[str]
WholeNumbers = int | Sequence[int]
Tables = Sequence[dict[str, Any]]
# The types that a value may have, and what a message calls them.
_WANTED: dict[Any, str] = {
    str: "a text in quotes",
    float: "a number",
    bool: "true or false",
    dict: "a table",
    Sequence[str]: "a list of texts in quotes",
    Mapping[str, str]: "a table of texts in quotes",
    Names: "one or more names in quotes",
    WholeNumbers: "one or more whole numbers",
    Tables: "written under [[{key}]]",
}
field_types: Callable[[type], Mapping[str, Any]] = functools.cache(get_type_hints)


def read_toml(path: Path) -> dict[str, Any]:
    data = read_text_file(path)
    try:
        return tomllib.loads(decoded(data))
    except UnicodeDecodeError:
        raise UsageError(f"cannot read {path}: save it as UTF-8") from None
    except RecursionError:
        raise UsageError(f"cannot read {path}: it is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Start the message of any UsageError with a place, such as a file or a table."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def _fits(value: Any, wanted: Any) -> bool:
    origin, arguments = get_origin(wanted) or wanted, get_args(wanted)
    if origin is UnionType:
        return any(_fits(value, one) for one in arguments)
    if origin is Sequence:
        return isinstance(value, list) and all(_fits(one, arguments[0]) for one in value)
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(one, arguments[1]) for one in value.values())
    return type(value) in ((int, float) if origin is float else (origin,))


def read_table(
    table: Mapping[str, Any],
    types: Mapping[str, Any],
    noun: str = "key",
    aliases: Mapping[str, str] | None = None,
    required: Sequence[str] = (),
) -> dict[str, Any]:
    """Return a table with its keys spelt as in ``types``, once each value has its key's type."""
    values: dict[str, Any] = {}
    for word, value in table.items():
        if (key := choose(noun, word, types, aliases)) in values:
            raise UsageError(f"{key} is given twice")
        values[key] = value
    if missing := [key for key in required if key not in values]:
        raise UsageError(f"the key {missing[0]} is missing")
    for key, value in values.items():
        if not _fits(value, types[key]):
            wrong = "" if types[key] == Tables else f", not {value!r}"
            raise UsageError(f"{key} must be {_WANTED[types[key]].format(key=key)}{wrong}")
    return values


def read_records(record: type[T], name: str, tables: Tables) -> Iterator[T]:
    """Yield a dataclass for each table under ``[[name]]``."""
    required = [k for k, p in inspect.signature(record).parameters.items() if p.default is p.empty]
    for number, table in enumerate(tables, start=1):
        with located(f"{name} {number}"):
            yield record(**read_table(table, field_types(record), required=required))
