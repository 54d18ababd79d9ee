"""The recorded array behind each tensor, kept by storage so that views and writes need no rules."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from xgrad.adapter import Recording, Tensor


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(tensor: Tensor) -> _Layout:
        return _Layout(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    def order(self) -> list[int] | None:
        """Return the axes that step through memory, slowest first, unless they leave gaps."""
        axes = [a for a, n in enumerate(self.shape) if n > 1 and self.strides[a]]
        axes.sort(key=lambda a: -self.strides[a])
        dense = [math.prod(self.shape[b] for b in axes[k + 1 :]) for k in range(len(axes))]
        return axes if dense == [self.strides[a] for a in axes] else None

    def positions(self) -> Any:
        steps = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return sum((index * stride for index, stride in steps), np.array(self.offset))

    def view(self, flat: Any) -> Any:
        """Return these elements of a storage."""
        if (order := self.order()) is None:
            return flat[self.positions()]
        sizes = [self.shape[a] for a in order]
        size = math.prod(sizes)
        part = flat if size == flat.size else flat[self.offset : self.offset + size]
        moved = np.transpose(part.reshape(sizes), np.argsort(order).tolist())
        kept = [n if a in order else 1 for a, n in enumerate(self.shape)]
        return np.broadcast_to(moved.reshape(kept), self.shape)

    def flattened(self, array: Any) -> Any:
        """Return the storage of an array that fills it."""
        order = self.order() or []
        if order == sorted(order):  # Moving the axes of length 1 would hide the formula.
            return array.ravel()
        return np.transpose(
            array, [*order, *(a for a in range(array.ndim) if a not in order)]
        ).ravel()


@dataclass(frozen=True)
class _Content:
    """A storage's values, laid out as ``tensor`` is. Keeping that keeps its address in use."""

    tensor: Tensor
    layout: _Layout
    array: Any
    is_constant: bool = False


def _length(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().nbytes() // tensor.element_size())


def _fills_storage(tensor: Tensor) -> bool:
    layout = _Layout.of(tensor)
    order = layout.order()
    repeats = order is not None and len(order) < sum(n > 1 for n in layout.shape)
    return order is not None and not repeats and tensor.numel() == _length(tensor)


def address(tensor: Tensor) -> int:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise NotImplementedError("it uses sparse or nested tensors")
    return int(tensor.untyped_storage().data_ptr())


def as_real(tensor: Tensor) -> Tensor:
    """Return a complex tensor as pairs along a last axis, in the same storage."""
    if not tensor.is_complex():
        return tensor
    return torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor)


def to_numpy(tensor: Tensor) -> Any:
    tensor = tensor.detach().cpu()
    return np.array((tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True))


class Memory:
    """Reads and writes float and boolean tensors. What was never written is a constant."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._contents = recording, dict[int, _Content]()

    def _content(self, tensor: Tensor) -> _Content | None:
        content = self._contents.get(address(tensor)) if tensor.numel() else None
        same = content and (content.tensor.dtype, content.array.size) == (
            tensor.dtype,
            _length(tensor),
        )
        return content if same else None

    def is_computed(self, tensor: Tensor) -> bool:
        content = self._content(as_real(tensor))
        return bool(content and not content.is_constant)

    def _whole(self, tensor: Tensor) -> _Content:
        if not (content := self._content(tensor)):
            whole = (
                tensor if _fills_storage(tensor) else tensor.as_strided([_length(tensor)], [1], 0)
            )
            array = self._recording.constant(to_numpy(whole))
            content = self._contents[address(whole)] = _Content(
                whole, _Layout.of(whole), array, True
            )
        return content

    def read(self, tensor: Tensor) -> Any:
        if not tensor.numel():
            return self._recording.constant(to_numpy(as_real(tensor.resolve_conj())))
        real = as_real(tensor)
        content, layout = self._whole(real), _Layout.of(real)
        same = layout == content.layout
        array = content.array if same else layout.view(content.layout.flattened(content.array))
        array = np.where([True, False], array, -array) if tensor.is_conj() else array
        return -array if tensor.is_neg() else array.copy()

    def write(self, tensor: Tensor, array: Any) -> None:
        if not tensor.numel():
            return
        tensor = as_real(tensor)
        layout = _Layout.of(tensor)
        array = np.broadcast_to(self._recording.constant(array), layout.shape)
        if not _fills_storage(tensor):
            before = self._whole(tensor)
            flat = before.layout.flattened(before.array).copy()
            flat[np.atleast_1d(layout.positions())] = array
            layout, array = _Layout((flat.size,), (1,), 0), flat
        self._contents[address(tensor)] = _Content(tensor, layout, array)

    def forget(self, tensor: Tensor) -> None:
        """Take a tensor for a constant, with the values that it has now."""
        if self._content(real := as_real(tensor)):
            self.write(real, to_numpy(real))
