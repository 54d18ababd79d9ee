"""Whole Jacobians by finite differences."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._checks import frameworks
from .._dtypes import DTYPES, FLOAT64, Array
from .._errors import UsageError
from .._modes import NUMPY
from .._nests import leaves, rebuilt
from .._oracle.differences import LONGEST_STEP, sweep
from .checks import freeze_rng_state
from .tensors import Numbers, numbers_in

_EXTENDED = np.dtype(np.longdouble).name
# Down to about the square root of float64's roundoff, which an extended function may hide.
_STEPS = 12
# A slope with a larger relative error is tried again on another scale.
_SURE = 1e-10


def _column(line: Callable[[float], Array], size: float, roundoff: float) -> Array:
    """Return each output's slope along one input element of a given size."""

    def slopes(scale: float) -> tuple[Array, Array]:
        return sweep(line, roundoff, scale=2.0 ** round(math.log2(scale)), most_steps=_STEPS)

    size = size if 0 < size < math.inf else 1.0
    values, errors = slopes(max(size, 1))
    unsure = ~(errors <= _SURE * abs(values))
    # Far from 1, log needs steps in proportion to the element, and sin needs steps near 1.
    if unsure.any() and not LONGEST_STEP < size < 1 / LONGEST_STEP:
        others, their_errors = slopes(min(size, 1))
        values = np.where(unsure & (their_errors < errors), others, values)
    return values


def _reals(value: Any) -> dict[int, Numbers]:
    """Return the float leaves, by their place among all leaves."""
    found = enumerate(numbers_in(leaf) for _, leaf in leaves(value))
    return {at: one for at, one in found if one and one.real}


class _Function:
    """A function of its float inputs, which gets fresh tensors and the same random numbers."""

    def __init__(
        self, fn: Callable[..., Any], inputs: tuple[Any, ...], rewind: Callable[[], None]
    ) -> None:
        self._inputs, self._leaves, self._rewind = inputs, [x for _, x in leaves(inputs)], rewind
        if not any(map(frameworks.framework_of, self._leaves)):
            raise UsageError("there is no tensor among the inputs; a scalar may be an np.float64")
        self.framework = frameworks.common_framework(self._leaves)
        self.adapter = frameworks.adapter_named(self.framework)
        self._fn = self.adapter.adopt(fn)
        reals = _reals(inputs).items()
        self.point = {at: x.values for at, x in reals if self.adapter.is_tensor(self._leaves[at])}
        if not self.point:
            raise UsageError(
                "there is no float tensor among the inputs, so nothing to differentiate"
            )

    def __call__(self, dtype: str, at: int = -1, index: int = 0, step: float = 0.0) -> Any:
        """Call it in a dtype, with one element of one leaf moved by a step."""
        adapter = self.adapter
        given = [
            adapter.copy(x) if k not in self.point and adapter.is_tensor(x) else x
            for k, x in enumerate(self._leaves)
        ]
        for k, values in self.point.items():
            moved = values.astype(dtype)
            if k == at:
                moved.flat[index] += step
            adapter.device = adapter.device_of(given[k])
            given[k] = adapter.tensor(moved, dtype)
        self._rewind()
        return self._fn(*rebuilt(self._inputs, given))

    def widest(self) -> tuple[str, Any]:
        """Return the widest dtype that it keeps, and its result in that."""
        if self.framework == NUMPY:
            try:
                result = self(_EXTENDED)
            except Exception:  # LAPACK and most of SciPy refuse it. Other errors come again.
                pass
            else:
                if {one.dtype for one in _reals(result).values()} == {_EXTENDED}:
                    return _EXTENDED, result
        try:
            return FLOAT64.name, self(FLOAT64.name)
        except Exception as error:
            error.add_note("numerical_jacobian gives the function its float inputs in float64")
            raise

    def line(self, dtype: str, at: int, index: int, step: float) -> Array:
        outputs = _reals(self(dtype, at, index, step)).values()
        return np.concatenate([one.values.ravel() for one in outputs], dtype=dtype)


def _roundoff(dtype: str, outputs: Sequence[Numbers]) -> float:
    if dtype != FLOAT64.name:
        return float(np.finfo(np.longdouble).eps) / 2
    coarsest = max((DTYPES.get(y.dtype, FLOAT64) for y in outputs), key=lambda d: d.roundoff)
    if coarsest is not FLOAT64:
        words = f"the function returns {coarsest.name} for float64, so its Jacobian is rough"
        warnings.warn(words, RuntimeWarning, stacklevel=3)
    return coarsest.roundoff


def _nest(like: Any, found: dict[int, Any]) -> Any:
    return rebuilt(like, [found.get(at) for at, _ in enumerate(leaves(like))])


def numerical_jacobian(fn: Callable[..., Any], /, *inputs: Any) -> Any:
    """Return the Jacobian of ``fn(*inputs)`` for every float tensor, by central differences.

    NumPy inputs are given as ``np.longdouble`` if the function keeps that, and all others
    as float64. Each call gets copies and the same random numbers. It takes 24 calls for
    each input element, and up to 48 for one whose magnitude is far from 1.

    Returns:
        The result's structure, with the input's structure (for several inputs, their
        tuple's) at each leaf. That holds float64 NumPy arrays of shape
        ``output.shape + input.shape``, and None where either is not a float tensor.

    Raises:
        UsageError: If the inputs or the result have no float tensor.
    """
    if not callable(fn):
        raise UsageError(f"fn must be a function, not {type(fn).__name__}")
    with freeze_rng_state() as rewind, np.errstate(all="ignore"):
        function = _Function(fn, inputs, rewind)
        with function.adapter.allowing(FLOAT64.name):
            dtype, result = function.widest()
            if not (outputs := _reals(result)):
                raise UsageError(f"the function returned no float tensor: {type(result).__name__}")
            roundoff = _roundoff(dtype, [*outputs.values()])
            ends = np.cumsum([y.values.size for y in outputs.values()])
            blocks: dict[int, dict[int, Array]] = {place: {} for place in outputs}
            for at, x in function.point.items():
                matrix = np.empty((ends[-1], x.size))
                for index, element in enumerate(x.flat):
                    line = functools.partial(function.line, dtype, at, index)
                    matrix[:, index] = _column(line, abs(float(element)), roundoff)
                for (place, y), rows in zip(outputs.items(), np.split(matrix, ends), strict=False):
                    blocks[place][at] = rows.reshape(y.values.shape + x.shape)
    like = inputs[0] if len(inputs) == 1 else inputs
    return _nest(result, {place: _nest(like, found) for place, found in blocks.items()})
