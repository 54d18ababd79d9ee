"""The values of ``--impl``, and which ops each one is for."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .._errors import UsageError
from .._files import packages_of
from .._sources import python_source

_IMPLEMENTATION = re.compile(r"(?:(?P<label>[^=/]+)=)?(?P<path>.+?)(?::(?P<name>[\w.]+))?")


@dataclass(frozen=True)
class Implementation:
    """A user's function, or with no ``name`` all those in a file that are named after an op."""

    label: str
    path: Path
    name: str = ""

    @property
    def text(self) -> str:
        """Its spelling after ``--impl``."""
        label = "" if self.label == _default_label(self.path, self.name) else f"{self.label}="
        return f"{label}{self.path}" + (f":{self.name}" if self.name else "")

    @cached_property
    def source(self) -> str:
        return python_source(self.path)

    @cached_property
    def _tree(self) -> ast.Module:
        return _parsed(self.source, self.path)

    @property
    def imports(self) -> set[str]:
        """The top-level packages that its file imports, also through the user's own modules."""
        return set(_imports(self._tree, self.path, set()))

    def named_after(self, ops: Collection[str]) -> dict[str, str]:
        """Return its function's name for each op that it is named after."""
        if self.name:
            return dict.fromkeys([k for k in (self.label, self.name) if k in ops][:1], self.name)
        return {op: op for op in _functions(self._tree, self.path, set()) if op in ops}

    def functions(self, ops: Collection[str]) -> dict[str, str]:
        """Return its function's name for each of a run's ops that it runs on."""
        return self.named_after(ops) or (dict.fromkeys(ops, self.name) if self.name else {})


def _default_label(path: Path, name: str) -> str:
    return name or (path.resolve().parent.name if path.stem == "__init__" else path.stem)


def parse_implementation(text: str) -> Implementation:
    if not (found := _IMPLEMENTATION.fullmatch(text.strip())):
        raise UsageError(f"cannot read --impl {text!r}: write [LABEL=]FILE.py[:NAME]")
    label, path, name = found["label"], Path(found["path"]).expanduser(), found["name"] or ""
    if label and not path.is_file() and Path(f"{label}={path}").is_file():
        label, path = None, Path(f"{label}={path}")
    if not path.is_file():
        raise UsageError(f"there is no file {path}; --impl takes [LABEL=]FILE.py[:NAME]")
    return Implementation((label or _default_label(path, name)).strip(), path, name)


def anchored_implementation(text: str, folder: Path) -> str:
    """Return the value of ``--impl`` with its path taken from a folder."""
    if not (found := _IMPLEMENTATION.fullmatch(text.strip())):
        return text
    path, name = folder / Path(found["path"]).expanduser(), found["name"] or ""
    return f"{found['label'] or _default_label(path, name)}={path}" + (f":{name}" if name else "")


# The file is read and not run, since only a worker may import its framework.


def _parsed(source: str, path: Path) -> ast.Module:
    try:
        return ast.parse(source, path)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise UsageError(f"cannot load {path}{line}: {getattr(error, 'msg', error)}") from None


def _own_module(node: ast.ImportFrom, path: Path) -> Path | None:
    """Return the file that an import reads, if it lies beside this one or in its package."""
    parents = path.resolve().parents
    packages = len(packages_of(path))
    homes = parents[node.level - 1 : node.level] if node.level else (parents[0], parents[packages])
    stems = (home.joinpath(*(node.module or "").split(".")) for home in homes)
    files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
    return next((file for file in files if file.is_file()), None)


def _imports(tree: ast.Module, path: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the packages that a file imports. One that only gathers kernels has its modules'."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if not (own := _own_module(node, path)):
                yield (node.module or "").partition(".")[0]
            elif own not in seen:
                seen.add(own)
                yield from _imports(_parsed(python_source(own), own), own, seen)


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a module's statements, also those under an ``if``, a ``try`` or a ``with``."""
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, (ast.If, ast.Try, ast.ExceptHandler, ast.With)):
            yield from _top_level(child)


def _functions(tree: ast.Module, path: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the names that a file defines, lists in ``__all__`` or imports from the user's code.

    What it imports from an installed package, such as ``from math import sqrt``, is a helper.
    """
    for node in _top_level(tree):
        if isinstance(node, ast.FunctionDef):
            decorators = (ast.unparse(getattr(d, "func", d)) for d in node.decorator_list)
            if not any(name.rpartition(".")[2] == "spec" for name in decorators):
                yield node.name
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = [n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)]
            if "__all__" in names:
                listed = (n.value for n in ast.walk(node.value) if isinstance(n, ast.Constant))
                yield from map(str, listed)
            elif not isinstance(node.value, (ast.Constant, ast.BinOp, ast.UnaryOp)):
                yield from names
        elif isinstance(node, ast.ImportFrom) and (own := _own_module(node, path)):
            yield from (alias.asname or alias.name for alias in node.names)
            if node.names[0].name == "*" and own not in seen:
                seen.add(own)
                yield from _functions(_parsed(python_source(own), own), own, seen)
