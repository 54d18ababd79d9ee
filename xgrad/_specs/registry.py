"""Finding specs: in installed packages, through entry points, and in users' files."""

from __future__ import annotations

import functools
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from .._errors import UsageError, describe
from .._files import import_file, modules_of
from .._sources import python_source
from .spec import Spec

ENTRY_POINTS = "xgrad.specs"


def _specs_in(found: ModuleType | Spec) -> dict[str, Spec]:
    values = vars(found).values() if isinstance(found, ModuleType) else [found]
    return {value.name: value for value in values if isinstance(value, Spec)}


@functools.cache
def catalogue() -> dict[str, Spec]:
    """Return the installed specs. An entry point names a spec, a module or a package."""
    specs: dict[str, Spec] = {}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            found = entry.load()
            for part in modules_of(found) if isinstance(found, ModuleType) else [found]:
                specs |= _specs_in(part)
        except Exception as error:
            raise UsageError(
                f"the spec plug-in {entry.value} fails to load: {describe(error)}"
            ) from None
    return dict(sorted(specs.items()))


def read_specs(path: Path) -> dict[str, Spec]:
    """Return the specs that a file defines, without those that it imports."""
    module = import_file(path, source=python_source(path))
    specs = {k: v for k, v in _specs_in(module).items() if v.function.__module__ == module.__name__}
    if not specs:
        raise UsageError(
            f"{path} defines no spec; decorate a function with @xgrad.spec(inputs=...)"
        )
    return specs


def binds_natively(spec: Spec) -> bool:
    """Say whether adapters' bindings of this name take this spec's arguments."""
    installed = catalogue().get(spec.name, spec)
    ours, theirs = (list(one.signature.parameters) for one in (spec, installed))
    # A binding has defaults for the keywords that only variants use.
    spare = installed.added.keys() - {*ours, *installed.positional}
    return ours == [name for name in theirs if name not in spare]
