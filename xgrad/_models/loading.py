"""A model that is named as ``FILE.py:NAME``, and a port that is a file."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from .._errors import UsageError, choose, describe
from .._files import import_file
from .._sources import python_source
from .._tensor_files import SUFFIXES
from .._toml import located

_NAMED = re.compile(r"(?P<path>.+?)(?::(?P<name>[\w.]+))?", re.DOTALL)
_PORT_FILES = (".onnx", *SUFFIXES)


@dataclass(frozen=True)
class Source:
    """A name in a Python file or, with no ``name``, an ONNX file or a file of tensors."""

    path: Path
    name: str = ""

    @staticmethod
    def parse(text: str, folder: Path, *, port: bool) -> Source:
        """Read ``FILE[:NAME]``, whose path counts from a folder."""
        spelling = "the original is FILE.py:NAME"
        if port:
            spelling = f"the port is FILE.py:NAME, or a file that ends in {', '.join(_PORT_FILES)}"
        if not (found := _NAMED.fullmatch(text.strip())):
            raise UsageError(f"cannot read {text!r}: {spelling}")
        path, name = folder / Path(found["path"]).expanduser(), found["name"] or ""
        if not path.is_file():
            raise UsageError(f"there is no file {path}; {spelling}")
        is_data = path.suffix.lower() in _PORT_FILES
        if (name or not port) if is_data else not name:
            raise UsageError(f"cannot use {text!r}: {spelling}")
        return Source(path, name)

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else str(self.path)


@contextlib.contextmanager
def loaded(original: Source, port: Source, inputs: Collection[str]) -> Iterator[tuple[Any, Any]]:
    """Yield both models, for ``inputs`` of these names. A file is run once, even if it has both.

    Until the end, the files' neighbours win over installed modules, as they do for a script.
    """
    module_of, search_path = functools.cache(_module), list(sys.path)

    def load(source: Source) -> Any:
        if not source.name:
            return source.path
        return _model(module_of(source.path), source, inputs)

    try:
        yield load(original), load(port)
    finally:
        sys.path[:] = search_path


def _module(path: Path) -> ModuleType:
    module = import_file(path, first=True, source=python_source(path))
    # A port often imports the original's file for its weights. A second run would draw others.
    if path.stem.isidentifier() and path.stem not in sys.modules:
        spec = importlib.util.find_spec(path.stem)
        if spec and spec.origin == module.__file__:
            sys.modules[path.stem] = module
    return module


def _model(module: ModuleType, source: Source, inputs: Collection[str]) -> Any:
    first, *attributes = source.name.split(".")
    names = [k for k, v in vars(module).items() if not (k.startswith("__") or inspect.ismodule(v))]
    with located(source.path):
        try:
            value = functools.reduce(
                getattr, attributes, vars(module)[choose("name", first, names)]
            )
        except AttributeError as error:
            raise UsageError(str(error)) from None
        if not _makes_a_model(value, inputs):
            return value
        try:
            model = value()
        except Exception as error:
            raise UsageError(
                f"{source.name}() raised {describe(error)}. Name a model, or a class or a function "
                "that makes one without arguments"
            ) from None
        if model is None:
            raise UsageError(f"{source.name}() returned None, not a model")
        return model


def _makes_a_model(value: Any, inputs: Collection[str]) -> bool:
    """Tell a class, or a function that needs no argument, from one that takes the inputs."""
    if not (inspect.isroutine(value) or isinstance(value, functools.partial)):
        return inspect.isclass(value)
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # A built-in function, such as torch.relu.
        return False
    named = [p for p in parameters if p.kind != p.VAR_KEYWORD]  # *args has no default.
    optional = all(p.default is not p.empty and p.name not in inputs for p in named)
    return optional and bool(named or not parameters)
