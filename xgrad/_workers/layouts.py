"""The same values, laid out in memory in other ways."""

from __future__ import annotations

import numpy as np

from .._dtypes import Array


def _stored_as(array: Array, order: list[int]) -> Array:
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


def memory_of(array: Array) -> tuple[Array, list[int]]:
    """Return all the memory that an array spans, and its strides in elements."""
    steps = [stride // array.itemsize for stride in array.strides]
    length = 1 + sum((n - 1) * step for n, step in zip(array.shape, steps, strict=True))
    return np.lib.stride_tricks.as_strided(array, (length,), (array.itemsize,)), steps


def laid_out(array: Array, layout: str) -> Array:
    """Return a fresh array. A layout that does not apply to it leaves it contiguous."""
    axes = list(range(array.ndim))
    if layout == "transposed" and array.ndim > 1:
        return _stored_as(array, axes[::-1])
    if layout == "channels_last" and array.ndim > 3:
        return _stored_as(array, [0, *axes[2:], 1])
    if layout == "strided" and array.ndim:
        # The gaps hold NaN, so that a kernel that reads them shows it.
        gap = np.nan if array.dtype.kind == "f" else 0
        wide = np.full((*array.shape[:-1], 2 * array.shape[-1]), gap, array.dtype)
        wide[..., ::2] = array
        return wide[..., ::2]
    if layout == "broadcast" and array.ndim and (array == array[:1]).all():
        return np.broadcast_to(array[:1].copy(), array.shape)
    return np.array(array, order="C")
