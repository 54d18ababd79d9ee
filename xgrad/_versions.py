"""The version of the package that a user's function comes from."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Collection, Iterator
from importlib import metadata
from types import ModuleType
from typing import Any

# What kernels are written with, besides their framework.
_TOOLS = frozenset({"numpy", "scipy", "triton", "xgrad", "xgrad_specs", "ml_dtypes"})


def package_of(value: Any) -> str:
    """Name the top-level package of a module, a function or a class, as in ``Kernel.apply``."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    while isinstance(value, functools.partial):
        value = value.func
    owner = value.__self__ if inspect.ismethod(value) else value
    return str(getattr(owner, "__module__", None) or "").partition(".")[0]


def packages_used(function: Any, seen: frozenset[Any] = frozenset()) -> Iterator[str]:
    """Yield the packages of what a function names, also through other functions of its file."""
    if callable(function) and inspect.isfunction(plain := inspect.unwrap(function)):
        with contextlib.suppress(ValueError):  # A variable of its closure has no value yet.
            names = inspect.getclosurevars(plain)
            for value in (*names.nonlocals.values(), *names.globals.values()):
                yield package_of(value)
                if getattr(value, "__module__", None) == plain.__module__ and plain not in seen:
                    yield from packages_used(value, seen | {plain})


def _version(package: str) -> str:
    if version := getattr(sys.modules.get(package), "__version__", None):
        return str(version)
    with contextlib.suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.version(package)
    return ""


def own_version(functions: Collection[Any], frameworks: Collection[str]) -> str:
    """Return the version of some functions' package, or of the one package that they wrap."""
    others = {*_TOOLS, *frameworks, *sys.stdlib_module_names, ""}
    if own := {*map(_version, {*map(package_of, functions)} - others)} - {""}:
        return ", ".join(sorted(own))
    used = {package for function in functions for package in packages_used(function)} - others
    wrapped = [f"{package} {version}" for package in used if (version := _version(package))]
    return wrapped[0] if len(wrapped) == 1 else ""
