"""The shapes that elementwise ops share, so that a framework compiles each only once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import xgrad

# 69 elements fill two of the widest vectors (32 halves) and leave a tail. Only the last
# axis is stretched, since these kernels do not see axes.
SIZES: dict[str, int | list[int]] = {"...": [3], "n": [3], "d": 23}

ANY = "*"
# Two operands: alike, a row, an outer pair, a scalar on either side, and whatever broadcasts.
LEFT = ["... d", "... d", "... 1", "... d", "", "*"]
RIGHT = ["... d", "d", "d", "", "... d", "*"]

_pointwise = functools.partial(xgrad.spec, sizes=SIZES, empty=["d"], scalar=True)
unary = functools.partial(_pointwise, inputs={"input": ANY})


def binary(
    inputs: Mapping[str, Any] | None = None, examples: Sequence[xgrad.Example] = (), **options: Any
) -> Callable[[Callable[..., Any]], xgrad.Spec]:
    """Declare an op of two operands. One example has a column on the right, as no form does."""
    inputs = inputs or {"input": LEFT, "other": RIGHT}
    column = xgrad.Example(
        "column", dict(zip(inputs, [(3, 23), (3, 1)], strict=True)), loss="random"
    )
    return _pointwise(inputs=inputs, examples=[*examples, column], **options)


def at(name: str, **params: Any) -> xgrad.Example:
    """Return an example of an op of one operand, for parameters that its lists lack."""
    return xgrad.Example(name, {"input": (3, 23)}, params, loss="random")
