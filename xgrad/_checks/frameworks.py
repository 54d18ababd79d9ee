"""Which framework a value belongs to, without importing any that the caller has not."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from .._backends import adapter_of, differentiating_backends, installed_backends
from .._errors import UsageError
from .._modes import NUMPY
from .._workers import discovery, handwritten
from ..adapter import Adapter, Backend


def backend_named(text: str) -> Backend:
    name, _ = discovery.parse(text)
    return handwritten.BACKEND if name == NUMPY else installed_backends()[name]


def adapter_named(text: str) -> Adapter:
    return adapter_of(backend_named(text))


def framework_of(value: Any) -> str | None:
    """Name the framework of a tensor or a model, by the modules of its classes."""
    roots = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    for name, backend in differentiating_backends().items():
        if backend.module in sys.modules and roots & {backend.module, *backend.aliases}:
            return name
    return NUMPY if "numpy" in roots else None


def common_framework(values: Iterable[Any]) -> str:
    """Name the one framework of some values. NumPy arrays may be among any."""
    names = [name for name in dict.fromkeys(map(framework_of, values)) if name]
    if len(others := [name for name in names if name != NUMPY]) > 1:
        raise UsageError(f"the inputs mix {' and '.join(others)}; give them in one framework")
    if not names:
        raise UsageError("there is no tensor among the inputs; Python numbers are passed through")
    return (others or names)[0]


def imported() -> list[str]:
    return [name for name, one in differentiating_backends().items() if one.module in sys.modules]
