"""Hypotheses that the right formula was computed in too narrow a format."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from .._dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Array, Dtype
from .._program.graph import Node
from .._program.primitives import compute
from .._program.rounding import needs_no_rounding
from .editing import nodes_of, numbers
from .failing_case import FailingCase, Hypotheses, Hypothesis, Override

# How many running sums a vectorised loop may keep side by side.
_LANES = (1, 8, 16, 4, 2, 32)
_MOST_PRODUCTS = 2**24
_TF32_DROPPED_BITS = 13
_MOST_CONSTANTS = 12


def _under(k: int, text: str, override: Override) -> Hypothesis:
    return Hypothesis(text, lambda failing: failing.run(k, override))


def float32_constants(failing: FailingCase, k: int) -> Hypotheses:
    if failing.dtype is not FLOAT64:
        return
    values = dict.fromkeys(value for _, value in numbers(failing.program) if np.isfinite(value))
    inexact = [value for value in values if not needs_no_rounding(np.array(value))]

    def rounding(chosen: list[float], rounded: Callable[[Array], Array]) -> Override:
        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if node.op != "constant":
                return None
            value = node.attrs["value"]
            return np.where(np.isin(value, chosen), rounded(value), value)

        return override

    def says(what: str) -> str:
        return f"{failing.subject(k)} rounds {what} to float32 in float64; write it as a double"

    for value in inexact[:_MOST_CONSTANTS]:
        yield _under(k, says(f"the constant {value:.9g}"), rounding([value], FLOAT32.round))
    if len(inexact) > 1:
        yield _under(k, says("each constant"), rounding(inexact, FLOAT32.round))
    for value in [value for value in values if value][:_MOST_CONSTANTS]:
        override = rounding([value], lambda x: 1 / FLOAT32.round(1 / x))
        yield _under(k, says(f"the constant 1 / {value:.9g}"), override)


def _storage(dtype: Dtype) -> Any:
    return ml_dtypes.bfloat16 if dtype is BFLOAT16 else dtype.name


def _running_sum(terms: Array, dtype: Dtype, lanes: int) -> Array:
    """Sum along the last axis, rounding after each addition."""
    spare = [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % lanes)]
    rows = np.pad(terms, spare).astype(_storage(dtype)).reshape(*terms.shape[:-1], -1, lanes)
    return np.asarray(np.add.accumulate(rows, -2)[..., -1, :].astype(np.float64).sum(-1))


def _accumulated(
    dtype: Dtype, lanes: int, start: int, index: int, node: Node, operands: list[Array]
) -> Array | None:
    if index < start:
        return None
    if node.op == "sum":
        axes = node.attrs["axes"]
        terms = np.moveaxis(operands[0], axes, range(-len(axes), 0)).reshape(node.size, -1)
        return _running_sum(terms, dtype, lanes).reshape(node.shape)
    if node.op == "matmul" and node.size * operands[0].shape[-1] <= _MOST_PRODUCTS:
        a, b = operands
        return _running_sum(a[..., None, :] * b.swapaxes(-1, -2)[..., None, :, :], dtype, lanes)
    if node.op == "cumsum":
        return np.add.accumulate(operands[0].astype(_storage(dtype)), -1).astype(np.float64)
    if node.op == "scatter":
        totals = np.zeros(node.size, _storage(dtype))
        np.add.at(totals, node.attrs["index"].ravel(), operands[0].ravel().astype(totals.dtype))
        return totals.astype(np.float64).reshape(node.shape)
    return None


def accumulators(failing: FailingCase, k: int) -> Hypotheses:
    if not nodes_of(failing.program, "sum", "matmul", "cumsum", "scatter"):
        return
    dtype, subject = failing.dtype, failing.subject(k)
    narrow = [dtype] if dtype.half else [FLOAT16, BFLOAT16] if dtype is FLOAT32 else [FLOAT32]
    start = 0 if subject == "the function" else failing.backward_from
    for lanes in _LANES if dtype.half else _LANES[:1]:
        for one in narrow:
            text = f"{subject} accumulates a sum in {one.name}, which loses the small terms; "
            text += f"keep the running sum in {dtype.accumulator.name}"
            yield _under(k, text, functools.partial(_accumulated, one, lanes, start))


def _tf32(values: Array, half: int) -> Array:
    bits = np.array(values, np.float32).view(np.uint32) + np.uint32(half)
    kept = bits >> np.uint32(_TF32_DROPPED_BITS) << np.uint32(_TF32_DROPPED_BITS)
    return np.asarray(kept).view(np.float32).astype(np.float64)


def narrow_products(failing: FailingCase, k: int) -> Hypotheses:
    if failing.dtype.half or not nodes_of(failing.program, "matmul"):
        return
    subject = failing.subject(k)
    tf32 = f"{subject} multiplies matrices in TF32, with 10 bits of mantissa; turn TF32 off"
    roundings: list[tuple[str, Callable[[Array], Array]]] = [
        (tf32, lambda x: _tf32(x, 1 << (_TF32_DROPPED_BITS - 1))),
        (tf32, lambda x: _tf32(x, 0)),  # Tensor cores cut off what was not rounded for them.
        (
            f"{subject} multiplies matrices in bfloat16; ask for the highest precision",
            BFLOAT16.round,
        ),
    ]
    for text, rounded in roundings:

        def override(
            index: int, node: Node, operands: list[Array], rounded: Any = rounded
        ) -> Array | None:
            return compute(index, node, [*map(rounded, operands)]) if node.op == "matmul" else None

        yield _under(k, text, override)


def narrow_results(failing: FailingCase, k: int) -> Hypotheses:
    for narrow in (FLOAT32, FLOAT16, BFLOAT16):
        if failing.dtype.half or narrow.roundoff <= failing.dtype.roundoff:
            continue
        fix = f"to {narrow.name}; keep it in {failing.dtype.name}"

        def result(one: FailingCase, narrow: Dtype = narrow) -> Array:
            return narrow.round(one.expected(k))

        def inputs(one: FailingCase, narrow: Dtype = narrow) -> Array:
            given, count = one.problem.arrays, len(one.problem.names)
            return one.run(k, inputs=[*map(narrow.round, given[:count]), *given[count:]])

        yield Hypothesis(f"{failing.tensors[k]} is rounded {fix}", result)
        yield Hypothesis(f"{failing.subject(k)} rounds its input {fix}", inputs)


def unshifted(failing: FailingCase, k: int) -> Hypotheses:
    program = failing.program
    if np.isfinite(failing.actual[k]).all() or not nodes_of(program, "exp"):
        return
    for dtype in dict.fromkeys((failing.dtype.accumulator, failing.dtype)):

        def override(
            index: int, node: Node, operands: list[Array], dtype: Dtype = dtype
        ) -> Array | None:
            if node.op in ("max", "mirror"):
                return np.zeros(node.shape)
            return dtype.round(np.exp(operands[0])) if node.op == "exp" else None

        if nodes_of(program, "max"):
            text = f"{failing.subject(k)} lets exp overflow; subtract the maximum before taking it"
            yield _under(k, text, override)
