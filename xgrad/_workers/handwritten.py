"""The adapter for NumPy functions that bring their own backward pass."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import DTYPES, is_real
from .._nests import argument_names, branch_of, leaves, mapped
from ..adapter import Adapter, Backend, Function, Phrases, Pullback, Tensor

BACKEND = Backend("numpy", adapter=f"{__name__}:Handwritten", module="numpy")
_PHRASES = Phrases(
    modules={},
    tensor="return np.array(values, dtype)",
    numpy="np.asarray({})",
    adopt="""
        def forward(*args, **kwargs):
            global backward
            result = function(*args, **kwargs)
            if not (isinstance(result, tuple) and callable(result[-1])):
                return result
            *outputs, backward = result
            return outputs[0] if len(outputs) == 1 else outputs

        return forward
    """,
    vjp="""
        f(*xs)
        found = backward(*cotangents)
        return [g for g in found if g is not None] if isinstance(found, (tuple, list)) else [found]
    """,
)


def _filled(make: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(make)
    def filled(*args: Any, **kwargs: Any) -> Any:
        array = make(*args, **kwargs)
        if is_real(array):
            array.fill(np.nan)
        return array

    return filled


@contextlib.contextmanager
def _filling_memory() -> Iterator[None]:
    """Replace NumPy's own functions for a while. No right code, in any thread, can tell."""
    originals = {name: getattr(np, name) for name in ("empty", "empty_like")}
    vars(np).update({name: _filled(make) for name, make in originals.items()})
    try:
        yield
    finally:
        vars(np).update(originals)


class Handwritten(Adapter):
    """A function returns ``output, backward``, and ``backward(cotangent)`` the gradients."""

    version = np.__version__
    primitives = {}  # noqa: RUF012
    phrases = _PHRASES
    has_strides, has_autograd = True, False

    def __init__(self) -> None:
        self._latest: tuple[dict[str, Any], list[Any], Callable[..., Any]] | None = None

    def adopt(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def forward(*args: Any, **kwargs: Any) -> Any:
            result, self._latest = function(*args, **kwargs), None
            if not (isinstance(result, tuple) and len(result) > 1 and callable(result[-1])):
                return result
            *outputs, backward = result
            self._latest = _named(function, args, kwargs), outputs, backward
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return forward

    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        if dtype in DTYPES and not DTYPES[dtype].is_in_numpy:
            raise NotImplementedError(f"NumPy has no {dtype}")
        return array.astype(dtype)

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        return np.asarray(tensor)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, (np.ndarray, np.generic))

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.copy()

    def filling_memory(self) -> contextlib.AbstractContextManager[Any]:
        return _filling_memory()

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
            result = backward(*(g for g in given if g is not None))
            found = _gradients(arguments, primals, result)
            return [_like(x, found.get(id(x))) for x in primals]

        return outputs, pullback


def _named(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    return {**dict(zip(argument_names(function, len(args)), args, strict=True)), **kwargs}


def _like(x: Tensor, gradient: Any) -> Any:
    return np.array(gradient, x.dtype) if type(gradient) in (int, float) else gradient


def _keyed(argument: Any, result: Any) -> Iterator[Any]:
    """Yield a result's gradients, those in a dictionary in the order of the argument's."""
    if isinstance(result, Mapping):
        homes = (one for one in _mappings(argument) if result.keys() <= one.keys())
        if (home := next(homes, None)) is not None:
            yield from (g for k in home if k in result for g in _keyed(home[k], result[k]))
            return
    if not (branch := branch_of(result)):
        yield from [] if result is None else [result]
        return
    own = branch_of(argument)
    parts = [child for _, child in own[0]] if own and len(own[0]) == len(branch[0]) else None
    for k, (_, child) in enumerate(branch[0]):
        yield from _keyed(parts[k] if parts else argument, child)


def _mappings(value: Any) -> Iterator[Mapping[Any, Any]]:
    if isinstance(value, Mapping):
        yield value
    for _, child in branch[0] if (branch := branch_of(value)) else ():
        yield from _mappings(child)


def _gradients(arguments: Mapping[str, Any], primals: Sequence[Any], result: Any) -> dict[int, Any]:
    """Match a backward's results to the float arrays among the arguments, by identity."""
    floats = [x for _, x in leaves(arguments) if is_real(x)]
    gradients = list(_keyed(arguments, result))
    if len(gradients) == len(floats):
        return dict(zip(map(id, floats), gradients, strict=True))
    results = result if isinstance(result, (tuple, list)) else [result]
    if len(gradients) == len(primals) and len(results) != len(arguments):  # Constants left out.
        return dict(zip(map(id, primals), gradients, strict=True))
    # One result per argument, with None, or anything, for those that need no gradient.
    return {id(x): g for x, g in zip(arguments.values(), results, strict=False) if is_real(x)}
