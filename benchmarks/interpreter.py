"""Mends Triton's interpreter, so that it runs Liger-Kernel as a GPU would. Import it first.

Triton 3.9.0's interpreter keeps bfloat16 as raw bits, on which it does integer arithmetic, and
converts to it by truncation. It also lacks libdevice, and leaves float arguments as Python's.
"""

import functools
import os

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch.distributed.tensor  # noqa: F401 (Liger uses it, and does not import it)
import triton.language as tl
from ml_dtypes import bfloat16
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, ReduceOps, TensorHandle


def is_bfloat16(value):
    return isinstance(value, TensorHandle) and value.dtype.scalar == tl.bfloat16


def widened(value):
    if not is_bfloat16(value):
        return value
    return TensorHandle(value.data.view(bfloat16).astype(np.float32), tl.float32)


def narrowed(handle):
    return TensorHandle(np.float32(handle.data).astype(bfloat16).view(np.uint16), tl.bfloat16)


def patch(owner, name):
    """Replace a method by a function that also gets the original."""
    original = getattr(owner, name)
    return lambda new: setattr(owner, name, lambda *args: new(original, *args))


def in_float32(original, builder, first, *rest):
    result = original(builder, *map(widened, (first, *rest)))
    return narrowed(result) if is_bfloat16(first) and result.data.dtype != bool else result


patch(InterpreterBuilder, "unary_op")(in_float32)
patch(InterpreterBuilder, "binary_op")(in_float32)
patch(InterpreterBuilder, "create_dot")(lambda original, *args: original(*map(widened, args)))


@patch(InterpreterBuilder, "cast_impl")
def cast(original, builder, source, target):
    if target.scalar == tl.bfloat16:
        return narrowed(widened(source))
    return original(builder, widened(source), target)


@patch(InterpreterBuilder, "create_fp_to_fp")
def convert(original, builder, source, target, rounding):
    if is_bfloat16(source) or target.scalar == tl.bfloat16:
        return builder.cast_impl(source, target)
    return original(builder, source, target, rounding)


@patch(ReduceOps, "sum")
def total(original, reduction, terms):
    if not is_bfloat16(terms.handle):
        return original(reduction, terms)
    return original(reduction, terms.to(tl.float32)).to(tl.bfloat16)


@patch(interpreter, "_implicit_cvt")
def argument(original, value):
    if not isinstance(value, float):
        return original(value)
    return tl.tensor(TensorHandle(np.float32([value]), tl.float32), tl.float32)


def in_numpy(function, x):
    return tl.tensor(TensorHandle(function(x.handle.data), x.handle.dtype), x.type)


libdevice.tanh = functools.partial(in_numpy, np.tanh)
libdevice.rsqrt = functools.partial(in_numpy, lambda x: 1 / np.sqrt(x))
