"""Recording a PyTorch function, op by op, as it runs.

An op is spelt in NumPy if ``lowerings`` knows it, or else opened with PyTorch's own
decomposition. Any other op stays one step, which PyTorch computes in float64.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from xgrad.adapter import Function, Recording, Tensor

from .lowerings import LOWERINGS, MOVES, ON_INTEGERS, Call
from .memory import Memory, address, as_real, to_numpy

_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_UNSEEN = "a part of it is not computed by PyTorch's ops"
# These read only the shape and dtype of their operand.
_FACTORIES = ("_like", "new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full")
# Decomposed, these would be slow, or no better understood.
_KEPT_WHOLE = ("convolution", "pool", "fft", "col2im")


def _tensors(*values: Any) -> list[Tensor]:
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _is_integer(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor) and not _is_float(value) and value.dtype is not torch.bool
    )


def _is_uniform(tensor: Tensor) -> bool:
    tensor = tensor.float() if tensor.itemsize == 1 else tensor
    return bool((tensor == tensor.flatten()[0]).all())


def _dtype(tensor: Tensor) -> str:
    return str(as_real(tensor).dtype).removeprefix("torch.")


def _widened(value: Any) -> Any:
    """Return an argument as a float64 run of its op takes it."""
    if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
        return torch.complex128 if value.is_complex else torch.float64
    return value.clone() if isinstance(value, torch.Tensor) and not _is_float(value) else value


class _Float64Op:
    """One op with its other arguments, as a function of float64 NumPy arrays."""

    def __init__(self, op: Any, args: Any, kwargs: Any) -> None:
        leaves, self._tree = tree_flatten((args, kwargs))
        self._floats = {k: (x.device, x.is_complex()) for k, x in enumerate(leaves) if _is_float(x)}
        self._op, self._leaves = op, [None if _is_float(x) else _widened(x) for x in leaves]

    def _run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        leaves = list(self._leaves)
        for (k, (device, is_complex)), x in zip(self._floats.items(), tensors, strict=True):
            x = x.to(device, memory_format=torch.contiguous_format, copy=True)  # It may be written.
            leaves[k] = torch.view_as_complex(x) if is_complex else x
        args, kwargs = tree_unflatten(leaves, self._tree)
        return [as_real(y.resolve_conj()) for y in _tensors(self._op(*args, **kwargs))]

    def result(self, k: int) -> Callable[..., Any]:
        return lambda *arrays: to_numpy(self._run([*map(torch.from_numpy, arrays)])[k])

    def gradient(self, k: int) -> Callable[..., Any]:
        def gradient(position: int, cotangent: Any, *arrays: Any) -> Any:
            tensors = [*map(torch.from_numpy, arrays)]
            x = tensors[position].requires_grad_()
            with torch.enable_grad():
                y = self._run(tensors)[k]
            if not y.requires_grad:
                return np.zeros(x.shape)
            seed = torch.from_numpy(cotangent).to(y.device)
            return to_numpy(torch.autograd.grad(y, x, seed, materialize_grads=True)[0])

        return gradient


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording, self.memory = recording, Memory(recording)
        self._opened: list[Any] = []  # The ops whose decompositions are running.
        self._held: set[int] = set()

    def hold(self, tensors: Sequence[Tensor]) -> None:
        """Note which operands have no derivative. Within an op, autograd no longer tells."""
        for x in filter(_is_float, tensors):
            if x.grad_fn and x.numel() and not self.memory.is_computed(x) and x._base is None:
                raise NotImplementedError(_UNSEEN)
        self._held = {address(x) for x in tensors if not x.requires_grad}

    def read(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        computed = self.memory.is_computed(value)
        if not (_is_float(value) or computed):
            return to_numpy(value)
        array = self.memory.read(value)
        held = computed and _is_float(value) and address(value) in self._held
        return self.recording.held(array) if held else array

    def array_of(self, tensor: Tensor) -> Any:
        with _disable_current_modes():
            return self.memory.read(tensor)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        if op.namespace == "prims":
            with self:
                return op.impl_aten(*args, **kwargs)
        if self._opened and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE):
            with self:  # Autograd opens such ops, but it has no part in a decomposition.
                return op.decompose(*args, **kwargs)
        operands = _tensors(args, kwargs)
        if op.is_view or torch.Tag.inplace_view in op.tags or name.endswith(_FACTORIES):
            return op(*args, **kwargs)
        if not any(_is_float(x) or self.memory.is_computed(x) for x in operands):
            return op(*args, **kwargs)
        if not self._opened:
            self.hold(operands)
        leaves, tree = tree_flatten((args, kwargs))
        plain, wide = name.removesuffix("_"), _Float64Op(op, args, kwargs)
        indices = [] if plain in (*ON_INTEGERS, "div") else [*filter(_is_integer, operands)]
        arrays = [to_numpy(x) if any(x is i for i in indices) else self.read(x) for x in leaves]
        in_place = op._schema.is_mutable or "batch_norm" in name  # Its schema does not say so.
        if in_place and plain not in LOWERINGS and plain not in MOVES and self._opens(op):
            return self._decomposed(op, args, kwargs)
        result = op(*args, **kwargs)
        if name == "topk" and args[0].ndim:
            scores, axis = to_numpy(args[0]), args[2] if len(args) > 2 else kwargs.get("dim", -1)
            chosen = self.recording.chosen(scores, to_numpy(result[1]), axis)
            result[1].copy_(torch.from_numpy(chosen))
        results, used = _tensors(result), {address(x) for x in operands if x.numel()}
        if not in_place and results and all(address(y) in used for y in results):
            return result  # A view that does not say so.
        if floats := [*filter(_is_float, [*results, *operands])]:
            self.recording.computing_in(_dtype(floats[0]))
        elif any(map(_is_integer, results)):
            self.recording.computing_in("")
        positional, keywords = tree_unflatten(arrays, tree)
        call = Call(self.recording, op, positional, keywords, args, results)
        found = (
            None
            if any(x.is_complex() for x in floats)
            else self._spelt(plain, call, wide, leaves, arrays)
        )
        if found is None and not in_place and any(map(_is_float, results)) and self._opens(op):
            with contextlib.suppress(Exception):  # Some decompositions serve only some cases.
                parts = _tensors(self._decomposed(op, args, kwargs))
                found = [self.read(y) if _is_float(y) else None for y in parts]
        if found is None and torch.Tag.nondeterministic_seeded not in op.tags:
            found = self._opaque(op, wide, leaves, arrays, results)
        self._store(results, found or [])
        followed = plain in ON_INTEGERS and found is not None and found[0] is not None
        decides = not results or (any(map(_is_integer, results)) and not followed)
        sources = operands if decides else indices
        self.recording.has_decisions |= any(map(self.memory.is_computed, sources))
        return result

    def _opens(self, op: Any) -> bool:
        whole = any(word in op.__name__ for word in _KEPT_WHOLE)
        random = torch.Tag.nondeterministic_seeded in op.tags
        return op in decomposition_table and op not in self._opened and not (whole or random)

    def _decomposed(self, op: Any, args: Any, kwargs: Any) -> Any:
        self._opened.append(op)
        try:
            with self:
                return decomposition_table[op](*args, **kwargs)
        finally:
            self._opened.pop()

    def _spelt(
        self, name: str, call: Call, wide: _Float64Op, leaves: Sequence[Any], arrays: Sequence[Any]
    ) -> list[Any] | None:
        """Return an op's results in NumPy, if it has a spelling for these arguments."""
        first = call.results[0] if call.results else None
        if first is None or not first.numel():
            return None
        if _is_integer(first):
            computed = (x for x in _tensors(leaves) if self.memory.is_computed(x))
            if name not in ON_INTEGERS or all(x.dtype is torch.bool for x in computed):
                return None
        with contextlib.suppress(NotImplementedError):
            if name in LOWERINGS:
                found = LOWERINGS[name](
                    call, *call.args, **{k: v for k, v in call.kwargs.items() if k != "out"}
                )
                return list(found) if isinstance(found, tuple) else [found]
        if name in MOVES and _is_float(first) and MOVES[name](call):
            # Run on numbered elements, a move shows where each one goes. A 0 is filled in.
            floats = [array for x, array in zip(leaves, arrays, strict=True) if _is_float(x)]
            ends = np.cumsum([1, *(x.size for x in floats)])
            numbers = (
                np.arange(a, b, dtype=float).reshape(x.shape)
                for a, b, x in zip(ends, ends[1:], floats, strict=False)
            )
            places = wide.result(0)(*numbers).astype(np.intp)
            if len(floats) == 1 and places.all():
                return [floats[0].ravel()[places - 1]]
            return [np.concatenate([[0.0], *(x.ravel() for x in floats)])[places]]
        return None

    def _opaque(
        self,
        op: Any,
        wide: _Float64Op,
        leaves: Sequence[Any],
        arrays: Sequence[Any],
        results: Sequence[Tensor],
    ) -> list[Any]:
        operands = [array for x, array in zip(leaves, arrays, strict=True) if _is_float(x)]
        elementwise = torch.Tag.pointwise in op.tags

        def step(k: int, y: Tensor) -> Any:
            shape = tuple(as_real(y).shape)
            terms = max(max(x.size // math.prod(shape), *x.shape, 1) for x in operands)
            if "convolution" in op.__name__:
                terms = max(math.prod(x.shape[1:]) for x in operands[1:])
            return self.recording.opaque(
                wide.result(k),
                wide.gradient(k),
                operands,
                shape,
                terms=1 if elementwise else terms,
                elementwise=elementwise,
            )

        return [
            step(k, y) if operands and _is_float(y) and y.numel() else None
            for k, y in enumerate(results)
        ]

    def _store(self, results: Sequence[Tensor], arrays: Sequence[Any]) -> None:
        for k, y in enumerate(results):
            array = arrays[k] if k < len(arrays) else None
            shape = tuple(as_real(y).shape)
            if array is not None and np.size(array) == math.prod(shape):
                self.memory.write(y, np.reshape(array, shape))
            else:
                self.memory.forget(y)


def capture(
    function: Function, tensors: Sequence[Tensor], arrays: Sequence[Any], recording: Recording
) -> list[Any]:
    recorder, leaves = _Recorder(recording), [x.detach().requires_grad_() for x in tensors]
    for x, array in zip(leaves, arrays, strict=True):
        recorder.memory.write(x, array)
    recording.array_of = recorder.array_of
    with torch.enable_grad(), recorder:
        outputs = function(*leaves)
    recorder.hold(outputs)
    if leaves and not all(recorder.memory.is_computed(y) or _is_uniform(y) for y in outputs):
        raise NotImplementedError(_UNSEEN)
    return [*map(recorder.read, outputs)]
