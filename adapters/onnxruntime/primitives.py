"""What ops without a binding are composed from. ONNX has no expm1, log1p, erfc or solve."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from xgrad.adapter import Tensor

from .operators import integers, run

_CAPITALIZED = (
    "abs floor sqrt exp log sigmoid erf sin cos tan sinh cosh tanh add equal greater where det"
)
_RENAMED = {
    **{"negative": "Neg", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow"},
    **{"maximum": "Max", "minimum": "Min", "greater_equal": "GreaterOrEqual", "matmul": "MatMul"},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{"take": "Gather", "detach": "Identity"},
}


def cast(x: Tensor, dtype: str) -> Tensor:
    if any(name.startswith(("bf", "float8")) for name in (x.dtype.name, dtype)):
        return x.astype(dtype)  # A session cannot take or give these as arrays.
    return run("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def reshape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return run("Reshape", x, integers(shape), allowzero=1)


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: partial(run, name.capitalize()) for name in _CAPITALIZED.split()},
    **{name: partial(run, op) for name, op in _RENAMED.items()},
    "zeros_like": lambda x: np.zeros(x.shape, x.dtype),
    "cast": cast,
    "reshape": reshape,
    "transpose": lambda x, axes: run("Transpose", x, perm=list(axes) or None),
    "concat": lambda xs, axis: run("Concat", *xs, axis=axis),
    "sum": lambda x, axes: run("ReduceSum", x, integers(axes), noop_with_empty_axes=1),
    "max": lambda x: run("ReduceMax", x, integers([-1])),
    "cumsum": lambda x: run("CumSum", x, integers(-1)),
    "argsort": lambda x: run("TopK", x, integers(x.shape[-1:]), outputs=2, largest=0)[1],
    "permute": partial(run, "GatherElements", axis=-1),
    "scatter": lambda x, index, size: run(
        "ScatterElements", np.zeros(size, x.dtype), index, x, reduction="add"
    ),
}
