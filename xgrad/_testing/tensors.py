"""Reading and moving tensors, whichever framework each is from."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._checks import frameworks
from .._dtypes import DTYPES, Array
from .._engine.backend_selection import parse_device
from .._errors import UsageError
from .._modes import NUMPY
from .._nests import leaves, rebuilt
from ..adapter import Adapter, Tensor

Nest = TypeVar("Nest")

_NUMERIC = re.compile(r"bool|u?int|b?float|complex")


@dataclass(frozen=True, eq=False)
class Numbers:
    """A tensor's or a number's values. ``dtype`` is its own, which NumPy may lack."""

    values: Array
    dtype: str
    has_scalars: bool = True

    @property
    def real(self) -> bool:
        return self.values.dtype.kind == "f"


def _holds_numbers(adapter: Adapter, value: Any) -> bool:
    """Strings and JAX's random keys are tensors too."""
    return adapter.is_tensor(value) and bool(_NUMERIC.match(adapter.dtype_of(value)))


def _values(adapter: Adapter, tensor: Tensor) -> Array:
    return np.array(adapter.numpy(adapter.copy(tensor)))  # A copy is dense, and no variable.


def numbers_in(leaf: Any) -> Numbers | None:
    """Return None for what is neither a number nor a tensor of numbers."""
    if isinstance(leaf, (int, float, complex)):
        leaf = np.asarray(leaf)
    framework = frameworks.framework_of(leaf)
    if not (framework and _holds_numbers(adapter := frameworks.adapter_named(framework), leaf)):
        return None
    values, dtype = _values(adapter, leaf), adapter.dtype_of(leaf)
    if "float" in dtype and not np.issubdtype(values.dtype, np.floating):  # From ml_dtypes.
        values = values.astype(np.float32)
    return Numbers(values, dtype, adapter.has_scalars)


def _place(framework: str, adapter: Adapter, device: str) -> str:
    """Return the adapter's name for a device."""
    names = {name.removesuffix(":0"): name for name in adapter.devices()}
    if device not in names:
        raise UsageError(f"{framework} has no device {device} here. It has: {', '.join(names)}.")
    return names[device]


def _moved(path: str, leaf: Any, framework: str, device: str) -> Any:
    adapter = frameworks.adapter_named(framework)
    if not _holds_numbers(adapter, leaf):
        if callable(leaf) and not isinstance(leaf, type):
            raise UsageError(f"to_device moves tensors, and {path} is a {type(leaf).__name__}")
        return leaf
    adapter.device, dtype = _place(framework, adapter, device), adapter.dtype_of(leaf)
    with adapter.allowing(dtype if dtype in DTYPES else "float64"):
        tensor = adapter.tensor(_values(adapter, leaf), dtype)
    return tensor.requires_grad_() if getattr(leaf, "requires_grad", False) else tensor


def to_device(value: Nest, device: str) -> Nest:
    """Return a nested value with each framework's tensors copied to a device.

    The copies have no history, wherever the tensors were; PyTorch's keep ``requires_grad``.
    NumPy arrays, and leaves that are not tensors of numbers, are passed through.

    Args:
        value: A tensor, or lists, tuples and dictionaries of them.
        device: "cpu", "gpu", or either with a number, as in "gpu:1".

    Raises:
        UsageError: If a framework has no such device, or the value has only NumPy arrays
            and the device is not "cpu".
    """
    device = parse_device(str(device))
    found = [(path, x, frameworks.framework_of(x)) for path, x in leaves(value, "value")]
    if {framework for _, _, framework in found} - {None} == {NUMPY}:
        _place(NUMPY, frameworks.adapter_named(NUMPY), device)
    moved: Nest = rebuilt(
        value,
        [
            _moved(path, x, framework, device) if framework and framework != NUMPY else x
            for path, x, framework in found
        ],
    )
    return moved
