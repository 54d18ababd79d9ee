"""PyTorch's switches for TF32, and Triton's.

PyTorch has a legacy set of flags and, from 2.9 on, ``fp32_precision``. Reading a legacy flag raises
if the two disagree, and Inductor still reads them. Setting only the legacy ones leaves convolutions
to a global ``fp32_precision``. So both sets are always given the same value.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch

# The precision of a tl.dot that names none. Triton reads it when it compiles a kernel.
TRITON = "TRITON_F32_DEFAULT"


def _switches() -> list[Any]:
    """Return what has an ``fp32_precision``: the GPU's three kinds of op, then the CPU's matmul."""
    backends: Any = torch.backends
    if not hasattr(backends.cudnn, "conv"):
        return []
    return [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul]


def _allow_in_cudnn(tf32: bool) -> None:
    """Assigning ``cudnn.allow_tf32`` raises once PyTorch's own test utilities are imported."""
    torch._C._set_cudnn_allow_tf32(tf32)


def allow(tf32: bool) -> None:
    """Allow TF32 on GPUs, or forbid it. The user's own variable for Triton wins."""
    precision = "tf32" if tf32 else "ieee"
    _allow_in_cudnn(tf32)
    torch.backends.cuda.matmul.allow_tf32 = tf32
    for switch, value in zip(_switches(), [*[precision] * 3, "ieee"], strict=False):
        switch.fp32_precision = value
    os.environ.setdefault(TRITON, precision)


@contextlib.contextmanager
def forbidden() -> Iterator[None]:
    """Forbid TF32 for a while, and then put every switch back."""
    cudnn, matmul = True, "highest"  # A program that uses the new switches leaves these so.
    with contextlib.suppress(RuntimeError):
        cudnn = torch.backends.cudnn.allow_tf32
    with contextlib.suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()
    before, had_variable = [(one, one.fp32_precision) for one in _switches()], TRITON in os.environ
    allow(False)
    try:
        yield
    finally:
        _allow_in_cudnn(cudnn)
        torch.set_float32_matmul_precision(matmul)
        for switch, value in before:
            switch.fp32_precision = value
        if not had_variable:
            os.environ.pop(TRITON, None)
