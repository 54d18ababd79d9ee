"""The backends that plug-ins describe, and their adapters in this process."""

from __future__ import annotations

import functools
import pkgutil
from importlib.metadata import entry_points

from ._errors import UsageError, describe
from .adapter import Adapter, Backend

ENTRY_POINTS = "xgrad.adapters"
_ORDER = ("torch", "tensorflow", "jax", "mxnet")


@functools.cache
def installed_backends() -> dict[str, Backend]:
    found = {}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            backend = entry.load()
        except Exception as error:
            raise UsageError(
                f"the adapter plug-in {entry.value} fails to load: {describe(error)}"
            ) from None
        if not isinstance(backend, Backend):
            raise UsageError(f"the adapter plug-in {entry.value} is not an xgrad.adapter.Backend")
        found[backend.name] = backend
    return {name: found[name] for name in (*_ORDER, *sorted(found)) if name in found}


def differentiating_backends() -> dict[str, Backend]:
    """Return the backends that users' functions, references and models are written in."""
    return {name: one for name, one in installed_backends().items() if not one.outputs_only}


def adapter_of(backend: Backend) -> Adapter:
    """Return an adapter that leaves the process's settings alone: it is never configured."""
    try:
        adapter: Adapter = _resolved(backend.adapter)()
    except ImportError as error:
        raise UsageError(f"{backend.name} cannot be imported here: {error}") from None
    return adapter


_resolved = functools.cache(pkgutil.resolve_name)
