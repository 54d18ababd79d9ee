"""Matrix products."""

from __future__ import annotations

import string
from collections.abc import Callable
from typing import Any

import numpy as np

from xgrad.adapter import Tensor

from .hybrid import F


def through_numpy(function: Callable[..., Any], *tensors: Tensor) -> Tensor:
    """Call a function of MXNet's NumPy interface, which has array types of its own."""
    return function(*[x.as_np_ndarray() for x in tensors]).as_nd_ndarray()


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.FullyConnected(
        input, weight, bias, no_bias=bias is None, num_hidden=weight.shape[0], flatten=False
    )


def matmul(input: Tensor, other: Tensor) -> Tensor:
    if max(input.ndim, other.ndim) <= 2:
        return F.dot(input, other)
    return through_numpy(F.np.matmul, input, other)


def einsum(equation: str, input: Tensor, other: Tensor) -> Tensor:
    operands = [input] if other is None else [input, other]
    if not np.einsum(equation, *[np.ones((1,) * x.ndim) for x in operands]).ndim:
        # An nd array cannot be a scalar, so the result keeps an axis of one element.
        spare = next(letter for letter in string.ascii_letters if letter not in equation)
        equation = f"{equation.partition('->')[0]}{spare}->{spare}"
        operands[-1] = F.expand_dims(operands[-1], -1)
    return through_numpy(lambda *xs: F.np.einsum(equation, *xs), *operands)


BINDINGS = {"linear": linear, "matmul": matmul, "einsum": einsum}
