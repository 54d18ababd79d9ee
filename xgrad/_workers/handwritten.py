"""The adapter for NumPy functions that bring their own backward pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import is_real
from .._nests import leaves, mapped
from ..adapter import Adapter, Backend, Function, Phrases, Pullback, Tensor

BACKEND = Backend("numpy", adapter=f"{__name__}:Handwritten", module="numpy")
_PHRASES = Phrases(
    modules={},
    tensor="return np.array(values, dtype)",
    numpy="np.asarray({})",
    adopt="""
        def forward(*args, **kwargs):
            global backward
            *outputs, backward = function(*args, **kwargs)
            return outputs[0] if len(outputs) == 1 else outputs

        return forward
    """,
    vjp="""
        f(*xs)
        found = backward(*cotangents)
        return [g for g in found if g is not None] if isinstance(found, (tuple, list)) else [found]
    """,
)


class Handwritten(Adapter):
    """A function returns ``output, backward``, and ``backward(cotangent)`` the gradients."""

    version = np.__version__
    primitives = {}  # noqa: RUF012
    phrases = _PHRASES

    def __init__(self) -> None:
        self._latest: tuple[Sequence[Any], list[Any], Callable[..., Any]] | None = None

    def adopt(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def forward(*args: Any, **kwargs: Any) -> Any:
            result, self._latest = function(*args, **kwargs), None
            if not (isinstance(result, tuple) and len(result) > 1 and callable(result[-1])):
                return result
            *outputs, backward = result
            self._latest = [*args, *kwargs.values()], outputs, backward
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return forward

    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        if dtype == "bfloat16":
            raise NotImplementedError("NumPy has no bfloat16")
        return array.astype(dtype)

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        return np.asarray(tensor)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, (np.ndarray, np.generic))

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.copy()

    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        if nested:
            raise NotImplementedError("a hand-written backward has no derivative")
        outputs, latest = function(*primals), self._latest

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor | None]:
            if not latest:
                raise NotImplementedError("it returns no backward; return `output, backward`")
            arguments, results, backward = latest
            seeds = {id(y): g for y, g in zip(outputs, cotangents, strict=False)}
            given = [mapped(lambda y: seeds.get(id(y)), y) for y in results]
            found = _gradients(arguments, backward(*(g for g in given if g is not None)))
            return [found.get(id(x)) for x in primals]

        return outputs, pullback


def _gradients(arguments: Sequence[Any], result: Any) -> dict[int, Any]:
    """Match a backward's results to the float arrays among the arguments, by identity."""
    floats = [x for _, x in leaves(arguments) if is_real(x)]
    gradients = [g for _, g in leaves(result) if g is not None]
    if len(gradients) == len(floats):
        return dict(zip(map(id, floats), gradients, strict=True))
    # One result per argument, with None, or anything, for those that need no gradient.
    results = result if isinstance(result, (tuple, list)) else [result]
    return {id(x): g for x, g in zip(arguments, results, strict=False) if is_real(x)}
