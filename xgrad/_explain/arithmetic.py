"""Hypotheses that the right formula was computed in too narrow a format."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from .._dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Array, Dtype
from .._program.graph import Node
from .._program.primitives import EXACT, compute
from .._program.rounding import needs_no_rounding
from .editing import in_words, longest_sums, nodes_of, numbers, terms_of
from .failing_case import FailingCase, Hypotheses, Hypothesis, Override

# How many running sums a vectorised loop may keep side by side.
_LANES = (1, 8, 16, 4, 2, 32)
# A sum that is rounded term by term costs as much as this many elements for each.
_MOST_PRODUCTS, _TERM_WORK = 2**22, 10
_TF32_DROPPED_BITS = 13
_MOST_CONSTANTS = 12


def _under(k: int, id: str, text: str, override: Override) -> Hypothesis:
    return Hypothesis(id, text, lambda failing: failing.run(k, override))


def float32_constants(failing: FailingCase, k: int) -> Hypotheses:
    if failing.dtype is not FLOAT64:
        return
    values = dict.fromkeys(value for _, value in numbers(failing.program) if np.isfinite(value))
    inexact = [value for value in values if not needs_no_rounding(np.array(value))]

    def rounds(what: str, chosen: list[float], rounded: Callable[[Array], Array]) -> Hypothesis:
        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if node.op != "constant":
                return None
            value = node.attrs["value"]
            return np.where(np.isin(value, chosen), rounded(value), value)

        text = f"{failing.subject(k)} rounds {what} to float32 in float64; write it as a double"
        return _under(k, "float32_constant", text, override)

    for value in inexact[:_MOST_CONSTANTS]:
        yield rounds(f"the constant {value:.9g}", [value], FLOAT32.round)
    if len(inexact) > 1:
        yield rounds("each constant", inexact, FLOAT32.round)
    for value in [value for value in values if value][:_MOST_CONSTANTS]:
        yield rounds(f"the constant 1 / {value:.9g}", [value], lambda x: 1 / FLOAT32.round(1 / x))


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
    start = failing.backward_from if failing.only_derivative_is_wrong(k) else 0
    program = failing.program
    counts = (
        program.nodes[i].size * terms_of(program, i) for i in longest_sums(program, start, 64)
    )
    terms = sum(count for count in counts if count <= _MOST_PRODUCTS)
    for lanes in _LANES if dtype.half else _LANES[:1]:
        for one in narrow:
            text = f"{subject} accumulates a sum in {one.name}, which loses the small terms; "
            text += f"keep the running sum in {dtype.accumulator.name}"
            failing.allowance.spend(_TERM_WORK * terms)
            yield _under(k, "accumulator", text, functools.partial(_accumulated, one, lanes, start))


def _tf32(values: Array, half: int) -> Array:
    bits = np.array(values, np.float32).view(np.uint32) + np.uint32(half)
    kept = bits >> np.uint32(_TF32_DROPPED_BITS) << np.uint32(_TF32_DROPPED_BITS)
    return np.asarray(kept).view(np.float32).astype(np.float64)


def narrow_products(failing: FailingCase, k: int) -> Hypotheses:
    if failing.dtype.half or not nodes_of(failing.program, "matmul"):
        return

    def multiplies(id: str, how: str, rounded: Callable[[Array], Array]) -> Hypothesis:
        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            return compute(index, node, [*map(rounded, operands)]) if node.op == "matmul" else None

        return _under(k, id, f"{failing.subject(k)} multiplies matrices in {how}", override)

    tf32 = "TF32, with 10 bits of mantissa; turn TF32 off"
    yield multiplies("tf32", tf32, lambda x: _tf32(x, 1 << (_TF32_DROPPED_BITS - 1)))
    # Tensor cores cut off what was not rounded for them.
    yield multiplies("tf32", tf32, lambda x: _tf32(x, 0))
    yield multiplies("bfloat16_products", "bfloat16; ask for the highest precision", BFLOAT16.round)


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

        yield Hypothesis("rounded_result", f"{failing.tensors[k]} is rounded {fix}", result)
        yield Hypothesis("rounded_input", f"{failing.subject(k)} rounds its input {fix}", inputs)


def unshifted(failing: FailingCase, k: int) -> Hypotheses:
    def override(dtype: Dtype, index: int, node: Node, operands: list[Array]) -> Array | None:
        if node.op in ("max", "mirror"):
            return np.zeros(node.shape)
        return dtype.round(np.exp(operands[0])) if node.op == "exp" else None

    shifts = nodes_of(failing.program, "exp") and nodes_of(failing.program, "max")
    if shifts and not np.isfinite(failing.actual[k]).all():
        text = f"{failing.subject(k)} lets exp overflow; subtract the maximum before taking it"
        for dtype in dict.fromkeys((failing.dtype.accumulator, failing.dtype)):
            yield _under(k, "unshifted_exp", text, functools.partial(override, dtype))


def overflows(failing: FailingCase, k: int) -> Hypotheses:
    dtype, first = failing.dtype, list[int]()

    def override(index: int, node: Node, operands: list[Array]) -> Array:
        value = compute(index, node, operands)
        beyond = (abs(value) > dtype.largest) & np.isfinite(value) & (node.op not in EXACT)
        first.extend([index] if beyond.any() else [])
        return np.where(beyond, value * np.inf, value)

    if dtype is not FLOAT64 and failing.run(k, override).size and first:
        formula = in_words(failing.program, first[0], failing.problem.names)
        text = f"{formula} is the first value that leaves the range of {dtype.name}; "
        fix = "compute it in float32" if dtype.largest < 1e38 else "scale it down first"
        yield _under(k, "overflow", text + fix, override)
