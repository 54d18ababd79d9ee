"""Users' files: importing them, reading TOML, and writing a file whole."""

from __future__ import annotations

import codecs
import hashlib
import importlib.machinery
import importlib.util
import os
import pkgutil
import sys
import tomllib
import traceback
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from ._errors import UsageError, describe
from ._limits import read_text_file


def import_file(path: Path, *, first: bool = False) -> ModuleType:
    """Import a file, which may import its neighbours and its package.

    With ``first`` they win over installed modules, as for a script. That is for workers:
    in xgrad's own process they could displace what xgrad imports later.
    """
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    source, location = read_text_file(path), path.resolve()
    packages = [*takewhile(lambda folder: (folder / "__init__.py").is_file(), location.parents)]
    own = f"xgrad_file_{hashlib.sha256(bytes(location)).hexdigest()[:12]}"
    name = ".".join([*(folder.name for folder in reversed(packages)), own])
    loader = importlib.machinery.SourceFileLoader(name, str(location))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    module.__file__ = str(location)
    sys.modules[name] = module
    root = location.parents[len(packages)]
    for folder in (root, location.parent, Path.cwd()):
        if str(folder) not in sys.path:
            sys.path.insert(0 if first and folder == root else len(sys.path), str(folder))
    try:
        # Compiled afresh: cached bytecode misses an edit made within the same second.
        exec(compile(source, location, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(location)]
        cause = str(error) if isinstance(error, UsageError) else describe(error)
        raise UsageError(f"cannot load {path}{''.join(lines[-1:])}: {cause}") from None
    return module


def modules_of(package: ModuleType) -> list[ModuleType]:
    """Return a module and, if it is a package, the modules directly inside it."""
    names = [found.name for found in pkgutil.iter_modules(getattr(package, "__path__", []))]
    return [package, *(importlib.import_module(f"{package.__name__}.{name}") for name in names)]


def decoded(data: bytes) -> str:
    """Read text as editors save it: also with a byte-order mark, or as UTF-16."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig")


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


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Write a file so that a reader, or a crash, sees it whole or not at all."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        write(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
