"""Users' files: importing them, decoding them, and writing a file whole."""

from __future__ import annotations

import hashlib
import importlib.machinery
import importlib.util
import io
import linecache
import os
import pkgutil
import shutil
import sys
import traceback
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from ._errors import UsageError, describe
from ._limits import read_text_file

# In source that was converted from a notebook or an export, this starts the comment above each
# statement that says where it was written, and also the first line.
ORIGIN = "# Originally at "


def is_converted(source: str) -> bool:
    return source.startswith(ORIGIN)


def place_of(line: int, source: str | None) -> str:
    """Name a line of some source as its author knows it: ``line 7``, or ``cell 3, line 2``."""
    if not (source and is_converted(source)):
        return f"line {line}"
    above = (text.lstrip() for text in reversed(source.split("\n")[:line]))
    return next(text.removeprefix(ORIGIN) for text in above if text.startswith(ORIGIN))


def packages_of(path: Path) -> list[Path]:
    """Return the folders of the packages that hold a file, from the innermost on."""
    return [*takewhile(lambda folder: (folder / "__init__.py").is_file(), path.resolve().parents)]


def import_file(path: Path, *, first: bool = False, source: str | None = None) -> ModuleType:
    """Import a file, which may import its neighbours and its package.

    ``source`` is run in place of the file's content; ``_sources.python_source`` gives it.

    With ``first`` they win over installed modules, as for a script. That is for workers:
    in xgrad's own process they could displace what xgrad imports later.
    """
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    code, location = read_text_file(path) if source is None else source, path.resolve()
    packages = packages_of(path)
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
    if source is not None:  # For inspect.getsource, which TorchScript and AutoGraph rely on.
        linecache.cache[str(location)] = (0, None, io.StringIO(source).readlines(), str(location))
    try:
        # Compiled afresh: cached bytecode misses an edit made within the same second.
        exec(compile(code, location, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(location)]
        cause = str(error) if isinstance(error, UsageError) else describe(error)
        if isinstance(error, SyntaxError) and error.filename == str(location):
            lines, cause = [error.lineno], f"{type(error).__name__}: {error.msg}"
        place = f", {place_of(lines[-1], source)}" if lines and lines[-1] else ""
        raise UsageError(f"cannot load {path}{place}: {cause}") from None
    return module


def modules_of(package: ModuleType) -> list[ModuleType]:
    """Return a module and, if it is a package, the modules directly inside it."""
    names = [found.name for found in pkgutil.iter_modules(getattr(package, "__path__", []))]
    return [package, *(importlib.import_module(f"{package.__name__}.{name}") for name in names)]


def decoded(data: bytes) -> str:
    """Return a file's text: UTF-8, or the encoding that its byte-order mark names."""
    import webencodings  # Not above, since workers import this module and may lack the package.

    return str(webencodings.decode(data, "utf-8", errors="strict")[0])


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Write a file so that a reader, or a crash, sees it whole or not at all. It keeps its mode."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        write(temporary)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
