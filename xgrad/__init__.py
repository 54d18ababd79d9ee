"""Differential testing of outputs and gradients across frameworks.

The names listed here and in ``xgrad.testing`` are the public interface, and ``xgrad.adapter``
is a provisional one. They load on first use, so that importing xgrad needs the standard
library alone.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from ._api import compare, load
    from ._checks.checking import check
    from ._errors import UsageError
    from ._models.comparing import compare_models
    from ._oracle.approximation import Approximate
    from ._program.rewrite import detach
    from ._run import Run
    from ._specs.inputs import Example, Index, Mask, Real, Shape, Variant, require
    from ._specs.spec import Spec, spec

__version__ = "0.2.0"
__all__ = [
    "Approximate",
    "Array",
    "Example",
    "Index",
    "Mask",
    "Real",
    "Run",
    "Shape",
    "Spec",
    "UsageError",
    "Variant",
    "check",
    "compare",
    "compare_models",
    "detach",
    "load",
    "require",
    "spec",
]

# For annotating specs, whose arguments are NumPy arrays or, while tracing, stand-ins.
Array: TypeAlias = Any

_HOMES = {
    **dict.fromkeys(("compare", "load"), "_api"),
    "check": "_checks.checking",
    "compare_models": "_models.comparing",
    "Approximate": "_oracle.approximation",
    "UsageError": "_errors",
    **dict.fromkeys(("Example", "Index", "Mask", "Real", "Shape", "Variant"), "_specs.inputs"),
    "require": "_specs.inputs",
    **dict.fromkeys(("Spec", "spec"), "_specs.spec"),
    "Run": "_run",
    "detach": "_program.rewrite",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("adapter", "testing"):
            return importlib.import_module(f".{name}", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'xgrad' has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
